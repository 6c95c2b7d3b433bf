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

EACH_ITS_OWN = "*"  # in place of a value such as an index; no real value has this character
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

LabelValues: TypeAlias = Mapping[str, frozenset[str | None]]
"""None among a label's values means that some pod lacks the label."""
NamespaceLabels: TypeAlias = Callable[[str], Labels]

_ABSENT: frozenset[str | None] = frozenset([None])


class Rule(NamedTuple):
    key: str
    operator: str
    values: frozenset[str | None]

    def may_match(self, labels: LabelValues) -> bool:
        found = labels.get(self.key, _ABSENT)
        match self.operator:
            case "In":
                is_open = EACH_ITS_OWN in found or EACH_ITS_OWN in self.values
                return found != _ABSENT if is_open else not found.isdisjoint(self.values)
            case "NotIn":
                return not found <= self.values
            case "Exists":
                return found != _ABSENT
        return None in found


class Term(NamedTuple):
    key: str  # of a node label, whose values are the term's domains
    rules: tuple[Rule, ...]
    namespaces: frozenset[str]
    namespace_rules: tuple[Rule, ...] | None = None

    def selects(self, other: "Traits", labels_of: NamespaceLabels) -> bool:
        if other.namespace not in self.namespaces and not (
            self.namespace_rules is not None
            and _may_match(self.namespace_rules, values_of([labels_of(other.namespace)]))
        ):
            return False
        return _may_match(self.rules, dict(other.labels))


class Traits(NamedTuple):
    """What other pods' terms see of a pod set, and which pods it keeps away."""

    namespace: str
    workload: str
    pod_set: str
    labels: frozenset[tuple[str, frozenset[str | None]]]
    avoids: tuple[Term, ...]

    def is_beside(self, other: "Traits") -> bool:
        """They are of one Workload."""
        return bool(self.workload) and self[:2] == other[:2]

    def keys_between(self, other: "Traits", labels_of: NamespaceLabels) -> set[str]:
        """The node labels in whose domains the two may not meet. Either one's term is enough."""
        ours = {term.key for term in self.avoids if term.selects(other, labels_of)}
        return ours | {term.key for term in other.avoids if term.selects(self, labels_of)}


def values_of(pods: Iterable[Labels]) -> dict[str, frozenset[str | None]]:
    pods = list(pods)
    keys = {key for labels in pods for key in labels}
    return {key: frozenset([labels.get(key) for labels in pods]) for key in keys}


def avoided(spec: Obj, namespace: str, labels: LabelValues) -> tuple[Term, ...]:
    terms = dig(spec, "affinity", "podAntiAffinity", _REQUIRED) or ()
    return tuple([_term(t, namespace, labels) for t in terms if t.get("labelSelector") is not None])


def sought(spec: Obj, namespace: str, labels: LabelValues) -> tuple[Term, ...]:
    """A term that ties each pod only to some of its set is left to kube-scheduler."""
    return tuple(
        _term(term, namespace, labels)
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
    for rule in _binding_spreads(spec):
        looks_further = rule.get("nodeAffinityPolicy") == "Ignore"
        binds = looks_further or (rule.get("minDomains") or 1) > 1
        selects = rule.get("labelSelector") is not None
        if binds and selects and _may_match(_term(rule, namespace, labels).rules, labels):
            key = rule["topologyKey"] if looks_further else names.HOSTNAME_LABEL
            most = max(1, rule["maxSkew"])
            limits[key] = min(most, limits.get(key, most))
    return limits


def needed_keys(spec: Obj) -> tuple[str, ...]:
    """The labels without which a node is refused."""
    rules = *_binding_spreads(spec), *(dig(spec, "affinity", "podAffinity", _REQUIRED) or ())
    return tuple(sorted({str(rule["topologyKey"]) for rule in rules}))


def traits_of_pod(pod: Pod) -> Traits | None:
    """For a pod without a place. Only one that keeps others away is worth keeping track of."""
    if not pod.body or not dig(pod.body, "spec", "affinity", "podAntiAffinity", _REQUIRED):
        return None
    namespace, labels = pod.meta.namespace, values_of([pod.meta.labels])
    terms = avoided(pod.body["spec"], namespace, labels)
    return Traits(namespace, "", "", frozenset(labels.items()), terms)


def _binding_spreads(spec: Obj) -> list[Obj]:
    rules = spec.get("topologySpreadConstraints") or ()
    return [rule for rule in rules if rule.get("whenUnsatisfiable") == "DoNotSchedule"]


def _term(term: Obj, namespace: str, labels: LabelValues) -> Term:
    rules = list(_rules(term["labelSelector"]))
    # The API server adds these to the selector when it makes the pod.
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        keys = (key for key in term.get(field) or () if key in labels)
        rules += (Rule(key, operator, labels[key] - _ABSENT) for key in keys)
    listed, selector = term.get("namespaces") or (), term.get("namespaceSelector")
    key = str(term["topologyKey"])
    if selector is None:
        return Term(key, tuple(rules), frozenset(listed or [namespace]))
    return Term(key, tuple(rules), frozenset(listed), _rules(selector))


def _rules(selector: Obj) -> tuple[Rule, ...]:
    equal = (selector.get("matchLabels") or {}).items()
    return (
        *(Rule(key, "In", frozenset([value])) for key, value in equal),
        *(
            Rule(str(each["key"]), str(each["operator"]), frozenset(each.get("values") or ()))
            for each in selector.get("matchExpressions") or ()
        ),
    )


def _may_match(rules: Iterable[Rule], labels: LabelValues) -> bool:
    return all(rule.may_match(labels) for rule in rules)


def _varies(values: frozenset[str | None]) -> bool:
    return len(values) > 1 or EACH_ITS_OWN in values
