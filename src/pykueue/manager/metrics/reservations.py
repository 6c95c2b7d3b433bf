"""The gauges of the reservations that `pykueue/reserve-after` makes. They agree with `top`."""

from collections.abc import Iterator

from pykueue.api.kinds import CLUSTER_QUEUE
from pykueue.core.turns import yielding
from pykueue.explain.held_room import held_amounts
from pykueue.explain.sources import ExplainSources
from pykueue.manager.metrics import families
from pykueue.manager.metrics.readings import Reading, in_units


def reservation_readings(sources: ExplainSources, now: float) -> Iterator[Reading]:
    """Yield the readings, which have to be taken before the engine goes on."""
    questions = sources.scheduler.reservation_questions()
    for queue in yielding(sources.view.all(CLUSTER_QUEUE)):
        name = queue.meta.name
        reservation = questions.of_queue(name)
        if queue.spec.annotations.reserve_after is not None:
            yield families.RESERVATION_ACTIVE, (name,), reservation is not None
        if reservation:
            yield families.RESERVATION_START, (name,), max(0, reservation.start - now)
            for flavor, resource, _, free in held_amounts(reservation, sources):
                yield families.RESERVATION_IDLE, (name, flavor, resource), in_units(resource, free)
