"""What keeps pods off nodes, as the queue, `why` and a snapshot see it."""

import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.api.topology_assignment import decode
from pykueue.explain import answer_why
from pykueue.planning.cluster_copy import ClusterCopy
from tests import builders as b
from tests.engine.harness import Cluster
from tests.planning.helpers import plan, snapshot, state_of, summary
from tests.scheduling.topology.site import HOST, avoiding, mounting, term


def racked(**queue):
    cluster = Cluster()
    status = {
        "allocatable": {"cpu": "4", "pods": "9"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    cluster.create(
        b.obj(b.KUEUE, "Topology", "dc", spec={"levels": [{"nodeLabel": HOST}]}),
        b.flavor(nodeLabels={"pool": "main"}, topologyName="dc"),
        b.cluster_queue(cpu=99, **queue),
        b.local_queue(),
        *(b.obj("v1", "Node", n, labels={"pool": "main", HOST: n}, status=status) for n in "ab"),
    )
    return cluster


def claim(name="data", **spec):
    return b.obj("v1", "PersistentVolumeClaim", name, b.NAMESPACE, spec=spec)


def volume(node):
    terms = [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}]
    spec = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    return b.obj("v1", "PersistentVolume", "disk", spec=spec)


def hosts(cluster, job):
    admission = cluster.record(cluster.workload_of(cluster.get(job))).admission
    return admission and dict(decode(admission.assignments[0].topology).domains)


def test_a_job_that_waits_for_its_claim_blocks_no_other_of_its_shape():
    cluster = racked()
    waiting, other = b.job("waiting", pod=b.template(**mounting("data"))), b.job("other")
    cluster.create(claim(), waiting)
    cluster.wait(5)
    cluster.create(other)
    assert not hosts(cluster, waiting) and hosts(cluster, other)
    cluster.create(volume("b"))
    cluster.patch(claim(), {"spec": {"volumeName": "disk"}})
    assert hosts(cluster, waiting) == {("b",): 1}


ON_HOST = b.template(hostNetwork=True)
ON_HOST["spec"]["containers"][0]["ports"] = [{"containerPort": 80}]
DATA = b.template(**mounting("data"))
APART = b.template(**avoiding(term(labels={"job-name": "job"})))
IMMEDIATE = b.obj("storage.k8s.io/v1", "StorageClass", "disks", volumeBindingMode="Immediate")
OBSTACLES = {
    "a host port": (ON_HOST, [], "one to a node for host port 80/TCP"),
    "anti-affinity": (APART, [], f"at most 1 to a {HOST} for its podAntiAffinity"),
    "a volume out of reach": (DATA, [volume("z"), claim(volumeName="disk")], "out of reach"),
    "an unbound claim": (DATA, [IMMEDIATE, claim(storageClassName="disks")], "is not bound"),
    "a claim for one pod": (
        DATA,
        [volume("a"), claim(volumeName="disk", accessModes=["ReadWriteOncePod"])],
        "ReadWriteOncePod",
    ),
}


@pytest.mark.parametrize(("pod", "objects", "words"), OBSTACLES.values(), ids=OBSTACLES)
def test_the_message_why_and_a_snapshot_agree(pod, objects, words):
    cluster, job = racked(), b.job(pods=3, pod=pod)
    cluster.create(*objects, job)
    cluster.wait(5)
    workload = cluster.workload_of(cluster.get(job))
    assert words in cluster.record(workload).conditions["QuotaReserved"].message
    copy = ClusterCopy(state_of(*snapshot(cluster)), cluster.now)
    key = cluster.record(workload).meta.key
    live, copied = (
        answer_why(c.engine.explain_sources, WORKLOAD, key, cluster.now, bool)
        for c in (cluster, copy)
    )
    assert words in live.headline and copied.headline == live.headline


def test_a_plan_takes_a_new_claim_to_be_provisioned():
    assert summary(plan(snapshot(racked()), claim(), b.job(pod=DATA))) == {"starts": ["job/job"]}


def stateful_set(pod):
    pod = pod | {"metadata": {"labels": {"app": "web"}}}
    selector = {"matchLabels": {"app": "web"}}
    return b.queued("apps/v1", "StatefulSet", "web", "main", selector=selector, template=pod)


@pytest.mark.parametrize("make", [b.pytorchjob, stateful_set])
def test_a_job_that_waits_follows_an_edit_of_its_claims(make):
    cluster, job = racked(), make(pod=DATA)
    cluster.create(claim(), job)
    assert not hosts(cluster, job)
    edited = make(pod=b.template(**mounting("other")))
    cluster.patch(job, {"spec": edited["spec"]})
    assert hosts(cluster, job)


@pytest.mark.parametrize("pod", [ON_HOST, b.template(labels={"app": "x"}, **avoiding(term()))])
def test_only_the_workload_whose_pods_are_in_the_way_is_preempted(pod):
    cluster = racked(preemption={"withinClusterQueue": "LowerPriority"})

    def workload(name, pod, count, priority):
        pod_sets = [{"name": "main", "count": count, "template": pod}]
        return b.workload(name, podSets=pod_sets, priority=priority)

    low = workload("bystander", b.template(), 1, 0), workload("rival", pod, 2, 1)
    cluster.create(*low)
    cluster.create(workload("urgent", pod, 1, 9))
    assert [cluster.record(each).is_true("Evicted") for each in low] == [False, True]
