"""Tries a change on a copy of the scheduler, and words it as a remedy if the job then starts."""

from collections.abc import Sequence
from typing import NamedTuple

from pykueue.api.kinds import CLUSTER_QUEUE
from pykueue.api.objects import Key
from pykueue.api.records.admission import Admission
from pykueue.api.records.meta import Condition
from pykueue.api.records.workload import (
    ADMITTED,
    DEACTIVATION_TARGET,
    EVICTED,
    QUOTA_RESERVED,
    REQUEUED,
    Workload,
)
from pykueue.api.times import format_duration
from pykueue.core.slices import replaced_by, replaced_slice
from pykueue.explain.answer import Question, join_first_few
from pykueue.explain.owners import queued_object_of, workloads_of_object
from pykueue.explain.remedy import Actor, Change, Remedy
from pykueue.explain.slices import stands_for_job
from pykueue.explain.waiting.remedies.hardware import Hardware
from pykueue.scheduling.scheduler_copy import Edits, Outcome, TooMuchWork, without_conditions

_MAX_VICTIMS_NAMED = 8
_WHO = {Actor.OWNER: "You", Actor.ADMIN: "An admin"}


class Start(NamedTuple):
    """How a job would start after a change that was tried."""

    question: Question
    local_queue: Key  # of the job
    stopped: Sequence[Workload]  # by the change itself
    preempted: Sequence[Workload]
    checks: Sequence[str]  # the admission checks that would follow
    flavors: frozenset[str]
    grows: bool  # The job runs already, and would get more pods.

    def sentence(self, condition: str) -> str:
        """Say that the job would start, where `condition` is as in "with 2 of its 3 pods"."""
        what = "grow" if self.grows else "start"
        if self.checks:
            what = "get the quota to grow" if self.grows else "get its quota"
        words = "It would", what, "" if self.stopped or self.preempted else "now", condition
        text = " ".join(filter(None, words))
        if self.preempted:
            victims = describe_victims(self.preempted, self.local_queue, self.question)
            text += f", and preempt {victims}"
        if self.checks:
            text += f", and then wait for admission check {', '.join(self.checks)}"
        return text + "."

    def remedy(
        self, condition: str, by: Actor, action: str, changes: Sequence[Change]
    ) -> Remedy | str:
        """Word the change, where `action` follows "You can". Only a promise is a `Remedy`."""
        text = f"{self.sentence(condition)} {_WHO[by]} can {action}."
        if self.checks or not changes:
            return text
        view, workloads = self.question.sources.view, (*self.stopped, *self.preempted)
        victims = (self.question.job_reference(w) for w in workloads if stands_for_job(w, view))
        return Remedy(text, by, tuple(changes), tuple(victims))


def describe_victims(victims: Sequence[Workload], local_queue: Key, question: Question) -> str:
    """Name jobs that would be stopped, each with whose it is and for how long it has run.

    Those of `local_queue`, which is that of the job in question, are taken to be the asker's own.
    """

    def describe(victim: Workload) -> str:
        facts = ["yours"] if victim.local_queue == local_queue else []
        if victim.admission and not facts:
            facts.append(f"ClusterQueue {victim.admission.cluster_queue}")
        since = victim.running_since
        facts.append(f"ran {format_duration(question.now - since)}" if since else "not running")
        return f"{question.job_name(victim)} ({', '.join(facts)})"

    return join_first_few(map(describe, victims), len(victims), ", ", most=_MAX_VICTIMS_NAMED)


class Verifier:
    """Tries changes for one Workload, and for the others of its job that wait too."""

    def __init__(self, workload: Workload, question: Question) -> None:
        self.workload, self.question = workload, question
        # The Workload that has the job's quota, if what waits is growth.
        replaced = replaced_slice(workload, question.sources.view)
        self.running = workload if workload.admission else replaced
        self.object = found = queued_object_of(workload, question.sources)
        self.siblings = workloads_of_object(found, question.sources.view) if found else []
        others = (each for each in self.siblings if each.meta.uid != workload.meta.uid)
        self.waiting = [workload, *(each for each in others if each.admission is None)]
        self._copy = question.sources.scheduler.copy(question.now)
        self._hardware = Hardware(question.sources)

    def edits_of(self, workloads: Sequence[Workload]) -> Edits:
        """Return the change that gives these Workloads a new version."""
        demands = self.question.sources.scheduler_sync.demands
        return Edits(workloads=[(each, demands.of(each)) for each in workloads])

    def outcome(self, edits: Edits) -> Outcome:
        """Return where a change leads. Raise `TooMuchWork` if the copy can try no more."""
        return self._copy.try_edits(self.waiting, edits)

    def start(self, edits: Edits, outcome: Outcome | None = None) -> Start | None:
        """Return how the job would start after a change, or None if it would not.

        `outcome` is that of the change, if it has been tried already.
        """
        outcome = outcome or self.outcome(edits)
        if not outcome.admissions or self.lacks_nodes(edits, outcome):
            return None
        own = {each.meta.uid for each in self.siblings}
        if any(each.meta.uid in own for each in outcome.victims):
            return None  # One part of the job would only take the place of another.
        if any(each.admission is None for each in outcome.victims):
            return None  # Waiting work would be started, only to be preempted.
        stopped = {each.meta.uid for each in edits.stopped}
        preempted = [each for each in outcome.victims if each.meta.uid not in stopped]
        checks = {name for each in outcome.admissions for name in self._checks_for(each)}
        return Start(
            self.question,
            self.workload.local_queue,
            edits.stopped,
            preempted,
            sorted(checks),
            frozenset(name for each in outcome.admissions for name in each.flavors),
            grows=self.running is not None,
        )

    def lacks_nodes(self, edits: Edits, outcome: Outcome) -> str | None:
        """Return a flavor without a Topology that would admit the job, and have no room for it."""
        edited = {workload.meta.uid: workload for workload, _ in edits.workloads}
        workloads = [edited.get(each.meta.uid, each) for each in self.waiting]
        frees_nodes = bool(edits.stopped or outcome.victims)
        return self._hardware.full_flavor(workloads, outcome, frees_nodes)

    def _checks_for(self, admission: Admission) -> list[str]:
        queue = self.question.sources.view.get(CLUSTER_QUEUE, ("", admission.cluster_queue))
        if queue is None or self.workload.admission:
            return []  # A StatefulSet that scales up passes no check again.
        rules = queue.spec.checks.items()
        return [name for name, on in rules if not on or not admission.flavors.isdisjoint(on)]


def would_start(workloads: Sequence[Workload], question: Question) -> Start | None:
    """Return how a job's Workloads that are stopped, or not stored yet, would start if queued."""
    verifier = Verifier(workloads[0], question)
    verifier.waiting = list(workloads)
    try:
        queued = [_queued_again(each, question.now) for each in verifier.waiting]
        # A stop has ended any growth, so the job comes back as one Workload.
        replacement = replaced_by(workloads[0], question.sources.view)
        queued += [replacement._replace(active=False)] if replacement else []
        return verifier.start(verifier.edits_of(queued))
    except TooMuchWork:
        return None


def _queued_again(workload: Workload, now: float) -> Workload:
    cleared = without_conditions(workload, QUOTA_RESERVED, ADMITTED, EVICTED, DEACTIVATION_TARGET)
    # Its wait begins anew, so it is not overdue for a reservation.
    conditions = {**cleared.conditions, REQUEUED: Condition(REQUEUED, "True", "", "", now)}
    return cleared._replace(
        conditions=conditions, active=True, admission=None, checks=(), requeue_at=None
    )
