"""Server-side apply on a Workload's status: who owns which field, and what an apply removes."""

from tests.simulator import raw

# The lists that merge entry by entry, and the fields that identify an entry.
_KEYS = {
    "conditions": ("type",),
    "admissionChecks": ("name",),
    "reclaimablePods": ("name",),
    "resourceRequests": ("name",),
    "podSetAssignments": ("name",),
    "evictions": ("reason", "underlyingCause"),
}
_CONTAINER = object()


class FieldOwners:
    """An immutable map from each field manager to its share of a status.

    A share is a set of paths. To save time it stays the applied status until paths are needed.
    """

    def __init__(self, shares=None):
        self._shares = {who: share for who, share in (shares or {}).items() if share}

    def managed_fields(self):
        """Return `metadata.managedFields`, down to the top-level fields of the status."""
        return [
            {
                "manager": manager,
                "operation": operation,
                "fieldsV1": {"f:status": {f"f:{field}": {} for field in sorted(_fields(share))}},
            }
            for (manager, operation), share in sorted(self._shares.items())
        ]

    def same(self, other, worth_comparing):
        if not worth_comparing or self._shares.keys() != other._shares.keys():
            return False
        return all(_paths(self._shares[who]) == _paths(other._shares[who]) for who in self._shares)

    def apply(self, status, applied, manager):
        """Return the status after a forced apply, and its new owners."""
        me = manager, "Apply"
        before = self._shares.get(me, {})
        others = {who: share for who, share in self._shares.items() if who != me}
        touched = {*applied, *_fields(before)}
        if all(touched.isdisjoint(_fields(share)) for share in others.values()):
            kept = {field: value for field, value in status.items() if field not in touched}
            return kept | applied, FieldOwners(others | {me: applied})
        old, wanted = _flatten(status), _flatten(applied)
        taken = {path for path, value in wanted.items() if old.get(path, value) != value}
        others = {who: _paths(share) - taken for who, share in others.items()}
        owned_by_others = _with_parents(set().union(*others.values()))
        dropped = _with_parents(_paths(before)) - wanted.keys() - owned_by_others
        result = _pruned(_merged(status, applied), (), dropped)
        left = _flatten(result).keys()
        others = {who: share & left for who, share in others.items()}
        return result, FieldOwners(others | {me: applied})

    def patch(self, status, change, manager):
        """Return the status after a merge patch, and its new owners.

        A patch takes each field that it changes from that field's owners.
        """
        result = raw.patched(status, change)
        old, new = _flatten(status), _flatten(result)
        changed = {path for path, value in new.items() if path not in old or old[path] != value}
        shares = {
            who: (_paths(share) & new.keys()) - changed for who, share in self._shares.items()
        }
        me = manager, "Update"
        return result, FieldOwners(shares | {me: shares.get(me, set()) | changed})


def _fields(share):
    return share.keys() if type(share) is dict else {path[0] for path in share}


def _paths(share):
    """An apply owns leaves and list entries, but not the fields that merely contain them."""
    if type(share) is not dict:
        return share
    flat = _flatten(share)
    return {path for path in flat if flat[path] is not _CONTAINER or type(path[-1]) is tuple}


def _with_parents(paths):
    """Owning part of a field keeps that field, but owning part of a list entry does not."""
    parents = (path[:end] for path in paths for end in range(1, len(path)))
    return paths | {parent for parent in parents if type(parent[-1]) is str}


def _children(value, path):
    if type(value) is dict:
        return value
    if type(value) is list and (keys := _KEYS.get(path[-1])):
        return {tuple(entry[key] for key in keys): entry for entry in value}
    return None


def _like(value, children):
    return children if type(value) is dict else list(children.values())


def _flatten(value, path=(), flat=None):
    flat = {} if flat is None else flat
    for step, child in _children(value, path).items():
        place = (*path, step)
        if type(child) is dict or (type(child) is list and step in _KEYS):
            flat[place] = _CONTAINER
            _flatten(child, place, flat)
        else:
            flat[place] = child
    return flat


def _merged(value, applied, path=()):
    old, new = _children(value, path), _children(applied, path)
    if old is None or new is None:
        return applied
    merged = {step: _merged(old.get(step), child, (*path, step)) for step, child in new.items()}
    return _like(applied, old | merged)


def _pruned(value, path, dropped):
    children = _children(value, path)
    if children is None:
        return value
    kept = (step for step in children if (*path, step) not in dropped)
    return _like(value, {step: _pruned(children[step], (*path, step), dropped) for step in kept})
