"""Work with no queue label passes while the manager is down, unless policy would have queued it.

A webhook's conditions cannot see a LocalQueue named `default`. So the leader adds a copy of the
fail-open webhook that fails closed and selects those namespaces. The copy is in no manifest:
webhooks merge by name, so Helm and `kubectl apply` leave it alone.

Platforms such as AKS add rules to the selectors of every webhook, and add them again when they are
removed. So the copy's selectors are edited, not replaced, and an annotation records which rules are
ours to remove. The rule that lists the namespaces can be long, and is known by its form instead.
"""

import asyncio
import json
import time
from functools import partial

from pykueue.api.kinds import LOCAL_QUEUE, NAMESPACE
from pykueue.api.names import DEFAULT_LOCAL_QUEUE, NAMESPACE_NAME_LABEL
from pykueue.api.objects import Obj, dig
from pykueue.api.selectors import selects
from pykueue.api.settings import Settings
from pykueue.core.view import Index, View
from pykueue.manager.kube.lease_deadline import LeaseDeadline
from pykueue.manager.kube.patcher import ObjectPatcher

FAIL_OPEN_HOOK = "unlabelled.kueue.x-k8s.io"
FAIL_CLOSED_HOOK = "queued-by-policy.kueue.x-k8s.io"
OWN_RULES = "pykueue/fail-closed-selectors"
SELECTORS = ("namespaceSelector", "objectSelector")
POLL_SECONDS = 0.25
RECHECK_SECONDS = 10  # for what others did to the configuration

_QUEUES_BY_NAME = Index(LOCAL_QUEUE, lambda queue: [queue.meta.name])


def queued_by_policy(view: View, settings: Settings) -> Obj:
    """A selector for the namespaces in which work is queued though it names no queue."""
    if settings.manage_jobs_without_queue_name:
        return settings.managed_namespaces
    names = sorted(
        namespace.meta.name
        for queue in view.find(_QUEUES_BY_NAME, DEFAULT_LOCAL_QUEUE)
        if (namespace := view.get(NAMESPACE, ("", queue.meta.namespace)))
        and selects(settings.managed_namespaces, namespace.meta.labels)
    )
    # `In` cannot be empty, and every namespace has this label.
    rule = {"operator": "In", "values": names} if names else {"operator": "DoesNotExist"}
    return {"matchExpressions": [{"key": NAMESPACE_NAME_LABEL} | rule]}


def with_fail_closed_hook(selector: Obj, configuration: Obj) -> Obj | None:
    """The merge patch that the configuration needs, if any."""
    hooks = configuration.get("webhooks") or []
    others = [hook for hook in hooks if hook["name"] != FAIL_CLOSED_HOOK]
    stored: Obj = next((hook for hook in hooks if hook["name"] == FAIL_CLOSED_HOOK), {})
    # The one for declared kinds has a prefix, and none of the conditions for pods.
    failing_open = [hook for hook in hooks if hook["name"].endswith(FAIL_OPEN_HOOK)]
    if not failing_open:
        return {"webhooks": others} if stored else None
    failing_open.sort(key=lambda hook: hook["name"] != FAIL_OPEN_HOOK)
    closed = failing_open[0] | {
        "name": FAIL_CLOSED_HOOK,
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
        "namespaceSelector": selector,
        "rules": [rule for hook in failing_open for rule in hook["rules"]],
    }
    record = json.dumps(
        {field: _without_namespace_list(closed.get(field) or {}) for field in SELECTORS}
    )
    recorded = dig(configuration, "metadata", "annotations", OWN_RULES)
    for field in SELECTORS:
        found = stored.get(field) or {}
        closed[field] = _edited(
            found, _own_selector(recorded, field, found), closed.get(field) or {}
        )
    if (closed, record) == (stored, recorded):
        return None
    return {"metadata": {"annotations": {OWN_RULES: record}}, "webhooks": [*others, closed]}


def _own_selector(recorded: str | None, field: str, found: Obj) -> Obj:
    """What we last put in a selector. Without a record that can be read, all of it counts."""
    try:
        return dict(json.loads(recorded or "")[field])
    except (ValueError, KeyError, TypeError):
        return found


def _without_namespace_list(selector: Obj) -> Obj:
    return _selector(_labels(selector), [r for r in _rules(selector) if not _lists_namespaces(r)])


def _edited(found: Obj, own: Obj, wanted: Obj) -> Obj:
    """`found`, with `wanted` in place of what was our `own`. What stays keeps its order."""

    def stays(rule: Obj) -> bool:
        if _lists_namespaces(rule):
            return any(_implies(rule, needed) for needed in _rules(wanted))
        return rule in _rules(wanted) or rule not in _rules(own)

    rules = list(filter(stays, _rules(found)))
    rules += [
        needed for needed in _rules(wanted) if not any(_implies(rule, needed) for rule in rules)
    ]
    labels = {key: value for key, value in _labels(found).items() if key not in _labels(own)}
    return _selector(labels | _labels(wanted), rules)


def _implies(rule: Obj, wanted: Obj) -> bool:
    """It is the wanted rule, with its values in any order, or with more of them excluded."""
    if (rule["key"], rule["operator"]) != (wanted["key"], wanted["operator"]):
        return False
    values, needed = set(rule.get("values") or ()), set(wanted.get("values") or ())
    return values >= needed if rule["operator"] == "NotIn" else values == needed


def _lists_namespaces(rule: Obj) -> bool:
    return rule["key"] == NAMESPACE_NAME_LABEL and rule["operator"] in ("In", "DoesNotExist")


def _labels(selector: Obj) -> Obj:
    return selector.get("matchLabels") or {}


def _rules(selector: Obj) -> list[Obj]:
    return selector.get("matchExpressions") or []


def _selector(labels: Obj, rules: list[Obj]) -> Obj:
    """As the API server stores it, without empty parts."""
    parts = {"matchLabels": labels, "matchExpressions": rules}
    return {name: part for name, part in parts.items() if part}


async def keep_fail_closed(
    patcher: ObjectPatcher, view: View, settings: Settings, deadline: LeaseDeadline
) -> None:
    written, recheck_at = None, 0.0
    while True:
        await deadline.wait_until_valid()
        selector = queued_by_policy(view, settings)
        if selector != written or time.monotonic() >= recheck_at:
            done = await patcher.ensure(selector, partial(with_fail_closed_hook, selector))
            written, recheck_at = selector, time.monotonic() + (RECHECK_SECONDS if done else 1)
        await asyncio.sleep(POLL_SECONDS)
