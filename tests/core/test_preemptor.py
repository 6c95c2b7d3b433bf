"""The events of a victim name the preemptor's queue, and its job if that is no secret."""

import pytest

from pykueue.api.objects import merged
from tests import builders as b
from tests.engine.harness import Cluster


def message(cluster, obj, reason):
    of_obj = (e for e in cluster.api.events if e["involvedObject"]["uid"] == obj["metadata"]["uid"])
    [found] = (event["message"] for event in of_obj if event["reason"] == reason)
    return found


@pytest.mark.parametrize(
    "victim",
    [b.job(), b.obj("v1", "Pod", "pod", b.NAMESPACE, {b.QUEUE: "main"}, spec=b.template()["spec"])],
    ids=["a job", "a pod"],
)
@pytest.mark.parametrize(
    ("namespace", "who"), [(b.NAMESPACE, "job/asr"), ("secret", "a job of another namespace")]
)
def test_a_victim_is_told_who_preempted_it(victim, namespace, who):
    cluster, there = Cluster(), {"metadata": {"namespace": namespace}}
    cluster.queue(cpu=0, cohortName="lab")
    reclaims = {"reclaimWithinCohort": "Any"}
    cluster.create(b.namespace("secret"), merged(b.local_queue("speech"), there))
    cluster.create(b.cluster_queue("speech", 1, cohortName="lab", preemption=reclaims))
    victim = cluster.create(victim)
    workload = cluster.workload_of(victim)
    cluster.create(merged(b.job("asr", queue="speech"), there))

    kueues = message(cluster, workload, "Preempted").partition("; preemptor effective")[0]
    assert kueues.endswith("preemptor path: /lab/speech; preemptee path: /lab/main")
    expected = f"{kueues}; preempted by {who} in ClusterQueue speech"
    assert message(cluster, victim, "Stopped") == expected
    assert message(cluster, workload, "EvictedDueToPreempted") == expected
