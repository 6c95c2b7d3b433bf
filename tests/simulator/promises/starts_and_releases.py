"""Check promises 4 and 6: pods start only under an admission, which lasts until they stop.

Pods that the manager itself has started count whether or not it has seen them. Pods that others
have started count only once the manager has seen them.

An elastic Job's slices are one *chain*, which has quota while any of them has. Here any other
Workload is a chain of one.
"""

from math import inf
from typing import NamedTuple

from tests.simulator import devices, raw, slices
from tests.simulator.promises.identity import serving_reference
from tests.simulator.promises.violation import Violation


class _Start(NamedTuple):
    """The evidence of a write that resumes a job or removes a gate."""

    workload: dict  # as the manager had seen it


class _SeenPods(NamedTuple):
    """The evidence of a write to a Workload."""

    pods: list  # of a Workload's job, that the manager had seen live


class StartAndReleaseCheck:
    def __init__(self, server, lineage, provisioning):
        self._server, self._lineage, self._provisioning = server, lineage, provisioning
        self._under = {}  # the UID of a job or a pod, to the chain that it was started under
        self._released_at = {}  # a chain, to the version that gave its quota back
        self._suspended_at = {}  # a job's UID, to when it was last suspended

    def sending(self, call, seen):
        before = seen.get(call.kind, call.key)
        if before is None or call.verb == "create":
            return None
        if call.kind == "Workload":
            job, now = raw.controller_uid(before), self._server.now
            pods = (pod for pod in seen.all("Pod") if self._lineage.job_uid(pod) == job)
            pods = (pod for pod in pods if raw.named_workload(pod) in (None, raw.pods_key(before)))
            pods = (pod for pod in pods if raw.named_workload(pod) or _descends(pod, job, seen))
            return _SeenPods([pod for pod in pods if raw.is_live(pod, now)] if job else [])
        if call.verb != "patch" or "spec" not in call.body:
            return None
        after = raw.patched(before, call.body)
        if call.kind in raw.JOB_KINDS and raw.is_suspended(before) and not raw.is_suspended(after):
            workload = _admission_of_job(after, seen)
        elif call.kind == "Pod" and raw.gates(after) != raw.gates(before):
            workload = _admission_of_pod(after, self._lineage, seen)
        else:
            return None
        if not self._lineage.is_tampered_with(after):
            self._provisioning.starting(after, workload)
        return _Start(workload)

    def changed(self, change, evidence):
        kind, old, new, by = change
        if kind in raw.JOB_KINDS and old and new and not raw.is_suspended(old):
            self._suspended_at[raw.uid(new)] = self._server.now
        if kind == "Workload":
            if by == raw.MANAGER and old and raw.has_quota_reservation(old):
                self._check_release(old, new, evidence)
            elif old and raw.is_elastic(old) and _releases(old, new) and not self._rest_of(old):
                # A user has released the quota, so a later slice does not answer for these pods.
                chain = self._lineage.chain(old)
                self._under = {uid: each for uid, each in self._under.items() if each != chain}
        elif new and type(evidence) is _Start:
            self._check_start(new, evidence.workload)
        elif kind == "Pod" and old is None and not self._lineage.of(new).is_forged:
            # A controller that lags may make a pod for a job that is gone. Nobody can foresee it.
            job = self._server.by_uid.get(owner := self._lineage.job_uid(new))
            if job and not raw.deleting(job) and raw.ELASTIC not in raw.gates(new):
                self._under[raw.uid(new)] = self._under.get(owner)
        elif kind in raw.JOB_KINDS and by == raw.USER and old and new:
            edited = new["spec"] != old["spec"] and not raw.is_resize(old, new)
            if edited and not raw.is_suspended(new):
                self._under.pop(raw.uid(new), None)  # its further pods are the user's doing

    def _live_pods(self, workload):
        chain, now = self._lineage.chain(workload), self._server.now
        pods = (pod for pod in self._server.all("Pod") if self._under.get(raw.uid(pod)) == chain)
        return [pod for pod in pods if raw.is_live(pod, now)]

    def _rest_of(self, workload):
        """Return the other slices of a Workload's chain that have quota, and will keep it."""
        if not raw.is_elastic(workload):
            return []
        return [
            each
            for each in self._server.all("Workload")
            if self._lineage.chain(each) == self._lineage.chain(workload)
            if raw.uid(each) != raw.uid(workload) and raw.has_quota_reservation(each)
        ]

    def _check_start(self, started, seen):
        chain = self._lineage.chain(seen)
        if self._released_at.get(chain, 0) > raw.version(seen):
            problem = f"{raw.title(started)} starts after {raw.title(seen)} gave its quota back"
            raise Violation(4, problem)
        workload = slices.named(raw.pods_key(seen), self._server)
        stands = workload and self._lineage.chain(workload) == chain
        stands = stands and raw.has_quota_reservation(workload)
        if stands or not raw.is_elastic(seen):
            self._under[raw.uid(started)] = chain
        if started["kind"] != "Pod" or not stands:
            return
        role = raw.label(started, raw.POD_SET)
        peers = [pod for pod in self._live_pods(seen) if raw.label(pod, raw.POD_SET) == role]
        # Places that pods have finished with count for as long as the manager has not seen that.
        slots = raw.slots(workload | {"status": _with_reclaimable(workload, seen)})[role]
        if not raw.has(workload, "Admitted") and not raw.has(seen, "Admitted"):
            slots = slices.inherited_slots(workload, self._server) or slots
        if len(peers) > slots and not raw.gates(started):
            problem = f"{raw.title(started)} makes {len(peers)} live pods in {slots} slots"
            raise Violation(4, f"{problem} of {raw.title(seen)}")

    def _check_release(self, old, new, evidence):
        unguarded = new is None or raw.IN_USE in set(raw.finalizers(old)) - set(raw.finalizers(new))
        keeps_quota = not unguarded and raw.has_quota_reservation(new)
        if left := [new] * keeps_quota + self._rest_of(old):
            if raw.slots(largest := max(left, key=slices.slot_count)) != raw.slots(old):
                self._check_shrinking(old, largest)
            return
        chain = self._lineage.chain(old)
        self._released_at[chain] = self._server.version
        owner = raw.controller(old)
        job = self._server.follow(owner) if owner and owner["kind"] in raw.JOB_KINDS else None
        live = self._live_pods(old)
        if raw.running_since(old) and evidence:
            still = (self._server.by_uid.get(raw.uid(pod)) for pod in evidence.pods)
            still = (pod for pod in still if pod and raw.is_live(pod, self._server.now))
            live += [pod for pod in still if not self._may_clean_up(pod, job, old)]
        if live:
            problem = f"{raw.title(old)} gives its quota back while {raw.title(live[0])} is live"
            raise Violation(6, problem)
        goes_on = job and not raw.deleting(job) and not raw.is_over(job)
        if goes_on and self._under.get(raw.uid(job)) == chain:
            # The controller has ten seconds, counted from a time that is stored in whole seconds.
            silent = self._server.now - self._suspended_at.get(raw.uid(job), inf) >= 9
            silent = silent or "managedBy" in job["spec"]  # its own controller never acts on it
            if not (raw.is_suspended(job) and (raw.has(job, "Suspended") or silent)):
                problem = f"{raw.title(old)} gives its quota back before the controller"
                raise Violation(6, f"{problem} of {raw.title(job)} has acknowledged the stop")
            del self._under[raw.uid(job)]

    def _may_clean_up(self, pod, job, workload):
        """Return whether a pod is of a child of an ended job, which may run without quota."""
        is_late = job and raw.is_over(job) and raw.has(workload, "Evicted")
        return (
            is_late and self._lineage.of(pod).is_forged and raw.controller_uid(pod) != raw.uid(job)
        )

    def _check_shrinking(self, old, new):
        live = self._live_pods(old)
        if raw.is_elastic(old) and self._lineage.is_tampered_with(old):
            return
        if raw.admission(new) == raw.admission(old) and not raw.is_elastic(old):
            if self._lineage.is_tampered_with(old):
                return  # a pod that was taken out of its job is charged as an excess
            # A Job's controller does not wait for a pod that terminates before it replaces it.
            live = [pod for pod in live if not raw.deleting(pod)]
        for role, slots in raw.slots(new).items():
            count = sum(raw.label(pod, raw.POD_SET) == role for pod in live)
            if count > slots and slots < raw.slots(old)[role]:
                raise Violation(6, f"{raw.title(old)} keeps {slots} slots for {count} live pods")


def _releases(old, new):
    return raw.has_quota_reservation(old) and not (new and raw.has_quota_reservation(new))


def _descends(pod, job, seen):
    """Return whether a pod's owners lead to a job.

    Nothing else ties a pod to its job if it was made while requests skipped the webhooks.
    """
    owner = raw.controller(pod)
    if owner is None or owner["uid"] == job:
        return owner is not None
    maker = seen.get(owner["kind"], raw.beside(pod, owner["name"]))
    return maker is not None and raw.controller_uid(maker) == job


def _with_reclaimable(workload, seen):
    return workload["status"] | {"reclaimablePods": seen["status"].get("reclaimablePods")}


def _admitted(subject, template, seen, may_be_larger=False):
    workload = slices.named(raw.beside(subject, raw.named_in(template)), seen)
    is_replaced = workload and subject["kind"] == "Pod" and slices.inherited_slots(workload, seen)
    if workload is None or not (raw.may_go_on if is_replaced else raw.may_run)(workload):
        raise Violation(4, f"the manager starts {raw.title(subject)} without an admission")
    growth = slices.replacement(workload, seen.all("Workload"))
    if growth and not raw.is_activated(growth):
        raise Violation(1, f"the manager starts {raw.title(subject)} against a deactivation")
    if set(raw.check_states(workload)) & {"Retry", "Rejected"}:
        raise Violation(4, f"the manager starts {raw.title(subject)} against an admission check")
    role = raw.label(template, raw.POD_SET)
    pod_set = raw.pod_sets(workload).get(role)
    if pod_set is None or (_is_larger(template, pod_set) and not may_be_larger):
        raise Violation(4, f"{raw.title(subject)} asks for more than {raw.title(workload)} has")
    has_pods = raw.assignments(workload)[role]["count"] and pod_set["count"]
    if raw.may_use_devices(template) and has_pods and not may_be_larger:
        _check_devices(subject, template, workload, seen)
    for flavor in raw.assignments(workload)[role]["flavors"].values():
        if not raw.node_labels(flavor).items() <= raw.node_selector(template):
            raise Violation(4, f"{raw.title(subject)} is not kept to the nodes of flavor {flavor}")
    return workload


def _check_devices(subject, template, workload, seen):
    if subject["kind"] != "Pod":
        asked = devices.least_demand(template, workload, seen)
    elif raw.at(subject, "spec", "nodeSelector", raw.HOST) and devices.has_partitions(
        subject, seen
    ):
        return  # It has only waited for its node. Larger partitions stop no work that has started.
    else:
        asked = devices.demand_of_pod(subject, seen)
        if raw.at(raw.controller(workload), "kind") in raw.JOB_KINDS:
            # A job's pod is only charged for a larger claim, until the template is seen to grow.
            asked &= devices.least_demand(template, workload, seen)
    if devices.exceeds(asked, workload, raw.label(template, raw.POD_SET)):
        raise Violation(4, f"{raw.title(subject)} starts with more devices than are charged")


def _is_larger(template, pod_set):
    return raw.own_requests(template) - raw.requests(pod_set["template"])


def _admission_of_job(job, seen):
    if raw.is_paused(job):
        raise Violation(4, f"the manager starts the paused {raw.title(job)}")
    for role, (count, template) in raw.roles(job).items():
        workload = _admitted(job, template, seen)
        if raw.controller_uid(workload) != raw.uid(job):
            raise Violation(4, f"{raw.title(job)} starts under another job's {raw.title(workload)}")
        done = raw.pod_sets(workload)[role]["count"] - raw.needed(workload)[role]
        if raw.is_elastic(job):
            if raw.ELASTIC not in raw.gates(template):
                raise Violation(4, f"the elastic {raw.title(job)} starts without its gate")
        elif count - done > raw.slots(workload)[role]:
            raise Violation(4, f"{raw.title(job)} starts more pods than it has slots")
    return workload


def _admission_of_pod(pod, lineage, seen):
    # What a user has added to a controller's pod looks like a sidecar, and is charged as one.
    may_be_larger = lineage.is_tampered_with(pod) and (
        raw.annotation(pod, raw.PARENT) or lineage.job_uid(pod)
    )
    workload = _admitted(pod, pod, seen, may_be_larger)
    owners = {owner["uid"] for owner in raw.owners(workload)}
    reference = serving_reference(workload)
    if reference and raw.uid(pod) not in owners:
        raise Violation(3, f"{raw.title(pod)} starts without owning {raw.title(workload)}")
    if owners and not owners & {raw.uid(pod), raw.controller_uid(pod), lineage.job_uid(pod)}:
        raise Violation(4, f"{raw.title(pod)} starts under the foreign {raw.title(workload)}")
    places = raw.hosts(raw.assignments(workload)[raw.label(pod, raw.POD_SET)])
    if places and not raw.gates(pod) and pod["spec"]["nodeSelector"].get(raw.HOST) not in places:
        raise Violation(4, f"{raw.title(pod)} starts outside the places of its admission")
    return workload
