"""The answer for each state of a Workload's life."""

import re

from pykueue.api import names
from pykueue.api.kinds import ADMISSION_CHECK
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import (
    ADMITTED,
    DEACTIVATION_TARGET,
    EVICTED,
    FINISHED,
    PODS_READY,
    PREEMPTED,
    QUOTA_RESERVED,
    REQUEUED,
    Workload,
)
from pykueue.api.times import format_time
from pykueue.engine.explaining.prospects import with_prospects
from pykueue.engine.explaining.shortages import queue_fault, why_queued
from pykueue.engine.explaining.why import Asker, Verdict, Why
from pykueue.engine.workloads import BY_UID
from pykueue.lifecycle.draft import Situation
from pykueue.lifecycle.eviction import DEACTIVATED_BY_US
from pykueue.lifecycle.time_limit import deadline

_PREEMPTOR = re.compile(r"\(UID: ([^,)]+)")  # Kueue's message has it too
_PURPOSES = {
    "InClusterQueue": "which comes first by priority or age in the same ClusterQueue",
    "InCohortReclamation": "whose ClusterQueue took back the quota that it had lent",
    "InCohortReclaimWhileBorrowing": "whose higher priority won the borrowed quota",
    "InCohortFairSharing": "whose side of the cohort had the lower share",
}
_STOPPING = "It keeps its quota until its pods have stopped."


def about_workload(workload: Workload, asker: Asker, in_full: bool = True) -> Why:
    """Unless `in_full`, only the verdict and the headline can be relied on."""
    situation = asker.engine.workloads.situation(workload, asker.engine.store, asker.now)
    why = _ended(workload, situation) or _stopped(workload, situation, asker)
    if why is None and workload.admission:
        why = _holding(workload, asker, in_full)
        if why.verdict is Verdict.RUNNING and situation.owner and situation.owner.departing:
            why = why.adding(f"Its job has ended or is being deleted. {_STOPPING}")
    elif why is None:
        why = _held_back(workload, situation, asker) or _queued(workload, asker, in_full)
        why = why._replace(since=_since(workload, EVICTED) or workload.meta.created_at)
        if in_full and workload.has(EVICTED):
            when = format_time(workload.conditions[EVICTED].changed_at)
            why = why.adding(f"At {when} it was {_eviction(workload, asker)}.")
    queue = situation.cluster_queue
    return why._replace(workload=workload.meta.name, cluster_queue=queue and queue.meta.name)


def paused(job: str, since: float | None = None) -> Why:
    why = Why(Verdict.PAUSED, f"by its annotation {names.PAUSED_ANNOTATION}.", since)
    return why.adding(f"`pykueue resume {job}` puts it back in its queue.")


def _since(workload: Workload, condition: str) -> float | None:
    return workload.conditions[condition].changed_at if workload.has(condition) else None


def _ended(workload: Workload, situation: Situation) -> Why | None:
    finished = workload.conditions[FINISHED] if workload.is_finished else None
    if end := finished or (situation.owner and situation.owner.ended):
        headline = f"{end.reason}: {end.message}" if end.message else end.reason
        return Why(Verdict.FINISHED, _sentence(headline), _since(workload, FINISHED))
    return None


def _stopped(workload: Workload, situation: Situation, asker: Asker) -> Why | None:
    hold = situation.owner.hold if situation.owner else None
    if not workload.active or workload.has(DEACTIVATION_TARGET):
        why = _deactivated(workload)
    elif hold or workload.is_on_hold:
        reserved = workload.conditions.get(QUOTA_RESERVED)
        since = reserved.changed_at if reserved and workload.is_on_hold else None
        reason = hold or workload.conditions[QUOTA_RESERVED].message
        if names.PAUSED_ANNOTATION in reason:
            why = paused(_pausable(workload, asker), since)
        else:
            why = Why(Verdict.PAUSED, _sentence(reason), since)
    else:
        return None
    return why.adding(_STOPPING if workload.holds_quota else None)


def _pausable(workload: Workload, asker: Asker) -> str:
    owner = workload.meta.controller
    return "KIND/NAME" if owner and owner.kind == "Pod" else asker.name(workload)


def _deactivated(workload: Workload) -> Why:
    evicted, name = workload.conditions.get(EVICTED), workload.meta.name
    by_us = evicted and evicted.reason.startswith(DEACTIVATED_BY_US)
    cause = evicted.message.partition(" due to ")[2] if evicted and by_us else ""
    headline = f"its Workload is deactivated{f' due to {cause}' if cause else ''}"
    patch = """--type=merge -p '{"spec":{"active":true}}'"""
    command = f"kubectl -n {workload.meta.namespace} patch workload {name} {patch}"
    why = Why(Verdict.PAUSED, _sentence(headline), _since(workload, EVICTED))
    return why.adding(f"It is queued again after: {command}")


def _holding(workload: Workload, asker: Asker, in_full: bool) -> Why:
    assert workload.admission
    queue, since = workload.admission.cluster_queue, _since(workload, QUOTA_RESERVED)
    if workload.has(EVICTED):
        headline = f"it is stopping: it was {_eviction(workload, asker)}."
        return Why(Verdict.WAITING, headline, _since(workload, EVICTED)).adding(_STOPPING)
    if not workload.is_admitted:
        unready = [check for check in workload.checks if check.state != "Ready"]
        awaited = "its nodes" if workload.admission.awaits_topology else "admission"
        state = f"it waits for {awaited}"
        if unready:
            state = f"admission check {unready[0].name} is {unready[0].state}"
        elif misfit := asker.engine.scheduler.second_pass_misfit(workload.meta.uid):
            state = f"it waits for its nodes: {misfit.message}"
        why = Why(Verdict.WAITING, f"{state}. It has its quota in ClusterQueue {queue}.", since)
        return why.adding(*(_check(each.name, each.message, asker) for each in unready))
    return _running(workload, asker, in_full)


def _check(name: str, message: str, asker: Asker) -> str:
    check = asker.engine.store.get(ADMISSION_CHECK, ("", name))
    decider = f", decided by {check.controller}" if check else ""
    return _sentence(f"Check {name}{decider}: {message or 'no word yet'}")


def _running(workload: Workload, asker: Asker, in_full: bool) -> Why:
    assert workload.admission
    admission, limit = workload.admission, deadline(workload)
    pods = sum(map(workload.slots, admission.assignments))
    flavors = f" on flavor {', '.join(sorted(admission.flavors))}" if admission.flavors else ""
    headline = f"ClusterQueue {admission.cluster_queue} admitted {pods} pod{'s' * (pods != 1)}"
    why = Why(Verdict.RUNNING, f"{headline}{flavors}.", _since(workload, ADMITTED)).adding(
        _excess(workload, asker),
        "Not all its pods are ready yet." if workload.lacks(PODS_READY) else None,
        f"Its time limit ends it at {format_time(limit)}." if limit else None,
        f"It waits for a node in place of {', '.join(workload.unhealthy_nodes)}."
        if workload.unhealthy_nodes
        else None,
    )
    if in_full and asker.engine.scheduler.explain(workload.meta.uid):
        more, growth = sum(workload.growth.values()), _queued(workload, asker, in_full)
        return why.adding(f"{more} more: {growth.verdict}: {growth.headline}", *growth.details)
    return why


def _excess(workload: Workload, asker: Asker) -> str | None:
    usage = sorted(asker.engine.feed.census.excess(workload.meta.key).usage.items())
    amounts = ", ".join(f"{format_amount(name, amount)} {name}" for (_, name), amount in usage)
    return (
        f"Its live pods request {amounts} more than that, which is charged too." if usage else None
    )


def _held_back(workload: Workload, situation: Situation, asker: Asker) -> Why | None:
    """Pending, but not for the scheduler to judge."""
    if gates := workload.meta.annotations.get(names.ADMISSION_GATED_BY_ANNOTATION):
        why = Why(Verdict.WAITING, f"its admission is gated by {gates}.")
        return why.adding(f"It is queued once {names.ADMISSION_GATED_BY_ANNOTATION} is removed.")
    if workload.requeue_at is not None:
        headline = f"it is in a backoff until {format_time(workload.requeue_at)}."
        pods_ready = situation.settings.pods_ready
        limit = pods_ready.backoff_limit if pods_ready else None
        of = "" if limit is None else f" of {limit}, after which it is deactivated"
        count = workload.requeue_count
        return Why(Verdict.WAITING, headline).adding(
            f"This is retry {count}{of}." if count else None
        )
    if workload.lacks(REQUEUED) and (fault := asker.engine.scheduler.fault(workload.local_queue)):
        return queue_fault(fault, asker)
    return None


def _queued(workload: Workload, asker: Asker, in_full: bool) -> Why:
    if failure := asker.engine.feed.failure_of(workload):
        why = Why(Verdict.BLOCKED, _sentence(failure))
        return why.adding("It is tried again by itself. The manager's log has the details.")
    explanation = asker.engine.scheduler.explain(workload.meta.uid)
    if explanation is None:
        state = "being deleted" if workload.meta.deleting else "being updated"
        return Why(Verdict.WAITING, f"its Workload is {state}.", awaits_write=True)
    why = why_queued(explanation, asker)
    return with_prospects(why, workload, explanation, asker) if in_full else why


def _eviction(workload: Workload, asker: Asker) -> str:
    evicted = workload.conditions[EVICTED]
    if not (workload.has(PREEMPTED) and evicted.reason == "Preempted"):
        return f"evicted ({evicted.reason}): {evicted.message.rstrip('.')}"
    preempted = workload.conditions[PREEMPTED]
    uid = _PREEMPTOR.search(preempted.message)
    found = asker.engine.store.find(BY_UID, uid[1]) if uid else []
    preemptor = asker.name(found[0]) if found else "a job that has since been deleted"
    return f"preempted by {preemptor}, {_PURPOSES.get(preempted.reason, preempted.reason)}"


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else text + "."
