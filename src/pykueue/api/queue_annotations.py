"""The settings of a ClusterQueue that Kueue's CRD has no field for, and so are annotations."""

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


def _time_limit(text: str) -> int:
    seconds = parse_duration(text)
    if not (1 <= seconds <= LONGEST_TIME_LIMIT and seconds == int(seconds)):
        raise ValueError(f"{quoted(text)} must be a whole number of seconds, from 1s to 68 years")
    return int(seconds)


_FIELDS: dict[str, tuple[str, Callable[[str], Any]]] = {
    names.RESERVE_AFTER_ANNOTATION: ("reserve_after", parse_duration),
    names.ORDER_ANNOTATION: ("shortest_first", _is_shortest_first),
    names.DEFAULT_TIME_LIMIT_ANNOTATION: ("default_time_limit", _time_limit),
    names.MIN_RUN_TIME_ANNOTATION: ("min_run_time", parse_duration),
}
