"""The section for MultiKueue. It is checked, so that typos show, and has no effect."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from pykueue.api.config_fields import (
    ConfigSection,
    Duration,
    LabelValue,
    NonEmpty,
    QualifiedKind,
    repeats,
)
from pykueue.api.faults import Fault

_INCREMENTAL = "kueue.x-k8s.io/multikueue-dispatcher-incremental"


class _Variable(ConfigSection):
    name: NonEmpty
    value: str = ""


class _ExecConfig(ConfigSection):
    api_version: NonEmpty
    command: NonEmpty
    interactive_mode: Literal["Never", "IfAvailable", "Always"]
    args: list[str] = Field(default_factory=list)
    env: list[_Variable] = Field(default_factory=list)
    install_hint: str = ""
    provide_cluster_info: bool = False
    config: Any = None


class _Provider(ConfigSection):
    name: NonEmpty
    exec_config: _ExecConfig


class _ClusterProfile(ConfigSection):
    access_providers: list[_Provider] = Field(default_factory=list)
    credentials_providers: list[_Provider] = Field(default_factory=list)

    def _faults(self) -> Iterable[Fault]:
        if self.access_providers and self.credentials_providers:
            yield Fault("credentialsProviders", "is the older name of accessProviders. Keep one.")


class _ExternalFramework(ConfigSection):
    name: QualifiedKind


class _IncrementalDispatcher(ConfigSection):
    step_size: int = Field(3, ge=1)


class MultiKueue(ConfigSection):
    """`multiKueue`: the dispatch of jobs to other clusters."""

    gc_interval: Duration = 60
    origin: LabelValue = "multikueue"
    worker_lost_timeout: Duration = 900
    dispatcher_name: str = "kueue.x-k8s.io/multikueue-dispatcher-all-at-once"
    incremental_dispatcher_config: _IncrementalDispatcher | None = None
    external_frameworks: list[_ExternalFramework] = Field(default_factory=list)
    cluster_profile: _ClusterProfile | None = None

    def _faults(self) -> Iterable[Fault]:
        yield from repeats(
            "externalFrameworks[{}].name", (f.name for f in self.external_frameworks)
        )
        if self.incremental_dispatcher_config and self.dispatcher_name != _INCREMENTAL:
            yield Fault("incrementalDispatcherConfig", f"needs dispatcherName: {_INCREMENTAL}")
