"""A question to `why`, its answer, and the phrases that several kinds of answer share."""

from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from enum import StrEnum
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from pykueue.api.kinds import LOCAL_QUEUE
from pykueue.api.objects import EMPTY, Obj, without_blanks
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_duration, format_time
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.core.view import Index
from pykueue.explain.remedy import Remedy
from pykueue.explain.sources import ExplainSources

MAX_NAMED = 3  # how many items a list in an answer shows
_LONGEST_QUOTATION = 700  # so that an event has room for it
STOPPING = "It keeps its quota until its pods have stopped."

LOCAL_QUEUES_BY_NAMESPACE = Index(LOCAL_QUEUE, lambda queue: [queue.meta.namespace])


class WhyVerdict(StrEnum):
    """The first word of an answer. The order is from most to least in need of attention."""

    NEVER = "NEVER"  # it cannot start until it or the queues are changed
    BLOCKED = "BLOCKED"  # behind another job, or kept out by a bug in the scheduler
    UNSCHEDULABLE = "UNSCHEDULABLE"  # admitted, but kube-scheduler cannot place its pods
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
    brief: str = ""  # the main cause of a wait in a few words, for a table
    remedies: tuple[Remedy, ...] = ()  # their texts follow the details
    figures: Mapping[str, Any] = EMPTY  # what the lines say, as further keys of the JSON

    def with_details(self, *details: str | None) -> "Answer":
        """Return the answer with these lines added. Any that is None or empty is skipped."""
        return self._replace(details=(*self.details, *filter(None, details)))

    def with_remedies(self, *remedies: Remedy | None) -> "Answer":
        """Return the answer with these remedies added. Any that is None is skipped."""
        return self._replace(remedies=(*self.remedies, *filter(None, remedies)))

    def with_figures(self, **figures: Any) -> "Answer":
        """Return the answer with these keys added to its JSON. Any that is None is skipped."""
        given = {key: value for key, value in figures.items() if value is not None}
        return self._replace(figures={**self.figures, **given})

    @property
    def lines(self) -> tuple[str, ...]:
        """All that follows the headline."""
        return *self.details, *(each.text for each in self.remedies)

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
        ) | {
            **self.figures,
            "details": list(self.lines),
            "remedies": [each.to_obj() for each in self.remedies],
        }


class Question(NamedTuple):
    """What an answer depends on besides the job: the sources, the time and who is asking."""

    sources: ExplainSources
    now: float
    namespace: str  # of the job that is asked about
    may_name: Callable[[str], bool]  # whether the jobs of another namespace may be named
    for_event: bool = False  # an event is read later, when "in 5m" would be wrong

    def when(self, moment: float) -> str:
        """Give a moment as in "in 25m (2030-01-02T15:04:05Z)" or "3h ago (...)"."""
        if self.for_event:
            return f"at {format_time(moment)}"
        span = format_duration(abs(moment - self.now))
        return f"{f'in {span}' if moment >= self.now else f'{span} ago'} ({format_time(moment)})"

    def until(self, moment: float) -> str:
        """Give a moment to follow "until", as in "2030-01-02T15:04:05Z (in 25m)"."""
        span = "" if self.for_event else f" (in {format_duration(moment - self.now)})"
        return format_time(moment) + span

    def may_see(self, workload: Workload) -> bool:
        """Say whether the asker may know the name of a Workload's job."""
        return workload.meta.namespace == self.namespace or self.may_name(workload.meta.namespace)

    def job_reference(self, workload: Workload) -> Obj:
        """Name a Workload's job in JSON. Of one that the asker may not see, give only the queue."""
        admission, meta = workload.admission, workload.meta
        queue = {"clusterQueue": admission.cluster_queue} if admission else {}
        if not self.may_see(workload):
            return queue
        named = {"object": workload.job_name, "namespace": meta.namespace, "workload": meta.name}
        return named | queue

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


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else text + "."


def quotation(message: str) -> str:
    """Put another component's message on one line, and cut it short."""
    line = " ".join(message.split())
    return line if len(line) <= _LONGEST_QUOTATION else f"{line[:_LONGEST_QUOTATION]} ..."


def join_first_few(
    parts: Iterable[str], count: int, separator: str = "; ", most: int = MAX_NAMED
) -> str:
    """Join the first few of `count` parts, as in "a; b; c; and 2 more"."""
    shown = list(islice(parts, most))
    more = f"{separator}and {count - len(shown)} more" if count > len(shown) else ""
    return separator.join(shown) + more


def did_you_mean(name: str, known: Iterable[str], listed_as: str = "There is only") -> str:
    """End a sentence about a name that does not exist, with the closest or a few known names."""
    return _did_you_mean(name, tuple(sorted_in_turns(known)), listed_as)


@lru_cache(maxsize=16)  # Thousands of jobs may make the same mistake, and each gets an event.
def _did_you_mean(name: str, known: tuple[str, ...], listed_as: str) -> str:
    if close := get_close_matches(name, yielding(known), n=1):
        return f". Did you mean {close[0]}?"
    return f". {listed_as} {join_first_few(known, len(known), ', ')}." if known else "."
