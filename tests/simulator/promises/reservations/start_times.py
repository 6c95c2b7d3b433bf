"""Let the time pass in the cluster at rest, and check that a waiting job starts by its time."""

from tests import builders
from tests.simulator import raw
from tests.simulator.cluster.server import create
from tests.simulator.promises.reservations.admissions import MAY_DELAY
from tests.simulator.promises.reservations.forecast import NOW, SOME_DAY
from tests.simulator.promises.time_limits import stored_limit
from tests.simulator.promises.violation import Violation

_LEEWAY_SECONDS = 3  # for the writes that stop one job and start the next
_MAX_ROUNDS = 1500
_NO_CONDITION = [{"cause": "HigherPriority"}]  # `why` always gives this one, and none arrives here.
_DELAYS_WITHOUT_PASSING = ("OtherReservation", "OlderInQueue", "BlockAdmission")


def await_a_start(world):
    """Wait for a start that `why` gives, or else that of a reservation. Return whether one was."""
    server, promises = world.server, world.promises
    # A sidecar's size is not known beforehand, and samples of usage would fill the whole wait.
    if world.injects_sidecars or "usage" in world.options:
        return False
    if not any(raw.admission(each) and stored_limit(each) for each in server.all("Workload")):
        return False
    answers = world.manager.answers(server.now)[0]
    told = sorted((each.starts_by, key) for key, each in answers.items() if each.starts_by)
    starts = told or _starts_of_reservations(world)
    if not starts:
        return False
    start, key = starts[server.version % len(starts)]
    world.narrate(f"{key} should start in {start - server.now:.0f} s")
    promises.allow_writes()
    before, unless = (
        promises.reached.copy(),
        answers[key].figures.get("startsUnless", _NO_CONDITION),
    )
    workload = server.get("Workload", key)
    # The conditions of `why` must allow for whatever may be submitted, in any queue.
    queues = server.all("LocalQueue") if told else []
    own = raw.beside(workload, workload["spec"]["queueName"])
    rivals = _rivals([own, *map(raw.key, queues)], raw.priority(workload))
    if _starts_by(world, key, start + _LEEWAY_SECONDS, rivals):
        promises.reached["starts when why said" if told else "starts on time"] += 1
        return True
    was_passed = (promises.reached - before).keys() & set(MAY_DELAY)
    is_excused = (
        (was_passed and (unless != _NO_CONDITION or not told))
        or any(each["cause"] in _DELAYS_WITHOUT_PASSING for each in unless)
        or any(map(_is_slow_to_stop, server.all("Workload")))
    )
    if not is_excused:
        raise Violation(9, f"{key} does not start by the time {'of why' if told else 'reserved'}")
    return True


def _starts_of_reservations(world):
    if world.options.get("ready") == "block":
        return []
    by_queue = world.promises.reservations_at_rest()
    every = [each for candidates in by_queue for each in candidates if each]
    # Of two reservations in one cohort, each plans as if it were alone, and one may have to wait.
    last = [
        (each.starts[-1][0], raw.key(each.workload))
        for each in every
        if [each] in by_queue and sum(each.shares_quota_with(other.queue) for other in every) == 1
    ]
    return [(start, key) for start, key in last if NOW < start < SOME_DAY]


def _starts_by(world, key, deadline, rivals):
    """Run until the deadline, after the rivals have come one by one."""
    server = world.server
    for _ in range(_MAX_ROUNDS):
        is_busy = world.run_round()
        workload = server.get("Workload", key)
        if workload is None or raw.admission(workload):
            return True
        if is_busy:
            continue
        if rival := next(rivals, None):
            world.do(create(rival))
            continue
        wake = world.manager.engine.next_wake()
        if wake is None or wake > deadline:
            return False
        server.now = max(server.now, wake)
    return False


def _rivals(local_queues, priority):
    """Yield a small Workload with no time limit for each of these LocalQueues."""
    for number, (namespace, queue) in enumerate(map(raw.split, local_queues)):
        rival = builders.workload(f"rival{number}", queue, priority=priority)
        yield raw.patched(rival, {"metadata": {"namespace": namespace}})


def _is_slow_to_stop(workload):
    return raw.has_quota_reservation(workload) and raw.has(workload, "Evicted")
