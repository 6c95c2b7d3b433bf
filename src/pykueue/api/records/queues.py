"""Records of the objects that an admin writes: queues, cohorts, flavors, topologies, checks."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

from pykueue.api.objects import EMPTY, Obj, dig
from pykueue.api.quantity import parse_quantity, to_amount
from pykueue.api.queue_annotations import QueueAnnotations
from pykueue.api.records.meta import Condition, Meta, parse_conditions
from pykueue.api.selectors import Labels


class Quota(NamedTuple):
    """The quota of one resource in one flavor, as amounts. A limit of None is no limit."""

    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None

    @classmethod
    def parse(cls, obj: Obj) -> "Quota":
        borrowing, lending = (
            None if obj.get(field) is None else to_amount(obj["name"], obj[field])
            for field in ("borrowingLimit", "lendingLimit")
        )
        return cls(to_amount(obj["name"], obj.get("nominalQuota", 0)), borrowing, lending)


class ResourceGroup(NamedTuple):
    """Resources for which a pod set gets one flavor, and the quotas of those flavors."""

    resources: tuple[str, ...]  # `coveredResources`
    flavors: Mapping[str, Mapping[str, Quota]]  # in the order to try them, then by resource

    @classmethod
    def parse(cls, obj: Obj) -> "ResourceGroup":
        flavors = {
            flavor["name"]: {quota["name"]: Quota.parse(quota) for quota in flavor["resources"]}
            for flavor in obj["flavors"]
        }
        return cls(tuple(obj["coveredResources"]), flavors)


def quotas_by_flavor_resource(groups: Iterable[ResourceGroup]) -> dict[tuple[str, str], Quota]:
    """Return the quotas of all groups, keyed by flavor and resource."""
    return {
        (flavor, resource): quota
        for group in groups
        for flavor, resources in group.flavors.items()
        for resource, quota in resources.items()
    }


def _groups(spec: Obj) -> tuple[ResourceGroup, ...]:
    return tuple(map(ResourceGroup.parse, spec.get("resourceGroups") or ()))


def _weight(spec: Obj) -> Fraction:
    weight = dig(spec, "fairSharing", "weight")
    return Fraction(1) if weight is None else parse_quantity(weight)


class ClusterQueueSpec(NamedTuple):
    """A ClusterQueue's settings, flattened and with defaults. Policies keep the API's values."""

    resource_groups: tuple[ResourceGroup, ...] = ()
    cohort: str | None = None
    strict_fifo: bool = False
    namespace_selector: Obj | None = None  # None selects no namespace
    # From `flavorFungibility`.
    when_can_borrow: str = "MayStopSearch"
    when_can_preempt: str = "TryNextFlavor"
    flavor_preference: str | None = None
    # From `preemption`.
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: str = "Never"
    borrow_priority_threshold: int | None = None
    # Each admission check, with its `onFlavors`. An empty tuple means every flavor.
    checks: Mapping[str, tuple[str, ...]] = EMPTY
    stop_policy: str = "None"
    weight: Fraction = Fraction(1)  # for fair sharing
    uses_admission_fair_sharing: bool = False
    annotations: QueueAnnotations = QueueAnnotations()

    @property
    def flavors(self) -> list[str]:
        """The flavors of all resource groups, in the order of the spec."""
        return [flavor for group in self.resource_groups for flavor in group.flavors]

    @classmethod
    def parse(cls, spec: Obj) -> "ClusterQueueSpec":
        rules = dig(spec, "admissionChecksStrategy", "admissionChecks") or ()
        return cls(
            resource_groups=_groups(spec),
            cohort=spec.get("cohortName") or None,
            strict_fifo=spec.get("queueingStrategy") == "StrictFIFO",
            namespace_selector=spec.get("namespaceSelector"),
            when_can_borrow=dig(spec, "flavorFungibility", "whenCanBorrow") or "MayStopSearch",
            when_can_preempt=dig(spec, "flavorFungibility", "whenCanPreempt") or "TryNextFlavor",
            flavor_preference=dig(spec, "flavorFungibility", "preference"),
            within_cluster_queue=dig(spec, "preemption", "withinClusterQueue") or "Never",
            reclaim_within_cohort=dig(spec, "preemption", "reclaimWithinCohort") or "Never",
            borrow_within_cohort=dig(spec, "preemption", "borrowWithinCohort", "policy") or "Never",
            borrow_priority_threshold=dig(
                spec, "preemption", "borrowWithinCohort", "maxPriorityThreshold"
            ),
            checks={rule["name"]: tuple(rule.get("onFlavors") or ()) for rule in rules},
            stop_policy=spec.get("stopPolicy") or "None",
            weight=_weight(spec),
            uses_admission_fair_sharing=dig(spec, "admissionScope", "admissionMode")
            == "UsageBasedAdmissionFairSharing",
        )


class ClusterQueue(NamedTuple):
    """The record of a ClusterQueue. Its status stays plain JSON, as it is stored."""

    meta: Meta
    spec: ClusterQueueSpec
    status: Obj

    @classmethod
    def parse(cls, obj: Obj) -> "ClusterQueue":
        meta, spec = Meta.parse(obj), ClusterQueueSpec.parse(obj.get("spec") or {})
        spec = spec._replace(annotations=QueueAnnotations.parse(meta.annotations))
        return cls(meta, spec, obj.get("status") or {})


class LocalQueue(NamedTuple):
    """The record of a LocalQueue. `weight` is for admission fair sharing."""

    meta: Meta
    cluster_queue: str
    stop_policy: str
    weight: Fraction
    status: Obj

    @classmethod
    def parse(cls, obj: Obj) -> "LocalQueue":
        spec = obj.get("spec") or {}
        target, policy = spec.get("clusterQueue") or "", spec.get("stopPolicy") or "None"
        return cls(Meta.parse(obj), target, policy, _weight(spec), obj.get("status") or {})


class Cohort(NamedTuple):
    """The record of a Cohort object. A cohort that is only named by others has no object."""

    meta: Meta
    parent: str | None
    resource_groups: tuple[ResourceGroup, ...]
    weight: Fraction
    status: Obj

    @classmethod
    def parse(cls, obj: Obj) -> "Cohort":
        spec = obj.get("spec") or {}
        parent = spec.get("parentName") or None
        return cls(Meta.parse(obj), parent, _groups(spec), _weight(spec), obj.get("status") or {})


class ResourceFlavor(NamedTuple):
    """The record of a flavor. `topology` is the name of its Topology, if it has one."""

    meta: Meta
    node_labels: Labels = EMPTY
    taints: tuple[Obj, ...] = ()
    tolerations: tuple[Obj, ...] = ()
    topology: str | None = None

    @classmethod
    def parse(cls, obj: Obj) -> "ResourceFlavor":
        spec = obj.get("spec") or {}
        return cls(
            meta=Meta.parse(obj),
            node_labels=spec.get("nodeLabels") or EMPTY,
            taints=tuple(spec.get("nodeTaints") or ()),
            tolerations=tuple(spec.get("tolerations") or ()),
            topology=spec.get("topologyName"),
        )


class Topology(NamedTuple):
    """The record of a Topology."""

    meta: Meta
    levels: tuple[str, ...]  # node labels, from the widest to the narrowest

    @classmethod
    def parse(cls, obj: Obj) -> "Topology":
        levels = tuple(level["nodeLabel"] for level in dig(obj, "spec", "levels") or ())
        return cls(Meta.parse(obj), levels)


class ParametersRef(NamedTuple):
    """The object that has the settings of an admission check."""

    group: str
    kind: str
    name: str


class AdmissionCheck(NamedTuple):
    """The record of an AdmissionCheck: its controller's name, and whether it is Active."""

    meta: Meta
    controller: str
    active: bool
    parameters: ParametersRef | None = None
    conditions: Mapping[str, Condition] = EMPTY

    @classmethod
    def parse(cls, obj: Obj) -> "AdmissionCheck":
        conditions, ref = parse_conditions(obj), dig(obj, "spec", "parameters")
        return cls(
            meta=Meta.parse(obj),
            controller=dig(obj, "spec", "controllerName") or "",
            active="Active" in conditions and conditions["Active"].is_true,
            parameters=ParametersRef(*(ref.get(f) or "" for f in ("apiGroup", "kind", "name")))
            if ref
            else None,
            conditions=conditions,
        )
