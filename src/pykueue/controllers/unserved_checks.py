"""Warns of an AdmissionCheck whose controller is part of Kueue but not of pykueue."""

from collections.abc import Hashable, Iterable

from pykueue.api import names
from pykueue.api.kinds import ADMISSION_CHECK, AnyKind
from pykueue.api.records.meta import Record
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event
from pykueue.core.view import View


class UnservedCheckReconciler:
    """Posts a warning event on such a check. A key is the check's name.

    It writes no condition, since someone else may run a controller for the check.
    """

    kinds = (ADMISSION_CHECK,)

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        return {record.meta.name for record in (old, new) if record}

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        check = view.get(ADMISSION_CHECK, ("", str(key)))
        if check is None or check.controller != names.MULTIKUEUE_CONTROLLER:
            return Plan()
        message = (
            f"pykueue does not include the controller {check.controller}. Run one that answers "
            "this check, or remove the check from its ClusterQueues."
        )
        event = Event(ADMISSION_CHECK, check.meta, "UnsupportedController", message, warning=True)
        return Plan(events=(event,))
