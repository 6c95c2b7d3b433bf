import pytest

from pykueue.api.kinds import LOCAL_QUEUE, NAMESPACE
from pykueue.api.names import NAMESPACE_NAME_LABEL
from pykueue.api.selectors import selects
from pykueue.api.settings import Settings
from pykueue.engine.engine import Engine
from pykueue.manager.fail_closed import (
    FAIL_CLOSED_HOOK,
    FAIL_OPEN_HOOK,
    queued_by_policy,
    with_fail_closed_hook,
)

NAMESPACES = ["a", "b", "kube-system"]
CASES = {
    "no queues": ({}, [], []),
    "only the default queue counts": ({}, [("a", "default"), ("b", "main")], ["a"]),
    "a namespace that is not managed": ({}, [("kube-system", "default")], []),
    "all work is queued": ({"manage_jobs_without_queue_name": True}, [], ["a", "b"]),
}


@pytest.mark.parametrize(("options", "queues", "expected"), CASES.values(), ids=CASES)
def test_where_unlabelled_work_fails_closed(options, queues, expected):
    engine = Engine(Settings(**options))
    for name in NAMESPACES:
        metadata = {
            "name": name,
            "uid": name,
            "labels": {NAMESPACE_NAME_LABEL: name},
            "resourceVersion": "1",
        }
        engine.observe(NAMESPACE, {"metadata": metadata})
    for namespace, name in queues:
        metadata = {"namespace": namespace, "name": name, "uid": f"in {namespace}"}
        queue = {"metadata": metadata | {"resourceVersion": "1"}, "spec": {"clusterQueue": "q"}}
        engine.observe(LOCAL_QUEUE, queue)
    selector = queued_by_policy(engine.store, engine.settings)
    assert [
        name for name in NAMESPACES if selects(selector, {NAMESPACE_NAME_LABEL: name})
    ] == expected


def test_the_closed_hook_follows_the_open_ones_and_is_written_only_when_it_differs():
    declared = {"name": f"declared.{FAIL_OPEN_HOOK}", "rules": ["sweeps"], "matchConditions": []}
    usual = {"name": FAIL_OPEN_HOOK, "rules": ["jobs"], "matchConditions": ["for pods"]}
    patched = with_fail_closed_hook({"x": 1}, {"webhooks": [declared, usual]})
    *kept, closed = patched["webhooks"]
    assert kept == [declared, usual]
    assert (closed["name"], closed["failurePolicy"]) == (FAIL_CLOSED_HOOK, "Fail")
    assert (closed["rules"], closed["matchConditions"]) == (["jobs", "sweeps"], ["for pods"])
    assert with_fail_closed_hook({"x": 1}, {"webhooks": [closed, *kept]}) is None
    assert with_fail_closed_hook({"x": 2}, patched)["webhooks"][-1]["namespaceSelector"] == {"x": 2}


def test_kueues_own_configuration_is_left_alone():
    assert with_fail_closed_hook({}, {"webhooks": [{"name": "mjob.kb.io"}]}) is None
