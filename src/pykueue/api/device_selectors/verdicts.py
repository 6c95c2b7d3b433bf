"""What a selector says about a device."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

from pykueue.api.device_selectors.reads import Reads, Row

_LONGEST_REASON = 200


class Outcome(Enum):
    MATCH = auto()
    NO_MATCH = auto()
    MISSING_KEY = auto()  # an error, since the device lacks an attribute or a capacity
    ERROR = auto()  # any other error
    UNJUDGED = auto()  # Kubernetes may well have an answer, but pykueue has none


class Verdict(NamedTuple):
    outcome: Outcome
    reason: str = ""  # for an error, or for no judgement


class Selector(Protocol):
    """A compiled expression."""

    reads: Reads

    def judge(self, row: Row) -> tuple[Verdict, int]:
        """Return the verdict on a device, and the steps that it cost. This never raises.

        A step is about a tenth of a microsecond. The row must come from `reads`, or from a union.
        """


class CannotJudge(Exception):
    """An expression, or a part of one, is beyond pykueue. The message says why."""


def one_line(text: str) -> str:
    """Make text that may quote an expression short and printable, for a message."""
    short = text if len(text) <= _LONGEST_REASON else text[:_LONGEST_REASON] + "…"
    return "".join(char if char.isprintable() else " " for char in short)
