"""Draw the resizes of elastic Jobs, which every seventh history has, and what they race."""

from tests.simulator import raw
from tests.simulator.steps import step
from tests.simulator.verbs.users import objects_of, sort_of

SORT = "elastic"
_NEWEST, _PREVIOUS = 0, 1  # as indexes of a job's slices


def work_options(setup):
    options = {"completions": setup.pick([3, 4, 6, 20, 20])}
    options["place"] = setup.maybe(0.7 if setup.has_racks else 0, "unconstrained")
    return options | ({"limit": 40} if setup.random.random() < 0.15 else {})


def draw(setup, world):
    """Return a resize, and mostly another event that comes a few rounds before or after it."""
    work = setup.pick([each for each in setup.works if sort_of(each) == SORT])
    jobs = objects_of(world, work)
    if jobs and raw.is_over(jobs[0]):
        return [step("delete", work), step("run", 4)]
    start = [] if jobs else [setup.submit(work), step("run", 10)]
    size = jobs[0]["spec"]["parallelism"] if jobs else start[0].options["pods"]
    sizes = [size + 1, size + 1, size + 1, size + 2, max(size - 1, 0), size // 2, 1, 0]
    resize = [step("scale", work, min(setup.pick(sizes), 6))]
    events = [_nothing, _nothing, _nothing, _resize_again, _resize_again, _deactivate, _deactivate]
    events += [_preempt, _preempt, _pause, _drain, _let_time_pass, _complete, _drop_slice, _relabel]
    events += [_answer_check] * 2 if setup.check else []
    events += [] if setup.is_calm else [_crash_after_a_write] * 2
    first, second = resize, setup.pick(events)(setup, work, size)
    if setup.random.random() < 0.35:
        first, second = second, first
    return [*start, *first, _rounds(setup), *second, step("run", setup.pick([0, 2, 8, 12]))]


def _rounds(setup):
    return step("run", setup.pick([0, 1, 1, 2, 2, 3, 3, 4, 5, 8]))


def _either_slice(setup):
    return setup.pick([_NEWEST, _PREVIOUS])


def _nothing(setup, work, size):
    return []


def _resize_again(setup, work, size):
    return [step("scale", work, setup.pick([size, size, 0, size + 2]))]


def _deactivate(setup, work, size):
    """Either slice is deactivated, and perhaps either is reactivated before that has settled."""
    off = step("deactivate", work, _either_slice(setup))
    steps = setup.for_a_while(off, step("reactivate", work))
    if setup.random.random() < 0.4:
        steps += [_rounds(setup), step("reactivate", work, _either_slice(setup))]
    return steps


def _preempt(setup, work, size):
    """Urgent work comes. It preempts the job, unless the job's growth preempts it."""
    rival = raw.qualified(raw.split(work)[0], "bare9")
    options = {"pods": setup.pick([1, 2, 3]), "priority": setup.pick(["high", "high", "low"])}
    submit = step("submit", rival, setup.pick(setup.queues), **options)
    return setup.for_a_while(submit, step("delete", rival))


def _pause(setup, work, size):
    return setup.for_a_while(step("pause", work), step("pause", work, "off"))


def _drain(setup, work, size):
    queue = "ClusterQueue", setup.pick(setup.queues)
    stop = step("stop-policy", *queue, setup.pick(["Hold", "HoldAndDrain", "HoldAndDrain"]))
    return setup.for_a_while(stop, step("stop-policy", *queue, "None"))


def _let_time_pass(setup, work, size):
    """The time limit or the timeout for ready pods may run out, or be about to."""
    setup.undo_steps.append(step("resume-work", work))
    extension = [step(setup.pick(["extend", "extend-workloads"]), work, 30)]
    return [step("wait", setup.pick([21, 39, 45, 65])), *setup.pick([[], [], extension])]


def _complete(setup, work, size):
    return [step("end-pod", work, "Succeeded", index) for index in range(setup.pick([1, 2, 3]))]


def _drop_slice(setup, work, size):
    how = setup.pick(["Background", "Background", "Force"])
    return [step("delete-workload", work, _either_slice(setup), how)]


def _relabel(setup, work, size):
    choices = [("priority-class", "high"), ("priority-class", "low")]
    return [step("relabel", work, *setup.pick([*choices, ("queue-name", setup.queues[-1])]))]


def _answer_check(setup, work, size):
    verdict = step("verdict", work, setup.pick(["Retry", "Rejected"]), _either_slice(setup))
    slow = setup.for_a_while(step("stall", "check-controller"), step("resume", "check-controller"))
    return [*slow, _rounds(setup), *setup.for_a_while(verdict, step("reactivate", work))]


def _crash_after_a_write(setup, work, size):
    """One of the few writes that create, admit and finish slices is the last, or is in doubt."""
    fate = setup.pick(["crash", "crash", "timeout", "late", "lost"])
    setup.undo_steps += [step("land")] if fate == "late" else []
    return [step("sabotage", "Workload", *["ok"] * setup.random.randrange(4), fate)]
