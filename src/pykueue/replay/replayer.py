"""Runs the jobs of a log on one setup, from one event to the next.

The engine gets each job as a Workload without an owner, and this module is the controller that runs
it. A job starts in the second in which it is admitted. It stops in the second in which it is
evicted, and begins again from nothing when it is next admitted. Its Workload is deleted when it has
run for its time, or when the engine has stopped it for a time limit.

The clock jumps to the next second in which a job arrives or ends, or for which the engine has set a
timer. That second has three steps:

1. The jobs that end are removed, and those that arrive are submitted.
2. If a timer is due, the engine runs without scheduling, and stops the jobs that reach a limit.
3. The engine schedules, until nothing more starts or is evicted.

So every decision knows all that its second has freed, as in the textbook replays of such logs, and
a job that ends exactly at its limit has finished.

A replay always ends. When nothing runs and nothing more arrives, whatever still waits is stranded.
So is a job that is preempted again and again while no job arrives or ends, as happens when two jobs
without limits take turns and neither turn is long enough.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import ceil, inf

from pykueue.api.kinds import WORKLOAD, AnyKind
from pykueue.api.objects import EMPTY, Key, merged
from pykueue.api.provisioning import PROVISIONING_KINDS
from pykueue.api.quantity import Amounts
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import EVICTED, Workload
from pykueue.core.observer import Observer
from pykueue.core.requests import Request as ApiRequest
from pykueue.core.view import Unwatched
from pykueue.explain.job_list.sizes import by_resource
from pykueue.planning.cluster_files import PlanningError
from pykueue.planning.fake_controllers import report_stopped
from pykueue.planning.in_memory_cluster import InMemoryCluster
from pykueue.replay.job_log import LoggedJob, Request
from pykueue.replay.setups import Setup
from pykueue.replay.submissions import Cause, Submission, cause_of_wait, workload_of

MOST_FRUITLESS_PREEMPTIONS = 100
_ROOM = 64  # how many requests the engine may make at a time
_PREEMPTED_FOR_EVER = Cause(
    "endless preemption", "it is preempted again and again before its end, while no other job ends."
)
_NOT_ADMITTED = Cause("not admitted", "it still waited when all other jobs had ended.")


class Ending(StrEnum):
    FINISHED = "finished"
    TIME_LIMIT = "time limit"
    STRANDED = "stranded"  # It never started, or never started again.


@dataclass(slots=True)
class Story:
    """What became of one job. Its times are on the log's clock."""

    job: LoggedJob
    submission: Submission
    ending: Ending = Ending.STRANDED
    cause: Cause | None = None  # why it is stranded
    started: int | None = None  # the start of its last run, unless that was preempted
    ended: int = 0
    usage: Amounts = field(default_factory=lambda: EMPTY)  # the quota that a run is charged
    lost_runs: tuple[tuple[int, int], ...] = ()  # the start and end of each that was preempted

    @property
    def ran(self) -> int:
        """The length of the last run, unless that was preempted."""
        return 0 if self.started is None else self.ended - self.started

    @property
    def runs(self) -> tuple[tuple[int, int], ...]:
        """The start and end of every run."""
        return self.lost_runs + (() if self.started is None else ((self.started, self.ended),))

    @property
    def lost(self) -> int:
        return sum(end - start for start, end in self.lost_runs)

    @property
    def waited(self) -> int:
        """All the time that the job spent in its queue, after preemptions too."""
        return self.ended - self.job.submitted - self.ran - self.lost

    @property
    def slowdown(self) -> float:
        """The time from submission to end, over the run time. A short run counts as 10 s."""
        return max(1, (self.ended - self.job.submitted) / max(self.ran, 10))


class _Changes(Observer):
    """Collects the Workloads that have quota and have changed, and lets no error pass."""

    def __init__(self) -> None:
        self.workloads: dict[Key, None] = {}
        self.errors: list[str] = []

    def changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> None:
        if isinstance(new, Workload) and new.admission:
            self.workloads[new.meta.key] = None

    def refused(self, request: ApiRequest, message: str) -> None:
        self.errors.append(f"a write of a {request.kind.name} was refused: {message}")

    def failed(self, key: Hashable, error: Exception) -> None:
        self.errors.append(f"{key}: {error.__cause__ or error!r}")


class Replayer(InMemoryCluster):
    """A cluster with the objects of a setup. It is idle until the one call of `replay`."""

    informs = False
    # The engine then leaves ProvisioningRequest checks alone, and they pass as all others do.
    unwatched = dict.fromkeys(PROVISIONING_KINDS, Unwatched.NOT_LISTED)

    def __init__(self, setup: Setup) -> None:
        self._changes = _Changes()
        super().__init__(setup.settings, ceil(setup.now), self._changes)
        self.api.objects = {kind: dict(table) for kind, table in setup.objects.items()}
        self.api.version = setup.version
        self.restart()
        self._offset = 0  # from the log's clock to the engine's
        self._stories: dict[Key, Story] = {}  # of the Workloads that exist
        # A heap of when runs end. The entry of a run that was stopped stays until it comes first.
        self._ends: list[tuple[int, Key]] = []
        self._fruitless: Counter[Key] = Counter()  # preemptions since a job arrived or ended
        self._usages: dict[Hashable, Amounts] = {}  # so that equal jobs share one
        self._done = 0
        self._run_engine(may_schedule=True)

    def replay(
        self,
        jobs: Sequence[LoggedJob],
        submissions: Mapping[Request, Submission],
        progress: Callable[[int], None],
    ) -> list[Story]:
        """Return the story of each job, in order. `progress` is told how many more have ended."""
        stories = [Story(job, submissions[job.request]) for job in jobs]
        self._offset = int(self.now) - jobs[0].submitted
        arrived = 0
        while True:
            arrival = jobs[arrived].submitted if arrived < len(jobs) else inf
            if (moment := self._next_moment(arrival)) is None:
                break
            self.now = moment + self._offset
            while self._next_end() <= moment:
                self._end(heapq.heappop(self._ends)[1], Ending.FINISHED)
            while arrived < len(jobs) and jobs[arrived].submitted <= moment:
                self._submit(stories[arrived], arrived)
                arrived += 1
            if (wake := self.engine.next_wake()) is not None and wake <= self.now:
                self._run_engine(may_schedule=False)
            self._run_engine(may_schedule=True)
            progress(self._done)
            self._done = 0
        for key, story in self._stories.items():
            story.cause = cause_of_wait(key, self) or _NOT_ADMITTED
        progress(len(self._stories))
        return stories

    @property
    def _moment(self) -> int:
        """The time on the log's clock."""
        return int(self.now) - self._offset

    def _next_moment(self, arrival: float) -> int | None:
        """Return the next second in which something happens, or None if the replay is over."""
        moment = min(arrival, self._next_end())
        if moment == inf:
            return None
        # Without Workloads a timer can only sample usage, which the next arrival does as well.
        if self._stories and (wake := self.engine.next_wake()) is not None:
            moment = min(moment, max(ceil(wake) - self._offset, self._moment + 1))
        return int(moment)

    def _next_end(self) -> float:
        while self._ends:
            end, key = self._ends[0]
            story = self._stories.get(key)
            if story and story.started == end - story.job.runs_for:
                return end
            heapq.heappop(self._ends)
        return inf

    def _submit(self, story: Story, position: int) -> None:
        submission, name = story.submission, f"{position:07}"
        if submission.never:
            story.cause = submission.never
            self._done += 1
            return
        self._stories[submission.local_queue[0], name] = story
        self._fruitless.clear()
        self.api.put(WORKLOAD, workload_of(submission, name, story.job.limit), self.now)

    def _end(self, key: Key, ending: Ending) -> None:
        story = self._stories.pop(key)
        story.ending, story.ended = ending, self._moment
        self._done += 1
        self._fruitless.clear()
        self.engine.observe(WORKLOAD, self.api.objects[WORKLOAD].pop(key), deleted=True)

    def _run_engine(self, *, may_schedule: bool) -> None:
        """Answer the engine's requests, and follow its decisions, until it has no more for now."""
        engine, changes = self.engine, self._changes
        while engine.has_work(self.now, may_schedule=may_schedule):
            for request in engine.advance(self.now, _ROOM, may_schedule=may_schedule):
                engine.handle_result(request, self.api.answer(request, self.now), self.now)
            while changes.workloads:
                key, _ = changes.workloads.popitem()
                if workload := engine.store.get(WORKLOAD, key):
                    self._follow(workload)
            if changes.errors:
                raise PlanningError(f"The replay failed, which is a bug: {changes.errors[0]}")

    def _follow(self, workload: Workload) -> None:
        """Do what the controllers of a Workload's job and of its admission checks would."""
        key, story = workload.meta.key, self._stories[workload.meta.key]
        if not workload.has_quota_reservation:
            return
        if workload.deactivation_cause:
            self._end(key, Ending.TIME_LIMIT)
        elif workload.is_true(EVICTED):
            self._stop_preempted(workload, story)
        elif any(check.state == "Pending" for check in workload.checks):
            ready = [check._replace(state="Ready").to_obj() for check in workload.checks]
            patch = {"status": {"admissionChecks": ready}}
            self.api.put(WORKLOAD, merged(self.api.objects[WORKLOAD][key], patch), self.now)
        elif workload.may_run_pods and story.started is None:
            usage = by_resource([workload.quota_usage()])
            story.usage = self._usages.setdefault(tuple(usage.items()), usage)
            story.started = self._moment
            heapq.heappush(self._ends, (story.started + story.job.runs_for, key))

    def _stop_preempted(self, workload: Workload, story: Story) -> None:
        key = workload.meta.key
        if story.started is not None:
            story.lost_runs += ((story.started, self._moment),)
            story.started = None
        self._fruitless[key] += 1
        if self._fruitless[key] < MOST_FRUITLESS_PREEMPTIONS:
            report_stopped(self, workload)
        else:
            story.cause = _PREEMPTED_FOR_EVER
            self._end(key, Ending.STRANDED)
