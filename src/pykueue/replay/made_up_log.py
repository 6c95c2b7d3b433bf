"""Generates a job log with the traits that make real ones hard to schedule.

- Most jobs are small, sizes are mostly powers of two, and a few jobs need half the cluster or more.
- Run times spread from seconds to a day. A fifth of the jobs fail within the first minutes.
- Limits are round numbers, and mostly far too long.
- Jobs arrive mostly in office hours, and some come in sweeps of similar jobs.

Only `Random.random` is used, since Python promises the same sequence from a seed for no other
method.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import log, log2
from random import Random
from statistics import NormalDist
from typing import NamedTuple

_HOUR = 3600
_LIMITS = (600, 1800, *(hours * _HOUR for hours in (1, 2, 4, 8, 12, 24)))
# How busy each hour of a week is, from Monday's first.
_WEEK = [4 if day < 5 and 8 <= hour < 19 else 1 for day in range(7) for hour in range(24)]
_BUSY_BEFORE = [0, *accumulate(_WEEK)]
_PER_POD = 8


class MadeUpJob(NamedTuple):
    """A job whose times are in seconds. `size` is a multiple of `pods`."""

    submitted: int
    runs_for: int
    limit: int
    size: int
    pods: int
    queue: str
    priority: str


def made_up_jobs(
    count: int,
    capacity: int,
    load: float,
    seed: int = 0,
    queues: Sequence[str] = (),
    priorities: Sequence[str] = (),
) -> list[MadeUpJob]:
    """Return jobs in order of submission, which bring `load` times the work that fits `capacity`.

    Each queue and each priority gets half as many jobs as the one before it.
    """
    dice, jobs = _Dice(seed), list[MadeUpJob]()
    gaps: list[float] = []
    while len(jobs) < count:
        gap = -log(1 - dice.uniform())
        for job in _sweep(dice, capacity, dice.halving(queues), dice.halving(priorities)):
            jobs.append(job)
            gaps.append(gap)
            gap = 0
    jobs, arrivals = jobs[:count], list(accumulate(gaps[:count]))
    span = sum(job.size * job.runs_for for job in jobs) / (capacity * load)
    return [
        job._replace(submitted=_in_office_hours(span * arrival / (arrivals[-1] or 1)))
        for job, arrival in zip(jobs, arrivals, strict=True)
    ]


class _Dice:
    def __init__(self, seed: int) -> None:
        self.uniform = Random(seed).random

    def log_normal(self, median: float, sigma: float) -> float:
        return float(median * 2 ** NormalDist(0, sigma).inv_cdf(self.uniform() or 0.5))

    def halving(self, choices: Sequence[str]) -> str:
        """Choose one, each half as often as the one before it. Of none, choose the empty text."""
        share = 1 - self.uniform() * (1 - 0.5 ** len(choices))
        return choices[min(int(-log2(share)), len(choices) - 1)] if choices else ""


def _sweep(dice: _Dice, capacity: int, queue: str, priority: str) -> Iterator[MadeUpJob]:
    """Yield one job, or several with one size and one limit."""
    # A few jobs need from half of the cluster to all of it, and the others up to a third.
    draw = dice.uniform()
    exact = (
        capacity * (0.5 + draw**3 / 2) if dice.uniform() < 0.035 else (capacity / 3) ** draw**1.4
    )
    is_round = dice.uniform() < 0.75 and 2 * exact < capacity
    size = max(1, int(2 ** round(log2(exact)) if is_round else round(exact)))
    size -= size % _PER_POD if size > _PER_POD else 0
    usual = min(dice.log_normal(2400, 2.2), _LIMITS[-1])
    asked = min(usual * (1.2 + 4 * dice.uniform() ** 2), _LIMITS[-1])
    limit = _LIMITS[bisect_left(_LIMITS, asked)]
    is_sweep = 16 * size <= capacity and dice.uniform() < 0.06
    for _ in range(2 + int(18 * dice.uniform()) if is_sweep else 1):
        fails = dice.uniform() < 0.2
        runs_for = dice.log_normal(30, 1.5) if fails else dice.log_normal(usual, 0.3)
        pods = max(1, size // _PER_POD)
        yield MadeUpJob(0, max(1, min(round(runs_for), limit)), limit, size, pods, queue, priority)


def _in_office_hours(moment: float) -> int:
    """Move a moment within its week, so that evenly spread moments come to follow `_WEEK`."""
    weeks, share = divmod(moment / (len(_WEEK) * _HOUR), 1)
    busy = share * _BUSY_BEFORE[-1]
    hour = max(0, bisect_left(_BUSY_BEFORE, busy) - 1)
    return int((weeks * len(_WEEK) + hour + (busy - _BUSY_BEFORE[hour]) / _WEEK[hour]) * _HOUR)
