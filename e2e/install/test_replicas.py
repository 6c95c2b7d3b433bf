"""The Deployment under the real scheduler and controllers. Its pods are only simulated here."""

import pytest

from e2e.install.site import NAMESPACE, VERSION, manual
from e2e.support.waiting import eventually
from pykueue.sandbox.client import ref
from pykueue.sandbox.nodes import node
from pykueue.sandbox.simulated.kubelet import is_ready

INSTALL = manual("install.md", "With Helm").strip() + " --set crds.install=false"
DRAIN = "kubectl drain roomy --delete-emptydir-data --timeout=60s"


@pytest.fixture
def site(site):
    """With the controller that computes what a PodDisruptionBudget allows."""
    cluster = site.cluster
    cluster.start_controllers()
    flags = [f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0", "--leader-elect=false"]
    program = str(cluster.programs["kube-controller-manager"])
    cluster.workspace.run("disruption", [program, *flags, "--controllers=disruption"])
    return site


def add_node(site):
    site.kube.create(node("second", {}, {"cpu": "100", "memory": "100Gi"}))


def serves_from(site, *nodes, tag=VERSION):
    def places():
        pods = site.kube.list("Pod", NAMESPACE)
        assert {pod["spec"]["containers"][0]["image"] for pod in pods} == {f"pykueue:{tag}"}
        return sorted(pod["spec"]["nodeName"] for pod in pods if is_ready(pod))

    eventually(lambda: places() == [*nodes], 60)


def test_two_replicas_run_roll_and_drain_on_one_node_and_spread_over_two(site):
    site.kube.patch(ref("Node", "roomy"), {"status": {"allocatable": {"cpu": "1"}}}, "status")
    site.shell(INSTALL)
    serves_from(site, "roomy", "roomy")
    site.shell(f"{INSTALL} --set image.tag=v2")  # with no room for a third
    serves_from(site, "roomy", "roomy", tag="v2")
    site.shell(DRAIN)
    serves_from(site, tag="v2")

    site.shell("kubectl uncordon roomy")
    site.kube.patch(ref("Node", "roomy"), {"status": {"allocatable": {"cpu": "100"}}}, "status")
    add_node(site)
    site.shell(f"{INSTALL} --set image.tag=v3")
    serves_from(site, "roomy", "second", tag="v3")


def test_a_budget_holds_a_drain_until_there_is_another_node(site):
    site.shell(f"{INSTALL} --set podDisruptionBudget=true")
    serves_from(site, "roomy", "roomy")
    budget = ref("PodDisruptionBudget", "kueue-controller-manager", NAMESPACE, "policy/v1")
    eventually(lambda: site.kube.get(budget)["status"]["disruptionsAllowed"] == 1)
    assert "disruption budget" in site.shell(f"! {DRAIN} --timeout=8s 2>&1")
    serves_from(site, "roomy")
    add_node(site)
    site.shell(DRAIN)
    serves_from(site, "second", "second")


def test_on_the_hosts_network_a_rollout_ends_on_one_node_and_on_two(site):
    install = f"{INSTALL} --set hostNetwork=true"
    site.shell(install)
    serves_from(site, "roomy")
    site.shell(f"{install},image.tag=v2")
    serves_from(site, "roomy", tag="v2")
    add_node(site)
    serves_from(site, "roomy", "second", tag="v2")
    site.shell(f"{install},image.tag=v3")
    serves_from(site, "roomy", "second", tag="v3")
    pod, _ = site.kube.list("Pod", NAMESPACE)
    assert pod["spec"]["dnsPolicy"] == "ClusterFirstWithHostNet"
