"""Lay out the rows of `explain/job_list/` as the table of `pykueue jobs`.

The columns are padded here and not by rich, which takes half a minute for 20,000 lines.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import click

from pykueue.api.objects import Obj
from pykueue.api.quantity import parse_quantity
from pykueue.api.resource_names import scarce_first, short_name
from pykueue.api.times import format_duration, parse_time
from pykueue.cli.output import age, one_line
from pykueue.cli.sweeps import Line
from pykueue.cli.verdicts import VERDICTS

MAX_PLACES = 3
_LONGEST_REASON = 60


def job_table(lines: Sequence[Line], now: float, all_namespaces: bool) -> Iterator[str]:
    """Yield the lines of the table, escaped, and with each state in its colour."""
    scarce = {_scarce_resource(line.first) for line in lines} - {None}
    in_gpus = {short_name(each) for each in scarce if each} == {"gpu"}
    size = "GPUS" if in_gpus else "SIZE"
    table = [["NAMESPACE", "JOB", "QUEUE", size, "STATE", "FOR", "WHERE OR WHY", "ENDS OR STARTS"]]
    table += ([one_line(cell) for cell in _cells(line, now, in_gpus)] for line in lines)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    state = table[0].index("STATE")
    for cells in table:
        padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        if display := VERDICTS.get(cells[state].upper()):
            padded[state] = click.style(padded[state], display.colour)
        yield "  ".join(padded if all_namespaces else padded[1:]).rstrip()


def _cells(line: Line, now: float, in_gpus: bool) -> list[str]:
    row = line.first
    return [
        row["namespace"],
        line.name,
        row.get("clusterQueue") or row.get("localQueue") or "-",
        _size(line, in_gpus),
        row["verdict"].lower(),
        age(line.since, now) if line.since else "-",
        ", ".join(filter(None, _where_or_why(line, now))),
        _ends_or_starts(line, now),
    ]


def _scarce_resource(row: Obj) -> str | None:
    """Choose what to measure a job in: GPUs, or another device, or else cpu or memory."""
    return next(iter(scarce_first(row.get("requests", ()))), None)


def _size(line: Line, in_gpus: bool) -> str:
    """Give the size as in `32`, `3 of 20` or `2 each`, and with its unit unless that is GPUs."""
    row, resource = line.first, _scarce_resource(line.first)
    if resource is None:
        return "-"
    wanted = row["requests"][resource]
    size = row.get("reserved", {}).get(resource, wanted) if len(line.rows) == 1 else wanted
    if parse_quantity(size) < parse_quantity(wanted):
        size = f"{size} of {wanted}"
    return f"{size}{'' if in_gpus else f' {short_name(resource)}'}{' each' * (len(line.rows) > 1)}"


def _where_or_why(line: Line, now: float) -> Iterator[str]:
    row = line.first
    if row["verdict"] != "RUNNING":
        yield line.positions
        yield _reason(row)
        if overtaken := row.get("overtakenBy"):
            yield f"overtaken {'once' if overtaken == 1 else f'{overtaken} times'}"
        return
    yield from _places(line)
    if borrowing := sum("borrows" in each for each in line.rows):
        yield "borrowed" if borrowing == len(line.rows) else f"{borrowing} borrowed"
    yield _protection(line, now)
    if part := row.get("waitingPart"):
        pods = f"{part['pods']} of {row['wantedPods']} pods {part['verdict'].lower()}"
        yield f"{pods}: {', '.join(filter(None, (Line([part]).positions, _reason(part))))}"
    else:
        yield row.get("reason", "")


def _protection(line: Line, now: float) -> str:
    """Say for how long all the jobs of a line are safe from preemption."""
    ends = [row.get("protectedUntil") for row in line.rows if "nonPreemptible" not in row]
    if not ends:
        return "never preempted"
    known = [parse_time(each) for each in ends if each]
    return f"safe for {format_duration(min(known) - now)}" if len(known) == len(ends) else ""


def _reason(state: Obj) -> str:
    reason: str = state.get("reason") or state["headline"].removesuffix(".")
    return reason if len(reason) <= _LONGEST_REASON else f"{reason[: _LONGEST_REASON - 3]}..."


def _places(line: Line) -> Iterator[str]:
    found: dict[str, set[str]] = {}
    for row in line.rows:
        for sort, places in row.get("where", {}).items():
            found.setdefault(sort, set()).update(places)
    return describe_places(found)


def describe_places(by_sort: Mapping[str, Collection[str]]) -> Iterator[str]:
    """Yield the places of each sort, as in `rack r2`, `racks r1 r2` or `12 racks`."""
    for sort, places in by_sort.items():
        if len(places) > MAX_PLACES:
            yield f"{len(places)} {sort}s"
        else:
            yield f"{sort}{'s' * (len(places) > 1)} {' '.join(sorted(places))}"


def _ends_or_starts(line: Line, now: float) -> str:
    """Give the latest time at which the job ends or starts. Of a sweep, give the earliest."""
    for key, verb in ("endsAt", "ends"), ("startsBy", "starts"), ("preemptsAt", "preempts"):
        if times := [row[key] for row in line.rows if key in row]:
            span = format_duration(max(0, parse_time(min(times)) - now))
            if key == "startsBy" and any("startIsConditional" in row for row in line.rows):
                return f"may start in {span}"
            return f"{'first ' * (len(line.rows) > 1)}{verb} in {span}"
    return ""
