"""What `simulate` prints, and the rows of its `--jobs` file."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pykueue.api.objects import Obj
from pykueue.api.quantity import format_amount
from pykueue.api.resource_names import scarce_first, short_name
from pykueue.api.times import format_duration
from pykueue.cli.output import console, say, spreadsheet_text, warn
from pykueue.cli.tables import make_table, print_table
from pykueue.replay.comparison import Replay
from pykueue.replay.job_log import JobLog
from pykueue.replay.replayer import Ending, Story

MAX_REASONS = 20

Format = Callable[[Any], str]


def print_report(figures: Obj, log: JobLog, replays: Sequence[Replay]) -> None:
    """Print the figures of `replay.figures.report`, with those before a change beside them."""
    sides = [figures["before"], figures] if "before" in figures else [figures]
    span = format_duration(log.jobs[-1].submitted - log.jobs[0].submitted)
    left_out = f"Left out {log.left_out.total:,} of {_counted(figures['rows'], 'row')}"
    left_out += ":" if log.left_out else "."
    say(f"Replayed {_counted(len(log.jobs), 'job')}, submitted over {span}. {left_out}")
    _print_reasons(log.left_out.described())
    screen = console()
    headers = ["BEFORE", "AFTER", "CHANGE"] if len(sides) > 1 else ["ALL JOBS"]
    lines = [dict(zip(["", *headers], row, strict=False)) for row in _overall_rows(sides)]
    say()
    print_table(make_table(lines, ["", *headers], {}), screen)
    for title, key, label in ("QUEUE", "byQueue", _queue_label), ("SIZE", "bySize", _size_label):
        groups = zip(*(side[key] for side in sides), strict=True)
        lines = [{title: label(each[0], figures)} | _group_cells(each) for each in groups]
        optional = {"LOST": "-", "AT LIMIT": "0", "STRANDED": "0"}
        say()
        print_table(make_table(lines, [h for h in lines[0] if h not in optional], optional), screen)
    whens = [" before the change", " after the change"] if len(sides) > 1 else [""]
    for replay, when in zip(replays, whens, strict=True):
        if stranded := replay.stranded():
            say()
            say(" and so in no figure of waits:", lead=f"Stranded{when},", colour="red")
            _print_reasons(stranded.described())
    if figures["warnings"]:
        say()
    for warning in figures["warnings"]:
        warn(warning, err=False)


def _print_reasons(lines: Sequence[str]) -> None:
    for line in lines[:MAX_REASONS]:
        say(f"  {line}")
    if len(lines) > MAX_REASONS:
        say(f"  and {len(lines) - MAX_REASONS} more reasons: -o json lists them all")


def _overall_rows(sides: Sequence[Obj]) -> Iterator[list[str]]:
    def row(title: str, values: Sequence[Any], shown: Format) -> list[str]:
        return [title, *map(shown, values), _change(values[0], values[-1])]

    def each(key: str) -> list[Any]:
        return [side[key] for side in sides]

    wide = each("wide")
    yield row("Mean slowdown", each("meanSlowdown"), _number)
    yield row("Mean wait", each("meanWaitSeconds"), _wait)
    yield row("Median wait", each("medianWaitSeconds"), _wait)
    yield row("95th percentile wait", each("p95WaitSeconds"), _wait)
    yield row("Longest wait", each("longestWaitSeconds"), _wait)
    yield row("Wide jobs' mean wait", [group["meanWaitSeconds"] for group in wide], _wait)
    for name in scarce_first({name for use in each("use") for name in use}):
        yield row(f"Use of {name}", [use.get(name, 0) for use in each("use")], "{:.1%}".format)
    yield row("Preemptions", each("preemptions"), _count)
    resource = _main_resource(sides)
    lost = [hours.get(resource, 0) for hours in each("lostHours")]
    yield row("Work lost to preemption", lost, lambda hours: f"{_number(hours)} {_unit(resource)}")
    yield row("Jobs stopped at a time limit", each("stoppedAtLimit"), _count)
    yield row("Jobs stranded", each("stranded"), _count)


def _group_cells(sides: Sequence[Obj]) -> dict[str, str]:
    """Return the cells of one queue or size. A figure that has changed is shown as `a -> b`."""

    def cell(values: Sequence[Any], shown: Format) -> str:
        return " -> ".join(dict.fromkeys(map(shown, values)))

    def hours(key: str) -> str:
        values = [side[key].get(resource, 0) for side in sides]
        return f"{cell(values, _number)} {_unit(resource)}" if any(values) else "-"

    resource = _main_resource(sides)
    columns = {
        "JOBS": ("jobs", _count),
        "SLOWDOWN": ("meanSlowdown", _number),
        "MEAN WAIT": ("meanWaitSeconds", _wait),
        "LONGEST WAIT": ("longestWaitSeconds", _wait),
        "AT LIMIT": ("stoppedAtLimit", _count),
        "STRANDED": ("stranded", _count),
    }
    cells = {h: cell([side[key] for side in sides], shown) for h, (key, shown) in columns.items()}
    return cells | {"USED": hours("usedHours"), "LOST": hours("lostHours")}


def _queue_label(group: Obj, figures: Obj) -> str:
    is_alone = len({each["namespace"] for each in figures["byQueue"]}) == 1
    return str(group["localQueue"]) if is_alone else f"{group['namespace']}/{group['localQueue']}"


def _size_label(group: Obj, _: Obj) -> str:
    sizes = dict.fromkeys(f"{group[end]:,}" for end in ("least", "most"))
    return f"{'-'.join(sizes)} {short_name(group['resource'])}"


def _main_resource(sides: Sequence[Obj]) -> str:
    return next(iter(scarce_first({name for side in sides for name in side["usedHours"]})), "cpu")


def _unit(resource: str) -> str:
    return f"{short_name(resource)}-h"


def _count(value: int) -> str:
    return f"{value:,}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _number(value: float | None) -> str:
    """Give a number to three digits, or to all of its whole part."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 99.95 or not value else f"{value:#.3g}"


def _wait(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds >= 3600:
        return f"{_number(seconds / 3600)}h"
    return f"{_number(seconds / 60)}m" if seconds >= 60 else f"{seconds:.3g}s"


def _change(before: float | None, after: float | None) -> str:
    if not before or after is None or abs(after / before - 1) < 0.005:
        return ""
    return f"{after / before - 1:+.0%}" if after < 3 * before else f"x{_number(after / before)}"


def job_rows(replays: Sequence[Replay]) -> bytes:
    """Return the CSV of `--jobs`. The plain columns are those of the last replay."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for position, stories in enumerate(zip(*(each.stories for each in replays), strict=True)):
        *earlier, last = stories
        row = {"name": last.job.name, **_outcome(last), **_job(last)}
        for story in earlier:
            row |= {f"{column}_before": value for column, value in _outcome(story).items()}
        if not position:
            writer.writerow(row)
        writer.writerow(spreadsheet_text(v) if isinstance(v, str) else v for v in row.values())
    return text.getvalue().encode()


def _job(story: Story) -> Mapping[str, object]:
    job, (namespace, queue) = story.job, story.submission.local_queue
    total = job.request.total
    resource = scarce_first(total)[0]
    return {
        "submitted": job.submitted,
        "runs_for": job.runs_for,
        "limit": job.limit,
        "namespace": namespace,
        "queue": queue,
        "priority": job.request.priority,
        "size": format_amount(resource, total[resource]),
        "resource": resource,
    }


def _outcome(story: Story) -> Mapping[str, object]:
    has_ended = story.ending is not Ending.STRANDED
    return {
        "waited": story.waited if has_ended else None,
        "slowdown": round(story.slowdown, 3) if has_ended else None,
        "outcome": f"{story.ending}: {story.cause.brief}" if story.cause else story.ending.value,
        "started": story.started,
        "ended": story.ended if has_ended else None,
        "preemptions": len(story.lost_runs),
        "lost": story.lost,
        "cluster_queue": story.submission.cluster_queue,
    }
