import pytest

from pykueue.sandbox.client import ref
from pykueue.sandbox.simulated.pytorch import job_status, wanted_pods


def job(suspend=False, restart="OnFailure", **replicas):
    spec = {"restartPolicy": restart, "template": {"spec": {}}}
    roles = {role: spec | {"replicas": n} for role, n in replicas.items()}
    obj = ref("PyTorchJob", "train", "team")
    obj["metadata"]["uid"] = "1"
    return obj | {"spec": {"pytorchReplicaSpecs": roles, "runPolicy": {"suspend": suspend}}}


def test_each_replica_has_a_pod_unless_the_job_is_suspended():
    names = [pod["metadata"]["name"] for pod in wanted_pods(job(Master=1, Worker=2))]
    assert names == ["train-master-0", "train-worker-0", "train-worker-1"]
    assert wanted_pods(job(suspend=True, Worker=2)) == []


STATES = {
    "no pod runs yet": (job(Worker=1), ["Pending"], "Created"),
    "suspended": (job(suspend=True, Worker=1), [], "Suspended"),
    "one worker is left": (job(Worker=2), ["Succeeded", "Running"], "Running"),
    "all workers are done": (job(Worker=2), ["Succeeded", "Succeeded"], "Succeeded"),
    "the master decides": (job(Master=1, Worker=1), ["Succeeded", "Running"], "Succeeded"),
    "a failed pod is replaced": (job(Master=1, Worker=1), ["Running", "Failed"], "Running"),
    "or fails the job": (job(restart="Never", Master=1, Worker=1), ["Running", "Failed"], "Failed"),
}


@pytest.mark.parametrize(("job", "phases", "state"), STATES.values(), ids=STATES)
def test_the_last_condition_is_the_state(job, phases, state):
    earlier = [{"type": kind, "status": "True"} for kind in ("Suspended", "Running")]
    pods = [pod | {"status": {"phase": p}} for pod, p in zip(wanted_pods(job), phases, strict=True)]
    last = job_status(job | {"status": {"conditions": earlier}}, pods)["conditions"][-1]
    assert (last["type"], last["status"]) == (state, "True")
