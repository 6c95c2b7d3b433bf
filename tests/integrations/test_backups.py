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
JOBS, SERVICES = ("Job", "PyTorchJob"), ("StatefulSet", "LeaderWorkerSet")
ORDERS = [*permutations(("Pod", "owner", "Workload")), ("Pod", "owner")]
KEPT = ("name", "namespace", "labels", "annotations", "finalizers")
each_kind = pytest.mark.parametrize("work", WORK)


def new_stage(cpu=4):
    stage = PodCluster()
    stage.queue(cpu=cpu)
    return stage


def owners(stage, work):
    return [stage.get(each) for each in WORK[work] if each["kind"] in JOBS + SERVICES]


def runs(stage, work):
    for each in owners(stage, work):
        if each["kind"] in JOBS:
            return not suspended(each)
        stage.sync(each)
    return bool(stage.run())


def deactivated(work):
    """A bare Pod stays only if it had not started."""
    stage = new_stage(cpu=0 if work == "Pod" else 4)
    stage.create(*WORK[work])
    runs(stage, work)
    stage.set_active(stage.workloads()[0], False)
    stage.let_stop()
    for each in owners(stage, work):
        if each["kind"] in JOBS:
            acknowledge_stop(stage, each)
    assert not runs(stage, work)
    return stage


def backup(stage, work):
    def saved(obj):
        metadata = {field: value for field, value in obj["metadata"].items() if field in KEPT}
        spec = merged(obj["spec"], {"nodeName": None})
        return clone(
            {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
            | {"metadata": metadata, "spec": spec}
        )

    # Without their StatefulSets, nothing would adopt the pods of a LeaderWorkerSet.
    pods = stage.pods() if work != "LeaderWorkerSet" else []
    found = {"Pod": pods, "owner": owners(stage, work), "Workload": stage.workloads()}
    return {part: list(map(saved, objects)) for part, objects in found.items()}


def restored(saved, order=("Pod", "owner", "Workload")):
    stage = new_stage()
    for number, obj in enumerate(each for part in order for each in saved[part]):
        if not stage.get(obj):
            stage.create(merged(obj, {"metadata": {"uid": f"restored-{number}"}}))
    for service in (stage.get(each) for each in saved["owner"] if each["kind"] == "StatefulSet"):
        for each in stage.pods():
            stage.patch(each, {"metadata": owned(each, service)["metadata"]}, webhooks=False)
    return stage


def unfinished(stage):
    return [each for each in stage.workloads() if not stage.record(each).is_finished]


@each_kind
@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_deactivated_work_stays_stopped_until_a_person_reactivates_it(work, order):
    saved = backup(deactivated(work), work)
    stage = restored(saved, order)
    assert not runs(stage, work) and stage.charged() == 0
    if work != "prebuilt" or "Workload" in order:
        [workload] = unfinished(stage)
        stage.set_active(workload, True)
        assert runs(stage, work)


@each_kind
@pytest.mark.parametrize("order", ORDERS[:-1], ids="-".join)
def test_running_work_runs_again_and_is_charged_once(work, order):
    before = new_stage()
    before.create(*WORK[work])
    assert runs(before, work)
    stage = restored(backup(before, work), order)
    assert runs(stage, work) and stage.charged() == before.charged()


@each_kind
def test_work_that_was_reactivated_before_the_backup_runs(work):
    before = deactivated(work)
    before.set_quota(0)
    before.set_active(before.workloads()[0], True)
    assert runs(restored(backup(before, work)), work)


@pytest.mark.parametrize("work", JOBS + SERVICES)
def test_work_that_is_made_anew_from_its_manifest_starts_fresh(work):
    stage = deactivated(work)
    for each in [*stage.pods(), *owners(stage, work)]:
        stage.delete(each)
    stage.create(*WORK[work])
    assert runs(stage, work)


def test_a_copy_under_another_name_starts_fresh():
    stage = deactivated("Job")
    [copy] = backup(stage, "Job")["owner"]
    copy = stage.create(merged(copy, {"metadata": {"name": "copy"}}))
    assert not suspended(copy) and "pykueue/deactivated" not in copy["metadata"]["annotations"]


@pytest.mark.parametrize("work", JOBS + SERVICES)
def test_deleting_the_workload_of_restored_work_discards_the_deactivation(work):
    stage = restored(backup(deactivated(work), work))
    stage.delete(*unfinished(stage))
    assert runs(stage, work)


def test_only_the_deactivated_group_of_a_leaderworkerset_stays_stopped_even_if_scaled_away():
    before = new_stage()
    lws = before.create(leaderworkerset(replicas=2))
    before.set_active(max(before.workloads(), key=name_of), False)
    before.scale(lws, 1)
    stage = restored(backup(before, "LeaderWorkerSet"))
    assert stage.scale(lws, 2) == ["llm-0", "llm-0-1"]
    assert stage.gated() == ["llm-1", "llm-1-1"]


def test_a_restored_prebuilt_workload_whose_job_never_follows_is_finished():
    stage = restored(backup(deactivated("prebuilt"), "prebuilt"), ["Workload"])
    stage.wait(600)
    assert stage.condition(*stage.workloads(), "Finished") == ("True", "OwnerNotFound")
