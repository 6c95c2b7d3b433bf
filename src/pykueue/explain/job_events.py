"""Post the first line of `why`'s answer as an event on the job, for `kubectl describe`."""

from collections.abc import Hashable, Iterable
from typing import cast

from pykueue.api.kinds import WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import Workload
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event
from pykueue.core.view import View
from pykueue.explain.answer import Question, WhyVerdict
from pykueue.explain.sources import ExplainSources
from pykueue.explain.workload_state import answer_for_workload


class JobEvents:
    """The reconciler that posts an event on a job that is not running, when the reason changes.

    It looks at a Workload only when the conditions or the checks have changed. So it keeps pace
    with the status writes, and a restart posts nothing again. The engine drops an event that is the
    same as the last one for that Workload.
    """

    kinds = (WORKLOAD,)

    def __init__(self, sources: ExplainSources) -> None:
        self._sources = sources
        self._posted: set[Key] = set()  # the Workloads whose last plan had an event

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        if not isinstance(old, Workload) or not old.meta.owners:
            return ()
        if not isinstance(new, Workload) or _needs_no_event(new):
            # A plan without events makes the engine forget the last one, so it can be posted again.
            return (old.meta.key,) if old.meta.key in self._posted else ()
        changed = (old.conditions, old.checks) != (new.conditions, new.checks)
        return (new.meta.key,) if changed else ()

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        key = cast(Key, key)
        self._posted.discard(key)
        workload = view.get(WORKLOAD, key)
        if workload is None or _needs_no_event(workload):
            return Plan()
        context = self._sources.workloads.context(workload, view, now)
        job = context.owner.owner if context.owner else None
        if job is None:
            return Plan()
        if context.decision or (workload.is_queued and context.pending_reason is None):
            return Plan()  # a status write is on its way, and the event follows that
        # Whoever reads the event may have no rights outside its namespace.
        question = Question(
            self._sources, now, workload.meta.namespace, may_name=lambda _: False, for_event=True
        )
        answer = answer_for_workload(workload, question, in_full=False)
        verdict = answer.verdict
        if verdict is WhyVerdict.FINISHED:
            return Plan()
        self._posted.add(key)
        job_kind, job_meta = job
        event = Event(
            job_kind,
            job_meta,
            reason=verdict.title(),
            message=f"{verdict}: {answer.headline}",
            warning=verdict is WhyVerdict.NEVER,
        )
        return Plan(events=(event,))


def _needs_no_event(workload: Workload) -> bool:
    """Return whether the job runs, has finished or is going, which other events already say."""
    return workload.may_run_pods or workload.is_finished or workload.meta.deleting
