"""Finds the annotations that look like pykueue's and have no effect where they are.

The API server accepts any annotation, so a misspelt one, or one on the wrong kind, would be ignored
without a word. These are warnings and no faults, since a later release may know the name.
"""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice

from pykueue.api import names
from pykueue.api.kinds import CLUSTER_QUEUE, WORKLOAD, WORKLOAD_PRIORITY_CLASS
from pykueue.api.objects import Obj, dig
from pykueue.api.preemptible import preemptible_faults
from pykueue.api.provisioning import LONGEST_PARAMETER, PARAMETER_PREFIX
from pykueue.api.queue_annotations import QueueAnnotations
from pykueue.api.records.meta import Meta
from pykueue.api.selectors import Labels
from pykueue.api.syntax import escaped

_PREFIX = "pykueue/"
_MAX_REPORTED = 10  # for one object
_ALIKE = 0.75
# The kind on which each setting counts.
_SETTINGS = {
    names.RESERVE_AFTER_ANNOTATION: CLUSTER_QUEUE.name,
    names.ORDER_ANNOTATION: CLUSTER_QUEUE.name,
    names.DEFAULT_TIME_LIMIT_ANNOTATION: CLUSTER_QUEUE.name,
    names.MIN_RUN_TIME_ANNOTATION: CLUSTER_QUEUE.name,
    names.PREEMPTIBLE_ANNOTATION: WORKLOAD_PRIORITY_CLASS.name,
    names.SERVING_ANNOTATION: WORKLOAD.name,
}
_OF_JOBS = (names.PAUSED_ANNOTATION, names.RESUME_ANNOTATION, names.ON_LIMIT_ANNOTATION)
# What the manager writes on jobs and Workloads. Some of these keys get a suffix.
_OF_THE_MANAGER = (
    "pykueue/added-at-start",  # It is not in `names`, since a snapshot must not keep its text.
    names.DEACTIVATED_ANNOTATION,
    names.DEFAULTED_LIMIT_ANNOTATION,
    names.EXTENDED_LIMIT_ANNOTATION,
    names.FIRST_CREATED_ANNOTATION,
    names.GRANTED_LIMIT_ANNOTATION,
    names.MOVED_SELECTOR_ANNOTATION,
    names.RECLAIMABLE_ANNOTATION,
    names.RERUN_ANNOTATION,
    names.RESUMABLE_ANNOTATION,
    names.SUSPENDED_WITH_OWNER_ANNOTATION,
    names.UNANSWERED_ANNOTATION,
)
_KINDS_WITHOUT_WORK = (
    "AdmissionCheck",
    "ClusterQueue",
    "Cohort",
    "LocalQueue",
    "Namespace",
    "ResourceFlavor",
    "Topology",
    "WorkloadPriorityClass",
)


def stray_key_warnings(obj: Obj, old: Obj | None) -> list[str]:
    """Return a warning for each key without effect that a request adds or changes."""
    labels, annotations = (
        {
            key: value
            for key, value in (dig(obj, "metadata", field) or {}).items()
            if value != dig(old, "metadata", field, key)
        }
        for field in ("labels", "annotations")
    )
    return list(islice(_stray_keys(obj.get("kind") or "", labels, annotations), _MAX_REPORTED))


def ignored_settings(kind: str, meta: Meta) -> list[str]:
    """Return a sentence for each setting of a stored object that is bad or has no effect."""
    is_queue = kind == CLUSTER_QUEUE.name
    faults = QueueAnnotations.parse(meta.annotations).faults if is_queue else ()
    stray = islice(_stray_keys(kind, meta.labels, meta.annotations), _MAX_REPORTED)
    found = [f"{fault.field} is ignored: {fault.message}" for fault in faults]
    if kind == WORKLOAD_PRIORITY_CLASS.name:
        faults = tuple(preemptible_faults(meta.annotations))
        found += (f"{fault.field} counts as false: {fault.message}" for fault in faults)
    return [*found, *stray]


def _stray_keys(kind: str, labels: Labels, annotations: Labels) -> Iterator[str]:
    for key in sorted(_SETTINGS.keys() & labels.keys()):
        yield f"The label {key} has no effect. Make it an annotation of a {_SETTINGS[key]}."
    for key in sorted(annotations):
        if remedy := _remedy(kind, key):
            yield f"The annotation {escaped(key)} has no effect{remedy}"
        elif key.startswith(PARAMETER_PREFIX) and len(annotations[key] or "") > LONGEST_PARAMETER:
            yield (
                f"The annotation {escaped(key)} is too long for a ProvisioningRequest, so this "
                f"would wait for ever. Shorten it to {LONGEST_PARAMETER} characters."
            )


def _remedy(kind: str, key: str) -> str | None:
    """Return the end of a warning about an annotation, or None if nothing is wrong with it."""
    is_job = kind not in (*_KINDS_WITHOUT_WORK, WORKLOAD.name)
    if key in _SETTINGS:
        return None if kind == _SETTINGS[key] else f" on this {kind}. {_where(key, is_job)}"
    if key in _OF_JOBS:
        return None if is_job else f" on this {kind}. Put it on a job."
    if key.startswith(_OF_THE_MANAGER) and kind not in _KINDS_WITHOUT_WORK:
        return None
    prefix, _, name = key.rpartition("/")
    if "pykueue" not in prefix:
        is_meant = "kueue" in prefix and _PREFIX + name in _SETTINGS
        return f". Did you mean {_PREFIX}{name}?" if is_meant else None
    known = [each.removeprefix(_PREFIX) for each in (*_SETTINGS, *_OF_JOBS)]
    if close := get_close_matches(name.lower(), known, n=1, cutoff=_ALIKE):
        return f". Did you mean {_PREFIX}{close[0]}?"
    usable = _OF_JOBS if is_job else [each for each in _SETTINGS if _SETTINGS[each] == kind]
    return f". Remove it, or use one of {', '.join(usable)}." if usable else ". Remove it."


def _where(key: str, is_job: bool) -> str:
    if is_job and key == names.DEFAULT_TIME_LIMIT_ANNOTATION:
        return f"Give a job its own limit with the label {names.MAX_EXECUTION_TIME_LABEL}."
    return f"Put it on a {_SETTINGS[key]}."
