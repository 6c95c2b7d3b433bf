"""The annotation that makes the Workloads of a WorkloadPriorityClass non-preemptible."""

from collections.abc import Iterator, Mapping

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.kinds import WORKLOAD_PRIORITY_CLASS
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import PriorityClassRef
from pykueue.api.syntax import quoted


def is_non_preemptible(priority_class: Unstructured | None) -> bool:
    """Say whether a WorkloadPriorityClass exists, and is not preemptible.

    A bad value counts as "false". Its author has most likely meant that, and a wait can be undone
    where a preemption cannot.
    """
    annotations = priority_class.meta.annotations if priority_class else {}
    return annotations.get(names.PREEMPTIBLE_ANNOTATION, "true") != "true"


def class_name(ref: PriorityClassRef | None) -> str:
    """Return the name in a reference to a WorkloadPriorityClass, and "" for any other."""
    return ref.name if ref and ref.kind == WORKLOAD_PRIORITY_CLASS.name else ""


def preemptible_faults(annotations: Mapping[str, str]) -> Iterator[Fault]:
    """Check the annotations of a WorkloadPriorityClass."""
    key = names.PREEMPTIBLE_ANNOTATION
    if (value := annotations.get(key, "true")) not in ("true", "false"):
        yield Fault(
            f"metadata.annotations[{key}]",
            f'{quoted(value)} is neither "true" nor "false". Write "false" for work that is never '
            "preempted and never borrows, or remove the annotation.",
        )
