"""Replays one log on each setup, with the same jobs in all of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pykueue.api.quantity import Amounts
from pykueue.replay.job_log import JobLog, Request, Tallies
from pykueue.replay.replayer import Replayer, Story
from pykueue.replay.setups import QueueFinder, Setup
from pykueue.replay.submissions import Capacities, submission_for


class Replay(NamedTuple):
    """The outcome of a log on one setup."""

    stories: list[Story]  # in the order of the log's jobs
    capacity: Amounts  # of the trees of cohorts to which jobs were submitted
    # The requests for at least half of what their ClusterQueue can hold, in the first setup in
    # which they fit. So the same jobs are wide before and after a change.
    wide: frozenset[Request]

    def stranded(self) -> Tallies:
        tallies = Tallies()
        for story in self.stories:
            if story.cause:
                tallies.add(story.cause.brief, story.job.line, story.cause.headline)
        return tallies


class Comparison:
    """A log that is ready to be replayed. The jobs that fit in no setup are taken out of `log`."""

    def __init__(self, log: JobLog, setups: Sequence[Setup], queues: QueueFinder) -> None:
        self._log, self._replayers = log, [Replayer(setup) for setup in setups]
        requests = dict.fromkeys(job.request for job in log.jobs)
        keys = {text: queues.find(text) for text in dict.fromkeys(r.queue for r in requests)}
        self._submissions = [
            {each: submission_for(each, keys[each.queue], idle) for each in requests}
            for idle in self._replayers
        ]
        self._leave_out_what_never_fits()

    def replay(self, progress: Callable[[int], None] = lambda _: None) -> list[Replay]:
        """Replay the log on each setup. `progress` is told how many more jobs have ended."""
        capacities = [Capacities(each.engine) for each in self._replayers]
        wide, replays = self._wide_requests(capacities), []
        for replayer, submissions, capacity in zip(
            self._replayers, self._submissions, capacities, strict=True
        ):
            queues = {each.cluster_queue for each in submissions.values() if not each.never}
            stories = replayer.replay(self._log.jobs, submissions, progress)
            replays.append(Replay(stories, capacity.of_trees(queues), wide))
        return replays

    def _leave_out_what_never_fits(self) -> None:
        log, kept = self._log, []
        for job in log.jobs:
            causes = [submissions[job.request].never for submissions in self._submissions]
            if all(causes) and (cause := causes[-1]):
                log.left_out.add(f"can never start ({cause.brief})", job.line, cause.headline)
            else:
                kept.append(job)
        log.jobs = kept
        log.require_jobs()

    def _wide_requests(self, capacities: Sequence[Capacities]) -> frozenset[Request]:
        is_wide: dict[Request, bool] = {}
        for submissions, capacity in zip(self._submissions, capacities, strict=True):
            names = {each.cluster_queue for each in submissions.values()}
            pools = {name: capacity.of_queue(name) for name in names}
            for request, submission in submissions.items():
                if not submission.never:
                    is_wide.setdefault(request, _is_wide(request, pools[submission.cluster_queue]))
        return frozenset(request for request, wide in is_wide.items() if wide)


def _is_wide(request: Request, pool: Amounts) -> bool:
    return any(name in pool and 2 * amount >= pool[name] for name, amount in request.total.items())
