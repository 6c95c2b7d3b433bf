"""Lay out the rows of `explain/overview.py` as the tables of `top`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pykueue.api import names
from pykueue.api.objects import Obj
from pykueue.api.quantity import parse_quantity
from pykueue.cli.output import age, one_line

BAR_WIDTH = 12
MAX_TERMS = 4
_ANY_WIDTH = 10_000
_NUMERIC_COLUMNS = {
    "QUOTA",
    "USED",
    "BORROWED",
    "LIMIT",
    "WAITING",
    "OLDEST",
    "NODES",
    "FREE",
    "CAPACITY",
}


def quota_table(rows: Iterable[Obj], now: float, plain: bool) -> Table:
    """Return the table of cohorts and ClusterQueues, indented by depth.

    Parents must come before their children. With `plain`, the bars are ASCII.
    """
    amounts = "quota", "used", "borrowed", "limit"
    table = _table("QUEUE", "FLAVOR", "RESOURCE", *map(str.upper, amounts), "", "WAITING", "OLDEST")
    depths: dict[str | None, int] = {None: -1}
    for row in rows:
        depth, is_cohort = depths[row.get("parent")] + 1, row["kind"] == "Cohort"
        label = "  " * depth + row["name"]
        name = _text(f"{label}/", "bold") if is_cohort else _text(label)
        if is_cohort:
            depths[row["name"]] = depth
        if "inactive" in row:
            name.append(_text(f" ({row['inactive']})", "red"))
        oldest = age(row["waitingSince"], now) if "waitingSince" in row else "-"
        lines: list[list[str | Text]] = [
            [
                *(each[field] for field in ("flavor", "resource", *amounts)),
                _bar(parse_quantity(each["used"]), parse_quantity(each["quota"]), plain),
            ]
            for each in row["resources"]
        ]
        _add_row(table, name, *(lines[0] if lines else [""] * 7), str(row["waiting"]), oldest)
        for line in lines[1:]:
            _add_row(table, "", *line)
    return table


def topology_table(rows: Sequence[Obj], plain: bool) -> Table:
    """Return the table of flavors and their topology domains.

    Nodes get no row of their own. The domain above them says how its free room is spread.
    """
    table = _table("DOMAIN", "NODES", "RESOURCE", "CAPACITY", "FREE", "", "FREE BY NODE")
    spread: dict[tuple[str, ...], Counter[str]] = {}
    for row in filter(_is_node, rows):
        for each in row["resources"]:
            where = row["flavor"], *row["path"][:-1], each["resource"]
            spread.setdefault(where, Counter())[each["free"]] += 1
    for row in (row for row in rows if not _is_node(row)):
        path = row["path"]
        name = f"{row['level'].rpartition('/')[2]} {path[-1]}" if path else row["flavor"]
        label = _text("  " * len(path) + name, "" if path else "bold")
        first: list[str | Text] = [label, str(row["nodes"])]
        for each in row["resources"]:
            capacity, free = parse_quantity(each["capacity"]), parse_quantity(each["free"])
            by_node = _describe_free_by_node(
                spread.get((row["flavor"], *path, each["resource"]), Counter())
            )
            bar = _bar(capacity - free, capacity, plain)
            _add_row(table, *first, each["resource"], each["capacity"], each["free"], bar, by_node)
            first = ["", ""]
        if not row["resources"]:
            _add_row(table, *first)
    return table


def print_table(table: Table, screen: Console) -> None:
    """Print a table. A narrow terminal gets closer columns, but no cell is cut or wrapped."""
    room, screen.width = screen.width, _ANY_WIDTH
    if screen.measure(table).maximum > room:
        table.padding = 0, 1, 0, 0
    with screen.capture() as captured:
        screen.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), color=True)


def _is_node(row: Obj) -> bool:
    return row.get("level") == names.HOSTNAME_LABEL


def _describe_free_by_node(nodes: Counter[str]) -> str:
    """Turn counts of nodes by free amount into text such as `3 x 8, 6`, the roomiest first."""
    ordered = sorted(nodes, key=parse_quantity, reverse=True)
    terms = [free if nodes[free] == 1 else f"{nodes[free]} x {free}" for free in ordered]
    if len(terms) > MAX_TERMS:
        terms[MAX_TERMS:] = ["..."]
    return ", ".join(terms)


def _table(*headers: str) -> Table:
    columns = (
        Column(header, justify="right" if header in _NUMERIC_COLUMNS else "left")
        for header in headers
    )
    return Table(*columns, box=None, pad_edge=False)


def _add_row(table: Table, *cells: str | Text) -> None:
    table.add_row(*(_text(cell) if isinstance(cell, str) else cell for cell in cells))


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text), style)


def _bar(used: Fraction, total: Fraction, plain: bool) -> Text:
    """Draw usage against a total, with any usage above the total at the end of the bar.

    Any usage gets at least one cell, and so does any free room.
    """
    whole = max(used, total) or 1
    over, free = (
        max(1, round(BAR_WIDTH * amount / whole)) if amount > 0 else 0
        for amount in (used - total, total - used)
    )
    least = 1 if min(used, total) > 0 else 0  # cells kept for the use within the total
    over, free = min(over, BAR_WIDTH - least), min(free, BAR_WIDTH - least)
    within = BAR_WIDTH - over - free if least else 0
    full, extra, empty = "#+." if plain else "█▓░"
    return Text.assemble((full * within, "green"), (extra * over, "yellow"), (empty * free, "dim"))
