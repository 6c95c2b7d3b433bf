"""A question to `why`, its answer, and the phrases that several kinds of answer share."""

from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from enum import StrEnum
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from pykueue.api.kinds import LOCAL_QUEUE
from pykueue.api.objects import Obj, without_blanks
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.core.view import Index
from pykueue.explain.sources import ExplainSources

MAX_NAMED = 3  # how many items a list in an answer shows

LOCAL_QUEUES_BY_NAMESPACE = Index(LOCAL_QUEUE, lambda queue: [queue.meta.namespace])


class WhyVerdict(StrEnum):
    """The first word of an answer. The order is from most to least in need of attention."""

    NEVER = "NEVER"  # it cannot start until it or the queues are changed
    BLOCKED = "BLOCKED"  # behind another job, or kept out by a bug in the scheduler
    WAITING = "WAITING"
    PAUSED = "PAUSED"
    RUNNING = "RUNNING"
    FINISHED = "FINISHED"


class Answer(NamedTuple):
    """What `why` says about one job."""

    verdict: WhyVerdict
    headline: str  # the main cause, worded to follow the verdict and a colon
    since: float | None = None  # when this state began
    details: tuple[str, ...] = ()  # further lines
    workload: str | None = None  # the name of the Workload that the answer is about
    cluster_queue: str | None = None
    position: int | None = None  # in the ClusterQueue, from 1
    starts_by: float | None = None  # when the time limits of others make room for it
    awaits_write: bool = False  # all that is missing is the manager's own write to the Workload

    def with_details(self, *details: str | None) -> "Answer":
        """Return the answer with these lines added. Any that is None or empty is skipped."""
        return self._replace(details=(*self.details, *filter(None, details)))

    def to_obj(self) -> Obj:
        """Return the answer as the visibility API serves it."""
        return without_blanks(
            {
                "verdict": self.verdict.value,
                "headline": self.headline,
                "since": format_time(self.since) if self.since else None,
                "workload": self.workload,
                "clusterQueue": self.cluster_queue,
                "position": self.position,
                "startsBy": format_time(self.starts_by) if self.starts_by else None,
            }
        ) | {"details": list(self.details)}


class Question(NamedTuple):
    """What an answer depends on besides the job: the sources, the time and who is asking."""

    sources: ExplainSources
    now: float
    namespace: str  # of the job that is asked about
    may_name: Callable[[str], bool]  # whether the jobs of another namespace may be named

    def job_name(self, workload: Workload) -> str:
        """Name a Workload's job as kubectl would, unless the asker may not see it."""
        meta, name = workload.meta, workload.job_name
        if meta.namespace == self.namespace:
            return name
        if self.may_name(meta.namespace):
            return f"{name} in namespace {meta.namespace}"
        return "a job in another namespace"

    def job_names(self, workloads: Collection[Workload]) -> str:
        """Name the first few of these jobs, and count the rest."""
        return join_first_few(map(self.job_name, workloads), len(workloads), ", ")


def join_first_few(parts: Iterable[str], count: int, separator: str = "; ") -> str:
    """Join the first few of `count` parts, as in "a; b; c; and 2 more"."""
    shown = list(islice(parts, MAX_NAMED))
    more = f"{separator}and {count - len(shown)} more" if count > len(shown) else ""
    return separator.join(shown) + more


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """End a sentence about a name that does not exist, with the closest or a few known names."""
    return _did_you_mean(name, tuple(sorted_in_turns(known)))


@lru_cache(maxsize=16)  # Thousands of jobs may make the same mistake, and each gets an event.
def _did_you_mean(name: str, known: tuple[str, ...]) -> str:
    if close := get_close_matches(name, yielding(known), n=1):
        return f". Did you mean {close[0]}?"
    return f". It could name {join_first_few(known, len(known), ', ')}." if known else "."
