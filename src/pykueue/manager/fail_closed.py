"""Keeps a webhook that fails closed for the work that is queued without a queue label.

While the manager is down, the API server must refuse work that would have been queued, or that work
would run without quota. It should let all other work pass. So the manifests install two sorts of
webhook: one that fails closed for objects with a queue label, and one that fails open for the rest.

But work without a label is queued too, if its namespace has a LocalQueue named `default` or
`manageJobsWithoutQueueName` is set. A webhook's match conditions cannot look up a LocalQueue. So
the leader adds a copy of the fail-open webhook that fails closed, with a `namespaceSelector` for
exactly those namespaces. The copy is in no manifest. Webhooks are merged by name, so Helm and
`kubectl apply` leave it alone.

We are not the only writer of the copy. Platforms such as AKS add rules to the selectors of every
webhook, and add them again when they are removed. Replacing the selectors would start an endless
exchange of writes, so they are edited. An annotation records which rules we put there, and only
those are removed. The rule that lists the namespaces can be long, so it is left out of the
annotation and recognised by its form.

For example, when the namespace `b` gets a default LocalQueue:

    stored:   name In [a];  control-plane NotIn [true]     the platform added the second rule
    wanted:   name In [a, b]
    written:  control-plane NotIn [true];  name In [a, b]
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
OWN_RULES = "pykueue/fail-closed-selectors"  # the annotation that records which rules are ours
SELECTORS = ("namespaceSelector", "objectSelector")
POLL_SECONDS = 0.25  # how often the wanted selector is computed from the store
RECHECK_SECONDS = 10  # how often the configuration is read, to find edits by others

_QUEUES_BY_NAME = Index(LOCAL_QUEUE, lambda queue: [queue.meta.name])


def queued_by_policy(view: View, settings: Settings) -> Obj:
    """Return a selector for the namespaces in which work is queued though it names no queue."""
    if settings.manage_jobs_without_queue_name:
        return settings.managed_namespaces
    names = sorted(
        namespace.meta.name
        for queue in view.find(_QUEUES_BY_NAME, DEFAULT_LOCAL_QUEUE)
        if (namespace := view.get(NAMESPACE, ("", queue.meta.namespace)))
        and selects(settings.managed_namespaces, namespace.meta.labels)
    )
    # `In` cannot be empty. Every namespace has this label, so `DoesNotExist` selects none.
    rule = {"operator": "In", "values": names} if names else {"operator": "DoesNotExist"}
    return {"matchExpressions": [{"key": NAMESPACE_NAME_LABEL} | rule]}


def with_fail_closed_hook(selector: Obj, configuration: Obj) -> Obj | None:
    """Return the merge patch that brings the fail-closed copy up to date, or None if it is.

    `configuration` is the MutatingWebhookConfiguration. If it has no fail-open webhook, as when it
    is Kueue's own, it gets no copy.
    """
    hooks = configuration.get("webhooks") or []
    others = [hook for hook in hooks if hook["name"] != FAIL_CLOSED_HOOK]
    stored: Obj = next((hook for hook in hooks if hook["name"] == FAIL_CLOSED_HOOK), {})
    # Declared job kinds have a fail-open webhook of their own, with a prefix to its name. It lacks
    # the match conditions for pods, so the built-in one is sorted first and serves as the template.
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
    """Return what we last put in a selector. If the annotation is unreadable, all of it is ours."""
    try:
        return dict(json.loads(recorded or "")[field])
    except (ValueError, KeyError, TypeError):
        return found


def _without_namespace_list(selector: Obj) -> Obj:
    """Return the part of a selector that the annotation records."""
    return _selector(_labels(selector), [r for r in _rules(selector) if not _lists_namespaces(r)])


def _edited(found: Obj, own: Obj, wanted: Obj) -> Obj:
    """Return `found` with our `own` rules replaced by the `wanted` ones. New rules go last."""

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
    """Return whether `rule` is `wanted`, with its values in any order or more of them excluded."""
    if (rule["key"], rule["operator"]) != (wanted["key"], wanted["operator"]):
        return False
    values, needed = set(rule.get("values") or ()), set(wanted.get("values") or ())
    return values >= needed if rule["operator"] == "NotIn" else values == needed


def _lists_namespaces(rule: Obj) -> bool:
    """Return whether the rule has the form in which `queued_by_policy` names the namespaces."""
    return rule["key"] == NAMESPACE_NAME_LABEL and rule["operator"] in ("In", "DoesNotExist")


def _labels(selector: Obj) -> Obj:
    return selector.get("matchLabels") or {}


def _rules(selector: Obj) -> list[Obj]:
    return selector.get("matchExpressions") or []


def _selector(labels: Obj, rules: list[Obj]) -> Obj:
    """Build a selector without empty parts, which is how the API server stores it."""
    parts = {"matchLabels": labels, "matchExpressions": rules}
    return {name: part for name, part in parts.items() if part}


async def keep_fail_closed(
    patcher: ObjectPatcher, view: View, settings: Settings, deadline: LeaseDeadline
) -> None:
    """Keep the fail-closed copy up to date while the Lease allows writes, until cancelled."""
    written, recheck_at = None, 0.0
    while True:
        await deadline.wait_until_valid()
        selector = queued_by_policy(view, settings)
        if selector != written or time.monotonic() >= recheck_at:
            done = await patcher.ensure(selector, partial(with_fail_closed_hook, selector))
            written, recheck_at = selector, time.monotonic() + (RECHECK_SECONDS if done else 1)
        await asyncio.sleep(POLL_SECONDS)
