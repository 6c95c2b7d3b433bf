"""Which differences between two pod specs make them different pods."""

import pytest

from pykueue.integrations.templates import same_pods


def pod(**container):
    return {"containers": [{"name": "main"} | container]}


def env(*pairs):
    return [{"name": name, "value": value} for name, value in pairs]


PAIRS = {
    "spellings of a quantity": (
        pod(resources={"requests": {"cpu": "0.5", "memory": "1Gi"}}),
        pod(resources={"requests": {"cpu": "500m", "memory": 2**30}}),
        True,
    ),
    "a defaulted protocol": (
        pod(ports=[{"containerPort": 80}]),
        pod(ports=[{"containerPort": 80, "protocol": "TCP"}]),
        True,
    ),
    "blanks": (pod(resources={}, args=[], env=env(("A", ""))), pod(env=[{"name": "A"}]), True),
    "a variable set twice": (pod(env=env(("A", "1"), ("A", "2"))), pod(env=env(("A", "2"))), True),
    "another image": (pod(image="a"), pod(image="b"), False),
    "another request": (pod(resources={"limits": {"cpu": 1}}), pod(), False),
    "another runtime class": (pod() | {"runtimeClassName": "box"}, pod(), False),
}


@pytest.mark.parametrize(("one", "other", "same"), PAIRS.values(), ids=PAIRS)
def test_same_pods(one, other, same):
    assert same_pods(one, other) is same
