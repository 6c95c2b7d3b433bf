"""`why` tells the kinds of stop apart, and the act that it names for each one works."""

import pytest

from pykueue.api import names
from pykueue.api.objects import merged
from pykueue.api.settings import PodsReadySettings
from tests import builders
from tests.explain.remedy_helpers import ask, follow
from tests.integrations.jobs import operators
from tests.integrations.pods import pod_cluster
from tests.integrations.pods.pod_cluster import PodCluster
from tests.integrations.stopped_jobs import (
    LIMITED,
    NO_RETRIES,
    annotated,
    out_of_time,
    resume,
    run_out,
    set_active,
)

PAUSED = {names.PAUSED_ANNOTATION: "true"}
PAUSE = annotated(names.PAUSED_ANNOTATION, "true")


def with_queue(**settings):
    cluster = PodCluster(**settings)
    cluster.queue()
    return cluster


def paused(cluster):
    return cluster.create(builders.job(annotations=PAUSED))


def out_of_retries(cluster):
    return run_out(cluster, cluster.create(builders.job()))


def out_of_time_and_paused(cluster):
    return cluster.patch(out_of_time(cluster), PAUSE)


def deactivated(cluster):
    job = cluster.create(builders.job())
    set_active(cluster, job, False)
    return operators.acknowledge_stop(cluster, job)


def deactivated_and_paused(cluster):
    return cluster.patch(deactivated(cluster), PAUSE)


def deactivated_after_its_limit(cluster):
    job = out_of_time(cluster)
    set_active(cluster, job, False)
    return job


RESUME, PATCH = "`pykueue resume job/job -n team`", "`kubectl -n team patch workload job-job-"
STOPS = {
    paused: ("Pause", "owner", ["Job"], RESUME),
    out_of_time: ("TimeLimit", "owner", ["Job"], RESUME),
    out_of_retries: ("Retries", "owner", ["Job"], RESUME),
    out_of_time_and_paused: ("TimeLimit", "owner", ["Job"], RESUME),
    deactivated: ("Admin", "admin", ["Workload"], PATCH),
    deactivated_after_its_limit: ("Admin", "admin", ["Workload"], PATCH),
    deactivated_and_paused: ("Admin", "admin", ["Workload", "Job"], f"and {RESUME}"),
}


def stopped(cause):
    cluster = with_queue(pods_ready=NO_RETRIES if cause is out_of_retries else None)
    return cluster, cause(cluster)


@pytest.mark.parametrize("cause", STOPS)
def test_each_stop_has_its_own_remedy_which_starts_the_job(cause):
    stopped_by, by, kinds, command = STOPS[cause]
    cluster, job = stopped(cause)
    answer = ask(cluster, job)
    [remedy] = answer["remedies"]
    assert (answer["verdict"], answer["stoppedBy"], remedy["by"]) == ("PAUSED", stopped_by, by)
    assert [change["kind"] for change in remedy["changes"]] == kinds
    assert command in remedy["text"]
    assert ("only an admin can" in " ".join(answer["details"])) == (by == "admin")
    follow(cluster, job, remedy)


@pytest.mark.parametrize("cause", STOPS)
def test_a_job_that_would_only_be_queued_again_is_promised_no_start(cause):
    _, by, _, command = STOPS[cause]
    cluster, job = stopped(cause)
    cluster.create(builders.workload("all-the-rest", cpu=4))
    answer = ask(cluster, job)
    assert (answer["remedies"], answer["toQueueAgain"]["by"]) == ([], by)
    [line] = [each for each in answer["details"] if each.endswith("to put it back in its queue.")]
    assert command in line
    for change in answer["toQueueAgain"]["changes"]:
        cluster.patch(change | {"metadata": change}, change["patch"])
    assert ask(cluster, job)["verdict"] == "WAITING"


def test_a_remedy_names_whom_the_resumed_job_would_preempt():
    cluster = PodCluster()
    cluster.queue(cpu=1, preemption={"withinClusterQueue": "LowerPriority"})
    cluster.create(builders.priority_class("high", 9))
    labels = {names.PRIORITY_CLASS_LABEL: "high"}
    job = cluster.create(builders.job(labels=labels, annotations=PAUSED))
    cluster.create(builders.job("small"))
    [remedy] = ask(cluster, job)["remedies"]
    assert [each["object"] for each in remedy["victims"]] == ["job/small"]
    follow(cluster, job, remedy)


def test_a_paused_job_that_is_still_in_its_backoff_is_promised_no_start():
    cluster = with_queue(pods_ready=PodsReadySettings(30, 30, backoff_base=600))
    job = cluster.create(builders.job())
    cluster.wait(31)
    operators.acknowledge_stop(cluster, job)
    cluster.patch(job, PAUSE)
    assert ask(cluster, job)["remedies"] == []


def test_a_job_that_is_still_stopping_is_told_how_to_resume_and_then_that_it_has():
    cluster = with_queue()
    job = cluster.create(builders.job(labels=LIMITED))
    operators.run(cluster, job)
    cluster.wait(61)
    answer = ask(cluster, job)
    assert (answer["remedies"], answer["toQueueAgain"]["by"]) == ([], "owner")
    resume(cluster, job)
    assert "It has been resumed" in " ".join(ask(cluster, job)["details"])


def test_a_job_that_is_going_to_be_failed_is_told_so():
    cluster = with_queue()
    job = cluster.create(builders.job(labels=LIMITED, annotations={"pykueue/on-limit": "Fail"}))
    cluster.wait(61)
    answer = ask(cluster, job)
    assert "It is failed once its pods have stopped" in " ".join(answer["details"])
    assert "toQueueAgain" not in answer


def test_a_job_that_retention_will_delete_is_told_when():
    cluster = with_queue(retain_deactivated=3600)
    job = out_of_time(cluster)
    deleted_at = ask(cluster, job)["deletedAt"]
    cluster.wait(3590)
    assert cluster.get(job)
    cluster.wait(10)
    assert not cluster.get(job) and deleted_at == "2027-01-15T09:01:00Z"


def paused_deployment(cluster):
    web = cluster.create(pod_cluster.deployment(annotations=PAUSED))
    replica_set = {"apiVersion": "apps/v1", "kind": "ReplicaSet"}
    replica_set["metadata"] = {"name": "web-5d", "uid": "web-5d"}
    pods = [pod_cluster.pod_from(web["spec"]["template"], f"web-5d-{n}", replica_set) for n in "ab"]
    return [web, cluster.create(*pods)], "deployment/web", 2


def paused_pod(cluster):
    return [cluster.create(pod_cluster.pod(annotations=PAUSED))], "pod/pod", 1


def paused_pod_group(cluster):
    first, *others = (pod_cluster.member(name, total=3) for name in "abc")
    cluster.create(first, *(merged(each, PAUSE) for each in others))
    return [first], "pod/b pod/c", 3


def paused_statefulset(cluster):
    web = cluster.create(pod_cluster.statefulset(annotations=PAUSED))
    cluster.sync(web)
    return [web, cluster.pod("web-1")], "statefulset/web", 2


def leaderworkerset_out_of_time(cluster):
    llm = cluster.create(pod_cluster.leaderworkerset(replicas=2, labels=LIMITED))
    cluster.sync(llm)
    cluster.wait(61)
    cluster.let_stop()
    cluster.sync(llm)
    return [llm, cluster.workloads()[1]], "leaderworkerset/llm", 4


@pytest.mark.parametrize(
    "cause",
    [
        paused_deployment,
        paused_pod,
        paused_pod_group,
        paused_statefulset,
        leaderworkerset_out_of_time,
    ],
)
def test_work_that_is_made_of_pods_is_told_the_real_name_to_resume(cause):
    cluster = with_queue()
    subjects, name, pods = cause(cluster)
    for subject in subjects:
        [remedy] = ask(cluster, subject)["remedies"]
        assert f"`pykueue resume {name} -n team`" in remedy["text"]
    for change in remedy["changes"]:
        cluster.patch(change | {"metadata": change}, change["patch"])
    assert len(cluster.run()) == pods


def test_a_paused_deployment_that_would_start_only_in_part_is_promised_no_start():
    cluster = with_queue()
    [web, pod], *_ = paused_deployment(cluster)
    cluster.create(builders.workload("most", cpu=3))
    assert ask(cluster, web)["remedies"] == ask(cluster, pod)["remedies"] == []
