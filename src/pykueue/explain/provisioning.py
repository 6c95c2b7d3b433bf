"""What `why` says of a job behind a ProvisioningRequest check.

When nodes come is the autoscaler's decision. So its estimate is quoted, and never given as a start.
"""

from collections.abc import Iterator, Sequence

from pykueue.api.kinds import ADMISSION_CHECK, CLUSTER_QUEUE
from pykueue.api.kueue_messages import RETRY_AFTER_EXPIRY, RETRY_AFTER_FAILURE
from pykueue.api.objects import Obj, without_blanks
from pykueue.api.records.admission import AdmissionCheckState
from pykueue.api.records.meta import Condition
from pykueue.api.records.provisioning import ACCEPTED, PROVISIONED
from pykueue.api.records.workload import ADMITTED, Workload
from pykueue.api.times import format_time
from pykueue.controllers.provisioning import activation
from pykueue.core.provisioning import Progress
from pykueue.core.view import View
from pykueue.explain.answer import Answer, Question, WhyVerdict, quotation, sentence

_EVICTED_BY_A_CHECK = "AdmissionCheck"
_RETRYING = RETRY_AFTER_FAILURE.format(message=""), RETRY_AFTER_EXPIRY.format(message="")


def awaits_autoscaler(workload: Workload, view: View) -> bool:
    """Say whether a Workload has quota, and a ProvisioningRequest check that is Pending."""
    if not workload.has_quota_reservation or workload.is_admitted or workload.must_release_quota:
        return False
    pending = (check for check in workload.checks if check.state == "Pending")
    return any(activation.provisioning_check(check.name, view) for check in pending)


def answer_for_provisioning(
    check: AdmissionCheckState, progress: Progress | None, queue: str, question: Question
) -> Answer | None:
    """Answer for a Workload with quota whose check is not Ready, if pykueue answers that check."""
    view, quota = question.sources.view, f"it has its quota in ClusterQueue {queue}"
    record = activation.provisioning_check(check.name, view)
    if record is None:
        return None
    if not activation.can_answer(view):
        if not (activation.was_answered(record) and activation.why_unanswered(view)):
            return None
        headline = f"{quota}, but pykueue cannot ask the autoscaler for its nodes."
        return Answer(WhyVerdict.WAITING, headline, brief="cannot ask for nodes")
    if check.state != "Pending":  # It is about to be evicted for that.
        failed = _no_nodes(Progress(check, activation.config_of(record, view)))
        return Answer(WhyVerdict.WAITING, f"{failed}.", brief="autoscaler")
    if progress is None:
        return None
    if obstacle := _obstacle(progress, view):
        headline = sentence(f"{quota}, but has no ProvisioningRequest: {quotation(obstacle)}")
        return Answer(WhyVerdict.WAITING, headline, brief="cannot ask for nodes")
    headline = f"{quota}, and waits for the autoscaler"
    # No event follows the making of the request, so its words must hold before and after.
    if progress.request and not question.for_event:
        headline += f" to answer ProvisioningRequest {progress.request.meta.name}"
    return Answer(WhyVerdict.WAITING, f"{headline} ({_attempt(progress)}).", brief="autoscaler")


def describe_progress(progress: Progress, question: Question) -> Iterator[str]:
    """Yield what the autoscaler has said to a check that is not Ready, or why it was not asked."""
    name, view = progress.check.name, question.sources.view
    if not progress.is_answered:
        if why := activation.why_unanswered(view):
            yield f"Check {name}: {why}"
    elif request := progress.request:
        asked = f"Check {name} asked for class {request.class_name}"
        yield f"{asked} {question.when(request.meta.created_at)}."
        yield _describe_answer(request.answer, question)
    elif cause := _inactive_cause(name, view):
        yield f"Check {name} is not active: {cause}."
    elif progress.obstacle:
        yield f"Check {name} tries again by itself, and the job keeps its quota meanwhile."


def with_progress(answer: Answer, all_progress: Sequence[Progress], view: View) -> Answer:
    """Add the state of each ProvisioningRequest check as data."""
    return answer.with_figures(provisioning=[_to_obj(each, view) for each in all_progress] or None)


def answer_if_retrying(workload: Workload, question: Question) -> Answer | None:
    """Answer for a Workload in the pause that follows a failed or expired request."""
    eviction, view, until = workload.eviction, question.sources.view, workload.requeue_at
    if not (eviction and until and eviction.reason == _EVICTED_BY_A_CHECK):
        return None
    for state in workload.checks:
        check = activation.provisioning_check(state.name, view)
        # Any other check's Retry leaves this one's count and time as they were.
        if check and state.retries and state.changed_at >= eviction.evicted_at:
            progress = Progress(state, activation.config_of(check, view))
            last = progress._replace(check=state._replace(retries=state.retries - 1))
            headline = f"{_no_nodes(last)}, and it is queued again {question.when(until)}."
            answer = Answer(WhyVerdict.WAITING, headline, brief="autoscaler retry")
            entry = _to_obj(progress, view) | {"retriesAt": format_time(until)}
            is_last = progress.config and state.retries >= progress.config.retries.limit
            return answer.with_figures(provisioning=[entry]).with_details(
                describe_retry(workload),
                "It gives its quota back meanwhile, and asks for nodes again once it has quota.",
                "If that attempt fails too, it is deactivated." if is_last else None,
            )
    return None


def describe_retry(workload: Workload) -> str | None:
    """Quote the autoscaler from the eviction for one check's Retry, since the request is gone."""
    eviction = workload.eviction
    message = eviction.message if eviction and eviction.reason == _EVICTED_BY_A_CHECK else ""
    before, _, words = message.removesuffix(")").partition(" (")
    is_ours = words.startswith(_RETRYING) and "AdmissionChecks" not in before
    return sentence(quotation(words)) if is_ours else None


def describe_rejection(workload: Workload, view: View) -> str | None:
    """Say what a deactivation by an admission check means, if that can only be such a check."""
    checks = [activation.provisioning_check(each.name, view) for each in workload.checks]
    if workload.deactivation_cause != _EVICTED_BY_A_CHECK or not checks or not all(checks):
        return None
    eviction, admitted = workload.eviction, workload.conditions.get(ADMITTED)
    has_run = admitted and (
        admitted.is_true or (eviction and admitted.changed_at >= eviction.evicted_at)
    )
    cause = "The autoscaler took its nodes back" if has_run else "It got no nodes"
    return f"{cause}, and no retry follows. Once it is active again, it asks anew from attempt 1."


def describe_inactive_checks(cluster_queue: str, view: View) -> Iterator[str]:
    """Yield why each ProvisioningRequest check of a ClusterQueue is not active."""
    queue = view.get(CLUSTER_QUEUE, ("", cluster_queue))
    for name in sorted(queue.spec.checks) if queue else ():
        check = activation.provisioning_check(name, view)
        if check and not check.active and (cause := _inactive_cause(name, view)):
            yield f"AdmissionCheck {name} is not active: {cause}."


def _inactive_cause(name: str, view: View) -> str:
    if why := activation.why_unanswered(view):
        return why[0].lower() + why[1:].rstrip(".")
    check = view.get(ADMISSION_CHECK, ("", name))
    if check is None or not activation.can_answer(view) or activation.config_of(check, view):
        return ""
    if config := activation.config_name(check):
        return f"its ProvisioningRequestConfig {config} does not exist. An admin must create it"
    return "its spec.parameters name no ProvisioningRequestConfig. An admin must set them"


def _obstacle(progress: Progress, view: View) -> str:
    if progress.is_answered:
        return "" if progress.request else progress.obstacle
    return activation.why_unanswered(view)


def _no_nodes(progress: Progress) -> str:
    return f"the autoscaler gave it no nodes ({_attempt(progress)})"


def _attempt(progress: Progress) -> str:
    number, most = _attempts(progress)
    return f"attempt {number}" + (f" of {most}" if most else "")


def _attempts(progress: Progress) -> tuple[int, int | None]:
    """Return the number of the present attempt, and of the last. A limit may have been lowered."""
    number = (progress.check.retries or 0) + 1
    return number, max(number, progress.config.retries.limit + 1) if progress.config else None


def _describe_answer(answer: Condition | None, question: Question) -> str:
    if answer is None:
        return (
            "The autoscaler has not answered yet. If that lasts, check that it serves that class."
        )
    state = f"{answer.type}={answer.status}"
    if answer.type == ACCEPTED and answer.is_true:
        state = "accepted"
    elif answer.type == PROVISIONED and not answer.is_true:
        state = "no nodes yet"
    words = ": ".join(map(quotation, filter(None, (answer.reason, answer.message))))
    return sentence(f"The autoscaler says {state}" + (f": {words}" if words else ""))


def _to_obj(progress: Progress, view: View) -> Obj:
    check, config, request = progress.check, progress.config, progress.request
    attempt, attempts = _attempts(progress)
    obj: Obj = {"check": check.name, "state": check.state, "attempt": attempt, "attempts": attempts}
    obj["config"] = config and config.meta.name
    obj["obstacle"] = _obstacle(progress, view) if check.state == "Pending" else None
    if request:
        obj |= {"request": request.meta.name, "class": request.class_name}
        if answer := request.answer:
            fields = "type", "status", "reason", "message"
            obj["answer"] = without_blanks({field: getattr(answer, field) for field in fields})
    return without_blanks(obj)
