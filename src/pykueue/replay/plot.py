"""Draws a replay's use and waits over time. Only `--plot` imports this module."""

import io
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from math import nan
from statistics import fmean
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pykueue.api.quantity import amounts_per_unit
from pykueue.api.resource_names import scarce_first
from pykueue.replay.comparison import Replay
from pykueue.replay.figures import span_of
from pykueue.replay.replayer import Ending, Story

_MOST_STEPS = 100
_STEPS = {
    "second": 1,
    "10 seconds": 10,
    "minute": 60,
    "5 minutes": 300,
    "15 minutes": 900,
    "hour": 3600,
    "3 hours": 3 * 3600,
    "6 hours": 6 * 3600,
    "12 hours": 12 * 3600,
    "day": 86400,
    "3 days": 3 * 86400,
    "week": 7 * 86400,
    "30 days": 30 * 86400,
    "year": 365 * 86400,
}
_UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
# These two can be told apart with any kind of colour blindness.
_BEFORE, _AFTER = "#D55E00", "#0072B2"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A dollar sign in a name is text.
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "legend.frameon": False,
}


def draw(replays: Sequence[Replay], title: str, epoch: int | None, file_format: str) -> bytes:
    """Return the picture of one replay, or of those before and after a change."""
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(11, 8.5), dpi=130, layout="constrained")
        figure.suptitle(title, x=0.01, horizontalalignment="left", fontweight="bold")
        use, mean, longest = figure.subplots(3, sharex=True)
        chart = _Chart(replays)
        chart.draw_use(use)
        chart.draw_waits(mean, longest)
        chart.label_time(longest, epoch)
        figure.align_ylabels()
        if len(replays) > 1:
            figure.legend(*mean.get_legend_handles_labels(), loc="outside upper right", ncols=2)
        figure.savefig(picture := io.BytesIO(), format=file_format)
    return picture.getvalue()


class _Chart:
    """Sums up the replays in steps of time that are the same for all of them."""

    def __init__(self, replays: Sequence[Replay]) -> None:
        self._replays, self._start = replays, replays[0].stories[0].job.submitted
        last_submitted = replays[0].stories[-1].job.submitted - self._start
        span = max(last_submitted + 1, *(span_of(each.stories) for each in replays))
        fitting = (name for name, step in _STEPS.items() if span <= step * _MOST_STEPS)
        self._step_name = next(fitting, "year")
        self._step = _STEPS[self._step_name]
        self._edges = [*range(0, span, self._step), span]
        self._unit = _unit_for(span)
        self._styles = [("before", _BEFORE), ("after", _AFTER)][-len(replays) :]

    def draw_use(self, axes: Axes) -> None:
        used = {name for each in self._replays for story in each.stories for name in story.usage}
        resource = next(iter(scarce_first(used)), "cpu")
        per_unit = amounts_per_unit(resource)
        self._draw(axes, [self._use(each.stories, resource) for each in self._replays])
        capacities = [each.capacity.get(resource, 0) / per_unit for each in self._replays]
        for capacity, (_, colour) in zip(capacities, self._styles, strict=True):
            shade = colour if len(set(capacities)) > 1 else "0.4"
            axes.axhline(capacity, color=shade, linestyle=(0, (4, 3)), linewidth=1)
        axes.set_title(f"Mean use per {self._step_name}, and the quota (dashed)")
        axes.set(ylabel=resource, ylim=(0, 1.08 * max(capacities) or 1))

    def draw_waits(self, mean: Axes, longest: Axes) -> None:
        waits = [self._waits(each.stories) for each in self._replays]
        for axes, name, summary in (mean, "Mean", fmean), (longest, "Longest", max):
            series = [[summary(step) if step else nan for step in each] for each in waits]
            top = max((summary(step) for each in waits for step in each if step), default=0)
            unit = _unit_for(min(top, 86400))  # Waits are compared in hours.
            self._draw(axes, [[wait / _UNITS[unit] for wait in each] for each in series])
            axes.set_title(f"{name} wait, by the time of submission, per {self._step_name}")
            axes.set(ylabel=unit, ylim=(0, 1.08 * top / _UNITS[unit] or 1))

    def label_time(self, axes: Axes, epoch: int | None) -> None:
        label = f"{self._unit} since the first submission"
        if epoch is not None:
            label += f", at {datetime.fromtimestamp(epoch + self._start, UTC):%Y-%m-%d %H:%M} UTC"
        axes.set(xlabel=label, xlim=(0, self._edges[-1] / _UNITS[self._unit]))

    def _draw(self, axes: Axes, series: Sequence[Sequence[float]]) -> None:
        edges = [edge / _UNITS[self._unit] for edge in self._edges]
        for values, (label, colour) in zip(series, self._styles, strict=True):
            if len(series) == 1:
                axes.stairs(values, edges, fill=True, color=colour, alpha=0.13, linewidth=0)
            axes.stairs(values, edges, baseline=None, color=colour, label=label, linewidth=1.6)

    def _use(self, stories: Sequence[Story], resource: str) -> list[float]:
        """Return the mean use in each step."""
        # A change of use counts for the rest of its own step, and for the whole of each later one.
        rest, later = [0] * len(self._edges), [0] * len(self._edges)
        for story in stories:
            amount = story.usage.get(resource, 0)
            for run in story.runs:
                for moment, change in zip(run, (amount, -amount), strict=True):
                    index = min((moment - self._start) // self._step, len(self._edges) - 2)
                    rest[index] += change * (self._edges[index + 1] - (moment - self._start))
                    later[index + 1] += change
        steps = zip(accumulate(later), rest, pairwise(self._edges), strict=False)
        per_unit = amounts_per_unit(resource)
        return [(level + part / (end - start)) / per_unit for level, part, (start, end) in steps]

    def _waits(self, stories: Sequence[Story]) -> list[list[int]]:
        waits: list[list[int]] = [[] for _ in self._edges[1:]]
        for story in stories:
            if story.ending is not Ending.STRANDED:
                waits[(story.job.submitted - self._start) // self._step].append(story.waited)
        return waits


def _unit_for(seconds: float) -> str:
    return next((name for name, size in _UNITS.items() if seconds >= 2 * size), "seconds")
