"""What has become of the pods of an admitted Workload. Admitted is not running.

An admission only lets the pods be made. Their controller may fail to create them, kube-scheduler
may find no node, and the kubelet may fail to start them. The job keeps its quota all the while. So
the verdict follows the pods, by the first of these that applies:

  UNSCHEDULABLE  kube-scheduler has tried a pod, and found no node for it.
  WAITING        No pod runs. Or a pod fails, and the job has never had all its pods ready.
  RUNNING        Any other case. The headline still says how many pods run.

So a script that waits for RUNNING does not go on in the moment before kube-scheduler's answer. A
job does not leave RUNNING because one pod of many is replaced, or between two of its pods.
"""

from collections.abc import Iterator

from pykueue.api import names
from pykueue.api.kinds import RESOURCE_FLAVOR
from pykueue.api.objects import without_blanks
from pykueue.api.records.cluster import Pod, PodState
from pykueue.api.records.pod_problems import PodProblem, problem_of
from pykueue.api.records.workload import ADMITTED, Workload
from pykueue.api.times import format_time
from pykueue.core.owner import OwnerReport
from pykueue.core.turns import yielding
from pykueue.core.view import PODS_BY_WORKLOAD
from pykueue.explain.admitted.pod_counts import PodCounts, pods_in_words
from pykueue.explain.answer import Answer, Question, WhyVerdict, quotation, sentence
from pykueue.explain.devices import describe_unallocated, lacks_resource_claim, missing_template
from pykueue.explain.slices import has_taken_over_run
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.workload_pods import QUEUED_PODS_BY_WORKLOAD
from pykueue.lifecycle.readiness import has_been_ready, next_timeout
from pykueue.lifecycle.status_builder import WorkloadContext

# For how long after one pod has succeeded the job counts as running without the next.
_SECONDS_BETWEEN_PODS = 30

_PLACED_BY_CLASS = "Its nodes were chosen by their devices' classes, and not by its selectors."

NOT_CREATED_ADVICE = (
    "If pods stay missing, a ResourceQuota, Pod Security or a webhook may be refusing them: look "
    "for FailedCreate in `kubectl get events`. If there is none, check that its controller is up."
)


def answer_from_pods(
    workload: Workload, counts: PodCounts, context: WorkloadContext, question: Question
) -> Answer | None:
    """Answer for an admitted Workload that does not run. Return None if it does."""
    if not workload.may_keep_pods:
        return None
    admitted_at, running = workload.conditions[ADMITTED].changed_at, describe_running(counts)
    if counts.unschedulable:
        problem = _first_problem(workload, PodState.UNSCHEDULABLE, question)[1]
        # An event is posted again when its words change, so it has no count that moves.
        cause = f"{running}, and kube-scheduler cannot place {counts.unschedulable}"
        if question.for_event:
            cause = "it is admitted, but kube-scheduler cannot place all its pods"
        tried_at = max(admitted_at, problem.since or 0)
        brief = f"no node for {pods_in_words(counts.unschedulable)}"
        return Answer(WhyVerdict.UNSCHEDULABLE, _quoting(cause, problem), tried_at, brief=brief)
    if _runs(workload, counts, context.owner, question):
        return None
    if counts.failing:
        problem = _first_problem(workload, PodState.FAILING, question)[1]
        headline = _quoting(f"{running}, and {counts.failing} in {problem.reason}", problem)
        brief = problem.reason
    elif template := _awaited_template(workload, question):
        brief = f"no claim template {template}"
        headline = f"{running}: its ResourceClaimTemplate {template} no longer exists."
    else:
        brief = "pods starting" if counts.starting else "no pods yet"
        headline = f"{running}: {', '.join(_not_running(workload, counts, 0, question))}."
    # Nothing records when the last pod of a job that had been ready stopped running.
    since = None if _has_run(workload) else admitted_at
    return Answer(WhyVerdict.WAITING, headline, since, brief=brief)


def describe_running(counts: PodCounts) -> str:
    return f"{counts.running} of {counts.admitted} pods running"


def with_pod_details(
    answer: Answer,
    workload: Workload,
    counts: PodCounts,
    growing: int,
    context: WorkloadContext,
    question: Question,
) -> Answer:
    """Add what the headline leaves out about the pods that do not run, and any timeout.

    The caller explains `growing` pods, which wait for more quota.
    """
    succeeded = sum(1 for _ in _succeeded(workload, question))
    answer = answer.with_figures(pods=counts.to_obj() | {"succeeded": succeeded})
    if not workload.may_keep_pods or (context.owner and context.owner.departing):
        return answer
    is_waiting = answer.verdict is WhyVerdict.WAITING
    others = list(_not_running(workload, counts, counts.gated - growing, question))
    if others and (counts.failing or not is_waiting):
        answer = answer.with_details(f"Other pods: {', '.join(others)}.")
    if succeeded:
        answer = answer.with_details(f"{pods_in_words(succeeded)} succeeded.")
    if counts.failing:
        pod, problem = _first_problem(workload, PodState.FAILING, question)
        line = f"{pods_in_words(counts.failing)} failing, such as {pod.meta.name}"
        quoted = line if is_waiting else _quoting(f"{line}, in {problem.reason}", problem)
        answer = _with_problem(answer, pod, problem).with_details(sentence(quoted))
    if counts.unschedulable:
        pod, problem = _first_problem(workload, PodState.UNSCHEDULABLE, question)
        answer = _with_problem(answer, pod, problem).with_details(
            *describe_unallocated(pod, workload, question),
            _describe_unchecked_nodes(workload, pod, question),
        )
    if template := missing_template(workload, question):
        answer = answer.with_figures(missingClaimTemplate=template).with_details(
            f"No new pod of it can start until ResourceClaimTemplate {template} is created again."
        )
    if is_waiting and counts.missing > counts.gated + _gated(workload, question):
        answer = answer.with_details(NOT_CREATED_ADVICE)
    return with_timeout(answer, workload, context, question)


def with_timeout(
    answer: Answer, workload: Workload, context: WorkloadContext, question: Question
) -> Answer:
    """Add when waitForPodsReady will evict the Workload, or that nothing will end its wait."""
    if timeout := next_timeout(workload, context, question.now):
        then = ", and deactivates it: it has no retry left" if timeout.is_last else ""
        return answer.with_figures(evictsAt=format_time(timeout.at)).with_details(
            f"Unless all its pods are ready by then, waitForPodsReady.{timeout.setting} evicts it "
            f"{question.when(timeout.at)}{then}."
        )
    if answer.verdict is WhyVerdict.RUNNING:
        return answer
    return answer.with_details("No waitForPodsReady timeout applies, so it keeps its quota.")


def _runs(
    workload: Workload, counts: PodCounts, owner: OwnerReport | None, question: Question
) -> bool:
    if not counts.admitted or (owner and owner.departing):
        return True  # It needs no more pods.
    if counts.running:
        serves = owner is not None and owner.last_ready_at is not None
        return not counts.failing or serves or _has_run(workload)
    lately = max(workload.conditions[ADMITTED].changed_at, question.now - _SECONDS_BETWEEN_PODS)
    return not counts.failing and any(
        pod.ready_changed_at >= lately for pod in _succeeded(workload, question)
    )


def _has_run(workload: Workload) -> bool:
    """Say whether the job has got going. A new slice starts its PodsReady condition afresh."""
    return has_been_ready(workload) or has_taken_over_run(workload)


def _not_running(
    workload: Workload, counts: PodCounts, unexplained: int, question: Question
) -> Iterator[str]:
    """Yield a phrase for each sort of pod that has no known problem, and does not run.

    Of an elastic job's gated pods, those count that a slot is free for, and at least `unexplained`.
    """
    pods = question.sources.scheduler_sync.live_pods.pods(workload.meta.key)
    starting = [pod for pod in yielding(pods) if pod.state is PodState.STARTING]
    gates = {gate for pod in yielding(starting) for gate in pod.gates}
    gated = sum(1 for pod in yielding(starting) if pod.gates)
    if moving := len(starting) - gated:
        yield f"{moving} starting"
    if not_released := min(counts.missing, _gated(workload, question)):
        gates.add(names.ADMISSION_GATE)
    if elastic := max(min(counts.missing, counts.gated), unexplained):
        gates.add(names.ELASTIC_GATE)
    if counts.stopping:
        yield f"{counts.stopping} stopping"
    if gates:
        behind = gated + not_released + elastic
        yield f"{behind} behind the scheduling gate {', '.join(sorted(gates))}"
    if (absent := counts.missing - not_released - elastic) > 0:
        yield f"{absent} not created"


def _awaited_template(workload: Workload, question: Question) -> str | None:
    """Return a missing claim template that a pod waits for. kube-scheduler never tries that pod."""
    template = missing_template(workload, question)
    pods = yielding(question.sources.scheduler_sync.live_pods.pods(workload.meta.key))
    return template if template and any(lacks_resource_claim(p, template) for p in pods) else None


def _gated(workload: Workload, question: Question) -> int:
    """Count the pods that still have the admission gate, and so are not live."""
    pods = question.sources.view.find(QUEUED_PODS_BY_WORKLOAD, workload.meta.key)
    return sum(map(pod_meta.is_waiting, yielding(pods)))


def _succeeded(workload: Workload, question: Question) -> Iterator[Pod]:
    pods = question.sources.view.find(PODS_BY_WORKLOAD, workload.pods_key)
    return (pod for pod in yielding(pods) if pod.phase == "Succeeded")


def _first_problem(
    workload: Workload, state: PodState, question: Question
) -> tuple[Pod, PodProblem]:
    """Return the oldest of the pods in a state, of which there must be one, and its problem."""
    pods = question.sources.scheduler_sync.live_pods.pods(workload.meta.key)
    pod = min(
        (each for each in yielding(pods) if each.state is state),
        key=lambda each: (each.meta.created_at, each.meta.name),
    )
    return pod, problem_of(pod.body or {}) or PodProblem(pod.problem, "")


def _with_problem(answer: Answer, pod: Pod, problem: PodProblem) -> Answer:
    found = {"pod": pod.meta.name, "reason": problem.reason, "message": problem.message}
    return answer.with_figures(podProblem=without_blanks(found))


def _quoting(cause: str, problem: PodProblem) -> str:
    """End a sentence with a problem's message. A snapshot has no messages."""
    message = quotation(problem.message)
    return sentence(f"{cause}: {message}" if message else cause)


def _describe_unchecked_nodes(workload: Workload, pod: Pod, question: Question) -> str | None:
    """Explain how a job came to be admitted although its pods fit on no node."""
    assert workload.admission
    flavors = (
        question.sources.view.get(RESOURCE_FLAVOR, ("", name))
        for name in sorted(workload.admission.flavors)
    )
    if any(each.topology for each in workload.admission.assignments):
        return _PLACED_BY_CLASS if pod.resource_claims else None
    name = next((each.meta.name for each in flavors if each and not each.topology), None)
    return name and f"Flavor {name} has no Topology, so admission checked its quota, not its nodes."
