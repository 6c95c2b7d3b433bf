"""Work with no queue label passes while the manager is down, unless policy would have queued it.

A webhook's conditions cannot see a LocalQueue named `default`. So the leader adds a copy of the
fail-open webhook that fails closed and selects those namespaces. The copy is in no manifest:
webhooks merge by name, so Helm and `kubectl apply` leave it alone.
"""

import asyncio
import time
from functools import partial

from pykueue.api.kinds import LOCAL_QUEUE, NAMESPACE
from pykueue.api.names import DEFAULT_LOCAL_QUEUE, NAMESPACE_NAME_LABEL
from pykueue.api.objects import Obj
from pykueue.api.selectors import selects
from pykueue.api.settings import Settings
from pykueue.api.view import Index, View
from pykueue.manager.installation import Upkeep
from pykueue.manager.lease import Mandate

FAIL_OPEN_HOOK = "unlabelled.kueue.x-k8s.io"
FAIL_CLOSED_HOOK = "queued-by-policy.kueue.x-k8s.io"
LOOK_SECONDS = 0.25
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
    hooks = configuration.get("webhooks") or []
    wanted = [hook for hook in hooks if hook["name"] != FAIL_CLOSED_HOOK]
    # The one for declared kinds has a prefix, and none of the conditions for pods.
    failing_open = [hook for hook in hooks if hook["name"].endswith(FAIL_OPEN_HOOK)]
    if failing_open:
        failing_open.sort(key=lambda hook: hook["name"] != FAIL_OPEN_HOOK)
        closed = {"name": FAIL_CLOSED_HOOK, "failurePolicy": "Fail", "timeoutSeconds": 10}
        rules = [rule for hook in failing_open for rule in hook["rules"]]
        wanted.append(failing_open[0] | closed | {"namespaceSelector": selector, "rules": rules})
    unchanged = {hook["name"]: hook for hook in wanted} == {hook["name"]: hook for hook in hooks}
    return None if unchanged else {"webhooks": wanted}


async def keep_fail_closed(
    upkeep: Upkeep, view: View, settings: Settings, mandate: Mandate
) -> None:
    written, recheck_at = None, 0.0
    while True:
        await mandate.wait_until_valid()
        selector = queued_by_policy(view, settings)
        if selector != written or time.monotonic() >= recheck_at:
            done = await upkeep.ensure(selector, partial(with_fail_closed_hook, selector))
            written, recheck_at = selector, time.monotonic() + (RECHECK_SECONDS if done else 1)
        await asyncio.sleep(LOOK_SECONDS)
