"""One value of a gauge, and the units in which amounts are shown."""

import math
from typing import TypeAlias

from pykueue.api.quantity import amounts_per_unit
from pykueue.manager.metrics.families import Family, LabelValues

Reading: TypeAlias = tuple[Family, LabelValues, float]


def in_units(resource: str, amount: int | None) -> float:
    """Convert an internal amount to cores, bytes or items. None means no limit."""
    return math.inf if amount is None else amount / amounts_per_unit(resource)
