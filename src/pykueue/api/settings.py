"""The part of the Configuration that decisions depend on. Durations are in seconds."""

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
    timeout: float = 1800
    recovery_timeout: float | None = 1800  # None for no limit
    block_admission: bool = False
    requeue_by: Literal["Eviction", "Creation"] = "Eviction"
    backoff_limit: int | None = None
    backoff_base: float = 60
    backoff_max: float = 3600
    # A timeout that no admin asked for spares services, and pods that nothing would make again.
    timeout_is_default: bool = False
    recovery_timeout_is_default: bool = False


DEFAULT_PODS_READY = PodsReadySettings(timeout_is_default=True, recovery_timeout_is_default=True)


@dataclass(frozen=True, slots=True)
class AdmissionFairSharingSettings:
    """Admission fair sharing."""

    half_life: float
    sampling_interval: float = 300
    weights: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Transformation:
    input: str
    outputs: Mapping[str, Fraction]
    replaces: bool = False
    multiply_by: str | None = None


def namespaces_except(*names: str) -> Obj:
    rule = {"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": list(names)}
    return {"matchExpressions": [rule]}


@dataclass(frozen=True, slots=True)
class Settings:
    namespace: str = "kueue-system"
    manage_jobs_without_queue_name: bool = False
    managed_namespaces: Obj = field(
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
    retain_finished: float | None = None
    retain_deactivated: float | None = None
    disabled_gates: frozenset[str] = frozenset()

    def enabled(self, gate: str) -> bool:
        """Return whether a feature gate is on. Raise ValueError unless it is in `SWITCHABLE`.

        Only the gates that were turned off are recorded. Without the check, a misspelt gate or one
        that is off by default would read as on.
        """
        if gate not in SWITCHABLE:
            raise ValueError(f"{gate!r} is not a feature gate that is on by default and switchable")
        return gate not in self.disabled_gates
