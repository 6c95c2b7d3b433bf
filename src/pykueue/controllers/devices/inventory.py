"""The published devices, and how many of them satisfy the selectors that Workloads use.

A `Selection` is counted once over all slices, and then kept up to date from each slice that
changes. Devices that an expression cannot tell apart are evaluated once, so an ordinary selection
needs a handful of evaluations in a cluster of any size.

But any user can write an expression that tells every device apart, or thousands of them. So all
work is counted in steps, which unlike time are the same in every run:

- Each selection has an allowance when it is made, and a smaller one for each change. That is enough
  for an ordinary one, whatever other users do.
- What it needs beyond that comes from a credit that all share. The credit grows back a little with
  each change of a slice and each new selection, and not with time.
- A selection that runs out is *unjudged*. It has the matches of its first expressions alone, which
  are those of the Configuration and the DeviceClass, and so errs towards more devices. If others
  had used up the credit, it is tried again once that is full.

Call all of this only from the engine's line, and not from a webhook.
"""

import math
from collections import deque
from collections.abc import Callable
from fractions import Fraction
from typing import TypeAlias
from weakref import WeakValueDictionary

from pykueue.api.kinds import RESOURCE_SLICE
from pykueue.api.records.resource_slices import ResourceSlice
from pykueue.controllers.devices.inventory_pools import Change, Pools
from pykueue.controllers.devices.inventory_tally import (
    Budget,
    Expression,
    Matches,
    OverBudget,
    Tally,
)
from pykueue.core.turns import yield_point, yielding
from pykueue.core.view import View

__all__ = ["Inventory", "Matches", "Selection"]

_Key: TypeAlias = tuple[tuple[str, ...], str | None, str | None]

# All in steps, of which ten million take about a second.
_ALLOWANCE_AT_FIRST = 100_000
_ALLOWANCE_FOR_A_SLICE = 4_000
_MOST_CREDIT_AT_ONCE = 20_000_000
_FULL_CREDIT = 50_000_000
_CREDIT_FOR_A_SELECTION = 10_000
_CREDIT_FOR_A_DEVICE = 5_000
_STEPS_TO_COMPILE = 3_000
_STEPS_TO_COMPILE_A_CHARACTER = 25

_MOST_LEADING_EXPRESSIONS = 3
_RECENT_EXPRESSIONS = 32
_TOO_COSTLY = "the selectors are too costly to evaluate on every published device"


class Selection:
    """The devices that satisfy some expressions. It is kept current while someone holds it."""

    def __init__(self, key: _Key) -> None:
        self.key = key
        self.matches = Matches(0, None, "")
        # It has a tally of its own, or else shows the matches of a wider selection.
        self.source: Tally | Selection | None = None

    def refresh(self) -> bool:
        """Bring `matches` up to date with the source, and return whether they have changed."""
        before = self.matches
        if isinstance(self.source, Tally):
            self.matches = self.source.matches()
        elif self.source:
            self.source.refresh()
            wider = self.source.matches
            self.matches = wider._replace(unjudged=_TOO_COSTLY if wider.count else "")
        return self.matches != before


class Inventory:
    """The devices of the ResourceSlices in the store. It does nothing until it is first asked."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._loaded: Pools | None = None
        self._selections = WeakValueDictionary[_Key, Selection]()
        self._unjudged = WeakValueDictionary[_Key, Selection]()
        self._to_retry = WeakValueDictionary[_Key, Selection]()
        self._expressions = WeakValueDictionary[str, Expression]()
        self._recent = deque[Expression](maxlen=_RECENT_EXPRESSIONS)
        self._credit: float = _FULL_CREDIT

    def select(
        self, expressions: tuple[str, ...], driver: str | None = None, counter: str | None = None
    ) -> Selection:
        """Return the selection of the devices that satisfy all the expressions.

        Give the expressions in the order in which they apply: the Configuration's, the
        DeviceClass's, and then the request's.
        """
        key = expressions, driver, counter
        if (selection := self._selections.get(key)) is None:
            selection = Selection(key)
            self._earn(_CREDIT_FOR_A_SELECTION)
            self._count(selection)
            self._selections[key] = selection
        return selection

    def counter_of(self, driver: str, pool: str, device: str, counter: str) -> Fraction | None:
        """Return how much of a counter a device consumes, in the newest generation that has it."""
        return self._pools().counter_of(driver, pool, device, counter)

    def changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> set[Selection]:
        """Take in a change of the store, and return the selections whose matches have changed."""
        record = new or old
        if self._loaded is None or record is None:
            return set()
        change = self._loaded.put(record.meta.name, new)
        if not change.gone and not change.come:
            return set()
        self._earn(_CREDIT_FOR_A_DEVICE * len(record.devices))
        before = {selection: selection.matches for selection in self._selections.values()}
        spent = [each for each in yielding(before) if not self._update(each, change)]
        # A wider selection may be new, and must not be given the change a second time.
        for selection in yielding(spent):
            self._widen(selection, may_retry=True)
        if self._credit == _FULL_CREDIT and (waiting := next(self._to_retry.values(), None)):
            self._count(waiting)
        for selection in yielding(list(self._unjudged.values())):
            selection.refresh()
        return {selection for selection, matches in before.items() if selection.matches != matches}

    def _pools(self) -> Pools:
        if self._loaded is None:
            pools = Pools()
            for record in yielding(list(self._view.all(RESOURCE_SLICE))):
                pools.put(record.meta.name, record)
            self._loaded = pools
        return self._loaded

    def _count(self, selection: Selection) -> None:
        """Count a selection over all slices."""
        texts, driver, counter = selection.key

        def count(budget: Budget) -> None:
            tally = Tally([self._compiled(text, budget) for text in texts], driver, counter)
            tally.count(self._pools().alike.values(), budget)
            selection.source = tally

        self._unjudged.pop(selection.key, None)
        self._to_retry.pop(selection.key, None)
        is_credit_short = self._credit < _MOST_CREDIT_AT_ONCE
        if self._within(_ALLOWANCE_AT_FIRST if texts else math.inf, count):
            selection.refresh()
        else:
            self._widen(selection, may_retry=is_credit_short)

    def _update(self, selection: Selection, change: Change) -> bool:
        """Apply a change to a selection's own tally. Return False if that was too costly."""
        tally = selection.source
        if not isinstance(tally, Tally):
            return True

        def update(budget: Budget) -> None:
            if tally.update(change.gone, change.come, budget):
                selection.refresh()

        allowance = _ALLOWANCE_FOR_A_SLICE * max(len(change.gone), len(change.come))
        return self._within(allowance if selection.key[0] else math.inf, update)

    def _widen(self, selection: Selection, may_retry: bool) -> None:
        texts, driver, counter = selection.key
        leading = texts[: min(len(texts) - 1, _MOST_LEADING_EXPRESSIONS)]
        selection.source = self.select(leading, driver, counter)
        selection.refresh()
        self._unjudged[selection.key] = selection
        if may_retry:
            self._to_retry[selection.key] = selection

    def _within(self, allowance: float, work: Callable[[Budget], None]) -> bool:
        """Do some work on an allowance and then on credit. Return whether that was enough."""
        credit = min(self._credit, _MOST_CREDIT_AT_ONCE)
        budget = Budget(allowance + credit)
        try:
            work(budget)
        except OverBudget:
            return False
        finally:
            self._credit = max(self._credit - max(credit - budget.left, 0), 0)
        return True

    def _earn(self, steps: int) -> None:
        self._credit = min(self._credit + steps, _FULL_CREDIT)

    def _compiled(self, text: str, budget: Budget) -> Expression:
        if (expression := self._expressions.get(text)) is None:
            budget.spend(_STEPS_TO_COMPILE + _STEPS_TO_COMPILE_A_CHARACTER * len(text))
            yield_point()
            expression = self._expressions[text] = Expression(text)
            self._recent.append(expression)
        return expression
