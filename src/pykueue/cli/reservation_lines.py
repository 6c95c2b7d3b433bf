"""The reservations in the rows of `top`, in words."""

from collections.abc import Iterator, Sequence

from pykueue.api.objects import Obj
from pykueue.api.times import format_duration, parse_time
from pykueue.cli.job_table import describe_places


def describe_holder(reservation: Obj) -> str:
    """Name the job that has a reservation, as far as the row does."""
    if "object" in reservation:
        return f"{reservation['object']} -n {reservation['namespace']}"
    return f"a job of ClusterQueue {reservation['clusterQueue']}"


def reservation_lines(rows: Sequence[Obj], now: float) -> Iterator[str]:
    """Yield a line for each ClusterQueue that has a reservation."""
    for row in rows:
        if reservation := row.get("reservation"):
            when = "waits for work without a known end"
            if "fits" in reservation:
                when = "would fit, but waits for its turn"
            if start := reservation.get("start"):
                when = f"has its room by {start} (in {format_duration(parse_time(start) - now)})"
            line = f"ClusterQueue {row['name']}: reserved for {describe_holder(reservation)}"
            yield f"{line}, which {when}.{_idle(reservation)}"


def _idle(reservation: Obj) -> str:
    if not (resources := reservation.get("resources")):
        return ""
    places = describe_places(reservation.get("where", {}))
    first = resources[0]
    where = ", ".join(places) or f"flavor {first['flavor']}"
    return f" Held idle: {first['free']} of {first['reserved']} {first['resource']} in {where}."
