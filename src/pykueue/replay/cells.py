"""Reads the times and the numbers in the cells of a CSV log.

Each function raises ValueError with the cause and the remedy. A spelling that could mean two things
is refused, since a wrong guess would give figures that look as good as right ones.
"""

import re
from datetime import UTC, datetime
from enum import StrEnum

from pykueue.api.quantity import to_amount
from pykueue.api.times import parse_duration

_DECIMAL = re.compile(r"[-+]?([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_CLOCK = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])")
_DAYS = re.compile(r"([0-9]{1,5}(?:\.[0-9]+)?)d(.*)")
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?:[T ]+([0-9]{1,2})(.*))?")
_LATEST_UNIX_TIME = 10**10


class TimeForm(StrEnum):
    """The ways to give a time. They count from different moments, so a log keeps to one."""

    SECONDS = "a time in seconds"
    ZONED = "a date with a time zone"
    LOCAL = "a date without a time zone"


def read_seconds(text: str) -> float:
    """Read a duration: seconds, 1h30m, 2d12h, 1:30:00, or 2-12:00:00 as Slurm writes it."""
    if _DECIMAL.fullmatch(text):
        return _read_decimal(text)
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (int(each or 0) for each in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    terms = "".join(text.lower().split())
    try:
        if with_days := _DAYS.fullmatch(terms):
            return float(with_days[1]) * 86400 + parse_duration(with_days[2] or "0")
        # Without a unit, the spaces would have grouped digits or parted two numbers.
        return parse_duration(terms)
    except ValueError:
        raise ValueError("is not a duration. Write seconds, or 1h30m, or 1:30:00.") from None


def read_moment(text: str) -> tuple[float, TimeForm]:
    """Read a date, or the time since any moment. A date without a time zone counts as UTC."""
    try:
        if date := _YEAR_FIRST.fullmatch(text.upper().removesuffix("UTC").strip()):
            year, month, day, hour, rest = date.groups("")
            moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}")
            is_zoned = moment.tzinfo or text.upper().endswith("UTC")
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            return seconds, TimeForm.ZONED if is_zoned else TimeForm.LOCAL
        if not _DECIMAL.fullmatch(text):
            return read_seconds(text), TimeForm.SECONDS
    except ValueError:
        raise ValueError(
            "is not a time. Write seconds, or a date with the year first and a 24-hour clock, "
            "as in 2030-01-31 15:04:05."
        ) from None
    if abs(seconds := _read_decimal(text)) > _LATEST_UNIX_TIME:
        raise ValueError("is too large for a time in seconds. Is it in milliseconds?")
    return seconds, TimeForm.SECONDS


def read_integer(text: str, least: int, most: int) -> int:
    """Read a whole number, which a data frame may have written as 2.0."""
    value = _read_decimal(text) if _DECIMAL.fullmatch(text) else None
    if value is None or not (value.is_integer() and least <= value <= most):
        raise ValueError(f"must be a whole number from {least:,} to {most:,}.")
    return int(value)


def read_amount(resource: str, text: str) -> int:
    """Read what one pod requests of a resource."""
    # Kubernetes has no fractions of a device. A counter of partitions has a unit, as memory does.
    if "/" in resource and not text.endswith("i"):
        return read_integer(text, 0, 2**53)
    _refuse_grouped(text)
    try:
        amount = to_amount(resource, text)
    except ValueError:
        amount = -1
    if amount < 0:
        raise ValueError("is not a quantity. Write one like 2, 500m or 16Gi.")
    return amount


def is_number(text: str) -> bool:
    return _DECIMAL.fullmatch(text) is not None


def _read_decimal(text: str) -> float:
    _refuse_grouped(text)
    return float(text)


def _refuse_grouped(text: str) -> None:
    if _GROUPED.fullmatch(text):
        raise ValueError(f"could be {text.replace('.', '')} or {text}0. Write one of those.")
