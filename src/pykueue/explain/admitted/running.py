"""The answer for a Workload that has quota."""

from pykueue.api import names
from pykueue.api.quantity import format_amount
from pykueue.api.records.cluster import Pod, PodState
from pykueue.api.records.workload import EVICTED, PODS_READY, QUOTA_RESERVED, Workload
from pykueue.core.owner import OwnerReport
from pykueue.core.slices import replaced_by
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.core.view import PODS_BY_WORKLOAD, View
from pykueue.explain.admitted.checks import answer_before_admission
from pykueue.explain.admitted.oversized_pods import describe_oversized_pod
from pykueue.explain.admitted.pod_counts import PodCounts, admitted_pods, pod_counts, pods_in_words
from pykueue.explain.admitted.pod_states import answer_from_pods, describe_running, with_pod_details
from pykueue.explain.admitted.resizing import growth_of, with_shrinking, with_waiting_part
from pykueue.explain.answer import STOPPING, Answer, Question, WhyVerdict
from pykueue.explain.history import describe_eviction
from pykueue.explain.provisioning import (
    answer_if_retrying,
    with_progress,
)
from pykueue.lifecycle.status_builder import WorkloadContext

_MAX_PODS_TO_DELETE = 50  # how many names one command is given


def answer_for_reserved(
    workload: Workload, context: WorkloadContext, question: Question, in_full: bool
) -> Answer:
    """Answer for a Workload that has quota: it is stopping, is not admitted yet, or is admitted."""
    has_pods = workload.running_since is not None
    if not has_pods and (retry := answer_if_retrying(workload, question)):
        return retry._replace(since=workload.true_since(EVICTED))  # No pod has to stop.
    if eviction := workload.eviction:
        headline = f"it is stopping: it was {describe_eviction(workload, question)}."
        answer = Answer(WhyVerdict.WAITING, headline, eviction.evicted_at, brief="stopping")
        return answer.with_details(STOPPING)
    if has_pods:
        answer = _answer_for_admitted(workload, context, question, in_full)
    else:
        answer = answer_before_admission(workload, context, question)
        answer = answer._replace(since=workload.true_since(QUOTA_RESERVED))
    return with_progress(answer, context.provisioning, question.sources.view)


def _answer_for_admitted(
    workload: Workload, context: WorkloadContext, question: Question, in_full: bool
) -> Answer:
    counts = _counts(workload, context.owner, question)
    admitted = _describe_admission(workload, question.sources.view)
    if counts:
        answer = answer_from_pods(workload, counts, context, question)
    else:
        answer = _answer_if_oversized(workload, question)
    if answer:
        answer = answer.with_details(f"{admitted}.")
    else:
        headline = f"{admitted}; {describe_running(counts)}." if counts else f"{admitted}."
        answer = Answer(WhyVerdict.RUNNING, headline, workload.running_since)
    if context.owner and context.owner.departing:
        answer, growth = _with_departure(answer, workload, context.owner, question), []
    else:
        answer = with_shrinking(answer, workload, question)
        # Without details, growth matters only to a job that has no other pods.
        is_empty = not admitted_pods(workload, question.sources.view)
        growth = growth_of(workload, question, in_full=in_full) if in_full or is_empty else []
        if is_empty and growth:
            return growth[0].answer
    if not in_full or answer.verdict is WhyVerdict.PAUSED:
        return answer
    if counts:
        growing = sum(each.pods for each in growth)
        answer = with_pod_details(answer, workload, counts, growing, context, question)
    elif workload.is_false(PODS_READY):
        answer = answer.with_details("Not all its pods are ready yet.")
    answer = answer.with_details(_describe_excess(workload, question))
    for part in growth:
        answer = with_waiting_part(answer, part, question)
    return answer


def _answer_if_oversized(workload: Workload, question: Question) -> Answer | None:
    """Foresee kube-scheduler's refusal where there are no pods to see, as in plain manifests."""
    unready = workload.is_false(PODS_READY)
    if not (headline := unready and describe_oversized_pod(workload, question.sources)):
        return None
    since = workload.running_since
    return Answer(WhyVerdict.UNSCHEDULABLE, headline, since, brief="pod larger than any node")


def _counts(workload: Workload, owner: OwnerReport | None, question: Question) -> PodCounts | None:
    """Count the pods, unless the job says that they are ready and none is seen.

    The pod watch lags then, or the job's controller runs the pods in another cluster.
    """
    sources = question.sources
    live = sources.scheduler_sync.live_pods.pods(workload.meta.key)
    is_seen = live or sources.view.count(PODS_BY_WORKLOAD, workload.pods_key)
    return pod_counts(workload, sources) if is_seen or (owner and not owner.ready) else None


def _describe_admission(workload: Workload, view: View) -> str:
    assert workload.admission
    admission, pods = workload.admission, admitted_pods(workload, view)
    largest = replaced_by(workload, view) or workload
    wanted = sum(map(largest.count_after_reclaim, largest.pod_sets))
    count = f"{pods} of {wanted} pods" if pods < wanted else pods_in_words(pods)
    flavors = f" on flavor {', '.join(sorted(admission.flavors))}" if admission.flavors else ""
    return f"ClusterQueue {admission.cluster_queue} admitted {count}{flavors}"


def _with_departure(
    answer: Answer, workload: Workload, owner: OwnerReport, question: Question
) -> Answer:
    """Say that the job has ended or is gone. If nothing will stop its pods, say which they are."""
    live = question.sources.scheduler_sync.live_pods.pods(workload.meta.key)
    left = [pod for pod in yielding(live) if pod.state is not PodState.STOPPING]
    if owner.owner or not left:
        return answer.with_details(f"Its job has ended or is being deleted. {STOPPING}")
    headline = f"its job is gone, and has left {pods_in_words(len(left))} behind."
    pods = sorted_in_turns(pod.meta.name for pod in yielding(left))
    command = f"kubectl -n {workload.meta.namespace} delete pod {_selection(workload, left, pods)}"
    answer = answer._replace(
        headline=headline, details=(answer.headline, *answer.details), brief="job is gone"
    )
    return answer.with_figures(orphanedPods=pods).with_details(
        f"{STOPPING} To stop them: {command}"
    )


def _selection(workload: Workload, pods: list[Pod], pod_names: list[str]) -> str:
    """Return the arguments with which kubectl selects these pods of one job."""
    if len(pods) <= _MAX_PODS_TO_DELETE:
        return " ".join(pod_names)
    uid = workload.meta.labels.get(names.JOB_UID_LABEL)
    for key in sorted(pods[0].meta.labels) if uid else ():
        if all(pod.meta.labels.get(key) == uid for pod in yielding(pods)):
            return f"-l {key}={uid}"
    return f"{' '.join(pod_names[:_MAX_PODS_TO_DELETE])}  # and the rest, which -o json lists"


def _describe_excess(workload: Workload, question: Question) -> str | None:
    """Say what the live pods request beyond the admission, if anything."""
    excess = question.sources.scheduler_sync.live_pods.excess(workload.meta.key)
    if not excess.usage:
        return None
    amounts = ", ".join(
        f"{format_amount(resource, amount)} {resource}"
        for (_flavor, resource), amount in sorted(excess.usage.items())
    )
    return f"Its live pods request {amounts} more than that, which is charged too."
