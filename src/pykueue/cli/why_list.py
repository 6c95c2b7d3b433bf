"""`pykueue why` for many jobs at once: for all that wait, or for those that a selector matches.

The lines come from the list of jobs, in one request. The details and remedies of a job take a
request of its own, in which the manager tries changes on its scheduler. So only the first jobs get
those, and the others are marked as abridged.
"""

from collections.abc import Sequence
from functools import cached_property

from pykueue.api.objects import Obj
from pykueue.cli.answers import Answers
from pykueue.cli.object_names import NamedObject, ResourceType
from pykueue.cli.output import CommandError, print_data, say
from pykueue.cli.selection import describe_scope, selected_types
from pykueue.cli.sweeps import Line, in_order, lines_of
from pykueue.cli.verdicts import say_details, say_verdict

MAX_ITEMS_IN_FULL = 25  # in JSON
MAX_LINES_IN_FULL = 10  # in the text of -l

_AT_EASE = ("RUNNING", "FINISHED")
_STATE_KEYS = (
    "verdict",
    "headline",
    "reason",
    "since",
    "workload",
    "position",
    "startsBy",
    "startIsConditional",
)
_NAME_KEYS = ("object", "namespace")


class WhyList:
    """Prints the answers for the jobs of a namespace, or of all if that is empty."""

    def __init__(self, answers: Answers, namespace: str, expand: bool, output: str | None) -> None:
        self._answers, self._namespace = answers, namespace
        self._expand, self._output = expand, output

    def print_waiting(self) -> None:
        """Print a line for each job or sweep that does not run, or has pods that do not."""
        rows = self._answers.jobs(self._namespace, selector=None, finished=False)
        waiting = in_order(row for row in map(_as_waiting, rows) if row["verdict"] not in _AT_EASE)
        if self._output:
            # A job may have started since it was listed.
            items = [each for each in self._items(waiting) if each["verdict"] not in _AT_EASE]
            print_data({"items": items}, self._output)
            return
        for line in lines_of(waiting, self._expand):
            self._say(line)
        if not waiting:
            say(f"Nothing waits {describe_scope(self._namespace)}.", err=True)

    def print_selected(self, words: Sequence[str], selector: str) -> list[Obj]:
        """Print the answers for the jobs that match, in any state, and return them."""
        types = selected_types(words, self._types) if words else []
        wanted = {(each.group, each.kind) for each in types}
        rows = self._answers.jobs(self._namespace, selector, finished=True)
        rows = in_order(row for row in rows if not wanted or _group_kind(row) in wanted)
        if not rows:
            scope = describe_scope(self._namespace, selector)
            raise CommandError(f"There is no queued job {scope}. Check -l, and -n.")
        if self._output:
            print_data({"items": (items := self._items(rows))}, self._output)
            return items
        lines = lines_of(rows, self._expand)
        in_need = [each for each in lines if _as_waiting(each.first)["verdict"] not in _AT_EASE]
        detailed = {id(each) for each in (in_need if len(lines) > 1 else lines)[:MAX_LINES_IN_FULL]}
        for line in lines:
            self._say(line)
            if id(line) in detailed:
                self._say_details(line)
        if len(in_need) > MAX_LINES_IN_FULL:
            say(f"Only {MAX_LINES_IN_FULL} lines have details. Name a job for its own.", err=True)
        return rows

    def _say(self, line: Line) -> None:
        row = line.first
        where = "" if self._namespace else f" -n {row['namespace']}"
        place = f", {line.positions} in {row['clusterQueue']}" if line.positions else ""
        say_verdict(row | {"since": line.since}, self._answers.now(), line.name + where + place)

    def _say_details(self, line: Line) -> None:
        answer = self._in_full(line.first)
        if answer and answer["verdict"] == line.first["verdict"] and answer.get("details"):
            if len(line.rows) > 1:
                say(f"  Of the first, {line.first['object']}:")
            say_details(answer)

    def _items(self, rows: Sequence[Obj]) -> list[Obj]:
        """Return an answer for each row. The first of each sweep is among those given in full."""
        firsts = [line.first for line in lines_of(rows, expand=False)]
        chosen = list(dict.fromkeys(map(id, (*firsts, *rows))))
        in_full = set(chosen[:MAX_ITEMS_IN_FULL])
        items = (self._item(row) if id(row) in in_full else _abridged(row) for row in rows)
        return [each for each in items if each]

    def _item(self, row: Obj) -> Obj | None:
        answer = self._in_full(row)
        if answer is None:
            return None  # It has been deleted since it was listed.
        if "waitingPods" in row and answer["verdict"] == "RUNNING":
            answer |= {key: row[key] for key in (*_STATE_KEYS, "waitingPods") if key in row}
        return {key: row[key] for key in _NAME_KEYS} | answer

    def _in_full(self, row: Obj) -> Obj | None:
        kind = next(each for each in self._types if (each.group, each.kind) == _group_kind(row))
        return self._answers.explanation(NamedObject(kind, row["name"]), row["namespace"])

    @cached_property
    def _types(self) -> Sequence[ResourceType]:
        return self._answers.types()


def _group_kind(row: Obj) -> tuple[str, str]:
    return row["apiVersion"].rpartition("/")[0], row["kind"]


def _as_waiting(row: Obj) -> Obj:
    """Return the row of a job that runs in part, with the state of the pods that do not run."""
    if not (part := row.get("waitingPart")):
        return row
    headline = f"{part['pods']} of its {row['wantedPods']} pods: {part['headline']}"
    state = {key: part[key] for key in _STATE_KEYS if key in part} | {"headline": headline}
    kept = {key: value for key, value in row.items() if key not in ("since", "reason")}
    return kept | state | {"waitingPods": part["pods"]}


def _abridged(row: Obj) -> Obj:
    keys = *_NAME_KEYS, *_STATE_KEYS, "clusterQueue", "waitingPods"
    return {key: row[key] for key in keys if key in row} | {"details": [], "abridged": True}
