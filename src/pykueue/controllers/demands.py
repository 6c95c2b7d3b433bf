"""Caches the demand of each pod set: what one of its pods will request once it is created.

That depends on the pod template, on the LimitRanges of the namespace, and on the overhead of the
RuntimeClass. Many pod sets have one shape, so it is computed once for each shape and namespace.
The devices of dynamic resource allocation are added to that (`devices/`).
"""

from functools import partial
from weakref import WeakKeyDictionary

from pykueue.api.effective_requests import EffectiveRequests, effective_requests
from pykueue.api.kinds import LIMIT_RANGE, RUNTIME_CLASS, WORKLOAD, AnyKind
from pykueue.api.records.meta import Record
from pykueue.api.records.pod_spec import Shape
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.controllers.devices.demands import DeviceDemands, device_kinds
from pykueue.core.pod_defaults import class_overhead, limit_items
from pykueue.core.turns import yielding
from pykueue.core.view import Index, View

_WORKLOADS_BY_NAMESPACE = Index(WORKLOAD, lambda workload: [workload.meta.namespace])


class Demands:
    """The cache. An entry goes when no Workload has its shape any more."""

    def __init__(self, settings: Settings, view: View) -> None:
        self._settings, self._view = settings, view
        self._cache: WeakKeyDictionary[Shape, dict[str, EffectiveRequests]] = WeakKeyDictionary()
        self.devices = DeviceDemands(self.plain, settings, view)

    @staticmethod
    def kinds(settings: Settings) -> tuple[AnyKind, ...]:
        """Return the kinds that must be watched for the sake of demands."""
        return (LIMIT_RANGE, RUNTIME_CLASS, *device_kinds(settings))

    def of(self, workload: Workload) -> tuple[EffectiveRequests, ...]:
        """Return the demand of each of a Workload's pod sets, in their order."""
        pairs = zip(self.plain(workload), workload.pod_sets, strict=True)
        return tuple([self.devices.added_to(demand, each, workload) for demand, each in pairs])

    def plain(self, workload: Workload) -> list[EffectiveRequests]:
        """Return the same as `of`, but without devices."""
        namespace, demands = workload.meta.namespace, []
        for pod_set in workload.pod_sets:
            by_namespace = self._cache.setdefault(pod_set.shape, {})
            if namespace not in by_namespace:
                by_namespace[namespace] = self._compute(pod_set, namespace)
            demands.append(by_namespace[namespace])
        return demands

    def changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> list[Workload]:
        """Take in a change that the store already shows, and return the Workloads it may affect."""
        if (kind is LIMIT_RANGE or kind is RUNTIME_CLASS) and (record := old or new):
            return self._forget(record.meta.namespace)
        return self.devices.changed(kind, old, new)

    def _forget(self, namespace: str) -> list[Workload]:
        """Drop the entries that a change has outdated, and return the Workloads that it may affect.

        `namespace` is that of the changed object: a LimitRange has one, and a RuntimeClass has "".
        """
        # A webhook may add an entry between two turns, so this passes over a copy.
        for reference in yielding(self._cache.keyrefs()):
            if (shape := reference()) is None:
                continue
            if namespace:
                self._cache[shape].pop(namespace, None)
            elif _has_runtime_class(shape):
                self._cache[shape].clear()
        if namespace:
            return self._view.find(_WORKLOADS_BY_NAMESPACE, namespace)
        return [
            workload
            for workload in yielding(self._view.all(WORKLOAD))
            if any(_has_runtime_class(pod_set.shape) for pod_set in workload.pod_sets)
        ]

    def _compute(self, pod_set: PodSet, namespace: str) -> EffectiveRequests:
        items = limit_items(namespace, self._view)
        overhead_of = partial(class_overhead, view=self._view)
        return effective_requests(pod_set, items, overhead_of, self._settings)


def _has_runtime_class(shape: Shape) -> bool:
    return isinstance(shape.spec, dict) and "runtimeClassName" in shape.spec
