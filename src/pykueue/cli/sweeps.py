"""Put the rows of a job list in order, and join the jobs of a sweep into one line.

Nothing on a job says that it belongs to a sweep, so that is told from the names. Jobs share a line
if their names differ only in words with a digit or in a generated suffix, and if the line would say
the same of each: the kind, the queue, the size, the state and its reason.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from math import inf
from os.path import commonprefix
from typing import NamedTuple

from pykueue.api.objects import Obj

SMALLEST_SWEEP = 3

_ORDER = "RUNNING", "UNSCHEDULABLE", "WAITING", "BLOCKED", "NEVER", "PAUSED", "FINISHED"
_IN_LINE = "WAITING", "BLOCKED"
_GENERATED = re.compile(r"[bcdfghj-np-tv-xz]{5}")  # a suffix of `generateName` with no digit
_FROM_FIRST_DIGIT = re.compile(r"\d.*")


class Line(NamedTuple):
    """The rows of one job, or of the jobs of a sweep in order."""

    rows: Sequence[Obj]

    @property
    def first(self) -> Obj:
        return self.rows[0]

    @property
    def name(self) -> str:
        """The job as in `job/train`, or the sweep as in `job/sweep-* (129)`."""
        if len(self.rows) == 1:
            return str(self.first["object"])
        columns = zip(*(row["object"].split("-") for row in self.rows), strict=True)
        pattern = "-".join(map(_word_or_wildcard, columns))
        return f"{re.sub(r'[*](-[*])+', '*', pattern)} ({len(self.rows)})"

    @property
    def since(self) -> str | None:
        """When the job that has been in this state longest came into it."""
        return min((row["since"] for row in self.rows if "since" in row), default=None)

    @property
    def positions(self) -> str:
        """The position as in `#1`, or the first and the last as in `#2-130`."""
        found = [row["position"] for row in self.rows if "position" in row]
        if not found:
            return ""
        return f"#{found[0]}" if len(found) == 1 else f"#{min(found)}-{max(found)}"


def in_order(rows: Iterable[Obj]) -> list[Obj]:
    """Sort by namespace, then by state, then by queue and position, and then the oldest first."""
    return sorted(rows, key=_rank)


def lines_of(rows: Sequence[Obj], expand: bool) -> list[Line]:
    """Return the lines for rows that are in order. With `expand`, each job has its own."""
    keys = range(len(rows)) if expand else list(map(_sweep_key, rows))
    sweeps: dict[Hashable, list[Obj]] = {}
    for key, row in zip(keys, rows, strict=True):
        sweeps.setdefault(key, []).append(row)
    return [
        Line(sweep if len(sweep) >= SMALLEST_SWEEP else [row])
        for key, row in zip(keys, rows, strict=True)
        if len(sweep := sweeps[key]) < SMALLEST_SWEEP or sweep[0] is row
    ]


def _rank(row: Obj) -> tuple[object, ...]:
    state = "WAITING" if row["verdict"] in _IN_LINE else row["verdict"]
    place = (row.get("clusterQueue", ""), row["position"]) if "position" in row else ("", -inf)
    return row["namespace"], _ORDER.index(state), place, row.get("since", ""), row["object"]


def _sweep_key(row: Obj) -> Hashable:
    if "waitingPart" in row:
        return row["namespace"], row["object"]
    first, *rest = row["object"].split("-")
    words = ["*" if _FROM_FIRST_DIGIT.search(each) else each for each in rest]
    if rest and _GENERATED.fullmatch(rest[-1]):
        words[-1] = "*"
    same = (row.get(key) for key in ("namespace", "localQueue", "verdict", "reason"))
    # Reasons that are the same in brief can differ in what matters: the name that is misspelt.
    cause = row["headline"] if row["verdict"] == "NEVER" else None
    size = *row.get("requests", {}).items(), row.get("wantedPods")
    return _FROM_FIRST_DIGIT.sub("*", first), *words, *same, cause, size, "position" in row


def _word_or_wildcard(words: Sequence[str]) -> str:
    if len(set(words)) == 1:
        return words[0]
    return _FROM_FIRST_DIGIT.sub("", commonprefix(words)) + "*"
