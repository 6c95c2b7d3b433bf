"""The objects that queues refer to by name, and whether a flavor suits a pod set."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from pykueue.api import names
from pykueue.api.objects import Obj, dig
from pykueue.api.preemptible import class_name
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.pod_spec import required_node_affinity
from pykueue.api.records.queues import AdmissionCheck, ClusterQueueSpec, ResourceFlavor, Topology
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import Labels, matches_requirement, selects, untolerated_taint
from pykueue.api.settings import Settings
from pykueue.scheduling.cache.holds import HoldsOf
from pykueue.scheduling.reasons import Cause, Obstacle
from pykueue.scheduling.topology.cache import TopologyCache


class ClusterObjects:
    """The settings, the nodes, and the other objects that queues and Workloads name."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.flavors: dict[str, ResourceFlavor] = {}
        self.topologies: dict[str, Topology] = {}
        self.checks: dict[str, AdmissionCheck] = {}
        self.namespaces: dict[str, Unstructured] = {}
        self.non_preemptible_classes: set[str] = set()
        self.nodes = TopologyCache(settings)
        # `AdvanceReservations` puts its own method here.
        self.holds: HoldsOf = lambda queue, rank, duration: None

    def non_preemptible_class(self, workload: Workload) -> str | None:
        """Return the name of a Workload's WorkloadPriorityClass, if that is not preemptible."""
        name = class_name(workload.priority_class)
        return name if name in self.non_preemptible_classes else None

    def topology_of(self, flavor: str) -> str | None:
        """Return the name of a flavor's Topology, if it has one and the feature is on."""
        found = self.flavors.get(flavor)
        return (
            found.topology if found and self.settings.enabled("TopologyAwareScheduling") else None
        )

    def provisioned_flavors(self, spec: ClusterQueueSpec) -> frozenset[str]:
        """Return the ClusterQueue's flavors that have a ProvisioningRequest admission check."""
        return frozenset(
            flavor
            for name, flavors in spec.checks.items()
            if name in self.checks
            and self.checks[name].controller == names.PROVISIONING_REQUEST_CONTROLLER
            for flavor in flavors or spec.flavors
        )

    def admits_from(self, spec: ClusterQueueSpec, namespace: str) -> bool:
        """Say whether a ClusterQueue's `namespaceSelector` selects a namespace."""
        selector, found = spec.namespace_selector, self.namespaces.get(namespace)
        if found is None:
            # The namespace has not been seen yet, so only an empty selector is sure to select it.
            return selector is not None and not any(selector.values())
        return selects(selector, found.meta.labels)


def flavor_mismatch(flavor: ResourceFlavor, pod: Obj) -> Obstacle | None:
    """Return why a pod spec's tolerations or choice of nodes rule out a flavor, if they do."""
    try:
        if flavor.taints:
            tolerations = [*(pod.get("tolerations") or ()), *flavor.tolerations]
            if taint := untolerated_taint(flavor.taints, tolerations):
                return Obstacle(Cause.TAINT, taint["key"])
        if flavor.node_labels and not _accepts(pod, flavor.node_labels):
            labels = ", ".join(f"{k}={v}" for k, v in sorted(flavor.node_labels.items()))
            return Obstacle(Cause.SELECTOR, detail=labels)
    except (AttributeError, KeyError, TypeError):
        # The CRD does not check the template, so one that skipped the webhook can contain anything.
        return Obstacle(Cause.INVALID, detail="its tolerations or choice of nodes are malformed")
    return None


def label_conflict(flavor: ResourceFlavor, other: ResourceFlavor) -> Obstacle | None:
    """Return why no node can have the labels of both flavors, if none can."""
    for key, value in sorted(flavor.node_labels.items()):
        if (theirs := other.node_labels.get(key, value)) != value:
            detail = f"their node labels contradict each other ({key}={theirs} and {key}={value})"
            return Obstacle(Cause.LABEL_CONFLICT, other.meta.name, detail, flavor=flavor.meta.name)
    return None


def conflicting_labels(groups: Mapping[int, Iterable[ResourceFlavor]]) -> dict[str, set[int]]:
    """Return the node labels on which resource groups disagree, each with the groups setting it."""
    setters: defaultdict[str, set[int]] = defaultdict(set)
    values: defaultdict[str, set[str]] = defaultdict(set)
    for group, flavors in groups.items():
        for key, value in (pair for flavor in flavors for pair in flavor.node_labels.items()):
            setters[key].add(group)
            values[key].add(value)
    return {key: found for key, found in setters.items() if len(found) > 1 and len(values[key]) > 1}


def _accepts(pod: Obj, labels: Labels) -> bool:
    """Say whether a pod accepts nodes that have these labels.

    Rules about other labels are left to kube-scheduler.
    """
    selector = pod.get("nodeSelector") or {}
    if any(labels.get(key, value) != value for key, value in selector.items()):
        return False
    terms = dig(required_node_affinity(pod), "nodeSelectorTerms")
    return not terms or any(
        all(
            matches_requirement(r, labels)
            for r in term.get("matchExpressions") or ()
            if r["key"] in labels
        )
        for term in terms
    )
