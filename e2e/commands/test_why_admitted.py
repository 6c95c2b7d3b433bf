"""`why` for admitted work, with the real kube-scheduler and controllers, asked by a batch user."""

import json

import pytest

from e2e.support.waiting import eventually
from e2e.support.world import PREFIX, template

GPU = "nvidia.com/gpu"


def nodes_of_8_gpus(world):
    """Give a queue 32 GPUs of quota, on a flavor that has no Topology and one node."""
    pool = {"example.com/pool": world.name("gpu")}
    node = world.node("n0", pool, {"cpu": "8", GPU: "8", "pods": "20"})
    world.flavor(nodeLabels=pool)
    world.queue(quotas={"default": {GPU: 32}})
    return node


def answer(person, words, code, *phrases):
    return json.loads(person.sees(f"why {words} -o json", code, *phrases))


@pytest.mark.smoke
def test_a_pod_that_fits_on_no_node_is_unschedulable_until_one_comes(world, user):
    nodes_of_8_gpus(world)
    job = world.job(pod=template({GPU: "16"}))
    text = user.sees("why job/job", 8, "0 of 1 pods running", f"Insufficient {GPU}")
    assert text.startswith("UNSCHEDULABLE") and "waitForPodsReady.timeout evicts it in" in text
    print(text)
    eventually(lambda: "Unschedulable" in world.event_reasons(job))
    world.node("big", {"example.com/pool": world.name("gpu")}, {"cpu": "8", GPU: "16", "pods": "9"})
    user.sees("why job/job", 0, "1 of 1 pods running")


def test_every_kind_is_unschedulable_in_the_cluster_and_in_its_snapshot(
    world, user, person, tmp_path
):
    nodes_of_8_gpus(world)
    world.queue("large", quotas={"default": {GPU: 200}})
    too_large = template({GPU: "9"})
    for make in world.job, world.pytorchjob, world.deployment, world.statefulset, world.pod:
        make(queue="large", pod=too_large)
    world.leaderworkerset(queue="large", worker=too_large)
    names = "job/job pytorchjob/train deploy/web sts/web lws/llm pod/pod"

    def verdicts(*more):
        done = user.run("why", *names.split(), "-o", "json", *more)
        return [each["verdict"] for each in json.loads(done.stdout)["items"]]

    eventually(lambda: verdicts() == ["UNSCHEDULABLE"] * 6, 60)
    saved = tmp_path / "snapshot.json"
    done = person("root", "cluster-admin", everywhere=True).run("snapshot", str(saved))
    assert done.returncode == 0, done
    assert "Insufficient" not in saved.read_text()
    assert verdicts("-n", world.namespace, f"--from={saved}") == ["UNSCHEDULABLE"] * 6


def test_a_job_of_which_a_part_is_placed_counts_both_parts_and_its_cordoned_node(world, user):
    node = nodes_of_8_gpus(world)
    world.job(pods=3, pod=template({GPU: "4"}))
    assert answer(user, "job/job", 8, "2 of 3 pods running")["pods"]["unschedulable"] == 1
    world.kube.patch(node, {"spec": {"unschedulable": True}})
    assert answer(user, "job/job", 8, "cordonedNodes")["cordonedNodes"] == [world.name("n0")]


def test_a_job_whose_pods_are_refused_waits_and_quotes_the_refusal(world, user):
    world.queue()
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": world.namespace}}
    strict = {"pod-security.kubernetes.io/enforce": "restricted"}
    world.kube.patch(namespace, {"metadata": {"labels": strict}})
    world.job()
    world.deployment(replicas=3)
    print(user.sees("why job/job", 4, "0 of 1 pods running: 1 not created", "violates PodSecurity"))
    user.sees("why deploy/web", 4, "0 of 3 pods running", "FailedCreate")


def test_a_deployment_counts_its_replicas_and_remembers_those_that_were_preempted(world, user):
    world.queue(cpu=2, cohort="lab")
    world.queue("speech", cpu=3, cohort="lab", preemption={"reclaimWithinCohort": "Any"})
    world.deployment(replicas=5)
    user.sees("why deploy/web", 0, "5 of 5 pods running", "It borrows 3 cpu")
    world.job("asr", queue="speech", pod=template({"cpu": "3"}))
    phrases = "2 of 5 pods running", "3 more: WAITING", "3 pods evicted", world.name("speech")
    print(user.sees("why deploy/web", 0, *phrases))


def test_a_workload_whose_job_was_orphaned_names_the_pods_that_keep_its_quota(world, user):
    world.queue()
    job = world.job(pods=2)
    pods, workload = world.runs(2), world.workload_of(job)["metadata"]["name"]
    world.kube.delete(job, "Orphan")
    left = answer(user, f"workload/{workload}", 0, "its job is gone")["orphanedPods"]
    assert left == sorted(pod["metadata"]["name"] for pod in pods)
    for pod in pods:
        world.kube.delete(pod)
    user.sees(f"why workload/{workload}", 3)


def test_a_cron_job_is_told_where_its_label_goes(world, user):
    pod = template(restartPolicy="Never")
    metadata = {"name": "eval", "namespace": world.namespace}
    metadata["labels"] = {PREFIX + "queue-name": "main"}
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": pod}}}
    world.create({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec})
    user.sees("why cronjob/eval", 4, "put it in spec.jobTemplate.metadata.labels")
