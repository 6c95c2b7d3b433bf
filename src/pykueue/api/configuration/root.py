"""The Configuration in its v1beta2 form. Durations are in seconds."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from pykueue.api import feature_gates
from pykueue.api.config_fields import ConfigSection, DnsLabel, LabelSelectorConfig
from pykueue.api.configuration import devices, policy, process
from pykueue.api.configuration.left_out import MultiKueue
from pykueue.api.faults import Fault
from pykueue.api.names import NAMESPACE_NAME_LABEL
from pykueue.api.objects import Obj
from pykueue.api.selectors import selects
from pykueue.api.settings import Settings, namespaces_except

_SPARK, _SPARK_GATE = "sparkoperator.k8s.io/sparkapplication", "SparkApplicationIntegration"


class Configuration(ConfigSection):
    """The whole file, checked and with its defaults filled in."""

    api_version: Literal["config.kueue.x-k8s.io/v1beta2"] = "config.kueue.x-k8s.io/v1beta2"
    kind: Literal["Configuration"] = "Configuration"
    namespace: DnsLabel = "kueue-system"
    feature_gates: dict[str, bool] = Field(default_factory=dict)

    manage_jobs_without_queue_name: bool = False
    managed_jobs_namespace_selector: LabelSelectorConfig | None = None
    integrations: policy.Integrations = Field(default_factory=policy.Integrations)
    wait_for_pods_ready: policy.WaitForPodsReady = Field(default_factory=policy.WaitForPodsReady)
    fair_sharing: policy.FairSharingConfig | None = None
    admission_fair_sharing: policy.AdmissionFairSharing | None = None
    resources: policy.Resources = Field(default_factory=policy.Resources)
    object_retention_policies: policy.ObjectRetentionPolicies = Field(
        default_factory=policy.ObjectRetentionPolicies
    )

    leader_election: process.LeaderElection = Field(default_factory=process.LeaderElection)
    client_connection: process.ClientConnection = Field(default_factory=process.ClientConnection)
    controller: process.ControllerConfig = Field(default_factory=process.ControllerConfig)
    webhook: process.WebhookConfig = Field(default_factory=process.WebhookConfig)
    health: process.HealthConfig = Field(default_factory=process.HealthConfig)
    metrics: process.MetricsConfig = Field(default_factory=process.MetricsConfig)
    visibility_server: process.VisibilityServer = Field(default_factory=process.VisibilityServer)
    tls: process.Tls = Field(default_factory=process.Tls)
    internal_cert_management: process.InternalCertManagement = Field(
        default_factory=process.InternalCertManagement
    )

    pprof_bind_address: str = ""
    multi_kueue: MultiKueue | None = None

    _notes: list[str] = []  # noqa: RUF012 (pydantic copies it)

    def enabled(self, gate: str) -> bool:
        """Return whether a feature gate is on. Unlike `Settings.enabled`, this knows every gate."""
        return self.feature_gates.get(gate, feature_gates.DEFAULTS[gate])

    def note(self, warning: str) -> None:
        """Add a line to `warnings` about something that only the original v1beta1 file shows."""
        self._notes.append(warning)

    def settings(self) -> Settings:
        """Return what the engine needs, without the sections whose gate is off."""
        resources, retention = self.resources, self.object_retention_policies.workloads
        admission_fair_sharing = (
            self.admission_fair_sharing if self.enabled("AdmissionFairSharing") else None
        )
        mappings = resources.device_class_mappings if self.enabled("KueueDRAIntegration") else ()
        waits_for_pods = not self.enabled("DisableWaitForPodsReady")
        return Settings(
            namespace=self.namespace,
            manage_jobs_without_queue_name=self.manage_jobs_without_queue_name,
            managed_namespaces=self._managed_namespaces(),
            frameworks=tuple(
                name
                for name in self.integrations.with_implied()
                if name != _SPARK or self.enabled(_SPARK_GATE)
            ),
            external_frameworks=tuple(self.integrations.external_frameworks),
            label_keys_to_copy=tuple(self.integrations.label_keys_to_copy),
            pods_ready=self.wait_for_pods_ready.settings() if waits_for_pods else None,
            fair_sharing=tuple(
                self.fair_sharing.preemption_strategies if self.fair_sharing else ()
            ),
            admission_fair_sharing=admission_fair_sharing.settings()
            if admission_fair_sharing
            else None,
            excluded_resource_prefixes=tuple(resources.exclude_resource_prefixes),
            ignore_undeclared_resources=self._ignores_undeclared(),
            transformations=tuple(rule.settings() for rule in resources.transformations),
            device_mappings=devices.by_device_class(mappings),
            retain_finished=retention.after_finished,
            retain_deactivated=retention.after_deactivated_by_kueue,
            disabled_gates=frozenset(
                gate for gate in feature_gates.SWITCHABLE if not self.enabled(gate)
            ),
        )

    def warnings(self) -> list[str]:
        """Return a line for each setting that is accepted and has no effect."""
        ignored = {
            "multiKueue": (self.multi_kueue, "pykueue does not dispatch to other clusters"),
            "metrics.customLabels": (self.metrics.custom_labels, "metrics have fixed labels"),
            "pprofBindAddress": (self.pprof_bind_address not in ("", "0"), "it is Go's profiler"),
            "controller.groupKindConcurrency": (
                self.controller.group_kind_concurrency,
                "one engine serves every kind, at the pace of clientConnection",
            ),
        }
        for field, gate, given in (
            ("admissionFairSharing", "AdmissionFairSharing", self.admission_fair_sharing),
            (
                "resources.deviceClassMappings",
                "KueueDRAIntegration",
                self.resources.device_class_mappings,
            ),
            (f"the framework {_SPARK}", _SPARK_GATE, _SPARK in self.integrations.frameworks),
            ("tls", "TLSOptions", "tls" in self.model_fields_set),
            (
                "resources.quotaCheckStrategy",
                "QuotaCheckStrategy",
                self.resources.quota_check_strategy != "BlockUndeclared",
            ),
        ):
            ignored[field] = (bool(given) and not self.enabled(gate), f"the gate {gate} is off")
        for index, entry in enumerate(self.resources.device_class_mappings):
            ignored[f"resources.deviceClassMappings[{index}]"] = (
                entry.settings().by_capacity,
                "pykueue has no quota for consumable capacity, and admits no Workload that asks "
                "for these classes",
            )
        ignored["waitForPodsReady"] = (
            "wait_for_pods_ready" in self.model_fields_set
            and self.enabled("DisableWaitForPodsReady"),
            "the gate DisableWaitForPodsReady is on",
        )
        return [
            *(f"{field} has no effect: {why}" for field, (given, why) in ignored.items() if given),
            *feature_gates.gate_warnings(self.feature_gates),
            *self._notes,
        ]

    def _managed_namespaces(self) -> Obj:
        selector = self.managed_jobs_namespace_selector
        return (
            selector.as_object() if selector else namespaces_except("kube-system", self.namespace)
        )

    def _ignores_undeclared(self) -> bool:
        asked = self.resources.quota_check_strategy == "IgnoreUndeclared"
        return asked and self.enabled("QuotaCheckStrategy")

    def _fill_in(self) -> None:
        if not self.enabled("TLSOptions") and "tls" in self.model_fields_set:
            self.tls = process.Tls()

    def _faults(self) -> Iterable[Fault]:
        yield from feature_gates.gate_faults("featureGates", self.feature_gates)
        for name in dict.fromkeys(("kube-system", self.namespace)):
            if selects(self._managed_namespaces(), {NAMESPACE_NAME_LABEL: name}):
                yield Fault(
                    "managedJobsNamespaceSelector",
                    f"must not match the namespace {name}, whose pods have to start without the "
                    "manager. Add a NotIn rule on kubernetes.io/metadata.name.",
                )
        for index, entry in enumerate(self.resources.device_class_mappings):
            for field, gate in entry.needed_gates():
                if not self.enabled(gate):
                    yield Fault(
                        f"resources.deviceClassMappings[{index}].{field}",
                        f"needs the feature gate {gate}. Turn that on, or remove this source.",
                    )
        if self._ignores_undeclared() and self.resources.exclude_resource_prefixes:
            yield Fault(
                "resources.quotaCheckStrategy",
                "IgnoreUndeclared cannot go with excludeResourcePrefixes. Keep one.",
            )
