"""What the pods of a pod set will be like, as far as the filters of kube-scheduler care.

A Workload has only a template for each pod set, and that is not enough. Further labels come from
the job's controller, from the StatefulSet or from the gated pods. Each pod of a StatefulSet or a
pod group may have claims of its own. `ConstraintResolver` keeps those other objects, and combines
them with the template into `PodSetConstraints`.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pykueue.api import names
from pykueue.api.host_ports import host_ports
from pykueue.api.kinds import NAMESPACE, POD, AnyKind
from pykueue.api.objects import EMPTY, Key, dig
from pykueue.api.pod_groups import belongs_to_pod_set, pod_group_key
from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Pod, claim_names
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.selectors import Labels
from pykueue.api.settings import Settings
from pykueue.api.volumes import (
    STATEFUL_SET,
    NodeSelectorTerms,
    first_ordinal,
    own_claims,
    shared_claims,
    stateful_set_key,
    volume_node_terms,
)
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.scheduling.topology import pod_affinity
from pykueue.scheduling.topology.controller_labels import controller_labels
from pykueue.scheduling.topology.pod_affinity import (
    AffinityTerm,
    LabelValues,
    PodTraits,
    label_values,
)
from pykueue.scheduling.topology.request import MALFORMED, NodeFilter, PodShape

_MAX_CACHED = 1024


class PodSetConstraints(NamedTuple):
    """All that limits where a pod set can go, apart from its requests and its `NodeFilter`."""

    pod_set: PodSet
    traits: PodTraits
    # The host ports of one pod, as amounts of resources.
    ports: Amounts = EMPTY
    # The required podAffinity terms. The anti-affinity terms are in `traits`.
    affinity: tuple[AffinityTerm, ...] = ()
    # By node label, the most of its own pods that one domain may have.
    limits: Mapping[str, int] = EMPTY
    # The label keys that its nodes must have.
    required_node_labels: tuple[str, ...] = ()
    # The claims that every one of its pods mounts.
    shared_claims: tuple[str, ...] = ()
    # The pods that exist before the admission, as those of a pod group do. A pod's index here
    # serves as its rank.
    pods: Sequence[Pod] = ()
    stateful_set: Unstructured | None = None
    # Why the template cannot be read. The pod set can then not be placed.
    problem: str | None = None

    def own_claims(self, rank: int) -> Sequence[str]:
        """Return the claims of the pod with this rank, other than the shared ones."""
        if self.stateful_set:
            return own_claims(self.stateful_set, rank)
        claims = self.pods[rank].claims if rank < len(self.pods) else ()
        return [name for name in claims if name not in self.shared_claims]

    @property
    def has_own_claims(self) -> bool:
        ranks = range(1 if self.stateful_set else len(self.pods))
        return any(map(self.own_claims, ranks))

    @property
    def claims(self) -> list[str]:
        """The names of all its pods' claims, except those that a StatefulSet makes for each pod."""
        of_pods = (name for pod in self.pods for name in pod.claims)
        return sorted({*self.shared_claims, *of_pods})

    def ranks_without(self, count: int, pods: Sequence[Pod]) -> list[int]:
        """Return the ranks of a pod set of `count` that none of these pods has."""
        taken = {pod.meta.name for pod in pods}
        if stateful_set := self.stateful_set:
            first = first_ordinal(stateful_set)
            return [
                rank
                for rank in range(count)
                if f"{stateful_set.meta.name}-{first + rank}" not in taken
            ]
        if self.pods:
            return [rank for rank, pod in enumerate(self.pods) if pod.meta.name not in taken]
        return list(range(len(pods), count))


class ConstraintResolver:
    """Resolves pod sets, from the managed pods, namespaces and storage objects that it keeps."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._records: dict[tuple[AnyKind, Key], Any] = {}
        # The pods of each pod group by name, under the key of the group's Workload.
        self._groups: dict[Key, dict[str, Pod]] = {}
        self._cached: dict[Hashable, PodSetConstraints] = {}
        # The Workloads whose traits in the node usage may have outdated labels, each with the
        # present traits of those pod sets that have been asked for.
        self._relabelled: dict[Key, tuple[Workload, dict[str, PodTraits]]] = {}

    def get(self, kind: AnyKind, key: Key) -> Any:
        return self._records.get((kind, key))

    def put(self, kind: AnyKind, key: Key, record: Any) -> bool:
        """Store an object, or remove it for None, and return whether a placement may depend on
        that.
        """
        old = self._records.pop((kind, key), None)
        if record is not None:
            self._records[kind, key] = record
        if old is None or record is None:
            return True
        if kind is STATEFUL_SET:
            return bool(old.meta.generation != record.meta.generation)
        if kind is NAMESPACE:
            return bool(old.meta.labels != record.meta.labels)
        return bool(old._replace(meta=record.meta) != record)

    def put_pod(self, key: Key, pod: Pod | None) -> bool:
        """Store a pod, or remove it for None, and return whether a placement may depend on that.

        Only managed pods are kept. The pods of a suspended job are made after its placement.
        """
        old = self._records.pop((POD, key), None)
        new = pod if pod and names.MANAGED in pod.meta.labels else None
        if old and (group := pod_group_key(old)):
            del self._groups[group][old.meta.name]
            if not self._groups[group]:
                del self._groups[group]
        if new:
            self._records[POD, key] = new
            if group := pod_group_key(new):
                self._groups.setdefault(group, {})[new.meta.name] = new
        before, after = (p and (p.meta.uid, p.meta.labels, pod_group_key(p)) for p in (old, new))
        return before != after

    def mark_relabelled(self, workload: Workload) -> None:
        """Note that the labels among a Workload's pods have changed since it was counted."""
        self._relabelled[workload.pods_key] = workload, {}

    def mark_counted(self, key: Key) -> None:
        """Note that the node usage has a Workload's present traits, or none."""
        self._relabelled.pop(key, None)

    def current(self, traits: PodTraits) -> PodTraits:
        """Return traits from the node usage with the labels that their pods have now."""
        relabelled = self._relabelled.get((traits.namespace, traits.workload))
        if relabelled is None:
            return traits
        (workload, known), name = relabelled, traits.pod_set
        if name not in known and (pod_set := workload.pod_set(name)):
            known[name] = self.resolve(workload, pod_set).traits
        return known.get(name, traits)

    def namespace_labels(self, name: str) -> Labels:
        """Return a namespace's labels. One that has not been seen has only its name label."""
        found: Unstructured | None = self.get(NAMESPACE, ("", name))
        return found.meta.labels if found else {names.NAMESPACE_NAME_LABEL: name}

    def volume_terms(
        self, constraints: PodSetConstraints, claims: Iterable[str]
    ) -> list[NodeSelectorTerms]:
        """Return the node selector terms of the volumes behind some of the pod set's claims."""
        return volume_node_terms(constraints.traits.namespace, claims, self.get)

    def shape(
        self, constraints: PodSetConstraints, requests: Amounts, node_filter: NodeFilter
    ) -> PodShape:
        """Return the shape of the pods, with every constraint that can be checked node by node."""
        node_filter = node_filter.narrowed(
            self.volume_terms(constraints, constraints.shared_claims),
            constraints.required_node_labels,
        )
        max_per_node = constraints.limits.get(names.HOSTNAME_LABEL, 0)
        return PodShape.of({**requests, **constraints.ports}, node_filter, max_per_node)

    def resolve(self, workload: Workload, pod_set: PodSet) -> PodSetConstraints:
        """Return the constraints of a pod set. A malformed template gives some with a `problem`."""
        key = stateful_set_key(workload)
        stateful_set: Unstructured | None = self.get(STATEFUL_SET, key) if key else None
        pods = () if key else self._existing_pods(workload, pod_set)
        if stateful_set or pods or has_inter_pod_rules(pod_set):
            return self._resolve_uncached(workload, pod_set, stateful_set, pods)
        # This depends on the Workload alone, and is asked for at each step of its admission.
        owners = workload.meta.controller, workload.meta.owners_other_than_pods
        cache_key = workload.meta.uid, workload.pods_key, owners, workload.queue_name, pod_set
        if cache_key not in self._cached:
            if len(self._cached) >= _MAX_CACHED:
                self._cached.clear()
            self._cached[cache_key] = self._resolve_uncached(workload, pod_set, None, ())
        return self._cached[cache_key]

    def _resolve_uncached(
        self,
        workload: Workload,
        pod_set: PodSet,
        stateful_set: Unstructured | None,
        pods: Sequence[Pod],
    ) -> PodSetConstraints:
        try:
            labels = self._labels(workload, pod_set, stateful_set, pods)
            constraints = self._read(workload, pod_set, labels)
            shared = (
                shared_claims(stateful_set)
                if stateful_set
                else _claims_of_every_pod(workload, pod_set, pods)
            )
        except MALFORMED as error:
            traits = PodTraits(
                *workload.pods_key, pod_set.name, labels=frozenset(), anti_affinity=()
            )
            return PodSetConstraints(
                pod_set, traits, problem=f"its template is malformed: {error!r}"
            )
        return constraints._replace(shared_claims=shared, pods=pods, stateful_set=stateful_set)

    def _read(self, workload: Workload, pod_set: PodSet, labels: LabelValues) -> PodSetConstraints:
        """Return the constraints that follow from the template and the labels alone."""
        spec, namespace = pod_set.scheduling_spec, workload.meta.namespace
        traits = PodTraits(
            namespace=namespace,
            workload=workload.pods_key[1],
            pod_set=pod_set.name,
            labels=frozenset(labels.items()),
            anti_affinity=pod_affinity.anti_affinity_terms(spec, namespace, labels),
        )
        if not has_inter_pod_rules(pod_set):
            return PodSetConstraints(pod_set, traits)
        limits = pod_affinity.spread_limits(spec, namespace, labels)
        # Anti-affinity that selects the pod set itself allows one of its pods in each domain.
        limits |= dict.fromkeys(sorted(traits.anti_affinity_keys(traits, self.namespace_labels)), 1)
        return PodSetConstraints(
            pod_set,
            traits,
            affinity=pod_affinity.affinity_terms(spec, namespace, labels),
            limits=limits,
            required_node_labels=pod_affinity.required_node_labels(spec),
            ports=host_ports(spec),
        )

    def _existing_pods(self, workload: Workload, pod_set: PodSet) -> list[Pod]:
        """Return the pods of a single Pod's or a pod group's pod set, up to its count.

        Pods that are past the admission gate come first, and then the oldest, since those get the
        slots.
        """
        meta, owner = workload.meta, workload.meta.controller
        if owner and POD.is_kind_of(owner) and (pod := self.get(POD, (meta.namespace, owner.name))):
            return [pod]
        if meta.key not in self._groups:
            return []
        group = self._groups[meta.key].values()
        pods = sorted_in_turns(
            (pod for pod in yielding(group) if belongs_to_pod_set(pod, workload, pod_set.name)),
            key=lambda p: (names.ADMISSION_GATE in p.gates, p.meta.created_at, p.meta.name),
        )
        return pods[: pod_set.count]

    def _labels(
        self,
        workload: Workload,
        pod_set: PodSet,
        stateful_set: Unstructured | None,
        pods: Sequence[Pod],
    ) -> LabelValues:
        """Return the label values that the pod set's pods have or will have."""
        template = dig(stateful_set.body, "spec", "template") if stateful_set else pod_set.template
        stated = [dig(template, "metadata", "labels") or {}]
        if pods and not _is_from_serving_template(workload):
            stated = [pod.meta.labels for pod in pods]
        return {**controller_labels(workload, pod_set, self._settings), **label_values(stated)}


def _is_from_serving_template(workload: Workload) -> bool:
    """Return whether the Workload's pods are made from its template, even though they exist."""
    return any(
        owner.kind in ("StatefulSet", "LeaderWorkerSet")
        for owner in workload.meta.owners_other_than_pods
    )


def _claims_of_every_pod(
    workload: Workload, pod_set: PodSet, pods: Sequence[Pod]
) -> tuple[str, ...]:
    """Return the claims that all pods of the set mount, as far as that is known.

    The template of a pod group is only one of its pods, whose claims the others need not have.
    """
    if not pods or _is_from_serving_template(workload):
        return claim_names(pod_set.scheduling_spec)
    if len(pods) < workload.count_after_reclaim(pod_set):
        return ()
    return tuple([name for name in pods[0].claims if all(name in p.claims for p in pods)])


@lru_cache(maxsize=1024)
def has_inter_pod_rules(pod_set: PodSet) -> bool:
    """Return whether the pods use host ports, pod affinity, anti-affinity or spread constraints.

    A malformed template counts as having them, so that it is read in full and reported.
    """
    try:
        spec = pod_set.scheduling_spec
        among_pods = (dig(spec, "affinity", field) for field in ("podAffinity", "podAntiAffinity"))
        return bool(host_ports(spec) or spec.get("topologySpreadConstraints") or any(among_pods))
    except MALFORMED:
        return True
