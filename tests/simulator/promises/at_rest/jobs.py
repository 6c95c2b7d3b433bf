"""Check Jobs, PyTorchJobs and JobSets at rest."""

from tests.simulator import raw
from tests.simulator.promises.at_rest import chains, owners
from tests.simulator.promises.at_rest.cluster import dead_end
from tests.simulator.promises.violation import Violation


def check(job, cluster):
    workloads = cluster.current_of(job)
    if raw.deleting(job) or (cluster.lineage.job_uid(job) and not workloads):
        return
    if raw.is_over(job):
        _check_ended(job, cluster.owned_by(job), cluster)
        return
    workloads = [w for w in workloads if not raw.has(w, "Finished")] or workloads[:1]
    awaits_prebuilt = raw.label(job, raw.PREBUILT) and raw.is_suspended(job)
    if not workloads and (awaits_prebuilt or not cluster.is_due_a_workload(job)):
        return
    if len(workloads) != 1:
        raise dead_end(job, f"has {len(workloads)} Workloads")
    [workload] = workloads
    if not raw.is_suspended(job) and (raw.is_paused(job) or not raw.may_go_on(workload)):
        raise Violation(4, f"{raw.title(job)} is left running without an admission")
    starts = cluster.can_start(workload) and not cluster.pods_under(workload)
    if raw.has(workload, "Finished") or (awaits_prebuilt and not starts):
        return
    if raw.is_suspended(job) and starts and not _awaits_the_job_controller(job, cluster):
        raise dead_end(job, "is admitted but never started")
    if raw.is_elastic(job) and not cluster.lineage.is_tampered_with(job):
        chains.check(job, workload, cluster)
    for role in raw.roles(job):
        _check_role(job, role, workload, cluster)
    if not cluster.lineage.is_tampered_with(job):
        owners.check_queue_name(job, workload)
    owners.check_record(job, workload)


def _awaits_the_job_controller(jobset, cluster):
    """Return whether a JobSet's Jobs cannot be edited because their controller is down."""
    children = (job for job in cluster.server.all("Job") if cluster.job_of(job) is jobset)
    return any(
        raw.is_suspended(job) and (raw.at(job, "status", "active") or not raw.has(job, "Suspended"))
        for job in children
    )


def _check_ended(job, workloads, cluster):
    charged = [pod for w in workloads if raw.may_run(w) for pod in cluster.pods_under(w)]
    if charged and not any(cluster.top_owner(pod) is job for pod in charged):
        return  # a pod that was taken out of the job is kept, and counts until it ends
    if not all(raw.has(each, "Finished") for each in workloads):
        raise Violation(6, f"{raw.title(job)} is over, but its Workload is not finished")
    left = [pod for pod in cluster.live if cluster.job_of(pod) is job]
    if workloads and left:
        raise Violation(4, f"{raw.title(left[0])} is left running after its job has ended")


def _check_role(job, role, workload, cluster):
    (count, template), pod_set = raw.roles(job)[role], raw.pod_sets(workload)[role]
    given = raw.assignments(workload).get(role)
    counts = pod_set["count"], "minCount" in pod_set and raw.at(given, "count")
    is_of_its_size = count in counts or raw.is_elastic(job)
    if not is_of_its_size or raw.requests(template) != raw.requests(pod_set["template"]):
        raise dead_end(job, "is not as its Workload describes it")
    if raw.is_suspended(job) or not cluster.can_start(workload):
        return
    nodes = {pair for each in given["flavors"].values() for pair in raw.node_labels(each).items()}
    if not nodes <= raw.node_selector(template):
        raise Violation(4, f"{raw.title(job)} is left running outside its flavor")
    if cluster.lineage.is_tampered_with(job):
        return
    nodes.update(raw.capacity_updates(workload).get(role, {}).get("nodeSelector", {}).items())
    for pod in cluster.pods_under(workload):
        if cluster.lineage.of(pod).pod_set == role and cluster.job_of(pod) is job:
            others = {value for key, value in raw.node_selector(pod) - nodes if key != raw.HOST}
            if others and raw.is_active(pod):
                raise dead_end(pod, f"is restricted to the nodes of {min(others)} too")
