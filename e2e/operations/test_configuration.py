"""The Configuration file and the feature gates."""

import pytest

from e2e.support.operations import ELECTED, holder, probe, refusal, replica, with_standby
from e2e.support.waiting import eventually
from e2e.support.world import condition, template

pytestmark = with_standby

# What an installation of Kueue has in its ConfigMap, less the addresses to listen on.
# Outside a pod, the namespace of the Lease has to be given as well.
KUEUES_OWN = {
    "leaderElection": ELECTED | {"resourceName": "c1f6bfd2.kueue.x-k8s.io"},
    "controller": {
        "groupKindConcurrency": {
            "Job.batch": 5, "Pod": 5, "Workload.kueue.x-k8s.io": 10,
            "LocalQueue.kueue.x-k8s.io": 5, "Cohort.kueue.x-k8s.io": 1,
            "ClusterQueue.kueue.x-k8s.io": 5, "ResourceFlavor.kueue.x-k8s.io": 1,
        }
    },
    "clientConnection": {"qps": 300, "burst": 500},
    "integrations": {
        "frameworks": [
            "batch/job", "kubeflow.org/mpijob", "ray.io/rayjob", "ray.io/raycluster",
            "ray.io/rayservice", "jobset.x-k8s.io/jobset", "workload.codeflare.dev/appwrapper",
            "trainer.kubeflow.org/trainjob", "pod", "deployment", "statefulset",
            "leaderworkerset.x-k8s.io/leaderworkerset",
        ]
    },
}  # fmt: skip

FAULTS = {
    "unknown field": ({"manageEverything": True}, "manageEverything"),
    "unknown nested field": ({"waitForPodsReady": {"timeout": "1m", "patience": 3}}, "patience"),
    "wrong type": ({"manageJobsWithoutQueueName": "perhaps"}, "manageJobsWithoutQueueName"),
    "negative duration": ({"waitForPodsReady": {"timeout": "-5s"}}, "waitForPodsReady.timeout"),
    "unknown choice": ({"fairSharing": {"preemptionStrategies": ["Dice"]}}, "preemptionStrategies"),
    "unknown framework": ({"integrations": {"frameworks": ["example.com/x"]}}, "example.com/x"),
    "selects kube-system": ({"managedJobsNamespaceSelector": {}}, "managedJobsNamespaceSelector"),
    "unknown gate in the file": ({"featureGates": {"Teleport": True}}, "Teleport"),
    "unknown gate as a flag": ({"gates": "Teleport=true"}, "Teleport"),
}


def test_kueues_own_file_is_accepted_though_most_of_its_frameworks_are_not_installed(world):
    with replica(world, **KUEUES_OWN) as manager:
        eventually(lambda: holder(world, "c1f6bfd2.kueue.x-k8s.io"))
        world.queue()
        world.job()
        world.runs(1)
        lines = manager.process.tail(1_000_000).splitlines()
        assert lines and not [line for line in lines if "warn" in line and "framework" in line]


def test_a_v1beta1_file_is_accepted_and_obeyed(world):
    """That version has no `visibilityServer`, and switches the readiness timeout by `enable`."""
    with replica(
        world,
        gates="VisibilityOnDemand=false",
        apiVersion="config.kueue.x-k8s.io/v1beta1",
        visibilityServer=None,
        waitForPodsReady={"enable": True, "timeout": "2s", "blockAdmission": False},
    ):
        world.queue()
        workload = world.workload_of(world.job(pod=template(annotations={"sim/ready": "false"})))
        evicted = eventually(lambda: condition(world.kube.get(workload), "Evicted"))
        assert evicted["reason"] == "PodsReadyTimeout"


@pytest.mark.parametrize(("fields", "culprit"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_configuration_ends_the_process_and_is_named(world, fields, culprit):
    assert culprit in refusal(world, **fields)


def test_the_probe_paths_can_be_renamed(world):
    with replica(world, health={"livenessEndpointName": "/alive"}) as acting:
        assert probe(acting, "/alive") == 200
        assert probe(acting, "/healthz") == 404
