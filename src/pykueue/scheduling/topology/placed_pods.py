"""What the pods that are already placed mean for a new pod set, through affinity and claims.

"Placed" covers bound pods, vacant slots, and the earlier pod sets of the Workload that is being
placed. All are read from `NodeUsage` when a question is asked, so a `Trial` that takes a victim
away also takes away its anti-affinity and its claims.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence

from pykueue.api.records.cluster import Node
from pykueue.api.records.workload import Workload
from pykueue.api.volumes import PERSISTENT_VOLUME_CLAIM, awaits_volume
from pykueue.core.turns import yielding
from pykueue.scheduling.topology.constraints import ConstraintResolver, PodSetConstraints
from pykueue.scheduling.topology.flavor_trees import FlavorTrees
from pykueue.scheduling.topology.node_usage import Account, FlavorDomain, hostname
from pykueue.scheduling.topology.pod_affinity import AffinityTerm, PodTraits
from pykueue.scheduling.topology.tree import path_of


class PlacedPods:
    """The placed pods, as the placement of one Workload sees them.

    With `empty`, the pods and slots of other Workloads are left out. The Workload's own are left
    out on the `vacated_hosts`, whose slots it is giving up.
    """

    def __init__(
        self,
        trees: FlavorTrees,
        resolver: ConstraintResolver,
        empty: bool,
        vacated_hosts: Container[str],
    ) -> None:
        self._trees, self._usage, self._resolver = trees, trees.usage, resolver
        self._empty, self._vacated_hosts = empty, vacated_hosts
        # Whether a pod from outside this Workload has figured in an answer about affinity.
        self.other_workloads_mattered = False

    def anti_affinity_keys(self, one: PodTraits, other: PodTraits) -> set[str]:
        """Return the node labels in whose domains two pod sets may not meet."""
        return one.anti_affinity_keys(other, self._resolver.namespace_labels)

    def selects(self, term: AffinityTerm, traits: PodTraits) -> bool:
        return term.selects(traits, self._resolver.namespace_labels)

    def forbidden_domains(self, constraints: PodSetConstraints) -> dict[str, set[str]]:
        """Return, by node label, the domains that placed pods keep a pod set out of."""
        own = constraints.traits
        # A pod set with no rule of its own can be kept out only by pods that have anti-affinity.
        has_rules = own.anti_affinity or constraints.limits
        others = self._usage.locations if has_rules else self._usage.with_anti_affinity
        forbidden: dict[str, set[str]] = defaultdict(set)
        for other in yielding(others):
            # The pod set's own earlier pods are taken to have used up the limits of their domains.
            is_itself = other.is_same_workload(own) and other.pod_set == own.pod_set
            keys = (
                constraints.limits
                if is_itself
                else self.anti_affinity_keys(own, self._resolver.current(other))
            )
            for key in keys:
                if values := self._domains(other, key, own):
                    forbidden[key] |= values
        return forbidden

    def affinity_domains(self, term: AffinityTerm, own: PodTraits) -> set[str]:
        """Return the values of the term's topology key where a pod that it selects is placed."""
        selected = (
            other
            for other in yielding(self._usage.locations)
            if self.selects(term, self._resolver.current(other))
        )
        return {
            value for other in selected for value in self._domains(other, term.topology_key, own)
        }

    def claim_problem(self, constraints: PodSetConstraints, users: Counter[str]) -> str | None:
        """Return why one of the pod set's claims blocks it on every node, or None.

        `users` counts the Workload's own pods by the claims that they mount.
        """
        namespace, workload = constraints.traits.namespace, constraints.traits.workload
        for name in yielding(constraints.claims):
            claim = self._resolver.get(PERSISTENT_VOLUME_CLAIM, (namespace, name))
            # A job may make its claims once it starts. Pods that exist already will not.
            if claim is None and constraints.pods:
                return f"its claim {name} does not exist"
            if claim and awaits_volume(claim, self._resolver.get):
                return f"its claim {name} is not bound to a volume yet"
            if not claim or not claim.is_read_write_once_pod:
                continue
            if users[name] > 1:
                return (
                    f"its claim {name} is ReadWriteOncePod, and {users[name]} pods mount it: "
                    "give each a claim of its own, or choose another access mode"
                )
            others = self._usage.mounts.get((namespace, name), Counter()).keys() - {workload}
            if "" in others or (others and not self._empty):
                return f"its claim {name} is ReadWriteOncePod, and another pod has it"
        return None

    def _domains(self, other: PodTraits, key: str, own: PodTraits) -> set[str]:
        """Return the values of the label `key` on the nodes where the `other` pods are."""
        labels = (node.meta.labels.get(key) for node in self._nodes_of(other, own))
        values = {value for value in labels if value is not None}
        if values and not other.is_same_workload(own):
            self.other_workloads_mattered = True
        return values

    def _nodes_of(self, other: PodTraits, own: PodTraits) -> Iterator[Node]:
        """Yield the nodes where the `other` pods count, as the pod set `own` sees them."""
        is_own = other.is_same_workload(own)
        for account, where in yielding(self._usage.locations[other]):
            if account in (Account.BEING_PLACED, Account.NON_TAS_PODS):
                yield from self._nodes_at(account, where)
            elif is_own:
                nodes = self._nodes_at(account, where)
                yield from (node for node in nodes if hostname(node) not in self._vacated_hosts)
            elif not self._empty:
                yield from self._nodes_at(account, where)

    def _nodes_at(self, account: Account, where: Hashable) -> Iterable[Node]:
        """Return the nodes of a location. The pod of a slot in a wider domain may go to any."""
        nodes = self._usage.nodes
        if isinstance(where, FlavorDomain):
            flavor = self._trees.flavors.get(where.flavor)
            labelled = yielding(self._usage.nodes_in(where.levels, where.values))
            return (node for node in labelled if path_of(node, flavor, where.levels) is not None)
        names = (
            self._usage.node_names_by_host.get(where, ())
            if account is Account.HOST_SLOTS
            else (str(where),)
        )
        return (nodes[name] for name in names if name in nodes)


def pods_per_claim(
    workload: Workload, pod_sets: Sequence[tuple[PodSetConstraints, int]]
) -> Counter[str]:
    """Return how many of the Workload's pods mount each claim at the same time.

    `pod_sets` has the constraints and the pod count of each. The Jobs of a JobSet may run one after
    another, so there the largest pod set counts, and not the sum.
    """
    in_stages = workload.job is not None and workload.job.kind == "JobSet"
    users: Counter[str] = Counter()
    for constraints, pods in pod_sets:
        of_pod_set = Counter(name for pod in constraints.pods[:pods] for name in set(pod.claims))
        of_pod_set |= Counter(dict.fromkeys(constraints.shared_claims, pods))
        users = users | of_pod_set if in_stages else users + of_pod_set
    return users
