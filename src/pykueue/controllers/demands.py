"""What each Workload's pods will request, worked out once for each shape and namespace."""

from weakref import WeakKeyDictionary

from pykueue.api.effective_requests import EffectiveRequests, effective_requests
from pykueue.api.kinds import LIMIT_RANGE, RUNTIME_CLASS, WORKLOAD
from pykueue.api.objects import Obj, dig
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.core.view import Index, View

_LIMIT_RANGES_BY_NAMESPACE = Index(LIMIT_RANGE, lambda limits: [limits.meta.namespace])
_WORKLOADS_BY_NAMESPACE = Index(WORKLOAD, lambda workload: [workload.meta.namespace])


class Demands:
    kinds = (LIMIT_RANGE, RUNTIME_CLASS)

    def __init__(self, settings: Settings, view: View) -> None:
        self._settings, self._view = settings, view
        self._cache: WeakKeyDictionary[PodSet, dict[str, EffectiveRequests]] = WeakKeyDictionary()

    def of(self, workload: Workload) -> tuple[EffectiveRequests, ...]:
        namespace, demands = workload.meta.namespace, []
        for pod_set in workload.pod_sets:
            by_namespace = self._cache.setdefault(pod_set, {})
            if namespace not in by_namespace:
                by_namespace[namespace] = self._compute(pod_set, namespace)
            demands.append(by_namespace[namespace])
        return tuple(demands)

    def forget(self, namespace: str) -> list[Workload]:
        """After a change to a namespace's LimitRanges or, without one, to a RuntimeClass.

        Returns the Workloads whose demand may now differ.
        """
        for pod_set, by_namespace in self._cache.items():
            if namespace:
                by_namespace.pop(namespace, None)
            elif _has_runtime_class(pod_set):
                by_namespace.clear()
        if namespace:
            return self._view.find(_WORKLOADS_BY_NAMESPACE, namespace)
        return [wl for wl in self._view.all(WORKLOAD) if any(map(_has_runtime_class, wl.pod_sets))]

    def _compute(self, pod_set: PodSet, namespace: str) -> EffectiveRequests:
        def overhead_of(name: str) -> Obj | None:
            found = self._view.get(RUNTIME_CLASS, ("", name))
            overhead: Obj | None = dig(found.body, "overhead", "podFixed") if found else None
            return overhead

        found = self._view.find(_LIMIT_RANGES_BY_NAMESPACE, namespace)
        ranges = sorted(found, key=lambda each: each.meta.name)
        items = [item for each in ranges for item in dig(each.body, "spec", "limits") or ()]
        return effective_requests(pod_set, items, overhead_of, self._settings)


def _has_runtime_class(pod_set: PodSet) -> bool:
    return isinstance(pod_set.spec, dict) and "runtimeClassName" in pod_set.spec
