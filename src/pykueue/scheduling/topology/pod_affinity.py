"""Required affinity and anti-affinity between pods, and spread constraints, read from a pod spec.

The pods of one set are placed alike, but their labels may differ. So a set has all the values
that any of its pods has for a label, and a term selects the set if it may select one of them.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from pykueue.api import names
from pykueue.api.objects import Obj, dig
from pykueue.api.records.cluster import Pod
from pykueue.api.selectors import Labels

DIFFERS_PER_POD = "*"  # in place of a value such as an index; no real value has this character
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

LabelValues: TypeAlias = Mapping[str, frozenset[str | None]]
"""None among a label's values means that some pod lacks the label."""
NamespaceLabels: TypeAlias = Callable[[str], Labels]

_ABSENT: frozenset[str | None] = frozenset([None])


class LabelRequirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str | None]

    def may_match(self, labels: LabelValues) -> bool:
        found = labels.get(self.key, _ABSENT)
        match self.operator:
            case "In":
                is_open = DIFFERS_PER_POD in found or DIFFERS_PER_POD in self.values
                return found != _ABSENT if is_open else not found.isdisjoint(self.values)
            case "NotIn":
                return not found <= self.values
            case "Exists":
                return found != _ABSENT
        return None in found  # DoesNotExist


class AffinityTerm(NamedTuple):
    topology_key: str  # of a node label, whose values are the term's domains
    requirements: tuple[LabelRequirement, ...]
    namespaces: frozenset[str]
    namespace_requirements: tuple[LabelRequirement, ...] | None = None

    def selects(self, other: "PodTraits", labels_of: NamespaceLabels) -> bool:
        if other.namespace not in self.namespaces and not (
            self.namespace_requirements is not None
            and _may_match(self.namespace_requirements, label_values([labels_of(other.namespace)]))
        ):
            return False
        return _may_match(self.requirements, dict(other.labels))


class PodTraits(NamedTuple):
    """What other pods' terms see of a pod set, and which pods it keeps away."""

    namespace: str
    workload: str
    pod_set: str
    labels: frozenset[tuple[str, frozenset[str | None]]]
    anti_affinity: tuple[AffinityTerm, ...]

    def is_same_workload(self, other: "PodTraits") -> bool:
        """They are of one Workload."""
        return (
            bool(self.workload)
            and self.workload == other.workload
            and self.namespace == other.namespace
        )

    def anti_affinity_keys(self, other: "PodTraits", labels_of: NamespaceLabels) -> set[str]:
        """The node labels in whose domains the two may not meet. Either one's term is enough."""
        ours = {term.topology_key for term in self.anti_affinity if term.selects(other, labels_of)}
        return ours | {
            term.topology_key for term in other.anti_affinity if term.selects(self, labels_of)
        }


def label_values(pods: Iterable[Labels]) -> dict[str, frozenset[str | None]]:
    pods = list(pods)
    keys = {key for labels in pods for key in labels}
    return {key: frozenset([labels.get(key) for labels in pods]) for key in keys}


def anti_affinity_terms(spec: Obj, namespace: str, labels: LabelValues) -> tuple[AffinityTerm, ...]:
    terms = dig(spec, "affinity", "podAntiAffinity", _REQUIRED) or ()
    return tuple(
        [
            _read_term(term, namespace, labels)
            for term in terms
            if term.get("labelSelector") is not None
        ]
    )


def affinity_terms(spec: Obj, namespace: str, labels: LabelValues) -> tuple[AffinityTerm, ...]:
    """A term that ties each pod only to some of its set is left to kube-scheduler."""
    return tuple(
        _read_term(term, namespace, labels)
        for term in dig(spec, "affinity", "podAffinity", _REQUIRED) or ()
        if term.get("labelSelector") is not None
        and not any(_varies(labels.get(key, _ABSENT)) for key in term.get("matchLabelKeys") or ())
    )


def spread_limits(spec: Obj, namespace: str, labels: LabelValues) -> dict[str, int]:
    """By node label, how many pods of the set one domain can be sure to accept.

    kube-scheduler measures skew only among the nodes that a pod's selector allows, and a pinned
    pod allows one. So a constraint binds it only if it says to look further, or wants more domains.
    """
    limits: dict[str, int] = {}
    for rule in _hard_spread_constraints(spec):
        looks_further = rule.get("nodeAffinityPolicy") == "Ignore"
        binds = looks_further or (rule.get("minDomains") or 1) > 1
        selects = rule.get("labelSelector") is not None
        if (
            binds
            and selects
            and _may_match(_read_term(rule, namespace, labels).requirements, labels)
        ):
            key = rule["topologyKey"] if looks_further else names.HOSTNAME_LABEL
            max_pods = max(1, rule["maxSkew"])
            limits[key] = min(max_pods, limits.get(key, max_pods))
    return limits


def required_node_labels(spec: Obj) -> tuple[str, ...]:
    """The labels without which a node is refused."""
    requirements = (
        *_hard_spread_constraints(spec),
        *(dig(spec, "affinity", "podAffinity", _REQUIRED) or ()),
    )
    return tuple(sorted({str(rule["topologyKey"]) for rule in requirements}))


def non_tas_pod_traits(pod: Pod) -> PodTraits | None:
    """For a pod without a place. Only one that keeps others away is worth keeping track of."""
    if not pod.body or not dig(pod.body, "spec", "affinity", "podAntiAffinity", _REQUIRED):
        return None
    namespace, labels = pod.meta.namespace, label_values([pod.meta.labels])
    terms = anti_affinity_terms(pod.body["spec"], namespace, labels)
    return PodTraits(
        namespace, workload="", pod_set="", labels=frozenset(labels.items()), anti_affinity=terms
    )


def _hard_spread_constraints(spec: Obj) -> list[Obj]:
    requirements = spec.get("topologySpreadConstraints") or ()
    return [rule for rule in requirements if rule.get("whenUnsatisfiable") == "DoNotSchedule"]


def _read_term(term: Obj, namespace: str, labels: LabelValues) -> AffinityTerm:
    requirements = list(_read_selector(term["labelSelector"]))
    # The API server adds these to the selector when it makes the pod.
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        keys = (key for key in term.get(field) or () if key in labels)
        requirements += (LabelRequirement(key, operator, labels[key] - _ABSENT) for key in keys)
    listed, selector = term.get("namespaces") or (), term.get("namespaceSelector")
    key = str(term["topologyKey"])
    if selector is None:
        return AffinityTerm(key, tuple(requirements), frozenset(listed or [namespace]))
    return AffinityTerm(key, tuple(requirements), frozenset(listed), _read_selector(selector))


def _read_selector(selector: Obj) -> tuple[LabelRequirement, ...]:
    equal = (selector.get("matchLabels") or {}).items()
    return (
        *(LabelRequirement(key, "In", frozenset([value])) for key, value in equal),
        *(
            LabelRequirement(
                str(expression["key"]),
                str(expression["operator"]),
                frozenset(expression.get("values") or ()),
            )
            for expression in selector.get("matchExpressions") or ()
        ),
    )


def _may_match(requirements: Iterable[LabelRequirement], labels: LabelValues) -> bool:
    return all(rule.may_match(labels) for rule in requirements)


def _varies(values: frozenset[str | None]) -> bool:
    return len(values) > 1 or DIFFERS_PER_POD in values
