"""Draw the histories in which wide and small jobs contend for queues that make reservations."""

from tests.simulator.steps import step
from tests.simulator.verbs.users import objects_of

# The long limits outlast the faults, so that reservations with a start are left at rest.
_LIMITS = (None, None, 10, 20, 40, 40, 100_000, 100_000, 200_000)
_CALM_LIMITS = (None, None, 40, 50_000, 100_000, 100_000, 200_000)


def queue_options(setup):
    reserve = setup.maybe(0.8, setup.pick([0, 1, 1, 5, 30]))
    return {"reserve": reserve, "first": setup.maybe(0.4, "Shortest")}


def work_options(setup):
    """Return a priority, a time limit and a grace period. Most work has the same priority."""
    return {
        "priority": setup.pick([None, None, None, "low", "low", "high"]),
        "limit": setup.pick(_CALM_LIMITS if setup.is_calm else _LIMITS),
        "grace": setup.pick([None, 1, 1, 5, 60]),
    }


def draw(setup, world):
    """Return steps in which work comes, goes or is extended, and then perhaps time passes."""
    present = [work for work in setup.works if objects_of(world, work)]
    absent = [work for work in setup.works if work not in present]
    if absent and (len(present) < 4 or setup.random.random() < (0.85 if setup.is_calm else 0.7)):
        change = setup.submit(setup.pick(absent))
    elif setup.random.random() < 0.4:
        by = setup.pick(["extend", "extend-workloads"])
        change = step(by, setup.pick(present), setup.pick([5, 30, 150_000]))
    else:
        change = step("delete", setup.pick(present))
    return [change, step("run", 4), step("wait", setup.pick([0, 1, 2, 6]))]
