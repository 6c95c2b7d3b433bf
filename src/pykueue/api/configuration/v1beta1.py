"""Rewrites a v1beta1 Configuration as a v1beta2 one.

Most fields are the same, and are left for `root.Configuration` to check. The main difference is
that v1beta1 turns a block on with `enable: true`, where v1beta2 does by having the block.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from pykueue.api.config_fields import ConfigSection, Count, LabelSelectorConfig
from pykueue.api.configuration.policy import BOTH_STRATEGIES, RequeuingStrategy
from pykueue.api.faults import Fault
from pykueue.api.objects import Obj, merged

_NEWER_FIELDS = (
    "visibilityServer",
    "resources.quotaCheckStrategy",
    "resources.deviceClassMappings.sources",
    "metrics.customLabels.sourceKind",
    "metrics.customLabels.trackedValues",
    "multiKueue.clusterProfile",
    "multiKueue.incrementalDispatcherConfig",
)


class _WaitForPodsReady(ConfigSection):
    enable: bool = False
    timeout: Any = None
    recovery_timeout: Any = None
    block_admission: bool = True
    requeuing_strategy: RequeuingStrategy | None = None


class _FairSharing(ConfigSection):
    enable: bool = False
    preemption_strategies: list[str] = Field(default_factory=list)


class _ClusterQueueVisibility(ConfigSection):
    max_count: Count = 0


class _QueueVisibility(ConfigSection):
    cluster_queues: _ClusterQueueVisibility | None = None
    update_interval_seconds: Count = 0


class _PodOptions(ConfigSection):
    namespace_selector: LabelSelectorConfig | None = None
    pod_selector: LabelSelectorConfig | None = None


class _Integrations(ConfigSection, extra="ignore"):
    pod_options: _PodOptions | None = None


class Differences(ConfigSection, extra="ignore"):
    """The parts of a v1beta1 file that v1beta2 does not have in the same form."""

    wait_for_pods_ready: _WaitForPodsReady | None = None
    fair_sharing: _FairSharing | None = None
    queue_visibility: _QueueVisibility | None = None
    integrations: _Integrations | None = None

    def gates(self) -> dict[str, bool]:
        """Return the feature gates that v1beta2 needs to say what this file says."""
        is_off = self.wait_for_pods_ready is not None and not self.wait_for_pods_ready.enable
        return {"DisableWaitForPodsReady": True} if is_off else {}

    def upgrade(self, document: Obj) -> Obj:
        """Return the document in v1beta2, with v1beta1's defaults written out where they differ."""
        patch: Obj = dict.fromkeys(("waitForPodsReady", "fairSharing", "queueVisibility"))
        patch["apiVersion"] = "config.kueue.x-k8s.io/v1beta2"
        if self.integrations:
            patch["integrations"] = {"podOptions": None}
        if (pods_ready := self.wait_for_pods_ready) and pods_ready.enable:
            patch["waitForPodsReady"] = {
                "enable": None,
                "timeout": "5m" if pods_ready.timeout is None else pods_ready.timeout,
                "blockAdmission": pods_ready.block_admission,
            }
        if (sharing := self.fair_sharing) and sharing.enable:
            strategies = sharing.preemption_strategies or list(BOTH_STRATEGIES)
            patch["fairSharing"] = {"enable": None, "preemptionStrategies": strategies}
        return merged(document, patch)

    def warnings(self) -> Iterator[str]:
        """Yield a line for each block that asks for something, and that `upgrade` drops."""
        if self.queue_visibility:
            yield "queueVisibility has no effect: the visibility API lists pending Workloads"
        if self.integrations and self.integrations.pod_options:
            yield "integrations.podOptions has no effect: use managedJobsNamespaceSelector"
        if (pods_ready := self.wait_for_pods_ready) and "enable" not in pods_ready.model_fields_set:
            yield "waitForPodsReady has no effect without enable: true, and no timeout applies"
        if (sharing := self.fair_sharing) and sharing.preemption_strategies and not sharing.enable:
            yield "fairSharing has no effect without enable: true"


def newer_field_faults(document: Obj) -> Iterator[Fault]:
    """Yield a fault for each field of a v1beta1 document that only v1beta2 has."""
    for field in _NEWER_FIELDS:
        if _has(document, field.split(".")):
            yield Fault(
                field, "unknown in v1beta1. Move the file to config.kueue.x-k8s.io/v1beta2."
            )


def _has(value: Any, path: list[str]) -> bool:
    if not path:
        return value is not None
    if isinstance(value, list):
        return any(_has(item, path) for item in value)
    return isinstance(value, dict) and _has(value.get(path[0]), path[1:])
