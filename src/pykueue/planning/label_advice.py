"""Finds the labels and annotations of Kueue's that a manifest has where nothing reads them."""

from collections.abc import Iterator
from difflib import get_close_matches

from pykueue.api import names
from pykueue.api.objects import Obj, dig
from pykueue.integrations.topology import requests as topology
from pykueue.planning.applying import pod_templates

_LABELS = names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL, names.MAX_EXECUTION_TIME_LABEL
_POD_ANNOTATIONS = topology.REQUIRED, topology.PREFERRED, topology.UNCONSTRAINED
_ALIKE = 0.92  # Kueue's other keys are less alike than this, although they share a long prefix.


def misplaced_keys(manifest: Obj) -> Iterator[str]:
    """Yield a warning for each such key of a job or a serving object whose types are right."""
    labels, annotations = _marks(manifest)
    templates = [(path.lstrip("."), each) for path, each in pod_templates(manifest) if path]
    for key in (key for key in _LABELS if key not in labels):
        if key in annotations:
            yield f"{key} is an annotation here, and counts only in metadata.labels"
        for typo in get_close_matches(key, labels, n=1, cutoff=_ALIKE):
            yield f"the label {typo} has no effect. Did you mean {key}?"
        for path in [path for path, each in templates if key in _marks(each)[0]][:1]:
            yield (
                f"the label {key} is in {path}.metadata, where it can count only for single pods, "
                "which a plan does not follow. Put it in metadata.labels"
            )
    for key in _POD_ANNOTATIONS:
        on_pods = [_marks(each) for _, each in templates] or [(labels, annotations)]
        if any(key in present for _, present in on_pods):
            continue
        if key in labels or key in annotations or any(key in given for given, _ in on_pods):
            where = f"{templates[0][0]}." if templates else ""
            yield f"{key} counts only in {where}metadata.annotations"


def _marks(obj: Obj) -> tuple[Obj, Obj]:
    return dig(obj, "metadata", "labels") or {}, dig(obj, "metadata", "annotations") or {}
