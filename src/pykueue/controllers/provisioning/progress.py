"""Finds the ProvisioningRequest that counts for each check of a Workload.

A request's name does not say which reservation it is for. After a preemption the attempts count
from 1 again, so the next request has the name of the last, which may still exist and still say
Provisioned: its deletion may lag, a finalizer may keep it, or the clean-up may be turned off. If it
counted, pods would start for which no nodes have been found.

So a request of ours has annotations that name its check and its reservation, and a digest of all
that it was made from. While the check is Pending, a request counts only if it has the digest of the
one that would be made now. That also has it replaced after an edit of the config or of a flavor,
but not because a webhook has altered what we sent. Once the check is Ready the request is settled,
and only the check and the reservation must match.

Kueue's requests have no such annotations. One counts if the Ready check ties the pods to it.
Otherwise it must have the name of the present attempt, be no older than the reservation, and ask
for all that we would.
"""

from pykueue.api import kueue_messages, names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Key
from pykueue.api.provisioning import (
    POD_TEMPLATE,
    PROVISIONING_REQUEST,
    consumed_request,
    request_name,
    template_name,
)
from pykueue.api.records.admission import AdmissionCheckState
from pykueue.api.records.meta import Record
from pykueue.api.records.provisioning import PROVISIONED, ProvisioningRequest
from pykueue.api.records.queues import AdmissionCheck
from pykueue.api.records.workload import QUOTA_RESERVED, REQUEUED, Workload
from pykueue.controllers.provisioning import activation
from pykueue.controllers.provisioning.wanted import MissingFlavor, reservation_id, wanted_request
from pykueue.core.provisioning import Progress, WantedRequest
from pykueue.core.view import Index, View
from pykueue.integrations.pod_set_info import PodSetInfoConflict


def controlling_workload(record: Record) -> Key | None:
    """Return the key of the Workload that controls a request or a template. It may be gone."""
    owner = record.meta.controller
    return (record.meta.namespace, owner.name) if owner and WORKLOAD.is_kind_of(owner) else None


def _by_workload(record: Record) -> list[Key]:
    return [key] if (key := controlling_workload(record)) else []


# Both are looked up by a Workload's key, and so also find those of an earlier one of that name.
REQUESTS_BY_WORKLOAD = Index(PROVISIONING_REQUEST, _by_workload)
TEMPLATES_BY_WORKLOAD = Index(POD_TEMPLATE, _by_workload)


def progress_of(workload: Workload, view: View) -> tuple[Progress, ...]:
    """Return how far each ProvisioningRequest check of a Workload is. This only reads.

    There is none for a Workload that has no quota, or has to give it up.
    """
    if not workload.checks or not workload.has_quota_reservation or workload.must_release_quota:
        return ()
    return tuple(
        _progress(workload, state, check, view)
        for state in workload.checks
        if (check := activation.provisioning_check(state.name, view))
    )


def usual_name(workload: Workload, check: AdmissionCheckState) -> str:
    """Return the name of the request of a check's present attempt, unless that name is taken."""
    return request_name(workload.meta.name, check.name, (check.retries or 0) + 1)


def is_from_before(request: ProvisioningRequest, workload: Workload) -> bool:
    """Return whether a request was made for an earlier reservation, or an earlier Workload."""
    if workload.meta.uid not in request.meta.owner_uids:
        return True
    if reservation := request.meta.annotations.get(names.RESERVATION_ANNOTATION):
        return reservation != reservation_id(workload)
    # Kueue's clock may be ahead of the API server's, so times decide only where they must.
    was_requeued = bool(workload.evictions) or REQUEUED in workload.conditions
    return was_requeued and request.meta.created_at < (workload.true_since(QUOTA_RESERVED) or 0)


def _progress(
    workload: Workload, state: AdmissionCheckState, check: AdmissionCheck, view: View
) -> Progress:
    if not activation.can_answer(view):
        is_told = state.state == "Pending" and activation.was_answered(check)
        why = activation.why_unanswered(view) if is_told else ""
        return Progress(state, obstacle=why, is_answered=False)
    config = activation.config_of(check, view)
    if state.state == "Ready":
        return Progress(state, config, _settled_request(workload, state, view))
    if workload.is_admitted:
        return Progress(state, config)
    if config is None:
        return Progress(state, obstacle=kueue_messages.CHECK_INACTIVE)
    try:
        wanted = wanted_request(workload, state.name, config, view)
    except MissingFlavor as missing:
        why = f"A ResourceFlavor of the pod set {missing} no longer exists: create it again"
        return Progress(state, config, obstacle=why)
    except PodSetInfoConflict as conflict:
        why = f"No node could run the pods: {conflict}"
        return Progress(state, config, obstacle=why, is_hopeless=True)
    request = _open_request(workload, state, wanted, view) if wanted.pod_sets else None
    obstacle = "" if request else _lingering_request(workload, state, view)
    return Progress(state, config, request, wanted, obstacle)


def _own_requests(workload: Workload, view: View) -> list[ProvisioningRequest]:
    """Return a Workload's requests by name, but none on which it must not be admitted any more."""
    found = [
        request
        for request in view.find(REQUESTS_BY_WORKLOAD, workload.meta.key)
        if workload.meta.uid in request.meta.owner_uids
        and (workload.is_admitted or not _is_going(request, view))
    ]
    return sorted(found, key=lambda request: request.meta.name)


def _is_going(request: ProvisioningRequest, view: View) -> bool:
    return request.meta.deleting or view.has_write_in_flight(PROVISIONING_REQUEST, request.meta.key)


def _settled_request(
    workload: Workload, check: AdmissionCheckState, view: View
) -> ProvisioningRequest | None:
    """Return the request on which a check became Ready, if that still exists."""
    consumed = consumed_request(check)
    for request in _own_requests(workload, view):
        if consumed:
            counts = request.meta.name == consumed
        elif made_for := request.meta.annotations.get(names.ADMISSION_CHECK_ANNOTATION):
            counts = made_for == check.name and not is_from_before(request, workload)
        else:
            is_named = request.meta.name == usual_name(workload, check)
            counts = is_named and not is_from_before(request, workload)
        if counts:
            return request
    return None


def _open_request(
    workload: Workload, check: AdmissionCheckState, wanted: WantedRequest, view: View
) -> ProvisioningRequest | None:
    """Return the request that answers a Pending check. Of two, one that has its nodes wins."""

    def counts(request: ProvisioningRequest) -> bool:
        if digest := request.meta.annotations.get(names.REQUEST_DIGEST_ANNOTATION):
            return digest == wanted.digest
        # In a snapshot ours have no digest either, since that covers what is left out.
        is_named = request.meta.name == usual_name(workload, check)
        is_named |= request.meta.annotations.get(names.ADMISSION_CHECK_ANNOTATION) == check.name
        return is_named and not is_from_before(request, workload) and _covers(request, wanted, view)

    found = filter(counts, _own_requests(workload, view))
    return max(found, key=lambda request: bool(request.says(PROVISIONED)), default=None)


def _covers(request: ProvisioningRequest, wanted: WantedRequest, view: View) -> bool:
    """Return whether a request of Kueue's asks for all that the wanted one would."""
    if request.class_name != wanted.class_name:
        return False
    for each in wanted.pod_sets:
        name = template_name(request.meta.name, each.pod_set.name)
        if request.pod_counts.get(name, 0) < each.pods:
            return False
        # Kueue uses a template that is left from an earlier reservation, on whatever flavor.
        template = view.get(POD_TEMPLATE, (request.meta.namespace, name))
        selector = template.node_selector if template and template.is_managed else None
        if selector is not None and not each.node_selector.items() <= selector.items():
            return False
    return wanted.parameters.items() <= request.parameters.items()


def _lingering_request(workload: Workload, check: AdmissionCheckState, view: View) -> str:
    """Describe an old request of the Workload that a finalizer keeps under the name of the next."""
    old = view.get(PROVISIONING_REQUEST, (workload.meta.namespace, usual_name(workload, check)))
    if old is None or not old.meta.deleting or controlling_workload(old) != workload.meta.key:
        return ""
    name, finalizers = old.meta.name, ", ".join(old.meta.finalizers)
    return f"Waiting for the earlier ProvisioningRequest {name} to go, which {finalizers} keeps"
