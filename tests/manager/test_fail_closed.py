import pytest

from pykueue.api.kinds import LOCAL_QUEUE, NAMESPACE
from pykueue.api.names import NAMESPACE_NAME_LABEL
from pykueue.api.selectors import selects
from pykueue.api.settings import Settings
from pykueue.engine.engine import Engine
from pykueue.manager.fail_closed import (
    FAIL_CLOSED_HOOK,
    FAIL_OPEN_HOOK,
    OWN_RULES,
    SELECTORS,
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


def rule(key, operator, *values):
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def selecting(*rules, **labels):
    return {"matchExpressions": list(rules)} | ({"matchLabels": labels} if labels else {})


def named(*names):
    return rule(NAMESPACE_NAME_LABEL, "In", *names)


def written(selector, configuration=None):
    """Return the manager's patch, which has every field that it reads of a configuration."""
    configuration = configuration or {"webhooks": [{"name": FAIL_OPEN_HOOK, "rules": []}]}
    return with_fail_closed_hook(selector, configuration)


PLATFORMS = [rule("control-plane", "NotIn", "true"), rule(NAMESPACE_NAME_LABEL, "NotIn", "theirs")]


def test_the_closed_hook_follows_the_open_ones_and_is_written_only_when_it_differs():
    declared = {"name": f"declared.{FAIL_OPEN_HOOK}", "rules": ["sweeps"], "matchConditions": []}
    usual = {"name": FAIL_OPEN_HOOK, "rules": ["jobs"], "matchConditions": ["for pods"]}
    first, second = selecting(named("a")), selecting(named("b"))
    patched = written(first, {"webhooks": [declared, usual]})
    *kept, closed = patched["webhooks"]
    assert kept == [declared, usual]
    assert (closed["name"], closed["failurePolicy"]) == (FAIL_CLOSED_HOOK, "Fail")
    assert (closed["rules"], closed["matchConditions"]) == (["jobs", "sweeps"], ["for pods"])
    assert written(first, patched | {"webhooks": [closed, *kept]}) is None
    assert written(second, patched)["webhooks"][-1]["namespaceSelector"] == second


@pytest.mark.parametrize("field", SELECTORS)
@pytest.mark.parametrize("position", [0, 1], ids=["before ours", "after ours"])
@pytest.mark.parametrize("edited", [slice(None), slice(-1, None)], ids=["every hook", "ours"])
def test_rules_that_a_platform_adds_stay(field, position, edited):
    configuration = written(selecting(named("a")))
    for hook in configuration["webhooks"][edited]:
        rules = hook.get(field, {}).get("matchExpressions", [])
        hook[field] = selecting(*rules[:position], *PLATFORMS, *rules[position:], platform="x")
    settled = written(selecting(named("a")), configuration) or configuration
    assert settled["webhooks"] == configuration["webhooks"]
    assert written(selecting(named("a")), settled) is None

    closed = written(selecting(named("a", "b")), settled)["webhooks"][-1]
    assert closed[field]["matchExpressions"][:2] == PLATFORMS
    assert closed[field]["matchLabels"] == {"platform": "x"}
    ours = [r for r in closed["namespaceSelector"]["matchExpressions"] if r not in PLATFORMS]
    assert ours == [named("a", "b")]


def test_a_platform_may_sort_our_values_and_exclude_more():
    selector = selecting(named("a", "b"), rule("team", "NotIn", "x"))
    configuration = written(selector)
    edited = selecting(rule("team", "NotIn", "theirs", "x"), named("b", "a"))
    configuration["webhooks"][-1]["namespaceSelector"] = edited
    assert written(selector, configuration) is None


def test_the_rules_of_an_earlier_configuration_go():
    configuration = written(selecting(rule("team", "Exists"), queued="yes"))
    configuration["webhooks"][-1]["namespaceSelector"]["matchExpressions"] += PLATFORMS
    closed = written(selecting(named("a")), configuration)["webhooks"][-1]
    assert closed["namespaceSelector"] == selecting(*PLATFORMS, named("a"))


@pytest.mark.parametrize("record", [None, "", "[]", "{}", '{"namespaceSelector": 3}'])
def test_without_a_record_the_selector_is_made_anew(record):
    configuration = written(selecting(rule("team", "Exists")))
    configuration["metadata"]["annotations"][OWN_RULES] = record
    assert written(selecting(named("a")), configuration) == written(selecting(named("a")))


def test_kueues_own_configuration_is_left_alone():
    assert with_fail_closed_hook({}, {"webhooks": [{"name": "mjob.kb.io"}]}) is None
