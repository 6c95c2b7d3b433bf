"""Admission checks: which ones a Workload must pass, and acting on their verdicts."""

from pykueue.api.records.admission import CheckState
from pykueue.api.records.queues import ClusterQueueSpec
from pykueue.api.records.workload import EVICTED, Workload
from pykueue.lifecycle.draft import Draft
from pykueue.lifecycle.eviction import evict, mark_for_deactivation

VERDICTS = ("Retry", "Rejected")


def follow_queue(draft: Draft) -> None:
    """List the checks that the ClusterQueue asks for. An unanswered verdict is never dropped."""
    queue, workload = draft.situation.cluster_queue, draft.workload
    if queue is None or not (queue.spec.checks or workload.checks):
        return
    if workload.admission is None and not workload.is_queued:
        return
    wanted = _required(queue.spec, workload)
    kept = [each for each in workload.checks if each.name in wanted or each.state in VERDICTS]
    added = sorted(wanted - {each.name for each in kept})
    draft.change(checks=(*kept, *(CheckState(name, "Pending", int(draft.now)) for name in added)))


def _required(queue: ClusterQueueSpec, workload: Workload) -> set[str]:
    given = workload.admission.flavors if workload.admission else set()
    offered = set(queue.flavors)
    return {
        name
        for name, flavors in queue.checks.items()
        if not flavors or given.intersection(flavors) or offered.issubset(flavors)
    }


def obey_verdicts(draft: Draft) -> None:
    """In any state, so that a verdict that comes during an eviction or after it still counts."""
    workload = draft.workload
    if not workload.active or not workload.checks:
        return
    if rejected := [each for each in workload.checks if each.state == "Rejected"]:
        why = _describe(rejected)
        if mark_for_deactivation(draft, "AdmissionCheck", why):
            draft.announce("AdmissionCheckRejected", f"Deactivated due to {why}", warning=True)
    elif retries := [each for each in workload.checks if each.state == "Retry"]:
        if workload.holds_quota and not workload.has(EVICTED):
            evict(draft, "AdmissionCheck", f"Evicted due to {_describe(retries)}")
        _start_over(draft, retries)


def _start_over(draft: Draft, retries: list[CheckState]) -> None:
    delays = [each.changed_at + each.requeue_after for each in retries if each.requeue_after]
    if delays:
        draft.change(requeue_at=max(*delays, draft.workload.requeue_at or 0))
    draft.change(
        checks=tuple(
            each.reset(draft.now)._replace(retries=(each.retries or 0) + 1)
            if each.state == "Retry"
            else each
            for each in draft.workload.checks
        )
    )


def pending_messages(workload: Workload) -> str:
    """What the checks that keep a Workload from using its quota have said."""
    checks = workload.checks if workload.holds_quota else ()
    return "; ".join(f"{c.name}: {c.message}" for c in checks if c.state == "Pending" and c.message)


def _describe(checks: list[CheckState]) -> str:
    checks = sorted(checks, key=lambda each: each.name)
    parts = (f'"{each.name}"' + (f" ({each.message})" if each.message else "") for each in checks)
    return f"AdmissionCheck{'s' * (len(checks) > 1)} in {checks[0].state} state: {'; '.join(parts)}"
