"""Devices count wherever quota does: in cohorts, in fair sharing, and for every kind of job."""

import pytest

from pykueue.api.objects import merged
from pykueue.api.quantity import parse_quantity
from pykueue.api.settings import AdmissionFairSharingSettings
from tests import builders
from tests.controllers.devices.device_cluster import (
    GPU,
    GPU_MEMORY,
    PARTITIONS,
    DeviceCluster,
    claim_template,
    claiming,
    device_class,
    partitions,
    want,
)
from tests.integrations.jobs.operators import show
from tests.integrations.pods.pod_cluster import deployment, leaderworkerset, pod_from, statefulset

RECLAIMS = {"reclaimWithinCohort": "Any"}


def submit(cluster, name, queue="main", pods=1, **fields):
    cluster.wait(1)
    return cluster.create(builders.job(name, queue, pods, claiming(), **fields))


def assert_restart_writes_nothing(cluster):
    cluster.wait(15)
    before = len(cluster.writes())
    cluster.restart()
    cluster.wait(15)
    assert cluster.writes()[before:] == []


@pytest.mark.parametrize(
    ("wanted", "resource", "quota"),
    [(want(2), GPU, 2), (want(1, PARTITIONS), GPU_MEMORY, "20Gi")],
    ids=["whole", "partition"],
)
def test_devices_are_borrowed_and_reclaimed(wanted, resource, quota):
    cluster = DeviceCluster()
    cluster.create(device_class(PARTITIONS), partitions("part", "20Gi"), claim_template(wanted))
    for name in ("main", "lender"):
        cluster.device_queue(
            quota={resource: quota}, name=name, cohortName="c", preemption=RECLAIMS
        )
    borrower, third = submit(cluster, "borrower", pods=2), submit(cluster, "third")
    assert cluster.is_admitted(borrower) and not cluster.is_admitted(third)
    assert_restart_writes_nothing(cluster)
    owner = submit(cluster, "owner", "lender")
    cluster.wait(15)
    assert cluster.is_admitted(owner) and cluster.evictions(borrower) == {"Preempted": 1}


def test_borrowed_devices_make_up_a_queues_fair_share():
    cluster = DeviceCluster(fair_sharing=("LessThanOrEqualToFinalShare",))
    cluster.create(claim_template(want(2)))
    for name, gpus in {"main": 0, "other": 0, "lender": 4}.items():
        cluster.device_queue(gpus, name=name, cohortName="c", preemption=RECLAIMS)
    greedy = [submit(cluster, name) for name in ("first", "second")]
    assert cluster.get(builders.cluster_queue())["status"]["fairSharing"]["weightedShare"] == 1000
    modest = submit(cluster, "modest", "other")
    cluster.wait(15)
    assert list(map(cluster.is_admitted, [*greedy, modest])) == [True, False, True]


def test_devices_count_in_a_local_queues_past_usage():
    cluster = DeviceCluster(admission_fair_sharing=AdmissionFairSharingSettings(60, 10))
    cluster.device_queue(2, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    cluster.create(claim_template(want(2)), builders.local_queue("light", "main"))
    cluster.create(builders.job("cpu-only", "light", pod=builders.template(2)))
    running = submit(cluster, "running")
    heavy, light = submit(cluster, "heavy"), submit(cluster, "light", "light")
    cluster.wait(120)
    history = cluster.get(builders.local_queue())["status"]["fairSharing"]
    assert parse_quantity(history["admissionFairSharingStatus"]["consumedResources"][GPU]) > 1
    show(cluster, running, "Complete")
    assert cluster.is_admitted(light) and not cluster.is_admitted(heavy)


def test_a_reservation_holds_devices_and_follows_the_claim_template(cluster):
    cluster.patch(
        builders.cluster_queue(), {"metadata": {"annotations": {"pykueue/reserve-after": "1m"}}}
    )
    cluster.create(claim_template(want(1)), claim_template(want(4), name="wide"))
    submit(cluster, "running", pods=2)
    wide = cluster.create(builders.job("wide", pod=claiming("wide")))
    cluster.wait(61)
    small = submit(cluster, "small")
    assert "is held for a Workload" in cluster.message(small)
    cluster.replace_template(want(3), name="wide")
    assert cluster.is_admitted(small) and not cluster.is_admitted(wide)


def test_the_devices_of_pods_that_are_done_go_to_the_next_job(cluster):
    cluster.create(claim_template(want(2)))
    first, second = submit(cluster, "first", pods=2, completions=2), submit(cluster, "second")
    show(cluster, first, None, succeeded=1, active=1)
    assert cluster.is_admitted(second) and cluster.usage(resource=GPU) == 4
    assert not cluster.evictions(first)
    assert_restart_writes_nothing(cluster)


def test_a_stateful_set_grows_as_far_as_its_quota_for_devices(cluster):
    cluster.create(claim_template(want(1)))
    web = cluster.create(statefulset(pod=claiming()))
    usage = []
    for replicas in (2, 4, 5, 1):
        cluster.scale(web, replicas)
        cluster.let_stop()
        for each in cluster.pods():
            if "resourceClaimStatuses" not in each.get("status", {}):
                cluster.wait(1)
                cluster.make_claims(each["metadata"]["name"])
        usage.append((len(cluster.run()), cluster.usage(resource=GPU)))
        assert_restart_writes_nothing(cluster)
    assert usage == [(n, n) for n in (2, 4, 4, 1)]


def test_a_leader_and_its_workers_are_each_charged_for_their_own_devices(cluster):
    cluster.create(claim_template(want(1)), claim_template(want(2), name="two"))
    group = leaderworkerset(replicas=2, size=2, leader=claiming())
    workers = {"leaderWorkerTemplate": {"workerTemplate": claiming("two")}}
    lws = cluster.create(merged(group, {"spec": workers}))
    assert cluster.sync(lws) == ["llm-0", "llm-0-1"]
    for name in cluster.names():
        cluster.make_claims(name)
    assert cluster.usage(resource=GPU) == 3
    assert_restart_writes_nothing(cluster)


def test_each_pod_of_a_deployment_waits_for_its_own_devices(cluster):
    cluster.create(claim_template(want(3)))
    web = cluster.create(deployment(pod=claiming()))
    for name in "ab":
        cluster.create(pod_from(web["spec"]["template"], name, web))
        cluster.make_claims(name)
    assert (cluster.run(), cluster.usage(resource=GPU)) == (["a"], 3)
    assert_restart_writes_nothing(cluster)
    cluster.delete(cluster.pod("a"))
    cluster.let_stop()
    assert cluster.run() == ["b"]


def test_a_job_set_is_charged_for_every_pod_of_every_job(cluster):
    cluster.create(claim_template(want(1)))
    jobs = [
        {"name": name, "replicas": 2, "template": {"spec": {"parallelism": 2, "template": pod}}}
        for name, pod in {"drivers": builders.template(), "workers": claiming()}.items()
    ]
    api = "jobset.x-k8s.io/v1alpha2"
    jobset = cluster.create(builders.queued(api, "JobSet", "demo", "main", replicatedJobs=jobs))
    assert cluster.is_admitted(jobset) and cluster.usage(resource=GPU) == 4


def test_a_claim_template_counts_for_as_long_as_a_finalizer_keeps_it(cluster):
    """Kubernetes goes on making ResourceClaims from it."""
    kept = merged(claim_template(want(2)), {"metadata": {"finalizers": ["example.com/keep"]}})
    cluster.delete(cluster.create(kept))
    running = submit(cluster, "running")
    assert cluster.admitted_for(running) == {GPU: 2}
    cluster.patch(kept, {"metadata": {"finalizers": None}})
    assert "does not exist" in cluster.message(submit(cluster, "late"))
    cluster.create(claim_template(want(3)))
    assert cluster.evictions(running) == {"DeviceRequestsChanged": 1}
