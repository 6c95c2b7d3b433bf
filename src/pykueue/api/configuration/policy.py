"""The sections about what is queued, charged, evicted and kept."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from pykueue.api.config_fields import (
    ConfigSection,
    Count,
    Duration,
    ExactQuantity,
    LabelKey,
    NonEmpty,
    PositiveDuration,
    QualifiedKind,
    checked,
    repeats,
)
from pykueue.api.configuration.devices import DeviceClassMapping, overlap_faults
from pykueue.api.faults import Fault
from pykueue.api.settings import (
    DEFAULT_PODS_READY,
    AdmissionFairSharingSettings,
    PodsReadySettings,
    Transformation,
)
from pykueue.api.syntax import quoted

# Every framework that Kueue knows, with its Kind.version.group.
FRAMEWORKS = {
    "batch/job": "Job.v1.batch",
    "pod": "Pod.v1.",
    "deployment": "Deployment.v1.apps",
    "statefulset": "StatefulSet.v1.apps",
    "leaderworkerset.x-k8s.io/leaderworkerset": "LeaderWorkerSet.v1.leaderworkerset.x-k8s.io",
    "jobset.x-k8s.io/jobset": "JobSet.v1alpha2.jobset.x-k8s.io",
    "kubeflow.org/pytorchjob": "PyTorchJob.v1.kubeflow.org",
    "kubeflow.org/mpijob": "MPIJob.v2beta1.kubeflow.org",
    "kubeflow.org/tfjob": "TFJob.v1.kubeflow.org",
    "kubeflow.org/paddlejob": "PaddleJob.v1.kubeflow.org",
    "kubeflow.org/xgboostjob": "XGBoostJob.v1.kubeflow.org",
    "kubeflow.org/jaxjob": "JAXJob.v1.kubeflow.org",
    "trainer.kubeflow.org/trainjob": "TrainJob.v1alpha1.trainer.kubeflow.org",
    "ray.io/rayjob": "RayJob.v1.ray.io",
    "ray.io/raycluster": "RayCluster.v1.ray.io",
    "ray.io/rayservice": "RayService.v1.ray.io",
    "workload.codeflare.dev/appwrapper": "AppWrapper.v1beta2.workload.codeflare.dev",
    "sparkoperator.k8s.io/sparkapplication": "SparkApplication.v1beta2.sparkoperator.k8s.io",
}
_QUEUED_AS_PODS = {"deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset"}
# The children of these kinds outlast a stop, so pykueue has to suspend and restore them itself.
_CHILD_FRAMEWORKS = {
    "ray.io/rayservice": "ray.io/raycluster",
    "trainer.kubeflow.org/trainjob": "jobset.x-k8s.io/jobset",
}

_Strategy = Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
BOTH_STRATEGIES = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")


def _framework_fault(name: str) -> str | None:
    return None if name in FRAMEWORKS else f"{quoted(name)} is not one of {', '.join(FRAMEWORKS)}"


class Integrations(ConfigSection):
    """`integrations`: the kinds that are queued."""

    frameworks: list[Annotated[str, checked(_framework_fault)]] = Field(default_factory=list)
    external_frameworks: list[QualifiedKind] = Field(default_factory=list)
    label_keys_to_copy: list[str] = Field(default_factory=list)

    def _fill_in(self) -> None:
        self.frameworks = self.frameworks or ["batch/job"]

    def _faults(self) -> Iterable[Fault]:
        yield from repeats("frameworks[{}]", self.frameworks)
        yield from repeats("externalFrameworks[{}]", self.external_frameworks)
        for name in self.frameworks:
            if FRAMEWORKS[name] in self.external_frameworks:
                message = f"{FRAMEWORKS[name]} is also in frameworks, as {name}. Keep one."
                yield Fault("externalFrameworks", message)

    def with_implied(self) -> tuple[str, ...]:
        """Return the frameworks, and those that they need: `pod`, or the kind of their children."""
        implied = ["pod"] if _QUEUED_AS_PODS.intersection(self.frameworks) else []
        for parent, child in _CHILD_FRAMEWORKS.items():
            if parent in self.frameworks and FRAMEWORKS[child] not in self.external_frameworks:
                implied.append(child)
        return tuple(dict.fromkeys(self.frameworks + implied))


class RequeuingStrategy(ConfigSection):
    """`waitForPodsReady.requeuingStrategy`: the backoff after a timeout."""

    timestamp: Literal["Eviction", "Creation"] = "Eviction"
    backoff_limit_count: Count | None = None
    backoff_base_seconds: Count = 60
    backoff_max_seconds: Count = 3600


class WaitForPodsReady(ConfigSection):
    """`waitForPodsReady`: how long admitted pods may take to be ready."""

    timeout: Duration = 0  # 0s asks for the default
    recovery_timeout: Duration | None = None
    block_admission: bool = False
    requeuing_strategy: RequeuingStrategy = Field(default_factory=RequeuingStrategy)

    def settings(self) -> PodsReadySettings:
        strategy, timeout = self.requeuing_strategy, self.timeout or DEFAULT_PODS_READY.timeout
        # Under blockAdmission, a Workload that was spared would block all others for ever.
        is_default = not self.timeout and not self.block_admission
        return PodsReadySettings(
            timeout=timeout,
            recovery_timeout=(
                timeout if self.recovery_timeout is None else self.recovery_timeout or None
            ),
            block_admission=self.block_admission,
            requeue_by=strategy.timestamp,
            backoff_limit=strategy.backoff_limit_count,
            backoff_base=strategy.backoff_base_seconds,
            backoff_max=strategy.backoff_max_seconds,
            timeout_is_default=is_default,
            recovery_timeout_is_default=is_default and self.recovery_timeout is None,
        )


class FairSharingConfig(ConfigSection):
    """`fairSharing`, which is on when the block is present."""

    preemption_strategies: list[_Strategy] = Field(default_factory=list)

    def _faults(self) -> Iterable[Fault]:
        given = tuple(self.preemption_strategies)
        if len(given) != 1 and given != BOTH_STRATEGIES:
            first, second = BOTH_STRATEGIES
            yield Fault(
                "preemptionStrategies", f"must be [{first}], [{second}], or both in that order"
            )


class AdmissionFairSharing(ConfigSection):
    """`admissionFairSharing`: how the past usage of LocalQueues is counted."""

    usage_half_life_time: Duration = 0
    usage_sampling_interval: PositiveDuration = 300
    resource_weights: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)

    def settings(self) -> AdmissionFairSharingSettings:
        return AdmissionFairSharingSettings(
            self.usage_half_life_time, self.usage_sampling_interval, self.resource_weights
        )


class ResourceTransformation(ConfigSection):
    """One entry of `resources.transformations`."""

    input: NonEmpty
    strategy: Literal["Retain", "Replace"] = "Retain"
    multiply_by: str = ""
    outputs: dict[LabelKey, ExactQuantity] = Field(default_factory=dict)

    def settings(self) -> Transformation:
        return Transformation(
            self.input,
            self.outputs,
            replaces=self.strategy == "Replace",
            multiply_by=self.multiply_by or None,
        )


class Resources(ConfigSection):
    """`resources`: how a pod's requests become what it is charged."""

    exclude_resource_prefixes: list[str] = Field(default_factory=list)
    quota_check_strategy: Literal["BlockUndeclared", "IgnoreUndeclared"] = "BlockUndeclared"
    transformations: list[ResourceTransformation] = Field(default_factory=list)
    device_class_mappings: list[DeviceClassMapping] = Field(default_factory=list, max_length=16)

    def _faults(self) -> Iterable[Fault]:
        yield from repeats("transformations[{}].input", (t.input for t in self.transformations))
        yield from repeats(
            "deviceClassMappings[{}].name", (m.name for m in self.device_class_mappings)
        )
        yield from overlap_faults(self.device_class_mappings)


class WorkloadRetention(ConfigSection):
    """`objectRetentionPolicies.workloads`. Without a delay, nothing is deleted."""

    after_finished: Duration | None = None
    after_deactivated_by_kueue: Duration | None = None


class ObjectRetentionPolicies(ConfigSection):
    """`objectRetentionPolicies`: when the manager deletes what is over."""

    workloads: WorkloadRetention = Field(default_factory=WorkloadRetention)
