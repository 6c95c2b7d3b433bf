"""The room that a reservation holds: where it is, and how much of it is free already.

`why`, `top`, `jobs` and the metrics all take these figures from here.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from math import isfinite
from typing import NamedTuple

from pykueue.api.objects import Obj, without_blanks
from pykueue.api.quantity import format_amount
from pykueue.api.resource_names import scarce_first
from pykueue.api.times import format_time
from pykueue.core.turns import yielding
from pykueue.explain.answer import Question
from pykueue.explain.places import NODES_BY_HOSTNAME, places_of_assignments
from pykueue.explain.sources import ExplainSources
from pykueue.scheduling.backfill.outlook import NOW
from pykueue.scheduling.backfill.reservation import AdvanceReservation
from pykueue.scheduling.topology.node_usage import FlavorDomain


class HeldAmount(NamedTuple):
    """What is reserved of one flavor's resource, and the part of it that is free and so idle."""

    flavor: str
    resource: str
    reserved: int
    free: int


class HeldPlace(NamedTuple):
    """The room that is reserved on one node, or in a lowest domain that is wider than a node."""

    nodes: list[str]
    reserved: Counter[str]
    free: Counter[str]


def held_amounts(reservation: AdvanceReservation, sources: ExplainSources) -> list[HeldAmount]:
    """Return the amounts, beginning with the one that best tells what the Workload waits for."""
    lacking_on_nodes: Counter[str] = Counter()
    for place in held_places(reservation, sources):
        lacking_on_nodes.update(place.reserved - place.free)
    found = [
        HeldAmount(*fr, n, max(0, min(reservation.free_now(fr), n - lacking_on_nodes[fr[1]])))
        for fr, n in reservation.usage.items()
    ]
    order = scarce_first({each.resource for each in found})
    return sorted(found, key=lambda each: (each.free == each.reserved, order.index(each.resource)))


def held_places(reservation: AdvanceReservation, sources: ExplainSources) -> Iterator[HeldPlace]:
    """Yield the places of a reservation's pods. There are none in a flavor without a Topology."""
    report, wanted = sources.scheduler.capacity_report, defaultdict[Hashable, Counter[str]](Counter)
    for slot in yielding(reservation.nodes.slots if reservation.nodes else ()):
        wanted[slot.where].update({name: n * slot.pods for name, n in slot.per_pod.items()})
    for where, reserved in yielding(wanted.items()):
        if isinstance(where, FlavorDomain):
            nodes = report.node_names(where.flavor, where.values)
        else:
            nodes = [each.meta.name for each in sources.view.find(NODES_BY_HOSTNAME, where)[:1]]
        free = {name: sum(report.free_on(n, name) for n in yielding(nodes)) for name in reserved}
        if nodes:
            yield HeldPlace(nodes, reserved, reserved & Counter(free))


def known_start(reservation: AdvanceReservation, now: float) -> float | None:
    """Return a reservation's start, unless that is unknown or its Workload fits already."""
    return max(reservation.start, now) if isfinite(reservation.start) else None


def reservation_to_obj(reservation: AdvanceReservation, question: Question) -> Obj:
    """Return the `reservation` in the JSON of `why` and `top`."""
    sources = question.sources
    resources = [
        each._asdict()
        | {name: format_amount(each.resource, getattr(each, name)) for name in ("reserved", "free")}
        for each in held_amounts(reservation, sources)
    ]
    where = places_of_assignments(reservation.nodes.pod_sets, sources) if reservation.nodes else {}
    return holder_to_obj(reservation, question) | without_blanks(
        {"fits": reservation.start == NOW or None, "where": where, "resources": resources}
    )


def holder_to_obj(reservation: AdvanceReservation, question: Question) -> Obj:
    """Return for whom room is held, as far as the asker may know, and until when."""
    start = known_start(reservation, question.now)
    return question.job_reference(reservation.info.workload) | without_blanks(
        {"clusterQueue": reservation.queue.name, "start": format_time(start) if start else None}
    )
