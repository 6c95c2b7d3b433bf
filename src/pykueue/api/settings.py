"""The part of the Configuration that decisions depend on. Durations are in seconds.

The engine is given `Settings` and never the Configuration. Defaults, API versions and the gates
that switch whole sections are resolved by then, so a test can state just what it needs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from pykueue.api.feature_gates import SWITCHABLE
from pykueue.api.job_kinds import JobKindDeclaration
from pykueue.api.names import NAMESPACE_NAME_LABEL
from pykueue.api.objects import Obj


@dataclass(frozen=True, slots=True)
class PodsReadySettings:
    """The Configuration's `waitForPodsReady`."""

    timeout: float = 1800
    recovery_timeout: float | None = 1800  # None for no limit
    block_admission: bool = False
    requeue_by: Literal["Eviction", "Creation"] = "Eviction"  # the timestamp to queue by
    backoff_limit: int | None = None  # requeues before deactivation; None for no limit
    backoff_base: float = 60
    backoff_max: float = 3600
    # A timeout that no admin asked for is lenient with serving objects, and with pods that nothing
    # would create again.
    timeout_is_default: bool = False
    recovery_timeout_is_default: bool = False


DEFAULT_PODS_READY = PodsReadySettings(timeout_is_default=True, recovery_timeout_is_default=True)


@dataclass(frozen=True, slots=True)
class AdmissionFairSharingSettings:
    """The Configuration's `admissionFairSharing`."""

    half_life: float  # of a LocalQueue's past usage
    sampling_interval: float = 300
    weights: Mapping[str, float] = field(default_factory=dict)  # by resource


@dataclass(frozen=True, slots=True)
class Transformation:
    """One entry of `resources.transformations`. `effective_requests` applies it."""

    input: str
    outputs: Mapping[str, Fraction]  # for each unit of the input
    replaces: bool = False  # the input itself is not charged
    multiply_by: str | None = None  # a resource whose request multiplies the outputs


@dataclass(frozen=True, slots=True)
class CounterSource:
    """A counter that a driver's partitionable devices consume, such as their card's memory."""

    name: str
    driver: str
    selector: str  # a CEL expression for the devices that it applies to


@dataclass(frozen=True, slots=True)
class DeviceMapping:
    """What the devices of a class are charged as, by `resources.deviceClassMappings`."""

    resource: str
    counters: tuple[CounterSource, ...] = ()  # Without any, each device is charged as one unit.
    by_capacity: bool = False  # It has capacity sources, which pykueue cannot charge.


def namespaces_except(*names: str) -> Obj:
    """Return a label selector for every namespace but these."""
    rule = {"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": list(names)}
    return {"matchExpressions": [rule]}


@dataclass(frozen=True, slots=True)
class Settings:
    """What the engine needs of the Configuration. The defaults are those of an empty file."""

    namespace: str = "kueue-system"
    manage_jobs_without_queue_name: bool = False
    managed_namespaces: Obj = field(  # a label selector
        default_factory=lambda: namespaces_except("kube-system", "kueue-system")
    )
    frameworks: tuple[str, ...] = ("batch/job",)
    external_frameworks: tuple[str, ...] = ()  # each Kind.version.group
    job_kinds: tuple[JobKindDeclaration, ...] = ()
    label_keys_to_copy: tuple[str, ...] = ()
    pods_ready: PodsReadySettings | None = DEFAULT_PODS_READY
    fair_sharing: tuple[str, ...] = ()  # the preemption strategies; none means off
    admission_fair_sharing: AdmissionFairSharingSettings | None = None
    excluded_resource_prefixes: tuple[str, ...] = ()
    ignore_undeclared_resources: bool = False
    transformations: tuple[Transformation, ...] = ()
    # By DeviceClass. A class has several only with different counters.
    device_mappings: Mapping[str, tuple[DeviceMapping, ...]] = field(default_factory=dict)
    # The two delays of `objectRetentionPolicies`. None keeps objects for ever.
    retain_finished: float | None = None
    retain_deactivated: float | None = None
    disabled_gates: frozenset[str] = frozenset()  # ask `enabled` about a gate

    def enabled(self, gate: str) -> bool:
        """Return whether a feature gate is on. Raise ValueError unless it is in `SWITCHABLE`.

        Only the gates that were turned off are recorded. Without the check, a misspelt gate or one
        that is off by default would read as on.
        """
        if gate not in SWITCHABLE:
            raise ValueError(f"{gate!r} is not a feature gate that is on by default and switchable")
        return gate not in self.disabled_gates
