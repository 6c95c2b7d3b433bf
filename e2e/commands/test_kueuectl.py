"""The requests that Kueue's `kueuectl` v0.19.2 makes, as docs/compatibility.md describes them."""

import pytest

from e2e.support.operations import RBAC, pending_path
from e2e.support.waiting import eventually
from pykueue.sandbox.client import RequestError, ref

KUBEFLOW = "training.kubeflow.org/"


def test_a_user_lists_pending_workloads_once_granted_their_cluster_queue(world, user):
    world.queue(cpu=1)
    world.queue("other")
    world.admitted(world.workload("first"))
    waiting = world.workload("second")

    def positions(queue):
        items = user.kube.request("GET", pending_path(world, queue))["items"]
        return [(each["metadata"]["name"], each["positionInLocalQueue"]) for each in items]

    # `list workload` lists the Workloads, gets their LocalQueue, and then asks for positions.
    assert len(user.kube.list("Workload", world.namespace)) == 2
    assert user.kube.get(ref("LocalQueue", waiting["spec"]["queueName"], world.namespace))
    with pytest.raises(RequestError, match="forbidden"):
        positions("main")

    name = world.name("pending")
    resource = "--resource=clusterqueues.visibility.kueue.x-k8s.io/pendingworkloads"
    only = f"--resource-name={world.name('main')}"
    subject = f"--serviceaccount={world.namespace}:{user.name}"
    world.cluster.kubectl("create", "clusterrole", name, "--verb=get", only, resource)
    world.cluster.kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", subject)
    try:
        assert eventually(lambda: positions("main"), 30) == [("second", 0)]
        with pytest.raises(RequestError, match="forbidden"):
            positions("other")
    finally:
        for kind in "ClusterRoleBinding", "ClusterRole":
            world.kube.delete(ref(kind, name, api=RBAC))


@pytest.mark.parametrize(("master", "chief"), [(True, "train-master-0"), (False, "train-worker-0")])
def test_list_pods_finds_those_of_a_pytorchjob(world, master, chief):
    world.queue()
    world.pytorchjob("train", workers=2, master=master)
    selector = f"{KUBEFLOW}job-name=train,{KUBEFLOW}operator-name=pytorchjob-controller"
    world.runs(2 + master, selector)
    assert [pod["metadata"]["name"] for pod in world.pods(f"{KUBEFLOW}job-role=master")] == [chief]
