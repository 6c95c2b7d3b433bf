"""The sections about the manager as a process: its servers, its client and its Lease."""

import ipaddress
import re
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from pykueue.api.config_fields import (
    ConfigSection,
    Count,
    DnsLabel,
    DnsSubdomain,
    LabelSelectorConfig,
    NonEmpty,
    Port,
    PositiveDuration,
    checked,
    repeats,
)
from pykueue.api.faults import Fault
from pykueue.api.syntax import quoted

_RETRY_JITTER = 1.2  # client-go's factor, so that the same Lease timings are refused

# The TLS 1.2 suites that Go offers, by their IANA names, with OpenSSL's name for each.
# TLS 1.3 suites are accepted and, as in Go, cannot be chosen.
CIPHER_SUITES: dict[str, str | None] = {
    "TLS_AES_128_GCM_SHA256": None,
    "TLS_AES_256_GCM_SHA384": None,
    "TLS_CHACHA20_POLY1305_SHA256": None,
    "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA": "ECDHE-RSA-DES-CBC3-SHA",
    "TLS_RSA_WITH_3DES_EDE_CBC_SHA": "DES-CBC3-SHA",
    **{
        f"TLS_{exchange}_WITH_{cipher}": prefix + name
        for exchange, prefix in {
            "RSA": "",
            "ECDHE_RSA": "ECDHE-RSA-",
            "ECDHE_ECDSA": "ECDHE-ECDSA-",
        }.items()
        for cipher, name in {
            "AES_128_CBC_SHA": "AES128-SHA",
            "AES_128_CBC_SHA256": "AES128-SHA256",
            "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
            "AES_256_CBC_SHA": "AES256-SHA",
            "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
            "CHACHA20_POLY1305": "CHACHA20-POLY1305",
            "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
            "RC4_128_SHA": "RC4-SHA",
        }.items()
        if prefix or not cipher.startswith("CHACHA")
    },
}


def split_address(address: str) -> tuple[str, int] | None:
    """Split a bind address into its host, which is empty for all addresses, and its port.

    Return None for "0", which turns a server off.
    """
    if address == "0":
        return None
    match = re.fullmatch(r"(?:\[([^\[\]]+)\]|([^:\[\]/\s]*)):([0-9]{1,5})", address)
    if match:
        ipv6_host, host, port = match.groups()
        if int(port) <= 65535:
            return ipv6_host or host, int(port)
    raise ValueError(f"{quoted(address)} must be HOST:PORT, :PORT, or 0 for no server")


def _address(given: object) -> str:
    split_address(str(given))
    return str(given)


def _ip_fault(text: str) -> str | None:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return f"{quoted(text)} must be an IP address, such as 0.0.0.0"
    return None


def _path_fault(text: str) -> str | None:
    valid = re.fullmatch(r"/[^\s{}?#]*", text)
    return None if valid else f"{quoted(text)} must be a URL path, such as /healthz"


def _suite_fault(text: str) -> str | None:
    example = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"
    return None if text in CIPHER_SUITES else f"{quoted(text)} is no cipher suite like {example}"


_Address = Annotated[str, BeforeValidator(_address)]
_UrlPath = Annotated[str, checked(_path_fault)]


class WebhookConfig(ConfigSection):
    """`webhook`: the server of the admission and conversion webhooks."""

    host: str = ""
    port: Port = 9443
    cert_dir: str = "/tmp/k8s-webhook-server/serving-certs"


class HealthConfig(ConfigSection):
    """`health`: the server of the probes."""

    health_probe_bind_address: _Address = ":8081"
    liveness_endpoint_name: _UrlPath = "/healthz"
    readiness_endpoint_name: _UrlPath = "/readyz"

    def _faults(self) -> Iterable[Fault]:
        if self.liveness_endpoint_name == self.readiness_endpoint_name:
            yield Fault("readinessEndpointName", "must differ from livenessEndpointName")


class LocalQueueMetrics(ConfigSection):
    """`metrics.localQueueMetrics`. They are on without this block, but off by default within it."""

    enable: bool = False
    local_queue_selector: LabelSelectorConfig | None = None


class CustomLabel(ConfigSection):
    """One entry of `metrics.customLabels`, which is accepted and has no effect."""

    name: NonEmpty
    source_kind: Literal["Cohort", "LocalQueue", "ClusterQueue", "Workload"] = "ClusterQueue"
    source_label_key: str = ""
    source_annotation_key: str = ""
    tracked_values: list[str] = Field(default_factory=list)


class MetricsConfig(ConfigSection):
    """`metrics`: the Prometheus endpoint."""

    bind_address: _Address = ":8443"
    enable_cluster_queue_resources: bool = False
    local_queue_metrics: LocalQueueMetrics = Field(
        default_factory=lambda: LocalQueueMetrics(enable=True)
    )
    custom_labels: list[CustomLabel] = Field(default_factory=list)


class VisibilityServer(ConfigSection):
    """`visibilityServer`: the API that lists pending Workloads."""

    bind_address: Annotated[str, checked(_ip_fault)] = "0.0.0.0"
    bind_port: Port = 8082


class Tls(ConfigSection):
    """`tls`: the versions, ciphers and curves that the manager's servers offer."""

    min_version: Literal["VersionTLS12", "VersionTLS13"] = "VersionTLS12"
    cipher_suites: list[Annotated[str, checked(_suite_fault)]] = Field(default_factory=list)
    # IANA's numbers: P-256, P-384, P-521, X25519, and their hybrids with ML-KEM.
    curve_preferences: list[Literal[23, 24, 25, 29, 4587, 4588, 4589]] = Field(default_factory=list)

    def _faults(self) -> Iterable[Fault]:
        if self.cipher_suites and self.min_version == "VersionTLS13":
            yield Fault("cipherSuites", "cannot be chosen with VersionTLS13. Remove them.")
        yield from repeats("curvePreferences[{}]", self.curve_preferences)


class InternalCertManagement(ConfigSection):
    """`internalCertManagement`: whether the manager issues its own serving certificate."""

    enable: bool = True
    webhook_service_name: DnsLabel = "kueue-webhook-service"
    webhook_secret_name: DnsSubdomain = "kueue-webhook-server-cert"

    def _faults(self) -> Iterable[Fault]:
        if self.webhook_service_name[0].isdigit():
            yield Fault("webhookServiceName", "the name of a Service must start with a letter")


class LeaderElection(ConfigSection):
    """`leaderElection`: the Lease, and the times by which it is renewed and lost."""

    leader_elect: bool = True
    resource_name: DnsSubdomain = "c1f6bfd2.kueue.x-k8s.io"
    resource_namespace: DnsLabel = ""  # filled in on loading
    resource_lock: Literal["leases"] = "leases"
    lease_duration: PositiveDuration = 15
    renew_deadline: PositiveDuration = 10
    retry_period: PositiveDuration = 2

    def _faults(self) -> Iterable[Fault]:
        if not self.leader_elect:
            return
        if self.lease_duration <= self.renew_deadline:
            yield Fault(
                "leaseDuration", f"must be longer than renewDeadline ({self.renew_deadline:g}s)"
            )
        if self.renew_deadline <= _RETRY_JITTER * self.retry_period:
            yield Fault(
                "renewDeadline",
                f"must be longer than {_RETRY_JITTER} times retryPeriod ({self.retry_period:g}s)",
            )


class ClientConnection(ConfigSection):
    """`clientConnection`: the rate of requests to the API server."""

    qps: float = 300  # negative for no limit
    burst: Count = 500

    def _fill_in(self) -> None:
        # Go's client reads zero as its own default.
        self.qps, self.burst = self.qps or 5, self.burst or 10


class ControllerConfig(ConfigSection):
    """`controller`, of which only `cacheSyncTimeout` has an effect."""

    group_kind_concurrency: dict[str, int] = Field(default_factory=dict)
    cache_sync_nanoseconds: int = Field(0, alias="cacheSyncTimeout", ge=0)

    @property
    def cache_sync_timeout(self) -> float:
        """The timeout in seconds. The file gives it in nanoseconds, with 0 for the default."""
        return self.cache_sync_nanoseconds / 1e9 or 120
