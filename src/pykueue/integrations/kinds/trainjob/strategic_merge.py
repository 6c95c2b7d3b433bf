"""Kubernetes' strategic merge patch, for the fields of a Job's template that Trainer patches.

Maps are merged. A list is replaced, unless its entries have a merge key:

    >>> old = {"env": [{"name": "A", "value": "1"}], "tolerations": [{"key": "gpu"}]}
    >>> strategically_merged(old, {"env": [{"name": "B"}], "tolerations": [{"key": "spot"}]})
    {'env': [{'name': 'B'}, {'name': 'A', 'value': '1'}], 'tolerations': [{'key': 'spot'}]}

Trainer decodes a patch into Go types first, so a patch has no directives, and a null or an empty
list in it changes nothing.
"""

from pykueue.api.objects import Obj

_MERGE_KEYS = {
    "containers": "name",
    "env": "name",
    "imagePullSecrets": "name",
    "initContainers": "name",
    "schedulingGates": "name",
    "volumeMounts": "mountPath",
    "volumes": "name",
}


def strategically_merged(obj: Obj, patch: Obj) -> Obj:
    """Return an object after a patch. Untouched parts are shared with the original."""
    result = dict(obj)
    for field, value in patch.items():
        if value is None or value == []:
            continue
        if isinstance(value, dict):
            result[field] = strategically_merged(obj.get(field) or {}, value)
        elif isinstance(value, list) and field in _MERGE_KEYS:
            result[field] = _merged_list(obj.get(field) or [], value, _MERGE_KEYS[field])
        else:
            result[field] = value
    return result


def _merged_list(entries: list[Obj], patches: list[Obj], key: str) -> list[Obj]:
    """Merge two lists by a key, in Kubernetes' order, which matters for init containers.

    The patched entries come in the patch's order. Each other entry goes before the first patched
    one that it stood before.
    """
    positions = {entry.get(key): index for index, entry in enumerate(entries)}
    patched = {patch.get(key) for patch in patches}
    others = [(index, each) for index, each in enumerate(entries) if each.get(key) not in patched]
    result = []
    for patch in patches:
        position = positions.get(patch.get(key), -1)
        while others and others[0][0] < position:
            result.append(others.pop(0)[1])
        result.append(strategically_merged(entries[position] if position >= 0 else {}, patch))
    return result + [entry for _, entry in others]
