"""The answer, and what it takes to give one."""

from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from pykueue.api.objects import Obj, without_blanks
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time
from pykueue.explain.sources import Source

MAX_NAMED = 3


class WhyVerdict(StrEnum):
    """From the most in need of attention to the least."""

    NEVER = "NEVER"  # as things are configured
    BLOCKED = "BLOCKED"  # behind another
    WAITING = "WAITING"
    PAUSED = "PAUSED"
    RUNNING = "RUNNING"
    FINISHED = "FINISHED"


class Answer(NamedTuple):
    verdict: WhyVerdict
    headline: str
    since: float | None = None
    details: tuple[str, ...] = ()
    workload: str | None = None
    cluster_queue: str | None = None
    position: int | None = None
    starts_by: float | None = None  # only where time limits give one
    awaits_write: bool = False  # all that is missing is the manager's own write to the Workload

    def with_details(self, *details: str | None) -> "Answer":
        return self._replace(details=(*self.details, *filter(None, details)))

    def to_obj(self) -> Obj:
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
    """Who wants to know, and when."""

    sources: Source
    now: float
    namespace: str  # that of the job in question
    may_name: Callable[[str], bool]  # the jobs of another namespace

    def job_name(self, workload: Workload) -> str:
        """As kubectl would name its job."""
        meta, name = workload.meta, workload.job_name
        if meta.namespace == self.namespace:
            return name
        if self.may_name(meta.namespace):
            return f"{name} in namespace {meta.namespace}"
        return "a job in another namespace"

    def job_names(self, workloads: Collection[Workload]) -> str:
        return join_first_few(map(self.job_name, workloads), len(workloads), ", ")


def join_first_few(parts: Iterable[str], count: int, separator: str = "; ") -> str:
    shown = list(islice(parts, MAX_NAMED))
    more = f"{separator}and {count - len(shown)} more" if count > len(shown) else ""
    return separator.join(shown) + more


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a sentence about a name that does not exist."""
    known = sorted(known)
    if close := get_close_matches(name, known, n=1):
        return f". Did you mean {close[0]}?"
    return f". It could name {join_first_few(known, len(known), ', ')}." if known else "."
