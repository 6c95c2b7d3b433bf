"""Admission fair sharing: the decaying average of what a LocalQueue has used.

Each sample moves the average towards the present usage, by half the way for each half-life that has
passed. A LocalQueue that had used nothing and then runs 8 GPUs for one half-life stands at 4. The
average is stored in the LocalQueue's status, from which a new manager takes it up.
"""

from collections.abc import Mapping
from fractions import Fraction
from math import inf

from pykueue.api.objects import Obj, dig
from pykueue.api.quantity import amounts_per_unit, format_quantity, parse_quantity
from pykueue.api.records.queues import LocalQueue
from pykueue.api.records.workload import Usage
from pykueue.api.settings import AdmissionFairSharingSettings
from pykueue.api.times import format_time, parse_optional_time

_DECIMALS = 6


class UsageHistory:
    """The average usage of one LocalQueue, by resource."""

    def __init__(self, settings: AdmissionFairSharingSettings) -> None:
        self._settings = settings
        self._consumed: dict[str, float] = {}  # In whole units, such as cores and bytes.
        self._sampled_at = 0.0
        self._has_own_figures = False
        self.total = 0.0  # The sum over resources, each times its weight.

    def restore(self, queue: LocalQueue) -> None:
        """Take up the stored figures, unless this process has already added to them."""
        if not self._has_own_figures:
            stored = dig(queue.status, "fairSharing", "admissionFairSharingStatus") or {}
            consumed = stored.get("consumedResources") or {}
            self._sampled_at = (
                parse_optional_time(stored.get("lastUpdate")) or queue.meta.created_at
            )
            self._set({name: float(parse_quantity(each)) for name, each in consumed.items()})

    def sample(self, admitted: Usage, now: float) -> bool:
        """Blend in the usage since the last sample, and say whether the status has changed."""
        before = self._shown()
        self._blend(admitted, self._weight_of(max(0, now - self._sampled_at)), decay=True)
        self._sampled_at = now
        return self._shown() != before

    def count_admission(self, usage: Usage, sign: int) -> None:
        """Count an admission for one sampling interval in advance, or take that back (-1).

        Otherwise one LocalQueue could be admitted many times before the next sample.
        """
        self._blend(usage, sign * self._weight_of(self._settings.sampling_interval), decay=False)

    def score(self, weight: Fraction) -> float:
        """Return the usage divided by the LocalQueue's weight. The lowest is served first."""
        return self.total / float(weight) if weight else inf

    def status(self) -> Obj:
        """Return the LocalQueue's `status.fairSharing`."""
        stored = {"consumedResources": self._shown(), "lastUpdate": format_time(self._sampled_at)}
        return {"weightedShare": 0, "admissionFairSharingStatus": stored}

    def _weight_of(self, seconds: float) -> float:
        """Return the weight in the average of a sample that covers this many seconds."""
        half_life = self._settings.half_life
        return 1 - 0.5 ** (seconds / half_life) if half_life else 0

    def _blend(self, usage: Usage, alpha: float, decay: bool) -> None:
        self._has_own_figures = True
        left = (1 - alpha if decay else 1) if self._settings.half_life else 0
        consumed = {name: units * left for name, units in self._consumed.items()}
        for (_, name), amount in usage.items():
            consumed[name] = max(0, consumed.get(name, 0) + alpha * amount / amounts_per_unit(name))
        self._set(consumed)

    def _set(self, consumed: Mapping[str, float]) -> None:
        weights = self._settings.weights
        self._consumed = dict(sorted(consumed.items()))
        self.total = sum(units * weights.get(name, 1) for name, units in self._consumed.items())

    def _shown(self) -> dict[str, str]:
        return {
            name: format_quantity(round(Fraction(units), _DECIMALS if units < 1000 else 0))
            for name, units in self._consumed.items()
        }
