"""Counts the devices that satisfy some expressions, as slices come and go, within a budget."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeVar

from pykueue.api.device_selectors import compile_selector
from pykueue.api.device_selectors.reads import Excerpt, Reads, Row
from pykueue.api.device_selectors.verdicts import Outcome, Verdict, one_line
from pykueue.api.records.resource_slices import (
    COUNTERS,
    SHAREABLE,
    TRUE,
    ResourceSlice,
    counter_amount,
)
from pykueue.controllers.devices.inventory_pools import AlikeSlices
from pykueue.core.turns import ITEMS_AT_A_TIME, yield_point, yielding

K = TypeVar("K")

_REMEMBERED_VERDICTS = 128
_QUOTED_LENGTH = 60
_FREE_COLUMNS = 8
_STEPS_FOR_A_SLICE = 50
_STEPS_FOR_A_COLUMN = 10
_STEPS_FOR_A_ROW = 40
_STEPS_FOR_A_LOOKUP = 10
_STEPS_FOR_A_VALUE = 2
_MATCH = Verdict(Outcome.MATCH)


class Matches(NamedTuple):
    """What the published devices have for a selection.

    A device that cannot be judged counts as matching. One on which an expression ends in an error
    does not, since kube-scheduler never allocates it.
    """

    count: int  # type: ignore[assignment]
    largest_counter: Fraction | None  # the most that one of them consumes, if any does
    unjudged: str  # why some device could not be judged, or ""
    error: str = ""  # the error in which an expression ends on some device, or ""
    shareable: int = 0  # how many of them have `allowMultipleAllocations`


class OverBudget(Exception):
    """Some work has cost more steps than it was given."""


class Budget:
    """The steps that some work may still take. A step is about a tenth of a microsecond."""

    def __init__(self, steps: float) -> None:
        self.left = steps

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise OverBudget


class Expression:
    """A compiled selector, with its latest verdicts."""

    def __init__(self, text: str) -> None:
        self.selector = compile_selector(text)
        short = " ".join(text.split())
        self._quoted = one_line(short[:_QUOTED_LENGTH] + "…" * (len(short) > _QUOTED_LENGTH))
        self._verdicts: dict[Row, Verdict] = {}

    def judge(self, row: Row, budget: Budget) -> Verdict:
        budget.spend(_STEPS_FOR_A_LOOKUP * (1 + len(row)))
        row = self.selector.reads.narrow(row)
        if verdict := self._verdicts.get(row):
            return verdict
        yield_point()
        verdict, steps = self.selector.judge(row)
        if verdict.reason:
            verdict = verdict._replace(reason=f"selector `{self._quoted}`: {verdict.reason}")
        if len(self._verdicts) >= _REMEMBERED_VERDICTS:
            self._verdicts.clear()
        self._verdicts[row] = verdict
        budget.spend(steps)
        return verdict


class Tally:
    """Running totals over the devices of some slices. After OverBudget they are worthless.

    Nothing is kept for a device. Verdicts never change, so a slice that goes is judged again.
    """

    def __init__(
        self, expressions: Sequence[Expression], driver: str | None, counter: str | None
    ) -> None:
        self._expressions, self._driver = expressions, driver
        self._counter = COUNTERS, counter or ""
        entries = [entry for each in expressions for entry in each.selector.reads.entries.items()]
        self._reads = Reads([(SHAREABLE, None), (self._counter, None), *entries])
        self._count = self._shareable = 0
        self._amounts = Counter[str]()
        self._unjudged, self._errors = _Reasons(), _Reasons()

    def matches(self) -> Matches:
        largest = max((counter_amount(value[1:]) for value in self._amounts), default=None)
        return Matches(
            self._count, largest, self._unjudged.first(), self._errors.first(), self._shareable
        )

    def count(self, everything: Iterable[AlikeSlices], budget: Budget) -> None:
        """Take all slices into the totals, and read only one of those that selectors find equal."""
        excerpts = Counter[Excerpt]()
        for alike in yielding(everything):
            if self._driver not in (None, alike.model.driver):
                continue
            if not any(map(self._reads.sees_text, alike.differing)):
                self._read(alike.model, len(alike.slices), excerpts, budget)
                continue
            budget.spend(len(alike.slices) * (_STEPS_FOR_A_SLICE + len(alike.model.devices)))
            for record in yielding(alike.slices.values()):
                self._read(record, 1, excerpts, budget)
        self._count_excerpts(excerpts, budget)

    def update(
        self, gone: Iterable[ResourceSlice], come: Iterable[ResourceSlice], budget: Budget
    ) -> bool:
        """Take some slices out of the totals and others in. Return False if they cancel out."""
        excerpts = Counter[Excerpt]()
        for sign, records in (-1, gone), (1, come):
            for record in yielding(records):
                if self._driver in (None, record.driver):
                    self._read(record, sign, excerpts, budget)
        self._count_excerpts(excerpts, budget)
        return bool(excerpts)

    def _read(
        self, record: ResourceSlice, times: int, excerpts: Counter[Excerpt], budget: Budget
    ) -> None:
        if record.devices:
            excerpt = self._reads.excerpt(record)
            _add(excerpts, excerpt, times)
            if (further := len(excerpt.paths) - _FREE_COLUMNS) > 0:
                budget.spend(further * (_STEPS_FOR_A_COLUMN + excerpt.devices // 4))

    def _count_excerpts(self, excerpts: Counter[Excerpt], budget: Budget) -> None:
        rows = Counter[Row]()
        for excerpt, slices in yielding(excerpts.items()):
            varying = sum(len(values) > 1 for values in excerpt.columns)
            budget.spend(varying * excerpt.devices)
            for row, devices in excerpt.rows():
                budget.spend(_STEPS_FOR_A_ROW + _STEPS_FOR_A_VALUE * len(row))
                _add(rows, row, devices * slices)
            if len(rows) > ITEMS_AT_A_TIME:  # To free very many at once would be a long turn.
                self._count_rows(rows, budget)
        self._count_rows(rows, budget)

    def _count_rows(self, rows: Counter[Row], budget: Budget) -> None:
        for row, devices in yielding(rows.items()):
            self._count_row(row, self._judge(row, budget), devices)
        rows.clear()

    def _judge(self, row: Row, budget: Budget) -> Verdict:
        """Try the expressions in order, as kube-scheduler does, until one rules the device out."""
        result = _MATCH
        for expression in self._expressions:
            verdict = expression.judge(row, budget)
            if verdict.outcome not in (Outcome.MATCH, Outcome.UNJUDGED):
                return verdict
            if result is _MATCH and verdict.outcome is Outcome.UNJUDGED:
                result = verdict
        return result

    def _count_row(self, row: Row, verdict: Verdict, devices: int) -> None:
        outcome = verdict.outcome
        if outcome is Outcome.NO_MATCH:
            return
        values = dict(row)
        if outcome in (Outcome.MATCH, Outcome.UNJUDGED):
            self._count += devices
            self._shareable += devices * (values[SHAREABLE] == TRUE)
        if outcome is not Outcome.MATCH:
            reasons = self._unjudged if outcome is Outcome.UNJUDGED else self._errors
            reasons.add(verdict.reason, devices)
        # The libraries may differ in what is an error, and that must not lower a charge.
        if outcome is not Outcome.MISSING_KEY and self._counter in values:
            _add(self._amounts, values[self._counter], devices)


class _Reasons:
    """Counts devices by some reason. Reasons can quote a device's values, so few are kept."""

    _MOST = 16

    def __init__(self) -> None:
        self._kept = Counter[str]()
        self._others, self._another = 0, ""

    def add(self, reason: str, devices: int) -> None:
        has_room = not self._others and len(self._kept) < self._MOST
        if reason in self._kept or has_room:
            _add(self._kept, reason, devices)
        else:
            self._others += devices
            self._another = reason if devices > 0 else self._another

    def first(self) -> str:
        return min(self._kept, default=self._another if self._others else "")


def _add(counts: Counter[K], key: K, number: int) -> None:
    if total := counts.get(key, 0) + number:
        counts[key] = total
    else:
        del counts[key]
