"""Events that Kueue's clients wait for, and that no other test is about."""

import pytest

from tests import builders as b
from tests.engine.test_kueue_messages import notes
from tests.explain.test_why import second_pass
from tests.integrations.pods.pod_cluster import PodCluster, member, pod, statefulset

GATED_BY = b.PREFIX + "admission-gated-by"
PRIORITY = b.PREFIX + "priority-class"


def test_each_pod_of_a_group_hears_once_what_its_check_waits_for():
    stage = PodCluster()
    stage.create(b.admission_check("budget"))
    stage.queue(admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]})
    pods = [stage.create(member(name)) for name in "ab"]
    (workload,) = stage.workloads()
    (check,) = workload["status"]["admissionChecks"]
    stage.patch(workload, {"status": {"admissionChecks": [check | {"message": "asked"}]}})
    stage.patch(workload, {"metadata": {"labels": {"a": "b"}}})
    stage.wait(3)
    for each in pods:
        assert notes(stage, each, "UpdatedAdmissionCheck") == ["budget: asked"]


def test_a_replacement_pod_is_announced_as_an_owner():
    stage = PodCluster()
    stage.queue()
    first, _ = (stage.create(member(name)) for name in "ab")
    stage.run()
    stage.end(first, "Failed")
    stage.create(member("c"))
    (workload,) = stage.workloads()
    assert notes(stage, workload, "OwnerReferencesAdded") == ["Added 1 owner reference(s)"]


@pytest.mark.parametrize("make", [b.job, pod, statefulset])
def test_an_owner_hears_that_its_workload_has_followed_it(make):
    stage = PodCluster()
    stage.create(b.priority_class("low", 1), b.priority_class("high", 9))
    made = stage.create(make(labels={PRIORITY: "low"}, annotations={GATED_BY: "example.com/a"}))
    stage.patch(made, {"metadata": {"labels": {PRIORITY: "high"}}})
    stage.patch(made, {"metadata": {"annotations": {GATED_BY: None}}})
    stage.wait(3)
    assert notes(stage, made, "UpdatedWorkload") == [
        f"Updated workload priority class: team/{stage.workload_of(made)['metadata']['name']}",
        'Updated workload AdmissionGatedBy to ""',
    ]


def test_a_workload_that_has_its_quota_and_finds_no_nodes_says_so():
    stage = PodCluster()
    workload = stage.workload_of(second_pass(stage))
    stage.wait(3)
    (note,) = notes(stage, workload, "SecondPassFailed")
    assert note.startswith("couldn't assign flavors to pod set main: ")
