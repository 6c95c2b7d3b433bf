"""The priority that a job's Workload gets."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.kinds import PRIORITY_CLASS, WORKLOAD_PRIORITY_CLASS, Kind
from pykueue.api.objects import Obj, dig
from pykueue.api.preemptible import is_non_preemptible
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.records.workload import PriorityClassRef, Workload
from pykueue.core.view import View

KINDS = (WORKLOAD_PRIORITY_CLASS, PRIORITY_CLASS)


class Priority(NamedTuple):
    """A priority value, and the class that it comes from, if any."""

    value: int = 0
    ref: PriorityClassRef | None = None
    is_non_preemptible: bool = False

    def given_to(self, workload: Workload) -> Workload:
        """Return the record of a Workload as it would be with this priority."""
        return workload._replace(priority=self.value, priority_class=self.ref)

    def to_spec(self) -> Obj:
        """Return the fields of a Workload's spec that state this priority."""
        ref = {"priorityClassRef": self.ref._asdict()} if self.ref else {}
        return {"priority": self.value} | ref


class MissingPriorityClass(NamedTuple):
    """The result of `resolve` for a class that does not exist, with a message for the user."""

    message: str


def resolve(meta: Meta, pod_specs: Iterable[Obj], view: View) -> Priority | MissingPriorityClass:
    """Return the priority for an object with this metadata and these pod specs.

    The WorkloadPriorityClass label decides, then the first pod spec that names a PriorityClass,
    then the cluster's default PriorityClass. Of several defaults the lowest wins.
    """
    if name := meta.labels.get(names.PRIORITY_CLASS_LABEL):
        return _from_class_name(WORKLOAD_PRIORITY_CLASS, name, view)
    for spec in pod_specs:
        if name := spec.get("priorityClassName"):
            return _from_class_name(PRIORITY_CLASS, name, view)
    defaults = [found for found in view.all(PRIORITY_CLASS) if found.body.get("globalDefault")]
    return min((of_class(PRIORITY_CLASS, found) for found in defaults), default=Priority())


def _from_class_name(
    kind: Kind[Unstructured], name: str, view: View
) -> Priority | MissingPriorityClass:
    found = view.get(kind, ("", name))
    if found is None:
        return MissingPriorityClass(
            f"{kind.name} {name} does not exist: create it, or name another"
        )
    return of_class(kind, found)


def of_class(kind: Kind[Unstructured], found: Unstructured) -> Priority:
    """Return the priority that a WorkloadPriorityClass or a PriorityClass gives."""
    ref = PriorityClassRef(kind.group, kind.name, found.meta.name)
    is_protected = kind is WORKLOAD_PRIORITY_CLASS and is_non_preemptible(found)
    return Priority(found.body.get("value", 0), ref, is_protected)


def gains_protection(old_class: str, new_class: str, view: View) -> bool:
    """Say whether a change of WorkloadPriorityClass would make a Workload non-preemptible.

    That must wait for its next admission, or a borrower could keep its lender's quota for good.
    """
    old, new = (view.get(WORKLOAD_PRIORITY_CLASS, ("", each)) for each in (old_class, new_class))
    return is_non_preemptible(new) and not is_non_preemptible(old)


def protection_faults(field: str, old_class: str, new_class: str, view: View) -> Iterator[Fault]:
    """Check a change of the WorkloadPriorityClass of work that has quota."""
    if gains_protection(old_class, new_class, view):
        yield Fault(
            field,
            f"cannot change to {new_class} while it runs, since that class is not preemptible and "
            "must be admitted without borrowing: stop it first",
        )


def workload_class_faults(obj: Obj, old: Obj | None, view: View) -> Iterator[Fault]:
    """Check an edit of a Workload's own reference to its class."""
    before, after = (dig(each, "spec", "priorityClassRef") or {} for each in (old, obj))
    if dig(old, "status", "admission") and after.get("kind") == WORKLOAD_PRIORITY_CLASS.name:
        field = "spec.priorityClassRef.name"
        yield from protection_faults(field, before.get("name", ""), after["name"], view)
