"""The settings of a ClusterQueue that Kueue's CRD has no field for, and so are annotations."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.syntax import quoted
from pykueue.api.times import parse_duration

LONGEST_TIME_LIMIT = 2**31 - 1
_ORDERS = {"OldestFirst": False, "ShortestFirst": True}


class QueueAnnotations(NamedTuple):
    """The parsed annotations. Times are in seconds, and a bad value counts as left out."""

    reserve_after: float | None = None
    shortest_first: bool = False
    default_time_limit: int | None = None
    min_run_time: float = 0
    faults: tuple[Fault, ...] = ()

    @classmethod
    def parse(cls, annotations: Mapping[str, str]) -> "QueueAnnotations":
        values, faults = {}, []
        for name, (field, parse) in _FIELDS.items():
            if name in annotations:
                try:
                    values[field] = parse(annotations[name])
                except ValueError as error:
                    faults.append(Fault(f"metadata.annotations[{name}]", str(error)))
        return cls(**values, faults=tuple(faults))


def _is_shortest_first(text: str) -> bool:
    if text not in _ORDERS:
        raise ValueError(f"{quoted(text)} is not an order. Write {' or '.join(_ORDERS)}.")
    return _ORDERS[text]


def _duration(text: str) -> float:
    try:
        # A fraction such as 1.1h is not exact in binary.
        return round(parse_duration(text), 6)
    except ValueError as error:
        cause = str(error).partition(". Write one")[0]
        raise ValueError(f"{cause}. {_duration_remedy(text)}") from None


def _duration_remedy(text: str) -> str:
    if days := re.fullmatch(r" *([0-9]{1,4}) *d(ays?)? *", text):
        return f"The largest unit is h: write {int(days[1]) * 24}h."
    if re.fullmatch(r"[0-9]{1,5}", text):
        return f"Give it a unit, as in {text}h, {text}m or {text}s."
    return "Write one like 90s, 4h or 1h30m, without spaces, or remove the annotation."


def _time_limit(text: str) -> int:
    seconds = _duration(text)
    if not (1 <= seconds <= LONGEST_TIME_LIMIT and seconds == int(seconds)):
        raise ValueError(
            f"{quoted(text)} must be a whole number of seconds, from 1s to 68 years. "
            "For no limit, remove the annotation."
        )
    return int(seconds)


_FIELDS: dict[str, tuple[str, Callable[[str], Any]]] = {
    names.RESERVE_AFTER_ANNOTATION: ("reserve_after", _duration),
    names.ORDER_ANNOTATION: ("shortest_first", _is_shortest_first),
    names.DEFAULT_TIME_LIMIT_ANNOTATION: ("default_time_limit", _time_limit),
    names.MIN_RUN_TIME_ANNOTATION: ("min_run_time", _duration),
}
