"""Follows the remedies of `why` in a cluster in memory, as a user with `kubectl` would."""

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import dig
from pykueue.explain import answer_why
from tests.engine.harness import Cluster

_SUSPENDED = {"conditions": [{"type": "Suspended", "status": "True"}], "startTime": None}


def ask(cluster, obj, may_name=lambda _: True):
    """Return the answer as JSON."""
    key = obj["metadata"]["namespace"], obj["metadata"]["name"]
    sources = cluster.engine.explain_sources
    return answer_why(sources, cluster.kind_of(obj), key, cluster.now, may_name).to_obj()


def copy_of(cluster):
    """Return a cluster with the same objects and a new manager."""
    copy = Cluster()
    copy._settings, copy.now = cluster.engine.settings, cluster.now
    copy.api.objects = {kind: dict(table) for kind, table in cluster.api.objects.items()}
    copy.api.version, copy.api._uids = cluster.api.version, cluster.api._uids
    copy.restart()
    copy.settle()
    return copy


def stop_jobs(cluster, choose=min):
    """Play the operators: let the jobs that were told to stop do so, one at a time."""
    for _ in range(200):
        stopping = sorted(
            (each.meta.key, each)
            for each in cluster.engine.store.all(WORKLOAD)
            if each.has_quota_reservation and each.job and _is_suspended(_job_of(cluster, each))
        )
        if not stopping:
            return
        _, workload = choose(stopping)
        cluster.patch(_job_of(cluster, workload), {"status": _SUSPENDED})
    raise AssertionError("the jobs never come to rest")


def _is_suspended(job):
    return dig(job, "spec", "suspend") or dig(job, "spec", "runPolicy", "suspend")


def _job_of(cluster, workload):
    owner = workload.job
    metadata = {"name": owner.name, "namespace": workload.meta.namespace}
    return cluster.get({"apiVersion": owner.api_version, "kind": owner.kind, "metadata": metadata})


def running(cluster):
    """Return the jobs whose pods may run, each with how often it has been evicted."""
    return {
        (each.meta.namespace, each.job_name): sum(each.evictions.values())
        for each in cluster.engine.store.all(WORKLOAD)
        if each.may_run_pods
    }


def follow(cluster, subject, remedy, choose=min):
    """Make a remedy's changes. Check that the job then runs, and that only its victims stopped."""
    before = running(cluster)
    for change in remedy["changes"]:
        metadata = {key: change[key] for key in ("name", "namespace") if key in change}
        target = {"apiVersion": change["apiVersion"], "kind": change["kind"], "metadata": metadata}
        cluster.patch(target, change["patch"])
    if remedy["victims"]:
        stop_jobs(cluster, choose)
    workloads = [cluster.record(each) for each in cluster.workloads(cluster.get(subject))]
    workloads = [each for each in workloads if not each.is_superseded]
    assert workloads, remedy["text"]
    assert all(each.may_run_pods and not each.scale_up_counts for each in workloads), remedy["text"]
    after = running(cluster)
    stopped = {job for job, evictions in before.items() if after.get(job) != evictions}
    named = {(each["namespace"], each["object"]) for each in remedy["victims"]}
    assert stopped <= named, remedy["text"]
