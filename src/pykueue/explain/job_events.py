"""Post the first line of `why`'s answer as an event on the job, for `kubectl describe`.

A Deployment also gets an event for each of its pods that is evicted. The pod and its Workload are
deleted then, so nothing else would show what happened.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import cast

from pykueue.api.kinds import POD, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod, PodState
from pykueue.api.records.meta import Meta, Record
from pykueue.api.records.workload import Workload
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event
from pykueue.core.slices import workload_named
from pykueue.core.view import View
from pykueue.explain.admitted.resizing import growth_asked_by
from pykueue.explain.answer import Answer, Question, WhyVerdict
from pykueue.explain.history import describe_preemption
from pykueue.explain.slices import stands_for_job
from pykueue.explain.sources import ExplainSources
from pykueue.explain.workload_state import answer_for_workload
from pykueue.integrations.pods.deployment import deployment_key
from pykueue.integrations.pods.serving_objects import DEPLOYMENT

POD_PREEMPTED, POD_EVICTED = "PodPreempted", "PodEvicted"  # reasons of events on a Deployment


class JobEvents:
    """The reconciler that posts an event on a job that is not running, when the reason changes.

    It looks at a Workload only when the conditions or the checks have changed. So it keeps pace
    with the status writes, and a restart posts nothing again. The engine drops an event that is the
    same as the last one for that Workload.

    An admitted Workload is looked at when its first pod becomes unschedulable, and when its last
    one ceases to be. Growth that has to wait gets an event too.
    """

    kinds = (WORKLOAD, POD)

    def __init__(self, sources: ExplainSources) -> None:
        self._sources = sources
        self._posted: set[Key] = set()  # the Workloads whose last plan had an event
        self._told_of_pods: set[Key] = set()  # those of them whose event was about their pods

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        if kind is POD:
            return self._affected_by_pod(cast(Pod | None, old), cast(Pod | None, new))
        if not isinstance(old, Workload) or not old.meta.owners:
            return ()
        if not isinstance(new, Workload) or self._needs_no_event(new):
            # A plan without events makes the engine forget the last one, so it can be posted again.
            return (old.meta.key,) if old.meta.key in self._posted else ()
        changed = (old.conditions, old.checks) != (new.conditions, new.checks)
        return (new.meta.key,) if changed else ()

    def _affected_by_pod(self, old: Pod | None, new: Pod | None) -> Iterable[Key]:
        pod = new or old
        if pod is None or _is_unschedulable(old) == _is_unschedulable(new):
            return ()
        key = self._sources.scheduler_sync.live_pods.workload_of(pod)
        if key is None and (named := workload_named(pod.workload, self._sources.view)):
            key = named.meta.key
        is_news = key and bool(self._unschedulable_pods(key)) != (key in self._told_of_pods)
        return (key,) if key and is_news else ()

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        key = cast(Key, key)
        self._posted.discard(key)
        self._told_of_pods.discard(key)
        workload = view.get(WORKLOAD, key)
        if workload is None or self._needs_no_event(workload):
            return Plan()
        # Whoever reads the event may have no rights outside its namespace.
        question = Question(
            self._sources, now, workload.meta.namespace, may_name=lambda _: False, for_event=True
        )
        found = *_first_lines(workload, question), _on_deployment(workload, question)
        if events := tuple(filter(None, found)):
            self._posted.add(key)
            if workload.may_keep_pods and self._unschedulable_pods(key):
                self._told_of_pods.add(key)
        return Plan(events=events)

    def _needs_no_event(self, workload: Workload) -> bool:
        """Return whether the job runs, has finished or is going, which other events already say."""
        if workload.may_run_pods:
            return not (workload.scale_up_counts or self._unschedulable_pods(workload.meta.key))
        return workload.is_finished or workload.meta.deleting

    def _unschedulable_pods(self, key: Key) -> int:
        return self._sources.scheduler_sync.live_pods.states(key)[PodState.UNSCHEDULABLE]


def _is_unschedulable(pod: Pod | None) -> bool:
    return pod is not None and bool(pod.problem) and pod.state is PodState.UNSCHEDULABLE


def _first_lines(workload: Workload, question: Question) -> Iterator[Event]:
    """Yield the events with a verdict and a headline, unless it is too early or too late."""
    view = question.sources.view
    context = question.sources.workloads.context(workload, view, question.now)
    job = context.owner.owner if context.owner else None
    if job is None:
        return
    if context.decision or (workload.is_queued and context.pending_reason is None):
        return  # a status write is on its way, and the event follows that
    growth = growth_asked_by(workload, question, in_full=False)
    if growth and not growth.answer.awaits_write:
        yield _event(job, growth.answer, f"{growth.pods} more pod{'s' * (growth.pods > 1)}: ")
    if stands_for_job(workload, view):
        answer = answer_for_workload(workload, question, in_full=False)
        is_news = answer.verdict is WhyVerdict.UNSCHEDULABLE or not workload.may_keep_pods
        if is_news and answer.verdict is not WhyVerdict.FINISHED:
            yield _event(job, answer)


def _event(job: tuple[AnyKind, Meta], answer: Answer, subject: str = "") -> Event:
    verdict = answer.verdict
    warning = verdict in (WhyVerdict.NEVER, WhyVerdict.UNSCHEDULABLE)
    return Event(*job, verdict.title(), f"{subject}{verdict}: {answer.headline}", warning)


def _on_deployment(workload: Workload, question: Question) -> Event | None:
    """Return the event for the Deployment of a pod that is being evicted."""
    sources, eviction, owner = question.sources, workload.eviction, workload.meta.controller
    if not (eviction and workload.admission and owner and POD.is_kind_of(owner)):
        return None
    pod = sources.view.get(POD, (workload.meta.namespace, owner.name))
    key = deployment_key(pod) if pod and DEPLOYMENT in sources.kinds else None
    deployment = sources.view.get(DEPLOYMENT, key) if key else None
    if deployment is None:
        return None
    reason, how = POD_EVICTED, f"evicted ({eviction.reason})"
    if eviction.preemption_reason:
        # The preemptor goes unnamed, so that the words stay the same if it is deleted meanwhile.
        reason, how = POD_PREEMPTED, describe_preemption(workload, question, name_job=False)
    return Event(DEPLOYMENT, deployment.meta, reason, f"Pod {owner.name} was {how}.", warning=True)
