"""Why a pod set has no place, as data and as the sentence that is written from it.

Programs match on Kueue's words for a lack of room, so the sentence contains them.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress, repeat
from math import ceil
from operator import itemgetter, lt
from typing import NamedTuple

from pykueue.api import kueue_messages
from pykueue.api.host_ports import WHOLE_PORT, is_host_port
from pykueue.api.objects import EMPTY
from pykueue.api.quantity import Amounts
from pykueue.api.topology_assignment import DomainValues
from pykueue.scheduling.topology.constraints import PodSetConstraints
from pykueue.scheduling.topology.domain_capacity import DomainCapacity
from pykueue.scheduling.topology.search import Domain

SHOWN_DOMAINS = 5
SHOWN_CAUSES = 5
_KUEUE_CAUSES = {
    "outside the nodeSelector": "nodeSelector",
    "outside the node affinity": "affinity",
}


class DomainSummary(NamedTuple):
    values: DomainValues  # from the widest level down to the domain's own
    pods: int  # how many of the pod set's it has room for
    free: Amounts  # of what they request, on the nodes that they may use


class PlacementFailure(NamedTuple):
    pod_set: str
    flavor: str
    problem: str | None = None  # a cause other than too little room
    topology: str = ""
    level: str | None = None  # one domain of this level must hold them all
    wanted: int = 0  # pods, beside the leader if there is one
    fitting: int = 0  # the most that one such domain holds, or all together if none is required
    slices: tuple[tuple[str, int], ...] = ()  # a level and a size for each layer
    has_leader: bool = False
    nodes: int = 0
    excluded: Mapping[str, int] = EMPTY  # nodes, by why these pods may not use them
    lacking: Mapping[str, int] = EMPTY  # other nodes without room for one pod, by resource
    domains: tuple[DomainSummary, ...] = ()  # the roomiest, or the one that it is bound to
    if_empty: bool = False  # the figures are those of nodes that hold no Workload
    rules: tuple[str, ...] = ()  # what limits the pods beside their requests
    is_workload_specific: bool = False  # another Workload of the same shape might fit

    def with_rules(
        self, constraints: PodSetConstraints, forbidden_keys: Sequence[str]
    ) -> "PlacementFailure":
        """`barred` are the node labels in some of whose domains other pods keep these out."""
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
        causes = {
            name if is_host_port(name) else f'resource "{name}"': count
            for name, count in self.lacking.items()
        }
        for cause, count in self.excluded.items():
            if cause.startswith("tainted "):
                causes[f'taint "{cause.removeprefix("tainted ")}"'] = count
            else:
                causes[_KUEUE_CAUSES.get(cause, cause)] = count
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
    """`only` is the domain that the pods must join, if there is one."""
    tree, key = capacity.tree, capacity.key
    counts = capacity.beside_leader if key.leader else capacity.slices
    if required_domain:
        level, largest = required_domain.level, [required_domain.position]
    else:
        ranked = capacity.ranked(level, beside_leader=key.leader is not None)
        shown = sorted(ranked[-SHOWN_DOMAINS:], key=itemgetter(0), reverse=True)
        largest = [domain for _, _, domain in shown]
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
        excluded=Counter(tree.matches(key.pod.node_filter).exclusions.values()),
        lacking=_nodes_lacking_resources(capacity),
        domains=tuple(summarize_domain(capacity, Domain(level, domain)) for domain in largest),
        if_empty=key.empty,
    )


def summarize_domain(capacity: DomainCapacity, domain: Domain) -> DomainSummary:
    tree, pod = capacity.tree, capacity.key.pod
    leaves, matches = tree.leaves(*domain), tree.matches(pod.node_filter)
    nodes = tree.nodes(leaves)
    free = {
        name: sum(map(max, tree.free(name, capacity.key.empty, matches, nodes), repeat(0)))
        for name, _ in pod.requests
    }
    values = tree.values(leaves.start, tree.levels[: domain.level + 1])
    return DomainSummary(values, capacity.pods[domain.level][domain.position], free)


def _fitting_in_all_domains(capacity: DomainCapacity) -> int:
    total = sum(capacity.slices[0]) * capacity.units[0]
    if not capacity.key.leader:
        return total
    pairs = zip(capacity.pods[0], capacity.beside_leader[0], strict=True)
    return max(
        (total - alone + beside_leader for alone, beside_leader in pairs if beside_leader >= 0),
        default=0,
    )


def _nodes_lacking_resources(capacity: DomainCapacity) -> dict[str, int]:
    tree, pod = capacity.tree, capacity.key.pod
    nodes, matches = range(len(tree.node_names)), tree.matches(pod.node_filter)
    lacking = {}
    for name, need in pod.requests:
        free = compress(tree.free(name, capacity.key.empty, matches, nodes), matches.allowed)
        if count := sum(map(lt, free, repeat(need))):
            lacking[name] = count
    return lacking
