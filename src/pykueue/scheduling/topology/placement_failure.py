"""Why a pod set cannot be placed, as data and as the message that is written from the data.

Programs match on Kueue's words for a lack of capacity, so the message contains them.
"""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import NamedTuple

from pykueue.api import kueue_messages
from pykueue.api.host_ports import WHOLE_PORT, is_host_port
from pykueue.api.node_health import NodeExclusion
from pykueue.api.objects import EMPTY
from pykueue.api.topology_assignment import DomainValues
from pykueue.scheduling.topology.constraints import PodSetConstraints
from pykueue.scheduling.topology.domain_capacity import CapacityKey, DomainCapacity
from pykueue.scheduling.topology.search import Domain

SHOWN_CAUSES = 5


class PlacementFailure(NamedTuple):
    """Why one pod set cannot be placed.

    Either `problem` says it in words, or the fields from `level` to `rules` give the figures of a
    shortage.
    """

    pod_set: str
    flavor: str
    # A cause that figures cannot show.
    problem: str | None = None
    # The Topology's name. It is set only if the cause is a lack of capacity.
    topology: str = ""
    # The level of which one domain must fit all the pods, if there is one.
    level: str | None = None
    # The pods to place, not counting a leader.
    wanted: int = 0
    # The most pods that fit in one domain of `level`, or without a level in all together.
    fitting: int = 0
    # The level and the size of each layer of slices.
    slices: tuple[tuple[str, int], ...] = ()
    has_leader: bool = False
    # The number of nodes in the flavor's tree.
    nodes: int = 0
    # The number of nodes that the pods may not use, by reason.
    excluded: Mapping[NodeExclusion, int] = EMPTY
    # The number of other nodes that have too little for even one pod, by resource.
    lacking: Mapping[str, int] = EMPTY
    # For `CapacityReport.roomiest`: the pods that were counted, the level at which they were, and
    # the one domain of it that they must join, if any.
    counted: CapacityKey | None = None
    counted_level: int = 0
    required_domain: DomainValues = ()
    # Whether the figures are those of nodes with no other Workload on them.
    if_empty: bool = False
    # Phrases for what limits the pods besides their requests.
    rules: tuple[str, ...] = ()
    # Whether another Workload of the same equivalence class might fit all the same.
    is_workload_specific: bool = False

    def with_rules(
        self, constraints: PodSetConstraints, forbidden_keys: Sequence[str]
    ) -> "PlacementFailure":
        """Return the failure with `rules` filled in from the pod set's constraints.

        `forbidden_keys` are the node labels in some of whose domains other pods keep these out.
        """
        ports = sorted(name for name, taken in constraints.ports.items() if taken == WHOLE_PORT)
        rules = [f"one to a node for {name}" for name in ports[:1]]
        avoided = {term.topology_key for term in constraints.traits.anti_affinity}
        for key, max_pods in constraints.limits.items():
            cause = "podAntiAffinity" if key in avoided else "topologySpreadConstraints"
            rules.append(f"at most {max_pods} to a {key} for its {cause}")
        rules += (
            f"not in a {key} with pods that podAntiAffinity keeps apart" for key in forbidden_keys
        )
        return self._replace(rules=tuple(rules))

    @property
    def message(self) -> str:
        """The sentence for the Workload's condition and events."""
        start = f"pod set {self.pod_set} cannot be placed"
        start += f" in flavor {self.flavor}" if self.flavor else ""
        if self.problem and self.topology:
            shortage = kueue_messages.DOES_NOT_FIT.format(topology=self.topology)
            return f"{start}: {shortage} its pods: {self.problem}"
        if self.problem:
            return f"{start}: {self.problem}"
        if not self.nodes:
            shortage = kueue_messages.NO_DOMAINS.format(level=self.level)
            return f"{start}: {shortage}, since no node has its labels and one for each level"
        terms = [f" in one {self.level}"] if self.level else []
        terms += (f" with {size} pods to a {level}" for level, size in self.slices)
        if self.has_leader:
            terms.append(" beside their leader")
        terms += (f" {rule}" for rule in self.rules)
        if self.if_empty:
            terms.append(" even with no other Workload there")
        return f"{start}: {self._fit_text}{','.join(terms)}{self._exclusions_text}"

    @property
    def _fit_text(self) -> str:
        """Kueue's words for how many pods or slices fit."""
        size = self.slices[0][1] if self.slices else 1
        figures = {
            "topology": self.topology,
            "room": self.fitting // size,
            "wanted": ceil(self.wanted / size),
            "unit": "slice" if size > 1 else "pod",
        }
        if len(self.slices) > 1:
            layered = f"{kueue_messages.DOES_NOT_FIT}; {kueue_messages.SLICES_FIT}"
            return layered.format(level=self.slices[0][0], **figures)
        return (
            kueue_messages.FITS_SOME if self.fitting >= size else kueue_messages.FITS_NONE
        ).format(**figures)

    @property
    def _exclusions_text(self) -> str:
        """Kueue's words for the commonest reasons why nodes are of no use, if there are any."""
        causes = {
            name if is_host_port(name) else f'resource "{name}"': count
            for name, count in self.lacking.items()
        }
        for exclusion, count in self.excluded.items():
            causes[exclusion.kueue_name or exclusion.phrase] = count
        if not causes:
            return ""
        commonest = sorted(causes, key=lambda cause: (-causes[cause], cause))[:SHOWN_CAUSES]
        listed = ", ".join(f"{cause}: {causes[cause]}" for cause in sorted(commonest))
        return f". {kueue_messages.EXCLUDED_NODES.format(nodes=self.nodes, causes=listed)}"


def describe_shortage(
    pod_set: str,
    capacity: DomainCapacity,
    wanted: int,
    level: int,
    required: bool,
    required_domain: Domain | None,
) -> PlacementFailure:
    """Return the figures of a search that found too little capacity.

    `level` and `required` come from the topology request. `required_domain` is the domain that the
    pods must join, if there is one.
    """
    tree, key = capacity.tree, capacity.key
    counts = capacity.beside_leader if key.leader else capacity.slices
    if required_domain:
        level, largest = required_domain.level, [required_domain.position]
    else:
        ranked = capacity.ranked(level, beside_leader=key.leader is not None)
        largest = [domain for _, _, domain in ranked[-1:]]
    in_one = required or required_domain is not None
    best = max((counts[level][domain] for domain in largest), default=0)
    fitting = max(0, best) * capacity.units[0] if in_one else _fitting_in_all_domains(capacity)
    return PlacementFailure(
        pod_set,
        tree.flavor.meta.name,
        topology=tree.flavor.topology or "",
        level=tree.levels[level] if in_one or not tree.node_names else None,
        wanted=wanted,
        fitting=fitting,
        slices=tuple((tree.levels[at], size) for at, size in key.layers),
        has_leader=key.leader is not None,
        nodes=len(tree.node_names),
        excluded=dict(tree.matches(key.pod.node_filter).reasons),
        lacking=capacity.nodes_lacking(),
        counted=key,
        counted_level=level,
        required_domain=tree.path(*required_domain) if required_domain else (),
        if_empty=key.empty,
    )


def _fitting_in_all_domains(capacity: DomainCapacity) -> int:
    """Return how many pods fit in the whole tree, in whole slices and beside any leader."""
    total = sum(capacity.slices[0]) * capacity.units[0]
    if not capacity.key.leader:
        return total
    pairs = zip(capacity.pods[0], capacity.beside_leader[0], strict=True)
    return max(
        (total - alone + beside_leader for alone, beside_leader in pairs if beside_leader >= 0),
        default=0,
    )
