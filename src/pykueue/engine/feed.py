"""Tells the scheduler of every change, and what each Workload's pods will request."""

from weakref import WeakKeyDictionary

from pykueue.api.demand import PodDemand, pod_demand
from pykueue.api.kinds import LIMIT_RANGE, RUNTIME_CLASS, WORKLOAD, AnyKind
from pykueue.api.objects import Obj, dig
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.api.view import Index, View
from pykueue.scheduling.scheduler import Scheduler

_LIMIT_RANGES_BY_NAMESPACE = Index(LIMIT_RANGE, lambda limits: [limits.meta.namespace])
_WORKLOADS_BY_NAMESPACE = Index(WORKLOAD, lambda workload: [workload.meta.namespace])


class Feed:
    def __init__(self, scheduler: Scheduler, settings: Settings) -> None:
        self._scheduler, self._settings = scheduler, settings
        self._scheduler_kinds = frozenset(scheduler.kinds) - {WORKLOAD}
        self._demands: WeakKeyDictionary[PodSet, dict[str, PodDemand]] = WeakKeyDictionary()
        self._held: set[str] = set()
        self.kinds = (*scheduler.kinds, WORKLOAD, LIMIT_RANGE, RUNTIME_CLASS)

    def changed(self, kind: AnyKind, old: Record | None, new: Record | None, view: View) -> None:
        if kind in self._scheduler_kinds:
            self._scheduler.observe(kind, old, new)
        elif isinstance(new, Workload):
            self._put(new, view)
        elif isinstance(old, Workload):
            self._held.discard(old.meta.uid)
            self._scheduler.remove_workload(old.meta.uid)
        elif kind in (LIMIT_RANGE, RUNTIME_CLASS) and (record := old or new):
            self._refresh(record.meta.namespace, view)

    def hold(self, workload: Workload, held: bool, view: View) -> None:
        """Keep a Workload out of its queue for a reason that is not stored in it."""
        if held != (workload.meta.uid in self._held):
            self._held ^= {workload.meta.uid}
            self._put(workload, view)

    def demand(self, workload: Workload, view: View) -> tuple[PodDemand, ...]:
        namespace, demands = workload.meta.namespace, []
        for pod_set in workload.pod_sets:
            known = self._demands.setdefault(pod_set, {})
            if namespace not in known:
                known[namespace] = self._work_out(pod_set, namespace, view)
            demands.append(known[namespace])
        return tuple(demands)

    def _put(self, workload: Workload, view: View) -> None:
        held = workload.meta.uid in self._held
        self._scheduler.put_workload(workload, self.demand(workload, view), held)

    def _work_out(self, pod_set: PodSet, namespace: str, view: View) -> PodDemand:
        def overhead_of(name: str) -> Obj | None:
            found = view.get(RUNTIME_CLASS, ("", name))
            overhead: Obj | None = dig(found.body, "overhead", "podFixed") if found else None
            return overhead

        ranges = sorted(view.find(_LIMIT_RANGES_BY_NAMESPACE, namespace), key=lambda r: r.meta.name)
        items = [item for each in ranges for item in dig(each.body, "spec", "limits") or ()]
        return pod_demand(pod_set, items, overhead_of, self._settings)

    def _refresh(self, namespace: str, view: View) -> None:
        """After a change to a namespace's LimitRanges or, without one, to a RuntimeClass."""
        if namespace:
            stale = view.find(_WORKLOADS_BY_NAMESPACE, namespace)
        else:
            stale = [wl for wl in view.all(WORKLOAD) if any(map(_has_runtime_class, wl.pod_sets))]
        for pod_set, known in self._demands.items():
            if namespace:
                known.pop(namespace, None)
            elif _has_runtime_class(pod_set):
                known.clear()
        for workload in stale:
            self._put(workload, view)


def _has_runtime_class(pod_set: PodSet) -> bool:
    return isinstance(pod_set.spec, dict) and "runtimeClassName" in pod_set.spec
