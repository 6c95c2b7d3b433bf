"""AdmissionCheck, and the kinds that configure Kueue's own check controllers."""

from typing import Annotated, Literal

from annotated_types import Len, MaxLen, MinLen

from pykueue.api.models.base import (
    REQUIRED,
    Column,
    KubernetesObject,
    Model,
    New,
    Old,
    filled,
    new,
    old,
)
from pykueue.api.models.common import (
    ATOMIC,
    IMMUTABLE,
    LABEL_KEY,
    SET,
    UNIQUE,
    Conditions,
    DnsLabel,
    Int32,
    Int64,
    Message,
    ObjectName,
    exactly_one_of,
    keyed_by,
    matching,
)


class CheckParameters(Model):
    api_group: Annotated[ObjectName, new(MinLen(1))]
    """The object's API group."""
    kind: Annotated[str, MaxLen(63), new(MinLen(1)), matching("(?i)[a-z]([-a-z0-9]*[a-z0-9])?")]
    """The object's kind."""
    name: Annotated[DnsLabel, new(MinLen(1))]
    """The object's name."""


class AdmissionCheckSpec(Model):
    controller_name: Annotated[str, new(Len(1, 253)), IMMUTABLE]
    """The controller that answers this check. It cannot be changed."""
    parameters: CheckParameters | None = None
    """An object with settings for that controller."""
    retry_delay_minutes: Old[Int64] = 15
    """It has no effect: a check sets requeueAfterSeconds on the Workload instead."""


class ActiveStatus(Model):
    conditions: Conditions | None = None
    """Its controller sets Active when it is ready for use."""


class AdmissionCheck(KubernetesObject):
    """A test by another controller, which a Workload with quota must pass before it starts."""

    plural, short_names = "admissionchecks", ("ac",)

    spec: AdmissionCheckSpec | None = None
    """Who runs the check."""
    status: ActiveStatus | None = None
    """Whether it can be used. A ClusterQueue is inactive while one of its checks is."""


class RetryStrategy(Model):
    backoff_limit_count: Int32 = 3
    """Retries before the Workload is deactivated."""
    backoff_base_seconds: Int32 = 60
    """The first delay, doubled each time."""
    backoff_max_seconds: Int32 = 1800
    """The longest delay."""


class ProvisionedLabel(Model):
    key: Annotated[str, Len(1, 317), LABEL_KEY]
    """The node label."""
    value_from_provisioning_class_detail: Annotated[Message, MinLen(1)]
    """The detail of the ProvisioningRequest that has its value."""


class ProvisionedUpdates(Model):
    node_selector: Annotated[list[ProvisionedLabel], MaxLen(8), new(keyed_by("key"))] | None = None
    """Labels that send the pods to the new nodes."""


class ProvisioningRequestConfigSpec(Model):
    provisioning_class_name: Annotated[ObjectName, new(MinLen(1))]
    """The autoscaler's way of providing nodes."""
    parameters: Annotated[dict[str, Annotated[str, MaxLen(255)]], MaxLen(100)] | None = None
    """Settings for that class."""
    managed_resources: Annotated[list[str], MaxLen(100), SET] | None = None
    """Only pod sets that ask for one of these need nodes. Unset, all do."""
    retry_strategy: RetryStrategy = filled(
        backoffBaseSeconds=60, backoffLimitCount=3, backoffMaxSeconds=1800
    )
    """What follows a failed request."""
    pod_set_updates: ProvisionedUpdates | None = None
    """Changes to the pods once the nodes exist."""
    pod_set_merge_policy: (
        Literal["IdenticalPodTemplates", "IdenticalWorkloadSchedulingRequirements"] | None
    ) = None
    """Which pod sets are requested as one."""


class ProvisioningRequestConfig(KubernetesObject):
    """Settings for Kueue's ProvisioningRequest check. pykueue stores them and does not act."""

    plural, short_names = "provisioningrequestconfigs", ("prc",)

    spec: ProvisioningRequestConfigSpec | None = None
    """What to ask of the cluster autoscaler."""


class MultiKueueConfigSpec(Model):
    clusters: Annotated[
        list[Annotated[str, new(MaxLen(256))]], Len(1, 20), old(SET), new(ATOMIC, UNIQUE)
    ]
    """Names of MultiKueueClusters."""
    quota_management: New[Literal["Manual", "Automated"] | None] = None
    """Whether the quota here follows that of those clusters."""


class MultiKueueConfig(KubernetesObject):
    """Settings for Kueue's MultiKueue check. pykueue stores them and does not act."""

    plural, short_names, deprecates_v1beta1 = "multikueueconfigs", ("mkconf",), False

    spec: MultiKueueConfigSpec | None = None
    """The clusters that work may be sent to."""


class KubeConfig(Model):
    location: Annotated[str, new(Len(1, 256))]
    """A Secret in the manager's namespace, or a path."""
    location_type: Annotated[Literal["Secret", "Path"], old(REQUIRED)] = "Secret"
    """Which of the two the location is."""


class ClusterProfileReference(Model):
    name: Annotated[str, Len(1, 256)]
    """The ClusterProfile's name."""


class ClusterSource(Model):
    rules = (exactly_one_of("kubeConfig", "clusterProfileRef"),)

    kube_config: KubeConfig | None = None
    """A kubeconfig for the cluster."""
    cluster_profile_ref: ClusterProfileReference | None = None
    """A ClusterProfile for the cluster."""


class MultiKueueClusterSpec(Model):
    cluster_source: New[ClusterSource]
    """Where its address and credentials are."""
    kube_config: Old[KubeConfig]
    """A kubeconfig for the cluster. Its location is empty when a ClusterProfile is used."""
    cluster_profile_ref: Old[ClusterProfileReference | None] = None
    """A ClusterProfile for the cluster."""


class MultiKueueCluster(KubernetesObject):
    """A worker cluster of Kueue's MultiKueue. pykueue stores it and does not connect."""

    plural, short_names, converted = "multikueueclusters", ("mkc",), True
    columns = (
        Column("Connected", ".status.conditions[?(@.type=='Active')].status"),
        Column("Age", ".metadata.creationTimestamp", "date"),
    )

    spec: MultiKueueClusterSpec | None = None
    """How to reach it."""
    status: ActiveStatus | None = None
    """Whether it is connected."""
