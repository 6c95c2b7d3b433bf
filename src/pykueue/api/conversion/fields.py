"""Helpers that move fields, and keep in an annotation those that the other version lacks."""

import orjson

from pykueue.api.names import GROUP
from pykueue.api.objects import Obj, dig, ensure

V1BETA1_FIELDS = f"{GROUP}/v1beta1-fields"
V1BETA2_FIELDS = f"{GROUP}/v1beta2-fields"


def part(obj: Obj, *path: str) -> Obj:
    """Return the object at a path. If it is missing, return a blank one whose edits are lost."""
    found: Obj | None = dig(obj, *path)
    return {} if found is None else found


def rename(obj: Obj, old: str, new: str) -> None:
    """Rename a field in place, if the object has it."""
    if old in obj:
        obj[new] = obj.pop(old)


def take(obj: Obj, *fields: str) -> Obj:
    """Remove fields from an object, and return those that it had."""
    return {field: obj.pop(field) for field in fields if field in obj}


def stow(obj: Obj, annotation: str, fields: Obj) -> None:
    """Keep fields as JSON in an annotation. Without any, remove the annotation."""
    _remove(obj, annotation)
    if fields:
        text = orjson.dumps(fields, option=orjson.OPT_SORT_KEYS).decode()
        ensure(obj, "metadata", "annotations")[annotation] = text


def unstow(obj: Obj, annotation: str) -> Obj:
    """Remove an annotation, and return the fields that `stow` kept in it.

    Anyone can edit an annotation, so the caller checks what it gets. A garbled one raises
    ValueError on the way to storage, and is ignored on the way from it.
    """
    text = _remove(obj, annotation)
    try:
        fields = orjson.loads(text) if text else {}
    except orjson.JSONDecodeError:
        fields = None
    if isinstance(fields, dict):
        return fields
    if annotation == V1BETA2_FIELDS:
        raise ValueError(f"the annotation {annotation} must be left as it was read, or removed")
    return {}  # a stored object must stay readable


def require_v1beta2(kind: str, fields: Obj) -> None:
    """Raise ValueError unless fields from the annotation are valid in v1beta2.

    The API server checks a write against the schema of v1beta1, which does not see these fields.
    """
    from pydantic import ValidationError  # few objects need the models

    from pykueue.api.models import model_for

    try:
        model_for(kind, "v1beta2").model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(map(str, first["loc"]))
        raise ValueError(f"in the annotation {V1BETA2_FIELDS}, {path}: {first['msg']}") from None


def _remove(obj: Obj, annotation: str) -> str | None:
    annotations = part(obj, "metadata", "annotations")
    text: str | None = annotations.pop(annotation, None)
    if text is not None and not annotations:
        del obj["metadata"]["annotations"]
    return text
