"""ResourceFlavor and Topology, which describe nodes."""

from typing import Annotated

from annotated_types import Len

from pykueue.api.models.base import CelRule, KubernetesObject, Model
from pykueue.api.models.common import (
    ATOMIC,
    KNOWN_EFFECTS,
    LABEL_KEY,
    UNIQUE,
    NodeLabels,
    ObjectName,
    Taints,
    Tolerations,
)
from pykueue.api.names import HOSTNAME_LABEL


def _fixed_by_topology(field: str) -> CelRule:
    """Return the rule that a flavor's field is immutable once the flavor has a topology."""
    return CelRule(
        f"!has(oldSelf.topologyName) || (has(self.{field}) == has(oldSelf.{field}) && "
        f"(!has(self.{field}) || self.{field} == oldSelf.{field}))",
        f"{field} are immutable when topologyName is set",
    )


class ResourceFlavorSpec(Model):
    rules = (
        CelRule(
            "!has(self.topologyName) || self.nodeLabels.size() >= 1",
            "at least one nodeLabel is required when topology is set",
        ),
        _fixed_by_topology("nodeLabels"),
        _fixed_by_topology("tolerations"),
        CelRule(
            "!has(oldSelf.topologyName) || "
            "(has(self.topologyName) && self.topologyName == oldSelf.topologyName)",
            "topologyName is immutable when topologyName is set",
        ),
    )

    node_labels: NodeLabels | None = None
    """Labels of these nodes. Pods must allow them, and get them as a node selector."""
    node_taints: Annotated[Taints, KNOWN_EFFECTS] | None = None
    """Taints that a pod set must tolerate to get this flavor."""
    tolerations: Annotated[Tolerations, ATOMIC] | None = None
    """Added to the pods that get this flavor."""
    topology_name: ObjectName | None = None
    """The Topology to place pods by. Once set, it fixes itself, nodeLabels and tolerations."""


class ResourceFlavor(KubernetesObject):
    """A type of node that quota is given for, such as one GPU model or spot machines."""

    plural, short_names = "resourceflavors", ("flavor", "flavors", "rf")

    spec: ResourceFlavorSpec | None = None
    """Which nodes these are. Empty for any."""


class TopologyLevel(Model):
    node_label: Annotated[str, Len(1, 316), LABEL_KEY]
    """Nodes with the same value of this label, and of those above it, form one domain."""


def _ends_in_hostname(levels: str) -> str:
    return f"{levels}[size({levels}) - 1].nodeLabel == '{HOSTNAME_LABEL}'"


class TopologySpec(Model):
    levels: Annotated[
        list[TopologyLevel],
        Len(1, 16),
        ATOMIC,
        CelRule(
            f"self == oldSelf || ({_ends_in_hostname('self')} && {_ends_in_hostname('oldSelf')})",
            f"field is immutable unless the lowest level is {HOSTNAME_LABEL} before and after: "
            "only then are running Workloads recorded by node. Create another Topology instead",
        ),
        UNIQUE,
        CelRule(
            f"size(self.filter(i, i.nodeLabel == '{HOSTNAME_LABEL}')) == 0 || "
            + _ends_in_hostname("self"),
            f"the {HOSTNAME_LABEL} label can only be used at the lowest level of topology",
        ),
    ]
    """From widest to narrowest. Editable only while the last is kubernetes.io/hostname."""


class Topology(KubernetesObject):
    """How nodes are grouped, such as in blocks and racks, so that pods can be placed together."""

    plural, short_names = "topologies", ("topo",)

    spec: TopologySpec | None = None
    """The levels of the grouping."""
