"""What the webhooks add to pods and serving objects, and what they refuse."""

import pytest

from pykueue.api.objects import dig, merged
from pykueue.integrations.contract import UserInfo
from tests import builders
from tests.builders import PREFIX, QUEUE, template
from tests.engine.harness import Refused
from tests.integrations.pods.pod_cluster import (
    GROUP,
    MANAGED,
    PAUSED,
    TOTAL,
    PodCluster,
    deployment,
    is_gated,
    leaderworkerset,
    member,
    owned,
    pod,
    statefulset,
)

PARENT = PREFIX + "pod-suspending-parent"
TWO_MODES = {PREFIX + f"podset-{mode}-topology": "rack" for mode in ("required", "preferred")}


def labels(**entries):
    return {"metadata": {"labels": entries}}


def notes(**entries):
    return {"metadata": {"annotations": entries}}


def pod_spec(spec):
    return {"spec": {"template": {"spec": spec}}}


def container(**fields):
    return pod_spec({"containers": [template()["spec"]["containers"][0] | fields]})


def test_a_queued_pod_gets_both_gates_after_its_own_and_its_rank():
    source = {PREFIX + "pod-group-pod-index-label": "rank"}
    theirs = [{"name": "example.com/approval"}]
    made = PodCluster().create(
        pod(labels={"rank": "3"}, annotations=source, schedulingGates=theirs)
    )
    ours = [{"name": PREFIX + "admission"}, {"name": PREFIX + "topology"}]
    assert made["spec"]["schedulingGates"] == theirs + ours
    assert made["metadata"]["labels"][PREFIX + "pod-group-pod-index"] == "3"
    assert made["metadata"]["finalizers"] == [MANAGED]


def test_the_default_queue_takes_pods_but_not_those_of_a_queued_job():
    cluster = PodCluster()
    cluster.queue("default", cpu=0)
    job = cluster.create(builders.job())
    mirror = pod("mirror", queue=None, annotations={"kubernetes.io/config.mirror": "x"})
    cluster.create(pod("plain", queue=None), owned(pod("child", queue=None), job))
    cluster.create(mirror, user=UserInfo("system:node:a", ("system:nodes",)))
    assert cluster.gated() == ["plain"]
    assert cluster.pod("plain")["metadata"]["labels"][QUEUE] == "default"


def test_only_a_node_can_call_a_pod_a_mirror_pod():
    cluster = PodCluster()
    cluster.queue("default", cpu=0)
    assert is_gated(
        cluster.create(pod(queue=None, annotations={"kubernetes.io/config.mirror": "x"}))
    )


def test_a_pod_that_names_a_serving_object_but_is_not_of_its_template_is_queued_itself():
    cluster = PodCluster()
    cluster.queue("default", cpu=0)
    forged = cluster.create(owned(pod(queue=None), cluster.create(statefulset())))
    assert is_gated(forged) and cluster.workload_of(forged)


@pytest.mark.parametrize("made", [pod(), pod(queue=None, annotations={PARENT: "statefulset"})])
def test_a_pod_that_comes_without_its_gate_from_a_later_webhook_is_refused(made):
    review = PodCluster().engine.review("Pod", "", made, None, False, {})
    assert [fault.field for fault in review.faults] == ["spec.schedulingGates"]


UNMARKED = {"metadata": {"finalizers": None, "labels": {MANAGED: None}}}
AS_A_JOBS = {"metadata": {"finalizers": None, "annotations": {PREFIX + "role-hash": None}}}
AS_A_JOBS["metadata"]["annotations"][PREFIX + "workload"] = "other"


@pytest.mark.parametrize("edit", [UNMARKED, AS_A_JOBS, notes(**{PARENT: "statefulset"})])
def test_a_waiting_pod_cannot_slip_out_of_its_queue(edit):
    cluster = PodCluster()
    with pytest.raises(Refused, match="cannot leave its queue"):
        cluster.patch(cluster.create(pod()), edit)


@pytest.mark.parametrize("made", [pod(), pod(annotations={PARENT: "statefulset"})])
@pytest.mark.parametrize("gate", ["admission", "topology"])
def test_only_its_own_gates_can_be_taken_off_a_pod(made, gate):
    cluster = PodCluster()
    gates = cluster.create(merged(made, {"spec": {"schedulingGates": [{"name": "own"}]}}))
    ours = gates["spec"]["schedulingGates"][1:]
    cluster.patch(made, {"spec": {"schedulingGates": ours}})
    with pytest.raises(Refused, match=f"{gate} comes off by itself"):
        cluster.patch(
            made, {"spec": {"schedulingGates": [g for g in ours if gate not in g["name"]]}}
        )


def test_without_the_need_for_a_queue_name_every_pod_is_gated():
    assert is_gated(PodCluster(manage_jobs_without_queue_name=True).create(pod(queue=None)))


def test_the_templates_of_serving_objects_are_annotated():
    cluster = PodCluster()
    metadata = cluster.create(deployment())["spec"]["template"]["metadata"]
    assert metadata["labels"] == {QUEUE: "main", MANAGED: "true"}
    assert metadata["annotations"] == {PARENT: "deployment"}
    group = cluster.create(leaderworkerset(leader=template()))["spec"]["leaderWorkerTemplate"]
    offset = ("metadata", "annotations", PREFIX + "pod-index-offset")
    assert [dig(group, t, *offset) for t in ("leaderTemplate", "workerTemplate")] == [None, "1"]
    assert cluster.create(statefulset(queue=None))["spec"]["template"] == template()


BAD_OBJECTS = {
    "a group without a size": (pod(labels={GROUP: "team"}), "total-count"),
    "a size without a group": (pod(annotations={TOTAL: "2"}), "pod-group-name"),
    "size 0": (member("a", 0), "whole number"),
    "size in words": (member("a", "two"), "whole number"),
    "size in other digits": (member("a", "٢"), "whole number"),
    "a vast size": (member("a", "9" * 5000), "whole number"),
    "a bad group name": (member("a", annotations={GROUP: "A_b"}), "pod-group-name"),
    "another prebuilt Workload": (
        member("a", annotations={PREFIX + "prebuilt-workload-name": "w"}),
        "should be equal",
    ),
    "managed is not true": (pod(queue=None, labels={MANAGED: "no"}), "can only be"),
    "a pod with two topologies": (pod(annotations=TWO_MODES), "contradicts"),
    "a set with two topologies": (statefulset(pod=template(annotations=TWO_MODES)), "contradicts"),
    "a bad queue name": (deployment(queue="A_b"), "queue-name"),
    "too many groups": (leaderworkerset(replicas=1_000_001), "at most 1000000"),
}


@pytest.mark.parametrize(("obj", "cause"), BAD_OBJECTS.values(), ids=BAD_OBJECTS)
def test_a_bad_object_is_refused(obj, cause):
    with pytest.raises(Refused, match=cause):
        PodCluster().create(obj)


GROUP_SIZE = {"spec": {"leaderWorkerTemplate": {"size": 3}}}
NEW_LEADER = {"spec": {"leaderWorkerTemplate": {"leaderTemplate": template()}}}
LIMITED = container(resources={"requests": {"cpu": "1"}, "limits": {"memory": "1Gi"}})
EDITS = {
    "a pod's queue": (pod(), labels(**{QUEUE: "other"}), "immutable"),
    "a pod's group": (member("a", 1), labels(**{GROUP: "other"}), "immutable"),
    "a pod's role": (pod(), notes(**{PREFIX + "role-hash": None}), "immutable"),
    "a pod's own label": (pod(), labels(team="x"), None),
    "pausing a pod": (pod(), notes(**{PAUSED: "true"}), "running Pod cannot be paused"),
    "pausing a group": (member("a", 1), notes(**{PAUSED: "true"}), "group cannot be paused"),
    "pausing a set": (statefulset(), notes(**{PAUSED: "true"}), None),
    "removing the queue": (deployment(), labels(**{QUEUE: None}), "cannot be removed"),
    "a Deployment's requests": (deployment(), pod_spec(template(2)["spec"]), None),
    "a set's requests": (statefulset(), pod_spec(template(2)["spec"]), "containers"),
    "a limit that becomes a request": (statefulset(), LIMITED, "containers"),
    "a request spelled anew": (statefulset(), pod_spec(template("1000m")["spec"]), None),
    "a set's nodes": (statefulset(), pod_spec({"nodeSelector": {"a": "b"}}), "nodeSelector"),
    "a set's image": (statefulset(), container(image="new"), None),
    "a set's size": (statefulset(), {"spec": {"replicas": 3}}, None),
    "a set that is not queued": (statefulset(queue=None), pod_spec(template(2)["spec"]), None),
    "a group's size": (leaderworkerset(), GROUP_SIZE, "size"),
    "a new leader": (leaderworkerset(), NEW_LEADER, "leaderTemplate"),
}


@pytest.mark.parametrize(("obj", "edit", "cause"), EDITS.values(), ids=EDITS)
def test_only_edits_that_the_admission_covers_are_allowed(cluster, obj, edit, cause):
    before = cluster.create(obj)
    if cause is None:
        assert cluster.patch(obj, edit) != before
    else:
        with pytest.raises(Refused, match=cause):
            cluster.patch(obj, edit)


def test_a_pod_that_was_stored_with_a_fault_can_still_lose_a_finalizer(cluster):
    faulty = member("a", "two")
    faulty["metadata"]["finalizers"] = ["example.com/audit"]
    cluster.create(faulty, webhooks=False)
    assert "finalizers" not in cluster.patch(faulty, {"metadata": {"finalizers": None}})["metadata"]
