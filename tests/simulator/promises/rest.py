"""Promise 7, and the parts of 4 and 6 that say "always": how a cluster must be when at rest."""

from collections import Counter

from tests.simulator import raw
from tests.simulator.promises.fitting import Fitting
from tests.simulator.promises.identity import group_index, service_reference
from tests.simulator.promises.quotas import flavors_of, usage_of
from tests.simulator.promises.violation import Violation

_GROUP_SIZE = raw.PREFIX + "pod-group-total-count"
_ROLE = raw.PREFIX + "role-hash"
_PARENT = raw.PREFIX + "pod-suspending-parent"


def check(server, lineage, options):
    cluster = _Cluster(server, lineage)
    for kind in raw.JOB_KINDS:
        for job in server.all(kind):
            cluster.check_job(job)
    for kind in raw.SERVING_KINDS:
        for service in server.all(kind):
            cluster.check_service(service)
    for pod in server.all("Pod"):
        cluster.check_pod(pod)
    fitting = Fitting(server, options)
    for workload in server.all("Workload"):
        cluster.check_workload(workload)
        if raw.is_switched_on(workload) and cluster.wants_quota(workload):
            fitting.check(workload)
    _check_queues(server)


def _dead_end(obj, problem):
    return Violation(7, f"{raw.title(obj)} {problem}")


class _Cluster:
    def __init__(self, server, lineage):
        self._server, self._lineage = server, lineage
        self._live = [pod for pod in server.all("Pod") if raw.is_live(pod, server.now)]

    def _owned_by(self, owner):
        uid, workloads = raw.uid(owner), self._server.all("Workload")
        return [each for each in workloads if any(o["uid"] == uid for o in raw.owners(each))]

    def _can_start(self, workload):
        known = all(self._server.get("ResourceFlavor", flavor) for flavor in raw.flavors(workload))
        return raw.may_run(workload) and known

    def check_job(self, job):
        workloads = self._owned_by(job)
        if raw.deleting(job) or self._lineage.job_uid(job):
            return
        if raw.is_over(job):
            if not all(raw.has(each, "Finished") for each in workloads):
                raise Violation(6, f"{raw.title(job)} is over, but its Workload is not finished")
            left = [pod for pod in self._live if self._lineage.job_uid(pod) == raw.uid(job)]
            if workloads and left:
                raise Violation(4, f"{raw.title(left[0])} is left running after its job has ended")
            return
        workloads = [w for w in workloads if not raw.has(w, "Finished")] or workloads[:1]
        if raw.label(job, raw.PREBUILT) and raw.is_suspended(job) and not workloads:
            return
        if len(workloads) != 1:
            raise _dead_end(job, f"has {len(workloads)} Workloads")
        [workload] = workloads
        if not raw.is_suspended(job) and (raw.is_paused(job) or not raw.may_run(workload)):
            raise Violation(4, f"{raw.title(job)} is left running without an admission")
        starts = self._can_start(workload) and not self._pods_under(workload)
        if raw.has(workload, "Finished") or (
            raw.label(job, raw.PREBUILT) and raw.is_suspended(job) and not starts
        ):
            return
        if raw.is_suspended(job) and starts:
            raise _dead_end(job, "is admitted but never started")
        given = raw.assignments(workload)
        for role, (count, template) in raw.roles(job).items():
            pod_set = raw.pod_sets(workload)[role]
            counts = pod_set["count"], "minCount" in pod_set and raw.at(given, role, "count")
            if count not in counts or raw.cpu(template) != raw.cpu(pod_set["template"]):
                raise _dead_end(job, "is not as its Workload describes it")
            nodes = template["spec"].get("nodeSelector", {}).values()
            if (
                not raw.is_suspended(job)
                and self._can_start(workload)
                and given[role]["flavors"]["cpu"] not in nodes
            ):
                raise Violation(4, f"{raw.title(job)} is left running outside its flavor")
        _check_queue_name(job, workload)
        _check_record(job, workload)

    def check_service(self, service):
        if raw.deleting(service) or not raw.label(service, raw.QUEUE):
            return
        replicas, is_set = service["spec"]["replicas"], service["kind"] == "StatefulSet"
        workloads = self._owned_by(service)
        groups = Counter(map(group_index, workloads))
        for group in range(min(replicas, 1) if is_set else replicas):
            if groups[group] != 1:
                raise Violation(
                    3, f"{raw.title(service)} has {groups[group]} Workloads for a group"
                )
        for workload in workloads:
            _check_record(service, workload)
        for workload in filter(raw.is_switched_on, workloads):
            if raw.has(workload, "Finished") or not (is_set or group_index(workload) < replicas):
                raise _dead_end(workload, "is of no use to its owner, but stays")
            if not is_set or not replicas:
                continue
            counts = raw.pod_sets(workload)["main"]["count"], raw.slots(workload).get("main", 0)
            if counts[0] != replicas:
                raise _dead_end(workload, f"asks for {counts[0]} pods, not {replicas}")
            if counts[1] > replicas and not self._has_high_ranks(workload, replicas):
                raise Violation(6, f"{raw.title(workload)} keeps slots that no pod needs")
            _check_queue_name(service, workload)

    def _has_high_ranks(self, workload, replicas):
        """An ordered StatefulSet keeps its surplus pods while a lower one is not ready."""
        pods = self._pods_under(workload)
        return any(int(raw.name(pod).rpartition("-")[2]) >= replicas for pod in pods)

    def _job_of(self, pod):
        return self._server.by_uid.get(self._lineage.job_uid(pod))

    def _workload_of(self, pod):
        if job := self._job_of(pod):
            workloads = self._owned_by(job)
            return min(workloads, key=lambda each: raw.has(each, "Finished"), default=None)
        if name := raw.group_key(pod) or raw.named_workload(pod):
            return self._server.get("Workload", name)
        return next(iter(self._owned_by(pod)), None)

    def _pods_under(self, workload):
        return [pod for pod in self._live if self._workload_of(pod) is workload]

    def _members(self, group):
        pods = (pod for pod in self._server.all("Pod") if raw.group_key(pod) == group)
        return [pod for pod in pods if raw.label(pod, raw.MANAGED)]

    def check_pod(self, pod):
        workload = self._workload_of(pod)
        if not raw.is_active(pod):
            self._check_finalizer(pod, workload)
        elif not self._is_queued(pod):
            return
        elif raw.gates(pod):
            self._check_gated(pod, workload)
        elif workload is None or not raw.may_run(workload) or self._is_paused(pod):
            raise Violation(4, f"{raw.title(pod)} is left running without an admission")
        else:
            role = raw.label(pod, raw.POD_SET)
            peers = (p for p in self._pods_under(workload) if not raw.deleting(p))
            slots = raw.slots(workload)
            count = sum(role is None or raw.label(p, raw.POD_SET) == role for p in peers)
            if count > slots.get(role, sum(slots.values())):
                raise Violation(4, f"{raw.title(pod)} is left running without a slot")

    def _is_queued(self, pod):
        """A bare Pod that passed no webhook is not, and nor is one whose job has let go of it."""
        if job := self._job_of(pod):
            return not raw.is_over(job)
        if raw.note(pod, _PARENT):
            return bool(raw.label(pod, raw.MANAGED)) or self._top_owner(pod) is not None
        return bool(raw.label(pod, raw.MANAGED))

    def _top_owner(self, obj):
        while owner := raw.controller(obj):
            if (obj := self._server.follow(owner)) is None:
                return None
        return obj if obj["kind"] != "Pod" and raw.label(obj, raw.QUEUE) else None

    def _is_paused(self, pod):
        owner = self._top_owner(pod)
        return owner is not None and raw.is_paused(owner)

    def _check_finalizer(self, pod, workload):
        holds_a_place = workload and raw.group_key(pod) and not raw.has(workload, "Finished")
        if raw.MANAGED in raw.finalizers(pod) and not holds_a_place:
            raise _dead_end(pod, "keeps its finalizer")

    def _check_gated(self, pod, workload):
        is_member = raw.note(pod, _PARENT) is None and raw.group_key(pod)
        if raw.owners(pod) or raw.note(pod, _PARENT):
            owner = self._top_owner(pod)
            if owner is None and "deploy" not in raw.name(pod):
                return
            if owner and owner["kind"] in raw.SERVING_KINDS and not _is_wanted(pod, owner):
                return
        if workload is None:
            waiting = [p for p in self._members(is_member) if raw.is_active(p) and raw.gates(p)]
            agreed = len({raw.label(each, raw.QUEUE) for each in waiting}) == 1
            if not is_member or (agreed and len(waiting) >= int(raw.note(pod, _GROUP_SIZE))):
                raise _dead_end(pod, "waits, but has no Workload")
        elif is_member and raw.note(pod, _ROLE) not in raw.pod_sets(workload):
            return
        elif self._can_start(workload) and not self._is_placed_on_bad_node(workload):
            free = sum(raw.slots(workload).values()) - len(self._pods_under(workload))
            if free > 0 and not self._has_oversized_pod(workload) and _is_in_reach(pod, workload):
                raise _dead_end(pod, "stays gated though its admission has a free slot")

    def _has_oversized_pod(self, workload):
        asked = {role: raw.cpu(each["template"]) for role, each in raw.pod_sets(workload).items()}
        pods = self._members(raw.key(workload))
        return any(raw.cpu(pod) > asked.get(raw.note(pod, _ROLE), raw.cpu(pod)) for pod in pods)

    def _is_placed_on_bad_node(self, workload):
        hosts = (host for given in raw.assignments(workload).values() for host in raw.hosts(given))
        nodes = [self._server.get("Node", host) for host in hosts]
        return not all(n and raw.has(n, "Ready") and not n.get("spec") for n in nodes)

    def check_workload(self, workload):
        if raw.has(workload, "Finished"):
            if raw.IN_USE in raw.finalizers(workload):
                raise _dead_end(workload, "is finished but keeps its finalizer")
            return
        if pods := self._pods_under(workload):
            running = [p for p in pods if raw.note(p, raw.WORKLOAD) and not raw.deleting(p)]
            if running and raw.has(workload, "Evicted"):
                raise _dead_end(workload, "is evicted, but nobody stops its pods")
            return
        if raw.deleting(workload) and raw.IN_USE in raw.finalizers(workload):
            raise _dead_end(workload, "has no live pod but keeps its finalizer")
        if raw.holds_quota(workload):
            leaves = raw.has(workload, "Evicted") or not raw.is_switched_on(workload)
            if leaves or not self.wants_quota(workload, keeping=True):
                raise Violation(6, f"{raw.title(workload)} has no live pod but keeps its quota")
            if not raw.has(workload, "Admitted") and "Pending" not in raw.check_states(workload):
                raise _dead_end(workload, "has quota but is never admitted")

    def wants_quota(self, workload, keeping=False):
        """Its owner has work for it. A pod group that has lost pods keeps quota, but gets none."""
        if raw.has(workload, "Finished") or raw.deleting(workload):
            return False
        if raw.is_bare(workload):  # on hold if it was made for a paused job that let go of it
            return all(each["reason"] != "OnHold" for each in raw.conditions(workload))
        if raw.name(workload).startswith("group"):
            members = self._members(raw.key(workload))
            roles = Counter(raw.note(pod, _ROLE) for pod in members if raw.is_active(pod))
            whole = roles >= Counter(raw.needed(workload))
            return bool(members) if keeping else whole and not any(map(raw.is_paused, members))
        reference = service_reference(workload) or raw.controller(workload)
        owner = reference and self._server.follow(reference)
        if not owner:  # orphaned pods keep what they have
            return keeping and any(map(raw.is_active, self._members(raw.key(workload))))
        if raw.deleting(owner) or raw.is_paused(owner) or self._is_paused(owner):
            return False
        return owner["spec"].get("replicas", 1) > group_index(workload)


def _is_in_reach(pod, workload):
    """While a StatefulSet waits to grow, the slots that it holds are those of its lowest ranks."""
    ranked = raw.note(pod, _PARENT) == "statefulset"
    return not ranked or int(raw.name(pod).rpartition("-")[2]) < sum(raw.slots(workload).values())


def _is_wanted(pod, service):
    index = raw.label(pod, raw.LWS + "group-index") or raw.name(pod).rpartition("-")[2]
    return int(index) < service["spec"]["replicas"]


def _check_queue_name(owner, workload):
    asked, named = raw.label(owner, raw.QUEUE), workload["spec"]["queueName"]
    if asked != named and not raw.holds_quota(workload):
        raise _dead_end(workload, f"waits in {named}, though its owner names {asked}")


def _check_record(owner, workload):
    """All that a restore from a backup has to go by."""
    recorded = raw.note(owner, raw.deactivation_record(group_index(workload)))
    if bool(recorded) == raw.is_switched_on(workload):
        raise Violation(1, f"a backup of {raw.title(owner)} would not say if it is deactivated")


def _check_queues(server):
    holders = list(filter(raw.holds_quota, server.all("Workload")))
    usage, queues = usage_of(holders), server.all("ClusterQueue")
    for queue in queues:
        for shown in raw.at(queue, "status", "flavorsReservation") or ():
            for each in shown["resources"]:
                real = usage[raw.name(queue), (shown["name"], each["name"])]
                if raw.millis(each["total"]) != real:
                    raise _dead_end(queue, f"shows {each['total']} {each['name']}, not {real}m")
    in_use = {
        "ClusterQueue": {raw.admission(each)["clusterQueue"] for each in holders},
        "ResourceFlavor": {flavor for queue in queues for flavor in flavors_of(queue)},
        "Topology": {each["spec"].get("topologyName") for each in server.all("ResourceFlavor")},
    }
    for kind, names in in_use.items():
        for obj in server.all(kind):
            if raw.deleting(obj) and raw.name(obj) not in names:
                raise _dead_end(obj, "is not in use but keeps its finalizer")
