"""Check what the promises say of an elastic Job's chain of slices, write by write.

A chain must behave as one Workload whose size changes. The other checks see to its pods and its
quota. These see that nothing is lost where one slice takes over from another: a deactivation, the
queue, the flavors, or the time that the job has run. And a resize alone must stop nothing.
"""

from collections import Counter

from tests.simulator import raw, slices
from tests.simulator.promises.quotas import usage_of
from tests.simulator.promises.reservations.admissions import excess_by_uid, workloads_as_seen
from tests.simulator.promises.time_limits import stored_limit
from tests.simulator.promises.violation import Violation

_READY_TIMEOUT = 60  # as `manager.py` configures it


class ChainCheck:
    def __init__(self, server, lineage, reached):
        self._server, self._lineage, self._reached = server, lineage, reached
        self._deactivated_by = {}  # by the UID of a job
        self._as_started = set()  # the UIDs of jobs that were only resized since they were started
        self._meddled_with = set()  # work whose Workloads a user has made, finished or deleted
        self._ready_at = {}  # by the UID of a replacement: when it got quota beside ready pods

    # Writes as they are sent

    def sending(self, call, seen):
        if call.verb == "create":
            if call.kind == "Workload" and raw.is_elastic(call.body):
                self._check_new_slice(call.body, seen)
            return
        before = seen.get(call.kind, call.key)
        if not (before and raw.is_elastic(before)) or call.verb == "delete":
            return
        stored = self._server.get(call.kind, call.key)
        if stored is None or raw.version(stored) != raw.version(call.body):
            return  # It will meet a conflict.
        if (
            call.kind == "Job"
            and raw.at(call.body, "spec", "suspend")
            and not raw.is_suspended(before)
        ):
            self._check_stop(before, seen)
        elif call.kind == "Workload" and call.subresource:
            self._check_status(before, call.body, seen)

    def _check_new_slice(self, new, seen):
        for other in slices.of_job(raw.controller_uid(new), seen):
            if raw.is_activated(new) and not (raw.is_activated(other) or raw.deleting(other)):
                problem = f"the active {raw.title(new)} follows the deactivated {raw.name(other)}"
                raise Violation(1, problem)

    def _check_stop(self, job, seen):
        chain = slices.of_job(raw.uid(job), seen)
        self._reached["is stopped while it grows"] += len(chain) > 1
        is_disturbed = raw.uid(job) not in self._as_started or raw.work(job) in self._meddled_with
        if is_disturbed or self._lineage.is_tampered_with(job):
            return
        must_stop = any(_must_stop(each, chain) or _needs_other_nodes(job, each) for each in chain)
        if not (must_stop or raw.is_paused(job) or raw.is_over(job)):
            raise Violation(7, f"the manager stops the elastic {raw.title(job)} without cause")

    def _check_status(self, before, after, seen):
        now, old = self._server.now, slices.replaced(before, seen.all("Workload"))
        if raw.admission(after) and not raw.admission(before):
            self._ready_at.pop(raw.uid(before), None)
            if old and raw.has(old, "PodsReady"):
                self._ready_at[raw.uid(before)] = now
        if raw.reason(after, "Evicted") != "PodsReadyTimeout" or raw.has(before, "Evicted"):
            return
        was_just_ready = now < self._ready_at.get(raw.uid(before), 0) + _READY_TIMEOUT - 1
        if was_just_ready or _is_ready_in_every_slot(before, seen):
            raise Violation(7, f"{raw.title(before)} times out only because its job was resized")

    def sending_totals(self, call, seen, inputs):
        """Check that a ClusterQueue charges two slices that both have quota only as the larger."""
        if not any(slices.replaced(each, seen.all("Workload")) for each in seen.all("Workload")):
            return
        workloads = workloads_as_seen(seen, inputs, self._server.now)
        if len(slices.charged(workloads)) == sum(map(raw.has_quota_reservation, workloads)):
            return
        assumed = (each for each in workloads if inputs.assumed.get(raw.uid(each)))
        if any(raw.slots(each) != _counts(raw.assignments(each)) for each in assumed):
            return  # It has shrunk since a decision, which counts in full until it is confirmed.
        most = usage_of(workloads) + sum(excess_by_uid(workloads, inputs).values(), Counter())
        for flavor in raw.at(call.body, "status", "flavorsReservation") or ():
            for each in flavor["resources"]:
                if raw.millis(each["total"]) > most[call.key, (flavor["name"], each["name"])]:
                    raise Violation(7, f"ClusterQueue {call.key} charges an elastic job twice")

    def preempting(self, victim_uid, preemptor_uid):
        victim, preemptor = map(self._server.by_uid.get, (victim_uid, preemptor_uid))
        if victim and preemptor and raw.annotation(preemptor, raw.REPLACES):
            self._reached["preempts to grow"] += 1
            if slices.replaced(preemptor, [victim]):
                raise Violation(7, f"{raw.title(victim)} is preempted for its own growth")

    # Changes as they are stored

    def changed(self, change):
        kind, old, new, by = change
        if kind == "Workload" and by == raw.USER and _is_meddling(old, new):
            self._meddled_with.add(raw.work(new or old))
        if not raw.is_elastic(old or new):
            return
        if kind == "Job" and old and new:
            self._follow_job(old, new, by)
        elif kind == "Workload":
            self._follow_deactivation(old, new, by)
            if by == raw.MANAGER and new:
                self._check_slice(old, new)

    def _follow_job(self, old, new, by):
        if by == raw.USER and not raw.is_resize(old, new):
            self._as_started.discard(raw.uid(new))
        elif by == raw.MANAGER and raw.is_suspended(old) and not raw.is_suspended(new):
            self._as_started.add(raw.uid(new))

    def _follow_deactivation(self, old, new, by):
        """Check that a job keeps an inactive slice from a deactivation until that is undone."""
        uid = raw.controller_uid(old or new)
        if old is None or uid is None or raw.has(old, "Finished"):
            return
        was_active, is_active = raw.is_activated(old), raw.is_activated(new or old)
        if by == raw.USER and (_is_meddling(old, new) or is_active > was_active):
            self._deactivated_by.pop(uid, None)
        elif is_active > was_active and self._deactivated_by.get(uid) == raw.MANAGER:
            del self._deactivated_by[uid]  # Its owner has resumed it.
        elif is_active < was_active and raw.work(old) not in self._meddled_with:
            is_replacement = slices.replaced(old, self._server.all("Workload"))
            # As with any Workload, a deletion cannot be taken back, and discards the flag.
            is_too_late = raw.deleting(old) and not is_replacement
            if not is_too_late and (by == raw.USER or uid not in self._deactivated_by):
                self._deactivated_by[uid] = by
            self._reached["has its growth deactivated"] += bool(is_replacement)
        job = self._server.by_uid.get(uid)
        if uid not in self._deactivated_by or not job or raw.deleting(job) or raw.is_over(job):
            return
        own = (w for w in self._server.all("Workload") if raw.controller_uid(w) == uid)
        if all(raw.is_activated(each) or slices.is_superseded(each) for each in own):
            raise Violation(1, f"{raw.title(job)} loses its deactivation with {raw.name(old)}")

    def _check_slice(self, before, after):
        every = self._server.all("Workload")
        if before is None:
            self._check_one_chain(after)
        elif slices.is_superseded(after) and not raw.has(before, "Finished"):
            self._check_swap(before, slices.replacement(before, every))
        elif raw.admission(after) and not raw.admission(before):
            if (old := slices.replaced(after, every)) and raw.has_quota_reservation(old):
                _check_same_place(old, after)
        elif raw.admission(after) and raw.needed(after) != raw.needed(before):
            self._reached["shrinks"] += raw.pod_sets(after) != raw.pod_sets(before)
            self._reached["shrinks to no pods"] += not slices.slot_count(after)

    def _check_one_chain(self, new):
        chain = slices.of_job(raw.controller_uid(new), self._server)
        chain = [each for each in chain if not raw.deleting(each)]
        if len(chain) > 2:
            raise Violation(1, f"{raw.title(new)} is its job's third unfinished slice")
        others = (each for each in chain if each is not new)
        if any(raw.pods_key(each) != raw.pods_key(new) for each in others):
            raise Violation(1, f"{raw.title(new)} begins a second chain for its job")

    def _check_swap(self, old, new):
        """Check that a replacement carries on the run of the slice that is being finished."""
        if new is None or raw.work(old) in self._meddled_with:
            return  # If the pods are left without quota, that is a release too early.
        self._reached["grows"] += 1
        self._reached["grows again"] += raw.pods_key(old) != raw.key(old)
        self._reached["grows before its checks"] += not raw.has(new, "Admitted")
        if _must_stop(old, [old]) and not _must_stop(new, [new]):
            raise Violation(6, f"{raw.title(old)} has to stop, but is replaced instead")
        if not raw.has_quota_reservation(new):
            return
        for what, read in (_TERMS | _RUN if raw.running_since(old) else _TERMS).items():
            if read(new) != read(old):
                change = f"{what} from {read(old)} to {read(new)}"
                raise Violation(7, f"{raw.title(new)} changes its job's {change}")


def check_deactivated_slice(workload):
    """Check a deactivation that the webhook has accepted. That of a superseded slice is void."""
    if slices.is_superseded(workload) and raw.is_activated(workload):
        raise Violation(1, f"the deactivation of the superseded {raw.title(workload)} is accepted")


# What a replacement takes over from any slice, and from one that has been admitted.
_TERMS = {
    "queue": lambda workload: workload["spec"]["queueName"],
    "time limit": stored_limit,
    "earlier run time": raw.earlier_run_time,
    "retries": lambda workload: raw.at(workload, "status", "requeueState", "count") or 0,
}
_RUN = {
    "time of admission": raw.running_since,
    "time of reservation": lambda workload: raw.changed_at(workload, "QuotaReserved"),
}


def _counts(assignments):
    return {role: each["count"] for role, each in assignments.items()}


def _check_same_place(old, new):
    if raw.admission(new)["clusterQueue"] != raw.admission(old)["clusterQueue"]:
        raise Violation(4, f"{raw.title(new)} has quota in another queue than its running pods")
    if not raw.flavors(old) <= raw.flavors(new):
        raise Violation(4, f"{raw.title(new)} has other flavors than its running pods")


def _must_stop(workload, chain):
    """Return whether a slice's state stops the job. To evict a replacement only ends the growth."""
    if not raw.is_activated(workload) or raw.has(workload, "DeactivationTarget"):
        return True
    is_turned_down = {"Retry", "Rejected"} & set(raw.check_states(workload))
    is_leaving = raw.has(workload, "Evicted") or is_turned_down
    return bool(is_leaving) and not slices.replaced(workload, chain)


def _is_ready_in_every_slot(workload, seen):
    """Return whether both a job's status and its pods say so. Either may be seen late."""
    job = next((j for j in seen.all("Job") if raw.uid(j) == raw.controller_uid(workload)), None)
    if job is None or raw.is_suspended(job):
        return False
    pods = (pod for pod in seen.all("Pod") if raw.named_workload(pod) == raw.pods_key(workload))
    ready = sum(raw.is_active(pod) and raw.has(pod, "Ready") for pod in pods)
    return min(ready, raw.at(job, "status", "ready") or 0) >= slices.slot_count(workload)


def _needs_other_nodes(job, workload):
    """Return whether a slice's capacity was provided on nodes that the job's pods cannot select."""
    asked = raw.at(raw.capacity_updates(workload), "main", "nodeSelector") or {}
    return any(asked.get(k, v) != v for k, v in raw.node_selector(job["spec"]["template"]))


def _is_meddling(old, new):
    """Return whether a user's change makes, deletes or finishes a Workload that still counts."""
    if old is None:
        return True
    ends = new is None or raw.deleting(new) > raw.deleting(old) or raw.has(new, "Finished")
    return ends and not raw.has(old, "Finished")
