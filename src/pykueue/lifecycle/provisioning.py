"""The rule that answers a ProvisioningRequest admission check, from what the autoscaler has said.

The first row that fits the check's request gives its state:

  The request                                  The check
  -------------------------------------------  ---------------------------------------------------
  Failed; BookingExpired before the admission  Retry, or Rejected if this was the last attempt
  CapacityRevoked                              Rejected
  Provisioned                                  Ready, with updates that tie the pods to the request
  anything else                                Pending, with the autoscaler's estimate

A check that is Ready leaves that state only through the first two rows, or if its request is
deleted before the admission. So no edit of a config disturbs pods that run, or are about to.

This rule comes after the one in `checks.py` that acts on Retry and Rejected. Those states are
therefore stored first, where users can see them, and acted on in the next step.
"""

from pykueue.api import kueue_messages
from pykueue.api.objects import without_blanks
from pykueue.api.provisioning import (
    CONSUMED_REQUEST_ANNOTATION,
    PROVISIONING_CLASS_ANNOTATION,
    PROVISIONING_REQUEST,
    consumed_request,
)
from pykueue.api.records.admission import AdmissionCheckState
from pykueue.api.records.provisioning import (
    BOOKING_EXPIRED,
    CAPACITY_REVOKED,
    FAILED,
    PROVISIONED,
    ProvisioningRequest,
    RetryStrategy,
)
from pykueue.api.records.workload import Workload
from pykueue.api.syntax import label_value_fault
from pykueue.core.provisioning import Progress
from pykueue.core.requests import Read
from pykueue.lifecycle.status_builder import StatusBuilder

_LONGEST_PAUSE = 2**31 - 1  # `requeueAfterSeconds` is an int32.


def answer_checks(builder: StatusBuilder) -> None:
    """Bring each ProvisioningRequest check of a Workload with quota up to date with its request."""
    workload = builder.workload
    if not builder.context.provisioning or not workload.admission or workload.must_release_quota:
        return
    for progress in builder.context.provisioning:
        old, checks = progress.check, builder.workload.checks
        if old not in checks:
            continue  # The ClusterQueue no longer has it.
        new = _answered(progress, builder.workload)
        if (old.state, new.state) == ("Ready", "Pending"):
            if builder.carries_decision:
                continue  # The pods have just been placed on the request's nodes, which so exist.
            # The request seems to be gone, but a new leader's watch may not have shown it yet.
            namespace = builder.stored.meta.namespace
            builder.evidence += (Read(PROVISIONING_REQUEST, namespace, consumed_request(old)),)
        if new.state != old.state:
            new = new._replace(changed_at=int(builder.now))
            told = f"Admission check {old.name} updated state from {old.state} to {new.state}"
            detail = f" with message: {new.message}" if new.message else ""
            builder.add_event("AdmissionCheckUpdated", told + detail)
        builder.update(checks=tuple(new if check == old else check for check in checks))


def _answered(progress: Progress, workload: Workload) -> AdmissionCheckState:
    check, request = progress.check, progress.request
    if not progress.is_answered:
        return check._replace(message=progress.obstacle) if progress.obstacle else check
    if request is None:
        return _without_request(progress, workload)
    if failed := request.says(FAILED):
        return _after_failure(progress, kueue_messages.RETRY_AFTER_FAILURE, failed.message)
    if (expired := request.says(BOOKING_EXPIRED)) and not workload.is_admitted:
        return _after_failure(progress, kueue_messages.RETRY_AFTER_EXPIRY, expired.message)
    if revoked := request.says(CAPACITY_REVOKED):
        # The nodes are gone, and the autoscaler adds none for pods that consume a request.
        return check._replace(state="Rejected", message=revoked.message)
    if check.state == "Ready":
        return check
    if request.says(PROVISIONED):
        return _ready(progress, request, workload)
    estimate = request.conditions.get(PROVISIONED)
    return check._replace(message=estimate.message if estimate else "", pod_set_updates=())


def _without_request(progress: Progress, workload: Workload) -> AdmissionCheckState:
    check, wanted = progress.check, progress.wanted
    if check.state == "Ready":
        if workload.is_admitted or not (name := consumed_request(check)):
            return check
        message = f"ProvisioningRequest {name} was deleted before the admission"
        return check._replace(state="Pending", message=message, pod_set_updates=())
    # A check that is added to the queue of running work would ask for its nodes a second time.
    if workload.is_admitted or (wanted and not wanted.pod_sets):
        message = kueue_messages.REQUEST_NOT_NEEDED
        return check._replace(state="Ready", message=message, pod_set_updates=())
    if progress.is_hopeless:
        return check._replace(state="Rejected", message=progress.obstacle)
    # With nothing new to say the message stays, so that a restart does not erase a refusal.
    return check._replace(message=progress.obstacle or check.message)


def _after_failure(progress: Progress, wording: str, message: str) -> AdmissionCheckState:
    """Return the check in Retry with its pause, or Rejected if it has no retry left."""
    check, retries = progress.check, progress.check.retries or 0
    strategy = progress.config.retries if progress.config else RetryStrategy()
    if retries >= strategy.limit:
        return check._replace(state="Rejected", message=message)
    pause = min(strategy.base << min(retries, 31), strategy.longest or _LONGEST_PAUSE)
    return check._replace(
        state="Retry", message=wording.format(message=message), requeue_after=pause
    )


def _ready(
    progress: Progress, request: ProvisioningRequest, workload: Workload
) -> AdmissionCheckState:
    """Return the check as Ready, with an update for every pod set that the request was made for."""
    selector, message = {}, request.conditions[PROVISIONED].message
    for label, detail in progress.config.selector_details.items() if progress.config else ():
        if (value := request.details.get(detail)) is None:
            continue
        if label_value_fault(value):
            message += f" (pods do not select {label}, since its detail is not a label value)"
        else:
            selector[label] = value
    marks = {
        CONSUMED_REQUEST_ANNOTATION: request.meta.name,
        PROVISIONING_CLASS_ANNOTATION: request.class_name,
    }
    # A pod can name only one request. Two checks that both gave it one would fail the job.
    ready = [check for check in workload.checks if check.state == "Ready"]
    taken = {
        each.name
        for each in workload.pod_sets
        if any(consumed_request(c, each.name) for c in ready)
    }
    updates = tuple(
        without_blanks(
            {"name": name, "annotations": {} if name in taken else marks, "nodeSelector": selector}
        )
        for requested in (progress.wanted.pod_sets if progress.wanted else ())
        for name in requested.members
    )
    return progress.check._replace(state="Ready", message=message, pod_set_updates=updates)
