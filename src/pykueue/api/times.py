"""Converts between the API's timestamps and moments, which are seconds since the epoch.

The API stores whole seconds, so a moment loses its fraction when it is written.
"""

import re
from datetime import UTC, datetime
from functools import lru_cache

from pykueue.api.syntax import quoted

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
DURATION_TERM = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h)"
_LONGEST_SECONDS = 2**63 / 1e9


@lru_cache(maxsize=4096)
def parse_time(text: str) -> float:
    """Return the moment of a timestamp that the API server has checked."""
    return datetime.fromisoformat(text).timestamp()


def read_time(value: object) -> str:
    """Rewrite a time from a user's file, in any ISO 8601 spelling, in RFC 3339.

    Raise ValueError if the value is no time, or has no time zone.
    """
    shown = f"but is {repr(value)[:80]}"
    try:
        moment = datetime.fromisoformat(value.strip().upper() if isinstance(value, str) else "")
    except ValueError:
        raise ValueError(f"must be a time such as 2030-01-02T15:04:05Z, {shown}") from None
    if moment.tzinfo is None:
        raise ValueError(f"must have a time zone, such as Z for UTC, {shown}")
    return moment.isoformat().replace("+00:00", "Z")


def parse_optional_time(text: str | None) -> float | None:
    return parse_time(text) if text else None


def format_time(moment: float) -> str:
    return _format_second(int(moment))


@lru_cache(maxsize=4096)
def _format_second(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_duration(text: object) -> float:
    """Parse a duration in Go's syntax, such as 1h30m, into seconds. It may not be negative."""
    if text == "0":
        return 0
    if not (isinstance(text, str) and re.fullmatch(f"[-+]?({DURATION_TERM})+", text)):
        raise ValueError(
            f"{quoted(text)} is not a duration. Write one like 90s or 1h30m; the largest unit is h."
        )
    seconds = sum(
        float(number) * _SECONDS[unit] for number, unit in re.findall(DURATION_TERM, text)
    )
    if seconds > _LONGEST_SECONDS:
        raise ValueError(f"{quoted(text)} is longer than the limit of 292 years")
    if seconds and text.startswith("-"):
        raise ValueError(f"{quoted(text)} must not be negative")
    return seconds


def format_duration(seconds: float) -> str:
    """Return a span of time in a short form, such as 40s, 4m, 3h20m or 5d."""
    whole = max(0, int(seconds))
    hours, minutes = divmod(whole // 60, 60)
    if hours >= 48:
        return f"{hours // 24}d"
    if hours:
        return f"{hours}h{minutes}m" if minutes and hours < 8 else f"{hours}h"
    return f"{minutes}m" if minutes else f"{whole}s"


def earliest(*moments: float | None) -> float | None:
    """Return the earliest of the moments that are not None, or None if there is none."""
    return min((moment for moment in moments if moment is not None), default=None)
