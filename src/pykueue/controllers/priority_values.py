"""Updates the priority of Workloads when the value of their WorkloadPriorityClass is edited."""

from collections.abc import Hashable, Iterable
from typing import cast

from pykueue.api.kinds import WORKLOAD, WORKLOAD_PRIORITY_CLASS, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.meta import Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.core.turns import yielding
from pykueue.core.view import Index, View


def _class_of(workload: Workload) -> list[str]:
    """Return a list of at most one name: an unfinished Workload's WorkloadPriorityClass."""
    ref = workload.priority_class
    ours = ref and ref.kind == WORKLOAD_PRIORITY_CLASS.name and not workload.is_finished
    return [ref.name] if ref and ours else []


_BY_CLASS = Index(WORKLOAD, _class_of)


def _may_have_changed(priority_class: Unstructured, workload: Workload) -> bool:
    """Return whether a class may have had another value when the Workload took its priority.

    That is so if the class was ever edited, or was created after the Workload.
    """
    meta = priority_class.meta
    return meta.generation > 1 or workload.meta.created_at < meta.created_at


class PriorityValueReconciler:
    """Sets a Workload's priority to the value of its class. A key is a Workload's.

    A Workload is enqueued only when the class changes or is first seen on the Workload. At other
    times, a priority that someone has set by hand stays.
    """

    kinds = (WORKLOAD_PRIORITY_CLASS, WORKLOAD)

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        if isinstance(new, Workload):
            # The class may have been edited while the write that names it was in flight.
            if isinstance(old, Workload) and old.priority_class == new.priority_class:
                return ()
            classes = (view.get(WORKLOAD_PRIORITY_CLASS, ("", name)) for name in _class_of(new))
            return [new.meta.key for each in classes if each and _may_have_changed(each, new)]
        if not isinstance(new, Unstructured):
            return ()
        if isinstance(old, Unstructured) and old.body.get("value") == new.body.get("value"):
            return ()
        workloads = yielding(view.find(_BY_CLASS, new.meta.name))
        return [each.meta.key for each in workloads if old or _may_have_changed(new, each)]

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        workload = view.get(WORKLOAD, cast(Key, key))
        if workload is None:
            return Plan()
        for name in _class_of(workload):
            found = view.get(WORKLOAD_PRIORITY_CLASS, ("", name))
            if found and (value := found.body.get("value", 0)) != workload.priority:
                change = {"spec": {"priority": value}}
                return Plan((requests.patch(WORKLOAD, workload.meta, change),))
        return Plan()
