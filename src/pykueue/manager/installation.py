"""The objects that the manifests install and the manager completes: their names and upkeep."""

from collections.abc import Callable
from dataclasses import dataclass

import structlog

from pykueue.api.names import GROUP
from pykueue.api.objects import Obj
from pykueue.manager.errors import ApiError
from pykueue.manager.kube.client import MERGE_PATCH, METADATA_ONLY, ApiClient

CONVERTED = ("clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads")

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Installation:
    """As in Kueue, the other names follow from that of the webhooks' Service."""

    namespace: str
    webhook_service: str

    @property
    def hosts(self) -> list[str]:
        others = ("visibility-server", "controller-manager-metrics-service")
        services = [self.webhook_service, *map(self._named, others)]
        return [f"{service}.{self.namespace}.svc" for service in services]

    def webhook_configuration(self, phase: str) -> str:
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


class ObjectPatcher:
    """Keeps one object as it is wanted. While neither changes, only its metadata is read."""

    def __init__(self, api: ApiClient, path: str) -> None:
        self._api, self._path = api, path
        self._checked: tuple[object, str] | None = None
        self._last_error = ""

    async def ensure(self, wanted: object, change: Callable[[Obj], Obj | None]) -> bool:
        """`change` gives the merge patch that `wanted` calls for. False means: try again soon."""
        try:
            await self._ensure(wanted, change)
        except ApiError as error:
            if error.status not in (404, 409) and str(error) != self._last_error:
                log.error("Cannot keep an object up to date", path=self._path, error=str(error))
            self._last_error = str(error)
            return error.status in (403, 404)  # parts of an installation may be left out
        self._last_error = ""
        return True

    async def _ensure(self, wanted: object, change: Callable[[Obj], Obj | None]) -> None:
        if self._checked and self._checked[0] == wanted:
            head = await self._api.call("GET", self._path, accept=METADATA_ONLY)
            if _version(head) == self._checked[1]:
                return
        obj = await self._api.call("GET", self._path)
        if patch := change(obj):
            obj = await self._api.call(
                "PATCH",
                self._path,
                patch
                | {"metadata": patch.get("metadata", {}) | {"resourceVersion": _version(obj)}},
                params={"fieldManager": "pykueue"},
                content_type=MERGE_PATCH,
            )
            log.info("Updated", path=self._path)
        self._checked = wanted, _version(obj)


def _version(obj: Obj) -> str:
    return str(obj["metadata"]["resourceVersion"])
