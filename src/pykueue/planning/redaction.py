"""Strips an object to what queueing reads. Text is dropped unless it is known to be needed."""

import re
from collections.abc import Collection
from typing import Any

import orjson

from pykueue.api import names
from pykueue.api.objects import Obj

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_METADATA = _words("""
    name generateName namespace uid generation labels finalizers ownerReferences creationTimestamp
    deletionTimestamp deletionGracePeriodSeconds
""")
_CONTAINER = _words("name image resources restartPolicy ports")
_POD_SPEC = _words("""
    affinity nodeName nodeSelector overhead priority priorityClassName resourceClaims resources
    restartPolicy runtimeClassName schedulingGates tolerations topologySpreadConstraints
""")
# Fields that are kept whole, and fields that go whatever their type, in other people's kinds.
_WHOLE = _words("""
    allocatable limits nodeAffinity nodeSelector overhead scheduling selector taints tolerations
""")
_NEVER = _words("""
    args command containerStatuses csi data env envFrom ephemeralContainerStatuses images
    initContainerStatuses stringData
""")
_NEEDED_TEXT = re.compile(
    r"name|kind|apiVersion|type|status|reason|phase|state|path|managedBy|priorityClass"
    r"|(?!.*[sS]ecret).*(Name|Mode|Policy|Indexes|Revision|Time|Status)"
)
_NEEDED_ANNOTATION = re.compile(
    r"(pykueue|kueue\.x-k8s\.io|leaderworkerset\.sigs\.k8s\.io)/.*"
    r"|batch\.kubernetes\.io/job-completion-index|kubernetes\.io/config\.mirror"
)


def redacted(obj: Obj, needed: Collection[str] = ()) -> Obj:
    """`needed` are the further field names that declared job kinds read."""
    result = {field: _part(obj, field, needed) for field in obj}
    result = {field: value for field, value in result.items() if value is not None}
    applied = (obj["metadata"].get("annotations") or {}).get(LAST_APPLIED)
    if applied and (earlier := _last_applied(applied, needed)):
        result["metadata"].setdefault("annotations", {})[LAST_APPLIED] = earlier
    return result


def _last_applied(text: str, needed: Collection[str]) -> str | None:
    """It says which fields the next `kubectl apply` removes."""
    try:
        return orjson.dumps(redacted(orjson.loads(text), needed)).decode()
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def _part(obj: Obj, field: str, needed: Collection[str]) -> Any:
    ours = obj["apiVersion"].startswith(f"{names.GROUP}/")
    if ours and obj["kind"] != "Workload" and field != "metadata":
        return obj[field]
    return _stripped(field, obj[field], needed, keeps_text=ours)


def _stripped(field: str, value: Any, needed: Collection[str], keeps_text: bool) -> Any:
    """None for a value that goes."""
    if field in _NEVER and not keeps_text:
        return None
    if field in _WHOLE or (isinstance(value, str) and keeps_text):
        return value
    if isinstance(value, str):
        return value if field in needed or _NEEDED_TEXT.fullmatch(field) else None
    if isinstance(value, list):
        items = (_stripped(field, item, needed, keeps_text) for item in value)
        return [item for item in items if item is not None]
    if not isinstance(value, dict):
        return value
    if field == "annotations":
        return {key: text for key, text in value.items() if _NEEDED_ANNOTATION.fullmatch(key)}
    if field == "metadata":
        notes = _stripped("annotations", value.get("annotations"), needed, False)
        return _only(value, _METADATA) | ({"annotations": notes} if notes else {})
    if "containers" in value:
        return _pod_spec(value)
    keeps_text = keeps_text and field != "template"
    parts = ((name, _stripped(name, each, needed, keeps_text)) for name, each in value.items())
    return {name: each for name, each in parts if each is not None}


def _pod_spec(spec: Obj) -> Obj:
    result = _only(spec, _POD_SPEC)
    for field in spec.keys() & {"containers", "initContainers"}:
        result[field] = [_only(each, _CONTAINER) for each in _objects(spec[field])]
    claims = [each for each in _objects(spec.get("volumes")) if "persistentVolumeClaim" in each]
    return result | ({"volumes": claims} if claims else {})


def _objects(value: Any) -> list[Obj]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _only(obj: Obj, fields: Collection[str]) -> Obj:
    return {name: value for name, value in obj.items() if name in fields and value is not None}
