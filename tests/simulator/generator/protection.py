"""Draw the protection from preemption that every fourth history has."""

from tests.simulator.steps import step

FIXED = "fixed"  # the priority class that is mostly not preemptible


def priority_class(setup):
    preemptible = setup.pick(["false", "false", "false", None])
    return step("priority-class", FIXED, setup.pick([0, 0, 10]), preemptible=preemptible)


def queue_options(setup):
    return {"safe": setup.pick([None, 3, 20, 20, 60])}


def work_options(setup):
    return {"priority": setup.pick([None, "low", "low", "high", "high", FIXED, FIXED])}


def draw(setup):
    """Return an edit of the class, a change of some work's class, or a wait."""
    roll = setup.random.random()
    if roll < 0.25:
        return [priority_class(setup)]
    if roll < 0.3:
        gone = step("remove", "WorkloadPriorityClass", FIXED)
        return setup.for_a_while(gone, priority_class(setup))
    if roll < 0.6:
        name = setup.pick([FIXED, FIXED, "low"])
        return [step("relabel", setup.pick(setup.works), "priority-class", name)]
    return [step("wait", setup.pick([2, 19, 20, 21])), step("run", 3)]
