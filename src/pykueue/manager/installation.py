"""The names and API paths of the objects that the manifests install and the manager completes."""

from dataclasses import dataclass

from pykueue.api.names import GROUP

# The CRDs that name our conversion webhook.
CONVERTED = ("clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads")


@dataclass(frozen=True, slots=True)
class Installation:
    """Where pykueue is installed. As in Kueue, all names follow from the webhook Service's.

    With the Service `kueue-webhook-service`, the others start with `kueue-`.
    """

    namespace: str
    webhook_service: str

    @property
    def hosts(self) -> list[str]:
        """The DNS names that the serving certificate must cover."""
        others = ("visibility-server", "controller-manager-metrics-service")
        services = [self.webhook_service, *map(self._named, others)]
        return [f"{service}.{self.namespace}.svc" for service in services]

    def webhook_configuration(self, phase: str) -> str:
        """Return the path of the "mutating" or the "validating" webhook configuration."""
        name = self._named(f"{phase}-webhook-configuration")
        return f"/apis/admissionregistration.k8s.io/v1/{phase}webhookconfigurations/{name}"

    @property
    def webhook_configurations(self) -> list[str]:
        return [self.webhook_configuration(phase) for phase in ("mutating", "validating")]

    @property
    def converted_crds(self) -> list[str]:
        crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        return [f"{crds}/{plural}.{GROUP}" for plural in CONVERTED]

    @property
    def api_services(self) -> list[str]:
        services = "/apis/apiregistration.k8s.io/v1/apiservices"
        return [f"{services}/{version}.visibility.{GROUP}" for version in ("v1beta1", "v1beta2")]

    @property
    def service_monitor(self) -> str:
        monitors = f"/apis/monitoring.coreos.com/v1/namespaces/{self.namespace}/servicemonitors"
        return f"{monitors}/{self._named('controller-manager-metrics-monitor')}"

    def _named(self, suffix: str) -> str:
        return f"{self.webhook_service.removesuffix('-webhook-service')}-{suffix}"
