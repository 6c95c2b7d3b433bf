"""Looks up what the API server adds to a new pod's resources."""

from pykueue.api.kinds import LIMIT_RANGE, RUNTIME_CLASS
from pykueue.api.objects import Obj, dig
from pykueue.core.view import Index, View

_LIMIT_RANGES_BY_NAMESPACE = Index(LIMIT_RANGE, lambda limits: [limits.meta.namespace])


def limit_items(namespace: str, view: View) -> list[Obj]:
    """Return the `spec.limits` entries of a namespace's LimitRanges, ordered by name."""
    ranges = sorted(view.find(_LIMIT_RANGES_BY_NAMESPACE, namespace), key=lambda r: r.meta.name)
    return [item for each in ranges for item in dig(each.body, "spec", "limits") or ()]


def class_overhead(runtime_class: str, view: View) -> Obj | None:
    """Return the overhead of the RuntimeClass of this name, if it exists and has one."""
    found = view.get(RUNTIME_CLASS, ("", runtime_class))
    overhead: Obj | None = dig(found.body, "overhead", "podFixed") if found else None
    return overhead
