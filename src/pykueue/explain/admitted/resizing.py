"""What becomes of a new size of work that runs: its growth waits, or it is shrinking.

Growth is more pods for work that has quota. A StatefulSet asks for it in its own Workload. An
elastic job asks in a replacement slice, and then may wait for that slice's admission checks. Either
way the work stays RUNNING, and the answer for the pods that wait follows:

  RUNNING 3h: ClusterQueue main admitted 2 of 5 pods on flavor default; 2 of 2 pods running.
    3 more: WAITING 1m: needs 3 x 1 cpu of flavor default, and its queue has only 2 free: ...
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pykueue.api.kinds import CLUSTER_QUEUE
from pykueue.api.objects import without_blanks
from pykueue.api.records.cluster import PodState
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_duration, format_time
from pykueue.core.slices import replaced_by, replaced_slice
from pykueue.core.view import View
from pykueue.explain.admitted.checks import answer_before_admission
from pykueue.explain.admitted.pod_counts import pods_in_words
from pykueue.explain.answer import STOPPING, Answer, Question, WhyVerdict
from pykueue.explain.owners import counts_of_elastic_job
from pykueue.explain.slices import usable_slots
from pykueue.explain.waiting.queued import answer_for_queued, answer_if_not_queued
from pykueue.explain.waiting.remedies import would_start


class WaitingPart(NamedTuple):
    """Some pods of running work that do not run, and why."""

    pods: int
    answer: Answer
    workload: Workload | None = None  # that is queued for them, unless it is the one that runs


def growth_of(workload: Workload, question: Question, *, in_full: bool) -> list[WaitingPart]:
    """Return the growth that a job waits for, given its current slice or its only Workload.

    There are two parts if the job has grown again while a slice waits for its checks.
    """
    if not workload.may_keep_pods:
        return []
    replacement = replaced_by(workload, question.sources.view)
    parts = [growth_asked_by(workload, question, in_full=in_full)]
    if replacement:
        parts.append(growth_asked_by(replacement, question, in_full=in_full))
    elif workload.is_elastic:
        parts.append(_growth_without_slice(workload, question))
    return list(filter(None, parts))


def growth_asked_by(workload: Workload, question: Question, *, in_full: bool) -> WaitingPart | None:
    """Return the growth that this very Workload waits for, if it does."""
    sources, view = question.sources, question.sources.view
    if pods := sum(workload.scale_up_counts.values()):
        answer = _answer_for_quota(workload, workload, question, in_full)
        return WaitingPart(pods, answer._replace(since=workload.scaling_up_since))
    running = replaced_slice(workload, view) or workload
    if not (workload.is_elastic and running.may_keep_pods):
        return None
    slots = usable_slots(workload, view) if running is workload else running.slots
    sizes = {each.name: workload.count_after_reclaim(each) for each in workload.pod_sets}
    if not (pods := _pods_beyond(sizes, slots)):
        return None
    context = sources.workloads.context(workload, view, question.now)
    if workload.is_admitted:
        headline = "it has their quota, and is about to start them."
        answer = Answer(WhyVerdict.WAITING, headline, awaits_write=True, brief="about to start")
    elif workload.admission:
        answer = answer_before_admission(workload, context, question)
    else:
        kept_out = answer_if_not_queued(workload, context, question)
        answer = kept_out or _answer_for_quota(workload, running, question, in_full)
    answer = answer._replace(since=workload.queued_since, workload=workload.meta.name)
    return WaitingPart(pods, answer, workload)


def _growth_without_slice(workload: Workload, question: Question) -> WaitingPart | None:
    """Return the pods that a job has made for a size that no slice has, as after a refusal."""
    sources = question.sources
    gated = sources.scheduler_sync.live_pods.states(workload.meta.key)[PodState.GATED]
    wanted = counts_of_elastic_job(workload, sources) if gated else {}
    pods = min(gated, _pods_beyond(wanted, {each.name: each.count for each in workload.pod_sets}))
    headline = "no Workload asks for their quota yet. If that lasts, the job's events say why."
    answer = Answer(WhyVerdict.WAITING, headline, brief="no Workload yet")
    return WaitingPart(pods, answer) if pods else None


def _pods_beyond(counts: Mapping[str, int], limits: Mapping[str, int]) -> int:
    return sum(max(0, count - limits.get(name, 0)) for name, count in counts.items())


def _answer_for_quota(
    asking: Workload, running: Workload, question: Question, in_full: bool
) -> Answer:
    answer = answer_for_queued(asking, question, in_full)
    # The other obstacles, such as a stopped queue, are the same in every flavor.
    is_about_pods = any("podSet" in each for each in answer.figures.get("obstacles", ()))
    if in_full and is_about_pods and _has_other_flavors(running, question.sources.view):
        return answer.with_details(*_describe_flavors(asking, running, question))
    return answer


def _has_other_flavors(running: Workload, view: View) -> bool:
    """Say whether the Workload's queue has another flavor in place of one that it runs on."""
    assert running.admission
    queue = view.get(CLUSTER_QUEUE, ("", running.admission.cluster_queue))
    own = {pair for each in running.admission.assignments for pair in each.flavors.items()}
    return any(
        resource in group.resources and group.flavors.keys() - {flavor}
        for group in (queue.spec.resource_groups if queue else ())
        for resource, flavor in own
    )


def _describe_flavors(asking: Workload, running: Workload, question: Question) -> Iterator[str]:
    """Say that growth is bound to the flavors that run, and whether a restart would get others."""
    assert running.admission
    own = running.admission.flavors
    yield f"New pods must have flavor {', '.join(sorted(own))}, like those that run."
    start = would_start([running._replace(pod_sets=asking.pod_sets, admission=None)], question)
    if start and start.flavors != own and not start.preempted:
        # That takes two changes with a wait in between, so it cannot be a `Remedy`.
        condition = f"on flavor {', '.join(sorted(start.flavors))} if all its pods were restarted"
        yield f"{start.sentence(condition)} You can pause it, and resume it once they have stopped."


def with_waiting_part(answer: Answer, part: WaitingPart, question: Question) -> Answer:
    """Add, to the answer for work that runs, the answer for those of its pods that do not."""
    waiting = part.answer
    age = f" {format_duration(question.now - waiting.since)}" if waiting.since else ""
    more = f"{part.pods} more: {waiting.verdict}{age}: {waiting.headline}"
    figure = {
        "pods": part.pods + answer.figures.get("waitingPart", {}).get("pods", 0),
        "verdict": waiting.verdict.value,
        "headline": waiting.headline,
        "since": format_time(waiting.since) if waiting.since else None,
        "workload": waiting.workload,
        "position": waiting.position,
        "startsBy": format_time(waiting.starts_by) if waiting.starts_by else None,
    }
    figures = {**waiting.figures, **answer.figures, "waitingPart": without_blanks(figure)}
    answer = answer._replace(figures=figures).with_details(more, *waiting.details)
    return answer.with_remedies(*waiting.remedies)


def with_shrinking(answer: Answer, workload: Workload, question: Question) -> Answer:
    """Add that an elastic job has become smaller than its quota, or has no pods left at all."""
    if not (workload.is_elastic and workload.may_keep_pods):
        return answer
    wanted, slots = counts_of_elastic_job(workload, question.sources), workload.slots
    surplus = _pods_beyond(slots, wanted) if wanted else 0
    if wanted and not any(wanted.values()):
        answer = Answer(WhyVerdict.PAUSED, "it is scaled to zero.", brief="scaled to zero")
        return answer.with_details(STOPPING if surplus else None)
    if not surplus:
        return answer
    return (
        answer._replace(brief=answer.brief or "shrinking")
        .with_figures(surplusPods=surplus)
        .with_details(
            f"It is shrinking by {pods_in_words(surplus)}, and keeps the quota of each until it "
            "has stopped."
        )
    )
