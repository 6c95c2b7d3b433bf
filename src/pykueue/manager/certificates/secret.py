"""Keeps the certificate Secret current, and its authority in every object that refers to us.

Every replica does this, since each needs a certificate before any can lead. A write carries the
version that was read, so one replica wins, and all serve what the Secret then contains.
"""

import base64
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import structlog

from pykueue.api.objects import Obj, dig
from pykueue.manager.certificates.issuing import renewed
from pykueue.manager.certificates.service_monitor import with_authority_label
from pykueue.manager.errors import ApiError
from pykueue.manager.installation import Installation
from pykueue.manager.kube.client import MERGE_PATCH, ApiClient
from pykueue.manager.kube.patcher import ObjectPatcher

log = structlog.get_logger()


class CertificateSecret:
    """The Secret of `internalCertManagement`, which the manifests install empty."""

    def __init__(
        self, api: ApiClient, installation: Installation, name: str, clock: Callable[[], float]
    ) -> None:
        self._api, self._hosts, self._clock = api, installation.hosts, clock
        self._path = f"/api/v1/namespaces/{installation.namespace}/secrets/{name}"
        self._trusting_objects: list[tuple[ObjectPatcher, Callable[[str, Obj], Obj | None]]] = [
            (ObjectPatcher(api, path), trust)
            for paths, trust in (
                (installation.webhook_configurations, _trust_in_webhooks),
                (installation.converted_crds, _trust_in_conversion),
                (installation.api_services, _trust_in_api_service),
                ([installation.service_monitor], with_authority_label),
            )
            for path in paths
        ]

    async def current_pair(self) -> bytes:
        """Return the serving certificate and its key, in PEM. Raises ApiError.

        First the Secret is renewed if need be, and the bundle is published to the webhook
        configurations, the CRDs and the APIServices.
        """
        data = await self._current_data()
        bundle = base64.b64encode(data["ca.crt"]).decode()
        for patcher, trust in self._trusting_objects:
            await patcher.ensure(bundle, partial(trust, bundle))
        return data["tls.crt"] + b"\n" + data["tls.key"]

    async def _current_data(self) -> dict[str, bytes]:
        """Return the Secret's decoded data, after storing any renewal that is due."""
        while True:
            secret = await self._api.call("GET", self._path)
            data = {key: base64.b64decode(text) for key, text in (secret.get("data") or {}).items()}
            fresh = renewed(data, self._hosts, datetime.fromtimestamp(self._clock(), UTC))
            if fresh == data:
                return data
            change = {
                "metadata": {"resourceVersion": secret["metadata"]["resourceVersion"]},
                "data": {key: base64.b64encode(value).decode() for key, value in fresh.items()},
            }
            try:
                await self._api.call("PATCH", self._path, change, content_type=MERGE_PATCH)
            except ApiError as error:
                if error.status != 409:  # after a conflict, read what the other replica wrote
                    raise
            else:
                log.info("Issued certificates", secret=secret["metadata"]["name"])
                return fresh


def _trust_in_webhooks(bundle: str, configuration: Obj) -> Obj | None:
    hooks = configuration.get("webhooks") or []
    trusting = [
        hook | {"clientConfig": hook["clientConfig"] | {"caBundle": bundle}} for hook in hooks
    ]
    return None if trusting == hooks else {"webhooks": trusting}


def _trust_in_conversion(bundle: str, crd: Obj) -> Obj | None:
    client = dig(crd, "spec", "conversion", "webhook", "clientConfig")
    if client is None or client.get("caBundle") == bundle:
        return None
    return {"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}}


def _trust_in_api_service(bundle: str, service: Obj) -> Obj | None:
    spec = service["spec"]
    if spec.get("insecureSkipTLSVerify") or spec.get("caBundle") == bundle:
        return None
    return {"spec": {"caBundle": bundle}}
