"""Lay out the rows of `explain/top/overview.py` as the tables of `top`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pykueue.api import names
from pykueue.api.objects import Obj
from pykueue.api.quantity import parse_quantity
from pykueue.cli.output import age, one_line
from pykueue.cli.reservation_lines import describe_holder

BAR_WIDTH = 12
MAX_TERMS = 4
MAX_JOBS = 2
_ANY_WIDTH = 10_000
_TEXT_COLUMNS = {
    "QUEUE",
    "FLAVOR",
    "RESOURCE",
    "DOMAIN",
    "FREE BY NODE",
    "CLOSED NODES",
    "RESERVED FOR",
    "SIZE",
    "",
}
_UNQUEUED = "(no queue)"
_INFINITE_SHARE = 2**63 - 1  # of a queue that borrows with the weight 0

_Cell: TypeAlias = str | Text


def quota_table(rows: Sequence[Obj], now: float, plain: bool) -> Table:
    """Return the table of cohorts and ClusterQueues, indented by depth.

    Parents must come before their children. Every line repeats its queue's name and counts, so that
    it can be read alone. With `plain`, the bars are ASCII.
    """
    amounts = "quota", "used", "borrowed", "limit"
    headers = ["QUEUE", "FLAVOR", "RESOURCE", *map(str.upper, amounts), "", "WAITING", "OLDEST"]
    lines: list[dict[str, _Cell]] = []
    unqueued: dict[tuple[str, str], str] = {}
    depths: dict[str | None, int] = {None: -1}
    for row in rows:
        depth = depths[row.get("parent")] + 1
        if row["kind"] == "Cohort":
            depths[row["name"]] = depth
        of_queue = _queue_cells(row, depth, now)
        lines += [] if row["resources"] else [of_queue]
        reserved = row.get("reservation", {}).get("resources", ())
        held = {(each["flavor"], each["resource"]): each["free"] for each in reserved}
        for each in row["resources"]:
            cells = {name.upper(): each[name] for name in each}
            bar = _bar(parse_quantity(each["used"]), parse_quantity(each["quota"]), plain)
            wanted = row.get("wanted", {}).get(each["resource"], "0")
            idle = held.get((each["flavor"], each["resource"]), "")
            lines.append(of_queue | cells | {"": bar, "WANTED": wanted, "HELD": idle})
            if "unqueued" in each:
                unqueued[each["flavor"], each["resource"]] = each["unqueued"]
    for (flavor, resource), used in sorted(unqueued.items()):
        cells = {"FLAVOR": flavor, "RESOURCE": resource, "QUOTA": "-", "USED": used}
        lines.append({"QUEUE": _text(_UNQUEUED, "dim"), **cells})
    optional = {"WANTED": "0", "HELD": "", "PROVISIONING": "0", "NEVER": "0", "SHARE": ""}
    return make_table(lines, headers, optional)


def _queue_cells(row: Obj, depth: int, now: float) -> dict[str, _Cell]:
    """Return the cells that are the same in each line of a cohort or a ClusterQueue."""
    label = "  " * depth + row["name"]
    name = _text(f"{label}/", "bold") if row["kind"] == "Cohort" else _text(label)
    if "inactive" in row:
        name.append(_text(f" ({row['inactive']})", "red"))
    oldest = age(row["waitingSince"], now) if "waitingSince" in row else "-"
    cells: dict[str, _Cell] = {"QUEUE": name, "WAITING": str(row["waiting"]), "OLDEST": oldest}
    cells["PROVISIONING"] = str(row.get("provisioning", 0))
    cells["NEVER"] = _text(str(row["never"]), "red") if row.get("never") else "0"
    if (share := row.get("weightedShare")) is not None:
        cells["SHARE"] = "inf" if share == _INFINITE_SHARE else str(share)
    return cells


def topology_table(rows: Sequence[Obj], plain: bool) -> Table:
    """Return the table of flavors and their topology domains.

    Nodes get no row of their own. The domain above them says how its free room is spread.
    """
    spread: dict[tuple[str, ...], Counter[str]] = {}
    for row in filter(_is_node, rows):
        for each in row["resources"]:
            where = row["flavor"], *row["path"][:-1], each["resource"]
            spread.setdefault(where, Counter())[each["free"]] += 1
    lines: list[dict[str, _Cell]] = []
    for row in (row for row in rows if not _is_node(row)):
        path = row["path"]
        name = f"{row['level'].rpartition('/')[2]} {path[-1]}" if path else row["flavor"]
        label = _text("  " * len(path) + name, "" if path else "bold")
        of_domain: dict[str, _Cell] = {"DOMAIN": label, "NODES": str(row["nodes"])}
        lines += [] if row["resources"] else [of_domain]
        for each in row["resources"]:
            by_node = spread.get((row["flavor"], *path, each["resource"]), Counter())
            cells: dict[str, _Cell] = {name.upper(): each[name] for name in each}
            cells |= {
                "": _domain_bar(each, plain),
                "FREE BY NODE": _describe_free_by_node(by_node),
                "CLOSED NODES": _describe_closed_nodes(row, each),
                "RESERVED FOR": _describe_holders(row.get("reservedFor", ())),
            }
            lines.append(of_domain | cells)
    headers = ["DOMAIN", "NODES", "RESOURCE", "CAPACITY", "FREE", "", "FREE BY NODE"]
    optional = dict.fromkeys(("UNQUEUED", "HELD", "RESERVED FOR", "CLOSED NODES"), "")
    return make_table(lines, headers, optional)


def _describe_holders(holders: Sequence[Obj]) -> str:
    more = [f"{len(holders) - MAX_JOBS} more"] * (len(holders) > MAX_JOBS)
    return ", ".join([*map(describe_holder, holders[:MAX_JOBS]), *more])


def _describe_closed_nodes(row: Obj, amounts: Obj) -> str:
    """Give a domain's closed nodes as in `2 cordoned: empty` or `1 not ready: 8 in use by ...`."""
    if "closedNodes" not in row:
        return ""
    states = ", ".join(f"{count} {state}" for state, count in row["closedNodes"].items())
    used, running = amounts["stillUsed"], row["stillRunning"]
    if not running:
        return f"{states}: {'empty' if used == '0' else f'{used} in use by other pods'}"
    jobs = row.get("stillRunningJobs", ())[:MAX_JOBS]
    users = [f"{each['object']} -n {each['namespace']}" for each in jobs]
    if others := running - len(users):
        users.append(f"{others}{' more' if users else ''} job{'s' * (others > 1)}")
    return f"{states}: {used} in use by {', '.join(users)}"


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


def make_table(
    lines: Sequence[Mapping[str, _Cell]], headers: list[str], optional: Mapping[str, str]
) -> Table:
    """Make a table of lines, which have their cells by header.

    An `optional` column is left out if each of its cells has only the value that is given for it.
    """
    headers = headers + [
        header
        for header, blank in optional.items()
        if any(line.get(header, blank) != blank for line in lines)
    ]
    columns = (
        Column(each, justify="left" if each in _TEXT_COLUMNS else "right") for each in headers
    )
    table = Table(*columns, box=None, pad_edge=False)
    for line in lines:
        cells = (line.get(header, "") for header in headers)
        table.add_row(*(_text(cell) if isinstance(cell, str) else cell for cell in cells))
    return table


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


def _domain_bar(amounts: Obj, plain: bool) -> Text:
    """Draw what is used, what is free, and what is idle on nodes that cannot be used.

    Each of the three gets at least one cell, unless it is nothing.
    """
    capacity, free = parse_quantity(amounts["capacity"]), parse_quantity(amounts["free"])
    idle = min(parse_quantity(amounts.get("unusable", 0)), capacity - free)
    if not idle:
        return _bar(capacity - free, capacity, plain)
    parts = capacity - free - idle, free, idle
    widths = [max(1, round(BAR_WIDTH * part / capacity)) if part else 0 for part in parts]
    widths[widths.index(max(widths))] += BAR_WIDTH - sum(widths)
    marks = zip("#.x" if plain else "█░x", widths, ("green", "dim", "red"), strict=True)
    return Text.assemble(*((mark * width, style) for mark, width, style in marks))
