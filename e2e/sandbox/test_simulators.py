"""What the simulators cannot do, they say on the object."""

from e2e.support.waiting import eventually
from e2e.support.world import template


def test_a_pod_with_a_faulty_script_runs_and_gets_a_warning(world):
    pod = world.pod(queue=None, pod=template(annotations={"sim/run-seconds": "soon"}))
    world.runs(1)
    eventually(lambda: "InvalidScript" in world.event_reasons(pod))


def test_a_pytorchjob_whose_pods_are_refused_gets_a_warning(world):
    job = world.pytorchjob(queue=None, pod=template(dnsPolicy="Guess"))
    eventually(lambda: "FailedCreate" in world.event_reasons(job))
    world.pytorchjob("sound", queue=None)
    world.runs(1)


def test_a_pytorchjobs_failed_pod_is_replaced_under_on_failure(world):
    roles = {"Worker": {"replicas": 1, "restartPolicy": "OnFailure", "template": template()}}
    job = world.pytorchjob(queue=None, pytorchReplicaSpecs=roles)
    (first,) = world.runs(1)
    evicted = {"status": {"phase": "Failed", "reason": "Evicted"}}
    world.kube.patch(first, evicted, "status")
    eventually(lambda: world.runs(1)[0]["metadata"]["uid"] != first["metadata"]["uid"])
    assert not world.has(job, "Failed")


def test_a_leaderworkerset_gets_defaults_scales_and_is_told_what_is_ignored(world):
    group = {"size": 2, "workerTemplate": template(), "subGroupPolicy": {"subGroupSize": 2}}
    lws = world.make("LeaderWorkerSet", "llm", leaderWorkerTemplate=group)
    assert lws["spec"]["replicas"] == 1
    assert lws["spec"]["rolloutStrategy"]["rollingUpdateConfiguration"]["maxSurge"] == 0
    eventually(lambda: "NotSimulated" in world.event_reasons(lws))
    world.cluster.kubectl("-n", world.namespace, "scale", "lws/llm", "--replicas=2")
    world.runs(4)
    eventually(lambda: world.status(lws)["readyReplicas"] == 2)
