"""Work that a backup tool restores, with new UIDs and without owners or status."""

from itertools import permutations

import pytest

from pykueue.api.objects import clone, merged
from tests import builders
from tests.builders import PREFIX
from tests.integrations.jobs.operators import acknowledge_stop, suspended
from tests.integrations.pods.pod_cluster import (
    PodCluster,
    leaderworkerset,
    member,
    name_of,
    owned,
    pod,
    statefulset,
)

WORK = {
    "Job": [builders.job()],
    "PyTorchJob": [builders.pytorchjob()],
    "prebuilt": [
        builders.workload("made"),
        builders.job(labels={PREFIX + "prebuilt-workload-name": "made"}),
    ],
    "StatefulSet": [statefulset()],
    "LeaderWorkerSet": [leaderworkerset()],
    "Pod": [pod()],
    "pod group": [member("a"), member("b")],
}
JOBS, SERVING_OBJECTS = ("Job", "PyTorchJob"), ("StatefulSet", "LeaderWorkerSet")
ORDERS = [*permutations(("Pod", "owner", "Workload")), ("Pod", "owner")]
KEPT = ("name", "namespace", "labels", "annotations", "finalizers")
each_kind = pytest.mark.parametrize("work", WORK)


def new_cluster(cpu=4):
    cluster = PodCluster()
    cluster.queue(cpu=cpu)
    return cluster


def owners(cluster, work):
    return [cluster.get(each) for each in WORK[work] if each["kind"] in JOBS + SERVING_OBJECTS]


def runs(cluster, work):
    for each in owners(cluster, work):
        if each["kind"] in JOBS:
            return not suspended(each)
        cluster.sync(each)
    return bool(cluster.run())


def deactivated(work):
    """A bare Pod stays only if it had not started."""
    cluster = new_cluster(cpu=0 if work == "Pod" else 4)
    cluster.create(*WORK[work])
    runs(cluster, work)
    cluster.set_active(cluster.workloads()[0], False)
    cluster.let_stop()
    for each in owners(cluster, work):
        if each["kind"] in JOBS:
            acknowledge_stop(cluster, each)
    assert not runs(cluster, work)
    return cluster


def backup(cluster, work):
    def saved(obj):
        metadata = {field: value for field, value in obj["metadata"].items() if field in KEPT}
        spec = merged(obj["spec"], {"nodeName": None})
        return clone(
            {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
            | {"metadata": metadata, "spec": spec}
        )

    # Without their StatefulSets, nothing would adopt the pods of a LeaderWorkerSet.
    pods = cluster.pods() if work != "LeaderWorkerSet" else []
    found = {"Pod": pods, "owner": owners(cluster, work), "Workload": cluster.workloads()}
    return {part: list(map(saved, objects)) for part, objects in found.items()}


def restored(saved, order=("Pod", "owner", "Workload")):
    cluster = new_cluster()
    for number, obj in enumerate(each for part in order for each in saved[part]):
        if not cluster.get(obj):
            cluster.create(merged(obj, {"metadata": {"uid": f"restored-{number}"}}))
    for serving_object in (
        cluster.get(each) for each in saved["owner"] if each["kind"] == "StatefulSet"
    ):
        for each in cluster.pods():
            cluster.patch(
                each, {"metadata": owned(each, serving_object)["metadata"]}, webhooks=False
            )
    return cluster


def unfinished(cluster):
    return [each for each in cluster.workloads() if not cluster.record(each).is_finished]


@each_kind
@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_deactivated_work_stays_stopped_until_a_person_reactivates_it(work, order):
    saved = backup(deactivated(work), work)
    cluster = restored(saved, order)
    assert not runs(cluster, work) and cluster.charged() == 0
    if work != "prebuilt" or "Workload" in order:
        [workload] = unfinished(cluster)
        cluster.set_active(workload, True)
        assert runs(cluster, work)


@each_kind
@pytest.mark.parametrize("order", ORDERS[:-1], ids="-".join)
def test_running_work_runs_again_and_is_charged_once(work, order):
    before = new_cluster()
    before.create(*WORK[work])
    assert runs(before, work)
    cluster = restored(backup(before, work), order)
    assert runs(cluster, work) and cluster.charged() == before.charged()


@each_kind
def test_work_that_was_reactivated_before_the_backup_runs(work):
    before = deactivated(work)
    before.set_quota(0)
    before.set_active(before.workloads()[0], True)
    assert runs(restored(backup(before, work)), work)


@pytest.mark.parametrize("work", JOBS + SERVING_OBJECTS)
def test_work_that_is_made_anew_from_its_manifest_starts_fresh(work):
    cluster = deactivated(work)
    for each in [*cluster.pods(), *owners(cluster, work)]:
        cluster.delete(each)
    cluster.create(*WORK[work])
    assert runs(cluster, work)


def test_a_copy_under_another_name_starts_fresh():
    cluster = deactivated("Job")
    [copy] = backup(cluster, "Job")["owner"]
    copy = cluster.create(merged(copy, {"metadata": {"name": "copy"}}))
    assert not suspended(copy) and "pykueue/deactivated" not in copy["metadata"]["annotations"]


@pytest.mark.parametrize("work", JOBS + SERVING_OBJECTS)
def test_deleting_the_workload_of_restored_work_discards_the_deactivation(work):
    cluster = restored(backup(deactivated(work), work))
    cluster.delete(*unfinished(cluster))
    assert runs(cluster, work)


def test_only_the_deactivated_group_of_a_leaderworkerset_stays_stopped_even_if_scaled_away():
    before = new_cluster()
    lws = before.create(leaderworkerset(replicas=2))
    before.set_active(max(before.workloads(), key=name_of), False)
    before.scale(lws, 1)
    cluster = restored(backup(before, "LeaderWorkerSet"))
    assert cluster.scale(lws, 2) == ["llm-0", "llm-0-1"]
    assert cluster.gated() == ["llm-1", "llm-1-1"]


def test_a_restored_prebuilt_workload_whose_job_never_follows_is_finished():
    cluster = restored(backup(deactivated("prebuilt"), "prebuilt"), ["Workload"])
    cluster.wait(600)
    assert cluster.condition(*cluster.workloads(), "Finished") == ("True", "OwnerNotFound")
