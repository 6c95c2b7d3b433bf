"""The figures of a replay, as the data that `simulate -o json` prints.

Waits and slowdowns are over the jobs that ran to an end or to a time limit. A stranded job has
neither, so it is counted by itself. Use is over every run, whatever became of it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from math import ceil
from statistics import fmean
from typing import NamedTuple, TypeVar

from pykueue.api.objects import Obj
from pykueue.api.quantity import amounts_per_unit, format_amounts
from pykueue.api.resource_names import scarce_first
from pykueue.replay.comparison import Replay
from pykueue.replay.job_log import JobLog, Request, Tallies
from pykueue.replay.replayer import Ending, Story

K = TypeVar("K", bound=Hashable)


class SizeClass(NamedTuple):
    """The jobs with from `least` to `most` units of their scarcest resource, rounded up."""

    resource: str
    least: int
    most: int


def report(log: JobLog, replays: Sequence[Replay], warnings: Iterable[str]) -> Obj:
    """Return the figures of the last replay, and under `before` those of an earlier one."""
    *earlier, last = map(figures_of, replays)
    return {
        "rows": len(log.jobs) + log.left_out.total,
        "leftOut": _tallies(log.left_out),
        **last,
        **({"before": earlier[0]} if earlier else {}),
        "warnings": list(warnings),
    }


def figures_of(replay: Replay) -> Obj:
    stories = replay.stories
    overall, span = _of_group(stories), span_of(stories)
    by_queue = _grouped(stories, lambda story: story.submission.local_queue)
    by_size = _grouped(stories, lambda story: size_class(story.job.request))
    use = {
        name: hours * 3600 * amounts_per_unit(name) / (replay.capacity[name] * span)
        for name, hours in overall["usedHours"].items()
        if replay.capacity.get(name) and span
    }
    return overall | {
        "spanSeconds": span,
        "capacity": format_amounts(dict(sorted(replay.capacity.items()))),
        "use": use,
        "wide": _of_group([story for story in stories if story.job.request in replay.wide]),
        "byQueue": [
            {"namespace": namespace, "localQueue": name}
            | {"clusterQueue": group[0].submission.cluster_queue}
            | _of_group(group)
            for (namespace, name), group in sorted(by_queue.items())
        ],
        "bySize": [size._asdict() | _of_group(group) for size, group in sorted(by_size.items())],
        "strandedFor": _tallies(replay.stranded()),
    }


def span_of(stories: Sequence[Story]) -> int:
    """Return the time from the first submission to the end of the last run."""
    ends = (end for story in stories for _, end in story.runs)
    return max(ends, default=stories[0].job.submitted) - stories[0].job.submitted


@lru_cache(maxsize=4096)
def size_class(request: Request) -> SizeClass:
    """Return the class of a request: 1, 2 to 7, 8 to 31, 32 to 127, and so on."""
    resource = scarce_first(request.total)[0]
    units = ceil(request.total[resource] / amounts_per_unit(resource))
    least = 2 ** (units.bit_length() // 2 * 2 - 1) if units > 1 else 1
    return SizeClass(resource, least, 4 * least - 1 if units > 1 else 1)


def _of_group(stories: Sequence[Story]) -> Obj:
    ended = [story for story in stories if story.ending is not Ending.STRANDED]
    waits = sorted(story.waited for story in ended)

    def percentile(percent: int) -> int | None:
        return waits[ceil(len(waits) * percent / 100) - 1] if waits else None

    return {
        "jobs": len(stories),
        "meanSlowdown": fmean(story.slowdown for story in ended) if ended else None,
        "meanWaitSeconds": fmean(waits) if waits else None,
        "medianWaitSeconds": percentile(50),
        "p95WaitSeconds": percentile(95),
        "longestWaitSeconds": percentile(100),
        "usedHours": _resource_hours(stories, lambda story: story.ran + story.lost),
        "lostHours": _resource_hours(stories, lambda story: story.lost),
        "preemptions": sum(len(story.lost_runs) for story in stories),
        "stoppedAtLimit": sum(story.ending is Ending.TIME_LIMIT for story in stories),
        "stranded": len(stories) - len(ended),
    }


def _resource_hours(stories: Iterable[Story], seconds_of: Callable[[Story], int]) -> Obj:
    total: Counter[str] = Counter()
    for story in stories:
        if seconds := seconds_of(story):
            for name, amount in story.usage.items():
                total[name] += amount * seconds
    return {name: total[name] / amounts_per_unit(name) / 3600 for name in scarce_first(total)}


def _grouped(stories: Iterable[Story], key_of: Callable[[Story], K]) -> dict[K, list[Story]]:
    groups = defaultdict(list)
    for story in stories:
        groups[key_of(story)].append(story)
    return groups


def _tallies(tallies: Tallies) -> list[Obj]:
    return [
        {"reason": reason, "count": each.count, "firstLine": each.first_line}
        | ({"example": each.example} if each.example else {})
        for reason, each in tallies.items()
    ]
