"""Warns of a stored setting that has no effect: a bad value, a misspelt name, or the wrong kind."""

from collections.abc import Hashable, Iterable
from typing import cast

from pykueue.api.kinds import (
    CLUSTER_QUEUE,
    COHORT,
    LOCAL_QUEUE,
    RESOURCE_FLAVOR,
    WORKLOAD_PRIORITY_CLASS,
    AnyKind,
)
from pykueue.api.objects import Key
from pykueue.api.records.meta import Record
from pykueue.api.validation.own_annotations import ignored_settings
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event
from pykueue.core.view import View

KINDS_WITH_SETTINGS: tuple[AnyKind, ...] = (
    CLUSTER_QUEUE,
    LOCAL_QUEUE,
    COHORT,
    RESOURCE_FLAVOR,
    WORKLOAD_PRIORITY_CLASS,
)


class IgnoredAnnotationReconciler:
    """Posts a warning event for each. A key is a kind and an object's key."""

    kinds = KINDS_WITH_SETTINGS

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        before, after = (ignored_settings(kind.name, r.meta) if r else [] for r in (old, new))
        return {(kind, r.meta.key) for r in (old, new) if r} if before != after else ()

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        kind, object_key = cast(tuple[AnyKind, Key], key)
        record = view.get(kind, object_key)
        if record is None:
            return Plan()
        return Plan(
            events=tuple(
                Event(kind, record.meta, "IgnoredAnnotation", message, warning=True)
                for message in ignored_settings(kind.name, record.meta)
            )
        )
