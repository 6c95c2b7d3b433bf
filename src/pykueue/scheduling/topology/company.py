"""What the pods that are placed already mean for a pod set, because of affinity or its claims."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence

from pykueue.api.records.cluster import Node
from pykueue.api.records.workload import Workload
from pykueue.api.volumes import CLAIM, awaits_volume
from pykueue.scheduling.topology.affinity import Term, Traits
from pykueue.scheduling.topology.forest import Forest
from pykueue.scheduling.topology.ledger import Account, Area, hostname
from pykueue.scheduling.topology.profiles import Profile, Profiles
from pykueue.scheduling.topology.tree import path_of


class Company:
    """As one Workload sees it. `left` are the hostnames whose places it is giving up."""

    def __init__(
        self, forest: Forest, profiles: Profiles, empty: bool, left: Container[str]
    ) -> None:
        self._forest, self._ledger, self._profiles = forest, forest.ledger, profiles
        self._empty, self._left = empty, left
        self.has_had_a_say = False  # other Workloads have, that is

    def keys_between(self, one: Traits, other: Traits) -> set[str]:
        return one.keys_between(other, self._profiles.namespace_labels)

    def selects(self, term: Term, traits: Traits) -> bool:
        return term.selects(traits, self._profiles.namespace_labels)

    def barred(self, profile: Profile) -> dict[str, set[str]]:
        """By node label, the domains that anti-affinity keeps these pods out of."""
        own, ledger = profile.traits, self._ledger
        barred: dict[str, set[str]] = defaultdict(set)
        for other in ledger.company if own.avoids or profile.limits else ledger.averse:
            is_itself = other[:3] == own[:3]
            for key in profile.limits if is_itself else self.keys_between(own, other):
                if values := self._domains(other, key, own):
                    barred[key] |= values
        return barred

    def domains_sought(self, term: Term, own: Traits) -> set[str]:
        """Those in which a pod that the term selects is placed."""
        selected = (other for other in self._ledger.company if self.selects(term, other))
        return {value for other in selected for value in self._domains(other, term.key, own)}

    def claim_problem(self, profile: Profile, users: Counter[str]) -> str | None:
        """`users` counts the Workload's pods by the claims that they mount."""
        namespace, workload = profile.traits[:2]
        for name in profile.claims:
            claim = self._profiles.get(CLAIM, (namespace, name))
            # A job may make its claims once it starts. Pods that exist already will not.
            if claim is None and profile.members:
                return f"its claim {name} does not exist"
            if claim and awaits_volume(claim, self._profiles.get):
                return f"its claim {name} is not bound to a volume yet"
            if not claim or not claim.is_for_one_pod:
                continue
            if users[name] > 1:
                return (
                    f"its claim {name} is ReadWriteOncePod, and {users[name]} pods mount it: "
                    "give each a claim of its own, or choose another access mode"
                )
            others = self._ledger.mounts.get((namespace, name), Counter()).keys() - {workload}
            if "" in others or (others and not self._empty):
                return f"its claim {name} is ReadWriteOncePod, and another pod has it"
        return None

    def _domains(self, other: Traits, key: str, own: Traits) -> set[str]:
        labels = (node.meta.labels.get(key) for node in self._nodes_of(other, own))
        values = {value for value in labels if value is not None}
        self.has_had_a_say |= bool(values) and not other.is_beside(own)
        return values

    def _nodes_of(self, other: Traits, own: Traits) -> Iterator[Node]:
        is_own = other.is_beside(own)
        for account, where in self._ledger.company[other]:
            if account in (Account.TRIAL, Account.STRANGERS):
                yield from self._nodes_at(account, where)
            elif is_own:
                nodes = self._nodes_at(account, where)
                yield from (node for node in nodes if hostname(node) not in self._left)
            elif not self._empty:
                yield from self._nodes_at(account, where)

    def _nodes_at(self, account: Account, where: Hashable) -> Iterable[Node]:
        """A pod on its way to an Area may go to any of its nodes."""
        nodes = self._ledger.nodes
        if isinstance(where, Area):
            flavor = self._forest.flavors.get(where.flavor)
            return (n for n in nodes.values() if path_of(n, flavor, where.levels) == where.values)
        names = self._ledger.hosts.get(where, ()) if account is Account.HOST else (str(where),)
        return (nodes[name] for name in names if name in nodes)


def claim_users(workload: Workload, pod_sets: Sequence[tuple[Profile, int]]) -> Counter[str]:
    """How many pods mount each claim at once. The Jobs of a JobSet may run one after another."""
    in_stages = workload.job is not None and workload.job.kind == "JobSet"
    users: Counter[str] = Counter()
    for profile, pods in pod_sets:
        its = Counter(name for pod in profile.members[:pods] for name in set(pod.claims))
        its |= Counter(dict.fromkeys(profile.shared_claims, pods))
        users = users | its if in_stages else users + its
    return users
