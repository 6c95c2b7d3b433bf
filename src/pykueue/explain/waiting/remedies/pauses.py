"""Remedies that stop other jobs: those of its own LocalQueue if that is enough, or else others."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.records.workload import Workload
from pykueue.core.turns import yielding
from pykueue.explain.owners import QueuedObject, queued_object_of, workloads_of_object
from pykueue.explain.remedy import Actor, Change, Remedy
from pykueue.explain.waiting.remedies.verifier import Start, Verifier, describe_victims
from pykueue.scheduling.reasons import Explanation
from pykueue.scheduling.scheduler_copy import Edits

_MAX_PAUSED = 8  # More than these are no remedy that anyone would follow.
_MAX_CONSIDERED = 64
_PAUSE = {"metadata": {"annotations": {names.PAUSED_ANNOTATION: "true"}}}


class _Job(NamedTuple):
    """An object that can be paused or deleted, and the Workloads that would stop with it."""

    object: QueuedObject
    workloads: Sequence[Workload]


def pauses(
    verifier: Verifier, explanation: Explanation, blockers: Sequence[Workload]
) -> Iterator[Remedy | str]:
    """Yield at most one remedy. `blockers` are the Workloads that have what the job lacks."""
    if not (explanation.could_ever_fit and explanation.requests):
        return
    workload, question = verifier.workload, verifier.question
    circles: list[Callable[[Workload], bool]] = [
        lambda other: other.local_queue == workload.local_queue,
        lambda other: other.meta.namespace == question.namespace,
        question.may_see,
    ]
    tried = None
    for may_pause in circles:
        others = [each for each in yielding([*explanation.ahead, *blockers]) if may_pause(each)]
        if others and others != tried:
            if remedy := _PauseFinder(verifier, may_pause).find(explanation, blockers):
                yield remedy
                return
            tried = others


class _PauseFinder:
    """Looks for few jobs to pause, among those that a test allows."""

    def __init__(self, verifier: Verifier, may_pause: Callable[[Workload], bool]) -> None:
        self._verifier, self._may_pause, self._question = verifier, may_pause, verifier.question
        what_if = self._question.sources.scheduler.what_if(verifier.workload.meta.uid)
        assert what_if
        self._what_if = what_if

    def find(self, explanation: Explanation, blockers: Sequence[Workload]) -> Remedy | str | None:
        jobs = self._pausable(blockers)
        proposals = self._what_if.sets_to_stop([job.workloads for job in jobs], _MAX_PAUSED)
        for proposal in proposals:
            chosen = [jobs[index] for index in proposal]
            # Those that go first would take the room, or keep the job waiting without it.
            ahead = explanation.ahead
            while len(chosen := self._with(chosen, ahead)) <= _MAX_PAUSED and chosen:
                edits = Edits(stopped=[each for job in chosen for each in job.workloads])
                outcome = self._verifier.outcome(edits)
                if (start := self._verifier.start(edits, outcome)) and self._holds(start, edits):
                    return self._remedy(start, chosen)
                ahead = outcome.explanation.ahead if outcome.explanation else ()
                if self._with(chosen, ahead) == chosen:
                    break
        return None

    def _with(self, chosen: list[_Job], workloads: Sequence[Workload]) -> list[_Job]:
        more = [job for job in self._pausable(workloads) if job not in chosen]
        return [*more, *chosen]

    def _holds(self, start: Start, edits: Edits) -> bool:
        """Say whether the outcome is the same however the jobs' stops follow each other."""
        variants = []
        if sum(each.admission is not None for each in edits.stopped) > 1:
            variants += [Edits(stopped=edits.stopped[::-1]), edits._replace(stop_together=True)]
        if len(edits.stopped) > 1 and self._what_if.meets_reservations():
            # Until the last is paused its time limit counts, and short jobs may fill the gap.
            variants.append(edits._replace(stop_in_turn=True))
        others = map(self._verifier.start, variants)
        return all(each is not None and each.preempted == start.preempted for each in others)

    def _pausable(self, workloads: Sequence[Workload]) -> list[_Job]:
        question, jobs = self._question, {}
        for workload in yielding(workloads):
            may_pause = self._may_pause(workload)
            found = queued_object_of(workload, question.sources) if may_pause else None
            if found is None or found == self._verifier.object or found.meta.uid in jobs:
                continue
            # A job in no queue cannot be paused, and a pod with a controller would be replaced.
            is_replaced = found.kind is POD and found.meta.controller
            if is_replaced or names.QUEUE_LABEL not in found.meta.labels:
                continue
            jobs[found.meta.uid] = _Job(found, workloads_of_object(found, question.sources.view))
            if len(jobs) == _MAX_CONSIDERED:
                break
        return list(jobs.values())

    def _remedy(self, start: Start, jobs: Sequence[_Job]) -> Remedy | str:
        question = self._question
        # A pause stops every pod of a Deployment, each of which is a job by itself.
        victims = {
            (each.meta.namespace, each.job_name): each
            for job in jobs
            for each in [w for w in job.workloads if w.admission] or job.workloads[:1]
        }
        stopped = describe_victims(list(victims.values()), start.local_queue, question)
        changes, commands = [], defaultdict[str, list[str]](list)
        for job in jobs:
            kind, meta = job.object
            # A Pod that runs cannot be paused, since nothing would make it again.
            deletes = kind is POD and job.workloads[0].admission
            changes.append(Change(kind, meta.key, None if deletes else _PAUSE))
            command = "kubectl delete" if deletes else "pykueue pause"
            commands[f"{command} -n {meta.namespace}"].append(job.object.name)
        action = " and ".join(f"`{each} {' '.join(objects)}`" for each, objects in commands.items())
        is_own = all(job.object.meta.namespace == question.namespace for job in jobs)
        by = Actor.OWNER if is_own else Actor.ADMIN
        return start.remedy(f"if {stopped} stopped", by, f"run {action}", changes)
