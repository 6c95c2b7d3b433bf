"""The scheduler's rig with a stand-in for the job reconciler, which makes and swaps slices."""

from pykueue.api import kinds, names
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.times import format_time
from pykueue.core.decisions import Reserve
from tests.scheduling.rig import NAMESPACE
from tests.scheduling.timed_rig import TimedRig
from tests.scheduling.topology.site import pod


def slice_metadata(job, first=None, replaces=None):
    """Return the annotations and the owner of a job's slice. The first is named after the job."""
    annotations = {names.ELASTIC_JOB_ANNOTATION: "true", names.FIRST_SLICE_ANNOTATION: first or job}
    if replaces:
        annotations[names.REPLACES_ANNOTATION] = f"{NAMESPACE}/{replaces}"
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job, "controller": True}
    return {"annotations": annotations, "ownerReferences": [owner]}


def resized(workload, counts):
    pairs = zip(workload.pod_sets, counts, strict=True)
    return tuple(PodSet.parse(each.to_obj() | {"count": count}) for each, count in pairs)


class Elastic:
    """What a rig needs for elastic jobs. A base is finished only by `swap`."""

    def grow(self, base, name, *counts, **fields):
        """Store a replacement with these counts, and run no cycle."""
        self.now += 1
        old = self.workloads[base]
        meta = slice_metadata(old.meta.controller.name, old.pods_key[1], base)
        meta |= {"name": name, "uid": name, "namespace": NAMESPACE}
        meta["creationTimestamp"] = format_time(self.now)
        first = old.meta.annotations.get(names.FIRST_CREATED_ANNOTATION)
        meta["annotations"][names.FIRST_CREATED_ANNOTATION] = first or str(int(old.meta.created_at))
        new = Workload.parse({"metadata": meta})._replace(
            queue_name=old.queue_name,
            pod_sets=resized(old, counts),
            priority=old.priority,
            max_execution_seconds=old.max_execution_seconds,
        )
        self.store(new._replace(**fields))

    def resize(self, name, *counts):
        self.edit(name, pod_sets=resized(self.workloads[name], counts))

    def swap(self, base):
        self.edit(base, [("Finished", True, "WorkloadSliceReplaced")])
        del self.workloads[base]

    def write(self, decision):
        if not (isinstance(decision, Reserve) and decision.replaces):
            super().write(decision)
            return
        name, conditions = decision.workload.meta.name, decision.replaces.conditions
        inherited = {kind: conditions[kind] for kind in ("QuotaReserved", "Admitted")}
        self.store(
            self.workloads[name]._replace(admission=decision.admission, conditions=inherited)
        )
        self.scheduler.confirm(name)


class ElasticRig(Elastic, TimedRig):
    def elastic(self, name, count, **fields):
        """Submit an elastic job's first slice, and return whether it has started."""
        return self.job(name, count=count, meta=slice_metadata(name), **fields)

    def start_pod(self, chain, host, name="pod"):
        """Run a pod of 1 CPU, which names an earlier slice than the current one."""
        meta = {"namespace": NAMESPACE, "annotations": {names.FIRST_SLICE_ANNOTATION: chain}}
        record = self.records[kinds.POD, name] = kinds.POD.parse(
            pod(name, host, of="old", meta=meta)
        )
        self.scheduler.observe(kinds.POD, None, record)
        return record

    def used(self, queue="main"):
        """Return the CPUs that are charged, on which a queue and its LocalQueue must agree."""
        usage = self.scheduler.cluster_queue_report(queue).reserved_usage
        assert usage == self.scheduler.local_queue_report((NAMESPACE, queue)).reserved_usage
        return sum(amount for (_, name), amount in usage.items() if name == "cpu") / 1000
