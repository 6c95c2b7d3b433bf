from fractions import Fraction

import pytest

from pykueue.api.effective_requests import effective_requests
from pykueue.api.records.workload import PodSet
from pykueue.api.settings import Settings, Transformation


def requests_of(requests, *rules, excluded=(), **spec):
    containers = [{"name": "c", "resources": {"requests": requests}}]
    pod_set = PodSet.parse({"template": {"spec": {"containers": containers} | spec}})
    settings = Settings(transformations=rules, excluded_resource_prefixes=excluded)
    return effective_requests(pod_set, [], {"vm": {"cpu": "250m"}}.get, settings)


def rule(resource, replaces=True, by=None, **outputs):
    return Transformation(resource, {k: Fraction(v) for k, v in outputs.items()}, replaces, by)


CHARGES = {
    "replaced": ({"a": 2}, [rule("a", x=3)], {"x": 6}),
    "retained": ({"a": 2}, [rule("a", False, x=3)], {"a": 2, "x": 6}),
    "dropped": ({"a": 2}, [rule("a")], {}),
    "outputs add to requests": (
        {"a": 1, "b": 1, "x": 1},
        [rule("a", x=2), rule("b", x=4)],
        {"x": 7},
    ),
    "outputs are not inputs": ({"a": 1}, [rule("a", b=2), rule("b", c=5)], {"b": 2}),
    "cpu counts in cores": ({"cpu": "500m"}, [rule("cpu", x=10)], {"x": 5}),
    "and so does its output": ({"a": 1}, [rule("a", cpu="1/4")], {"cpu": 250}),
    "rounded once": ({"a": 1, "b": 1}, [rule("a", x="1/3"), rule("b", x="1/3")], {"x": 1}),
    "multiplied": ({"a": 3, "n": 2}, [rule("a", False, "n", x=1)], {"a": 3, "n": 2, "x": 6}),
    "by nothing": ({"a": 3}, [rule("a", by="n", x=1)], {"x": 3}),
    "an allowance": ({"a": 5, "b": 1}, [rule("a", x=1), rule("b", x=-2)], {"x": 3}),
    "never cuts a request": ({"x": 5, "b": 1}, [rule("b", x=-2)], {"x": 5}),
    "pods are counted elsewhere": ({"pods": 3, "a": 1}, [rule("a", pods=2)], {}),
}


@pytest.mark.parametrize(("requests", "rules", "quota"), CHARGES.values(), ids=CHARGES)
def test_transformations(requests, rules, quota):
    assert requests_of(requests, *rules).quota == quota


EXCLUSIONS = {
    "an input": ({"no/a": 2}, rule("no/a", False, x=3), {"x": 6}),
    "a multiplier": ({"a": 3, "no/n": 2}, rule("a", by="no/n", x=1), {"x": 6}),
    "an output": ({"a": 1}, rule("a", x=1, **{"no/y": 1}), {"x": 1}),
}


@pytest.mark.parametrize(("requests", "rule", "quota"), EXCLUSIONS.values(), ids=EXCLUSIONS)
def test_resources_are_transformed_before_any_is_excluded(requests, rule, quota):
    assert requests_of(requests, rule, excluded=("no/",)).quota == quota


def test_an_excluded_resource_still_needs_a_node():
    found = requests_of({"cpu": 1, "a.io/x": 1}, excluded=("a.io/",))
    assert found[:3] == ({"cpu": 1000}, {"cpu": 1000, "a.io/x": 1}, None)


@pytest.mark.parametrize(("name", "cpu"), [("vm", 1250), ("missing", 1000)])
def test_overhead_of_the_runtime_class(name, cpu):
    assert requests_of({"cpu": 1}, runtimeClassName=name).quota == {"cpu": cpu}


@pytest.mark.parametrize(
    ("requests", "spec", "cause"),
    [
        ({"cpu": -1}, {}, "request for cpu is negative"),
        ({"cpu": "lots"}, {}, "'lots' is not a quantity"),
        ({}, {"resourceClaims": ["gpu"]}, "malformed template"),
        ({}, {"containers": "none"}, "malformed template"),
        ({}, {"runtimeClassName": ["vm"]}, "malformed template"),
    ],
)
def test_a_pod_that_cannot_be_admitted_says_why(requests, spec, cause):
    assert cause in requests_of(requests, **spec).fault
