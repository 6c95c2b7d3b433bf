"""Label selectors, node affinity and taints, as Kubernetes evaluates them."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from pykueue.api.objects import Obj

Labels: TypeAlias = Mapping[str, str]

_INTEGER = re.compile(r"[-+]?[0-9]{1,63}")


def selects(selector: Obj | None, labels: Labels) -> bool:
    """Return whether a label selector matches. None selects nothing, and `{}` everything."""
    return (
        selector is not None
        and has_labels(labels, selector.get("matchLabels") or {})
        and all(
            matches_requirement(rule, labels) for rule in selector.get("matchExpressions") or ()
        )
    )


def has_labels(labels: Labels, wanted: Labels) -> bool:
    return all(labels.get(key) == value for key, value in wanted.items())


def matches_requirement(requirement: Obj, labels: Labels) -> bool:
    """Return whether labels meet one entry of `matchExpressions` or `matchFields`."""
    value, listed = labels.get(requirement["key"]), requirement.get("values") or []
    match requirement["operator"]:
        case "In":
            return value in listed
        case "NotIn":
            return value not in listed
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" as operator if value is not None and len(listed) == 1:
            return _compares(value, operator, listed[0])
    return False


def _compares(left: str, operator: str, right: str) -> bool:
    """Evaluate Gt or Lt, on whole numbers only. Python's `int` alone would also read 1_000."""
    if not (_INTEGER.fullmatch(left) and _INTEGER.fullmatch(right)):
        return False
    return int(left) > int(right) if operator == "Gt" else int(left) < int(right)


def matches_node_terms(terms: Iterable[Obj], labels: Labels, node_name: str) -> bool:
    """Return whether a node meets any of a NodeSelector's terms. An empty term matches no node."""
    for term in terms:
        on_labels, on_fields = term.get("matchExpressions") or (), term.get("matchFields") or ()
        if (
            (on_labels or on_fields)
            and all(matches_requirement(rule, labels) for rule in on_labels)
            and all(matches_requirement(rule, {"metadata.name": node_name}) for rule in on_fields)
        ):
            return True
    return False


def tolerates(toleration: Obj, taint: Obj) -> bool:
    if toleration.get("effect") not in (None, "", taint.get("effect")):
        return False
    if toleration.get("key") not in (None, "", taint.get("key")):
        return False
    tolerated, value = toleration.get("value") or "", taint.get("value") or ""
    match toleration.get("operator") or "Equal":
        case "Exists":
            return True
        case "Equal":
            return value == tolerated
        case "Gt" | "Lt" as operator:
            return _compares(value, operator, tolerated)
    return False


def untolerated_taint(taints: Iterable[Obj], tolerations: Iterable[Obj]) -> Obj | None:
    """Return the first taint that keeps a pod with these tolerations off a node, or None."""
    tolerations = list(tolerations)
    for taint in taints:
        binding = taint.get("effect") in ("NoSchedule", "NoExecute")
        if binding and not any(tolerates(toleration, taint) for toleration in tolerations):
            return taint
    return None
