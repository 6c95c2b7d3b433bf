"""Reads required pod affinity, anti-affinity and spread constraints from a pod spec.

The problem. Topology-aware scheduling pins each pod to a domain before kube-scheduler sees it. If
the pin breaks one of these rules, the pod can never be scheduled. So the rules must be applied at
admission, when most pods do not exist yet and their exact labels are unknown.

The approach. Terms are matched against pod sets, and not against pods. A pod set's labels are
`LabelValues`: for each key, every value that one of its pods has or will have. A term selects the
pod set if each of its requirements may match one of those values. `PodTraits` is all that the rules
of other pods need to know of a pod set, and is stored with its node usage.

Example. The pods of an indexed Job, whose template has the label `app: train`:

    app                      {"train"}
    job-name                 {"my-job"}          added by the Job controller
    job-completion-index     {DIFFERS_PER_POD}   matches any value that a term asks for

An anti-affinity term for `app: train` with the hostname as its topology key selects this pod set
itself, which so gets at most one pod on each node.

The pods of one set are placed alike, so the match errs towards selecting: anti-affinity to some
pods of a set keeps all of them away. Preferred rules never make a pod unschedulable, and are
ignored.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from pykueue.api import names
from pykueue.api.objects import Obj, dig
from pykueue.api.records.cluster import Pod
from pykueue.api.selectors import Labels

# Stands for a value such as an index. No real label value has this character.
DIFFERS_PER_POD = "*"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

LabelValues: TypeAlias = Mapping[str, frozenset[str | None]]
"""The values that a pod set's pods have for each label. None means that some pod lacks it."""
NamespaceLabels: TypeAlias = Callable[[str], Labels]

_ABSENT: frozenset[str | None] = frozenset([None])


class LabelRequirement(NamedTuple):
    """One requirement of a label selector. An entry of `matchLabels` becomes an "In"."""

    key: str
    operator: str
    values: frozenset[str | None]

    def may_match(self, labels: LabelValues) -> bool:
        """Return whether some pod with these label values may meet the requirement."""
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
    """A required term of podAffinity or podAntiAffinity."""

    # A node label, whose values are the term's domains. It need not be a level of the Topology.
    topology_key: str
    requirements: tuple[LabelRequirement, ...]
    namespaces: frozenset[str]
    # The term's `namespaceSelector`, which adds to `namespaces`. An empty one selects them all.
    namespace_requirements: tuple[LabelRequirement, ...] | None = None

    def selects(self, other: "PodTraits", labels_of: NamespaceLabels) -> bool:
        """Return whether the term may select one of the other pod set's pods."""
        if other.namespace not in self.namespaces and not (
            self.namespace_requirements is not None
            and _may_match(self.namespace_requirements, label_values([labels_of(other.namespace)]))
        ):
            return False
        return _may_match(self.requirements, dict(other.labels))


class PodTraits(NamedTuple):
    """What the terms of other pods see of a pod set, and which pods the set keeps away."""

    namespace: str
    # The Workload's name, as its pods have it. This and `pod_set` are empty for a non-TAS pod.
    workload: str
    pod_set: str
    # The items of its `LabelValues`, in a form that can be hashed.
    labels: frozenset[tuple[str, frozenset[str | None]]]
    anti_affinity: tuple[AffinityTerm, ...]

    def is_same_workload(self, other: "PodTraits") -> bool:
        """Return whether both pod sets belong to one Workload."""
        return (
            bool(self.workload)
            and self.workload == other.workload
            and self.namespace == other.namespace
        )

    def anti_affinity_keys(self, other: "PodTraits", labels_of: NamespaceLabels) -> set[str]:
        """Return the node labels in whose domains the two pod sets may not meet.

        A term of either one is enough.
        """
        ours = {term.topology_key for term in self.anti_affinity if term.selects(other, labels_of)}
        return ours | {
            term.topology_key for term in other.anti_affinity if term.selects(self, labels_of)
        }


def label_values(pods: Iterable[Labels]) -> dict[str, frozenset[str | None]]:
    """Merge the labels of some pods into the values that they have for each key."""
    pods = list(pods)
    keys = {key for labels in pods for key in labels}
    return {key: frozenset([labels.get(key) for labels in pods]) for key in keys}


def anti_affinity_terms(spec: Obj, namespace: str, labels: LabelValues) -> tuple[AffinityTerm, ...]:
    """Return the required anti-affinity terms of a pod spec whose pods have these labels."""
    terms = dig(spec, "affinity", "podAntiAffinity", _REQUIRED) or ()
    return tuple(
        [
            _read_term(term, namespace, labels)
            for term in terms
            if term.get("labelSelector") is not None
        ]
    )


def affinity_terms(spec: Obj, namespace: str, labels: LabelValues) -> tuple[AffinityTerm, ...]:
    """Return the required affinity terms of a pod spec whose pods have these labels.

    A term is left to kube-scheduler if its `matchLabelKeys` link each pod to only some of its set.
    """
    return tuple(
        _read_term(term, namespace, labels)
        for term in dig(spec, "affinity", "podAffinity", _REQUIRED) or ()
        if term.get("labelSelector") is not None
        and not any(_varies(labels.get(key, _ABSENT)) for key in term.get("matchLabelKeys") or ())
    )


def spread_limits(spec: Obj, namespace: str, labels: LabelValues) -> dict[str, int]:
    """Return, by node label, how many pods of the set one domain is sure to accept.

    kube-scheduler measures skew only among the nodes that a pod's selector allows, and a pinned pod
    allows one. So a spread constraint limits such a pod only if it says to ignore the selector, or
    has a `minDomains` above 1.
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
    """Return the topology keys that kube-scheduler requires a node to have as labels."""
    requirements = (
        *_hard_spread_constraints(spec),
        *(dig(spec, "affinity", "podAffinity", _REQUIRED) or ()),
    )
    return tuple(sorted({str(rule["topologyKey"]) for rule in requirements}))


def non_tas_pod_traits(pod: Pod) -> PodTraits | None:
    """Return the traits of a pod that has no slot, or None unless it has required anti-affinity.

    Only a pod that bears one of pykueue's labels, annotations or gates has `placement` in its
    record, so the result for any other pod is None too.
    """
    if not dig(pod.placement.get("affinity"), "podAntiAffinity", _REQUIRED):
        return None
    namespace, labels = pod.meta.namespace, label_values([pod.meta.labels])
    terms = anti_affinity_terms(dict(pod.placement), namespace, labels)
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
    """Return whether the pods of a set differ in a label."""
    return len(values) > 1 or DIFFERS_PER_POD in values
