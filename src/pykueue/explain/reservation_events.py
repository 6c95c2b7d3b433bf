"""Post Kueue's events about a Workload that has its quota and still waits.

Such a Workload waits for an admission check, for the second pass, or for the replacement of a
failed node. These events do not belong to any write, so they have a reconciler of their own.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import cast

from pykueue.api import kueue_messages
from pykueue.api.kinds import POD, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import Workload, pending_messages
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event
from pykueue.core.turns import yielding
from pykueue.core.view import View
from pykueue.explain.sources import ExplainSources


class ReservationEvents:
    """The reconciler that posts the events UpdatedAdmissionCheck and SecondPassFailed."""

    kinds = (WORKLOAD,)

    def __init__(self, sources: ExplainSources) -> None:
        self._sources = sources

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        """Return the Workload's key if it waits with quota, or has just ceased to.

        The first sight of a Workload is skipped, so a restart repeats nothing. The one reconcile
        after the wait makes the engine forget the events, so that they can be posted again.
        """
        if isinstance(old, Workload) and (_waits_with_quota(old) or _waits_with_quota(new)):
            return (old.meta.key,)
        return ()

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        workload = view.get(WORKLOAD, cast(Key, key))
        if workload is None or not _waits_with_quota(workload):
            return Plan()
        return Plan(
            events=(*_check_events_on_pods(workload, view), *self._second_pass_events(workload))
        )

    def _second_pass_events(self, workload: Workload) -> Iterator[Event]:
        """Yield a warning if a failed node has no replacement, or the second pass fails."""
        sources, meta = self._sources, workload.meta
        checks_are_ready = all(check.state == "Ready" for check in workload.checks)
        is_due = checks_are_ready and not sources.workloads.has_decision(meta.key)
        if workload.unhealthy_nodes:
            message = f"No node can take the place of {', '.join(workload.unhealthy_nodes)} yet"
        elif is_due and (failure := sources.scheduler.second_pass_failure(meta.uid)):
            message = (
                f"{kueue_messages.NO_FLAVORS.format(pod_set=failure.pod_set)} {failure.message}"
            )
        else:
            return
        yield Event(WORKLOAD, meta, "SecondPassFailed", message, warning=True)


def _waits_with_quota(workload: Record | None) -> bool:
    if not isinstance(workload, Workload) or not workload.has_quota_reservation:
        return False
    waits = not workload.is_admitted or bool(workload.unhealthy_nodes)
    return waits and not workload.must_release_quota


def _check_events_on_pods(workload: Workload, view: View) -> Iterator[Event]:
    """Yield the messages of the Pending checks as an event on each pod that owns the Workload.

    A suspended job gets the same event from its own reconciler.
    """
    message = pending_messages(workload)
    if not message:
        return
    for owner in yielding(workload.meta.owners):
        pod = view.get(POD, (workload.meta.namespace, owner.name)) if owner.kind == "Pod" else None
        if pod and pod.meta.uid == owner.uid:
            yield Event(POD, pod.meta, "UpdatedAdmissionCheck", message)
