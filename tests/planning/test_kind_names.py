"""A misspelt kind or apiVersion is refused with a remedy, and an unrelated kind is left out."""

import pytest

from pykueue.planning.cluster_files import PlanningError
from tests import builders as b
from tests.planning.helpers import plan
from tests.planning.sample_objects import SWEEP

REFUSED = {
    "batch/v1 job": "Did you mean Job?",
    "batch/v1 Jobs": "Did you mean Job?",
    "batch/v1 Jbo": "Did you mean Job?",
    "v1 Job": "Did you mean Job of batch/v1?",
    "batch Job": "Did you mean Job of batch/v1?",
    "Batch/v1 Job": "Did you mean Job of batch/v1?",
    "apps/v1 Job": "Did you mean Job of batch/v1?",
    "batch/v1beta1 Job": "Write apiVersion: batch/v1.",
    "batch/V1 Job": "Write apiVersion: batch/v1.",
    "core/v1 Pod": "Did you mean Pod of v1?",
    "v2 Pod": "Write apiVersion: v1.",
    "v1 configmap": "Did you mean ConfigMap?",
    "v1 Xyzzy": "kubectl api-resources",
    "extensions/v1beta1 Deployment": "Did you mean Deployment of apps/v1?",
    "apps/v1 Statefulset": "Did you mean StatefulSet?",
    "kueue.x-k8s.io/v1 ClusterQueue": "Write apiVersion: kueue.x-k8s.io/v1beta2.",
    "kueue.x-k8s.io ClusterQueue": "Did you mean ClusterQueue of kueue.x-k8s.io/v1beta2?",
    "kueue.k8s.io/v1beta2 LocalQueue": "Did you mean LocalQueue of kueue.x-k8s.io/v1beta2?",
    "kueue.sh/v1 LocalQueue": "Did you mean LocalQueue of kueue.x-k8s.io/v1beta2?",
    "scheduling.k8s.io/v1 WorkloadPriorityClass": "of kueue.x-k8s.io/v1beta2?",
    "kubeflow.org/v1 PytorchJob": "Did you mean PyTorchJob?",
    "kubeflow.org/v2 PyTorchJob": "Write apiVersion: kubeflow.org/v1.",
    "kubeflow.com/v1 PyTorchJob": "Did you mean PyTorchJob of kubeflow.org/v1?",
    "jobset.x-k8s.io/v1 JobSet": "Write apiVersion: jobset.x-k8s.io/v1alpha2.",
    "example.com/v1 sweep": "Did you mean Sweep?",
}


@pytest.mark.parametrize(("header", "remedy"), REFUSED.items())
def test_a_wrong_spelling_is_refused(header, remedy):
    with pytest.raises(PlanningError, match=r"^file: \w+ 'train' would be refused") as error:
        plan([SWEEP], b.obj(*header.split(), "train"))
    assert remedy in str(error.value)


@pytest.mark.parametrize(
    "header",
    [
        "v1 Service",
        "v1 ReplicationController",
        "batch/v1 CronJob",
        "apps/v1 DaemonSet",
        "policy/v1 PodDisruptionBudget",
        "networking.k8s.io/v1 Ingress",
        "batch.volcano.sh/v1alpha1 Job",
        "apps.kruise.io/v1beta1 StatefulSet",
        "longhorn.io/v1beta2 Node",
        "scheduling.k8s.io/v1alpha1 Workload",
        "kubeflow.org/v1 Notebook",
        "kubeflow.org/v1 MXJob",
        "ray.io/v1 RayCronJob",
        "kueue.x-k8s.io/v1beta1 MultiKueueConfig",
        "example.com/v1 Widget",
    ],
)
def test_other_kinds_are_left_out(header):
    [warning] = plan([SWEEP], b.obj(*header.split(), "any")).warnings
    assert warning.startswith("left out")
