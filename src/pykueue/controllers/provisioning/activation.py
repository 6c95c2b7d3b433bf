"""Says whether a ProvisioningRequest check can be answered, and tells that on the check."""

from collections.abc import Hashable, Iterable

from pykueue.api import kueue_messages, names
from pykueue.api.kinds import ADMISSION_CHECK, AnyKind
from pykueue.api.provisioning import PROVISIONING_KINDS, PROVISIONING_REQUEST_CONFIG
from pykueue.api.records.meta import Record, updated_condition
from pykueue.api.records.provisioning import ProvisioningRequestConfig
from pykueue.api.records.queues import AdmissionCheck
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event
from pykueue.core.view import Index, Unwatched, View

_BAD_PARAMETERS = "BadParametersRef"
_UNAVAILABLE = "ProvisioningUnavailable"
_REMEDIES = {
    Unwatched.NO_CRD: "the CRD {name} ({version}) is not installed. Install it with the cluster "
    "autoscaler, or remove the check from its ClusterQueues",
    Unwatched.NO_RIGHT: "pykueue may not list and watch {name}. Apply the ClusterRole of this "
    "release",
}

_CHECKS_BY_CONTROLLER = Index(ADMISSION_CHECK, lambda check: [check.controller])


def provisioning_checks(view: View) -> list[AdmissionCheck]:
    """Return all AdmissionChecks of the ProvisioningRequest controller."""
    return view.find(_CHECKS_BY_CONTROLLER, names.PROVISIONING_REQUEST_CONTROLLER)


def provisioning_check(name: str, view: View) -> AdmissionCheck | None:
    """Return the AdmissionCheck of this name, if it is one of that controller."""
    check = view.get(ADMISSION_CHECK, ("", name))
    return check if check and check.controller == names.PROVISIONING_REQUEST_CONTROLLER else None


def can_answer(view: View) -> bool:
    """Return whether the store shows all that an answer to such a check depends on."""
    return not any(map(view.unwatched, PROVISIONING_KINDS))


def why_unanswered(view: View) -> str:
    """Return what an admin must mend before any such check is answered, or ""."""
    for kind in PROVISIONING_KINDS:
        if (cause := view.unwatched(kind)) in _REMEDIES:
            name = f"{kind.plural}.{kind.group}".rstrip(".")
            remedy = _REMEDIES[cause].format(name=name, version=kind.version)
            return f"Nothing answers this check, because {remedy}."
    return ""


def was_answered(check: AdmissionCheck) -> bool:
    """Return whether pykueue or Kueue set a check's Active condition, and not someone else."""
    active = check.conditions.get("Active")
    return active is not None and (
        active.message == kueue_messages.CHECK_ACTIVE
        or active.reason in (_BAD_PARAMETERS, _UNAVAILABLE)
    )


def config_name(check: AdmissionCheck) -> str | None:
    """Return the name of the ProvisioningRequestConfig that a check refers to, if it does."""
    kind, ref = PROVISIONING_REQUEST_CONFIG, check.parameters
    return ref.name if ref and (ref.group, ref.kind) == (kind.group, kind.name) else None


def config_of(check: AdmissionCheck, view: View) -> ProvisioningRequestConfig | None:
    name = config_name(check)
    return view.get(PROVISIONING_REQUEST_CONFIG, ("", name)) if name else None


class ActivationReconciler:
    """Keeps the Active condition of each ProvisioningRequest check. A key is the check's name.

    Without the autoscaler's CRD someone else may answer the check, as under Kueue. So then it gets
    only a warning, unless it is active on our word, which is withdrawn.
    """

    kinds = (ADMISSION_CHECK, PROVISIONING_REQUEST_CONFIG)

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        name = (new or old).meta.name  # type: ignore[union-attr]
        if kind is ADMISSION_CHECK:
            return (name,)
        return [each.meta.name for each in provisioning_checks(view) if config_name(each) == name]

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        check = provisioning_check(str(key), view)
        if check is None:
            return Plan()
        if can_answer(view):
            return _set_active(check, *_activity(check, view), now)
        if not (why := why_unanswered(view)):
            return Plan()  # A list is only late.
        # A role that lacks the rights to read would lack the right to write the condition too.
        lacks_crd = Unwatched.NO_CRD in map(view.unwatched, PROVISIONING_KINDS)
        withdraws = lacks_crd and was_answered(check)
        plan = _set_active(check, _UNAVAILABLE, why, now) if withdraws else Plan()
        warning = Event(ADMISSION_CHECK, check.meta, _UNAVAILABLE, why, warning=True)
        return plan._replace(events=(warning,))


def _activity(check: AdmissionCheck, view: View) -> tuple[str, str]:
    """Return the reason and the message of the Active condition of a check that we answer."""
    kind, name = PROVISIONING_REQUEST_CONFIG, config_name(check)
    if name is None:
        fault = kueue_messages.BAD_PARAMETERS if check.parameters else kueue_messages.NO_PARAMETERS
        remedy = f"set spec.parameters to a {kind.name} of the group {kind.group}"
        return _BAD_PARAMETERS, f"{fault}: {remedy}"
    if config_of(check, view) is None:
        return _BAD_PARAMETERS, kueue_messages.NO_CONFIG.format(name=name) + ": create it"
    return "Active", kueue_messages.CHECK_ACTIVE


def _set_active(check: AdmissionCheck, reason: str, message: str, now: float) -> Plan:
    old = check.conditions.get("Active")
    new = updated_condition(old, "Active", reason == "Active", reason, message, check.meta, now)
    if new == old:
        return Plan()
    conditions = [each.to_obj() for each in {**check.conditions, "Active": new}.values()]
    change = {"status": {"conditions": conditions}}
    return Plan((requests.patch(ADMISSION_CHECK, check.meta, change, "status"),))
