"""Play a history from a seed or from a trace, and shrink a history that fails."""

import traceback
from typing import NamedTuple

from tests.simulator.generator import StepGenerator
from tests.simulator.narration import describe
from tests.simulator.promises.remedies import follow_a_remedy
from tests.simulator.promises.reservations.start_times import await_a_start
from tests.simulator.promises.violation import Violation
from tests.simulator.steps import VERBS, Step, step
from tests.simulator.verbs import (  # noqa: F401 - for VERBS
    admins,
    backups,
    devices,
    faults,
    growth,
    provisioning,
    users,
)
from tests.simulator.world import World


class History(NamedTuple):
    """The steps that were played, the world that they left, and the promise that broke, if any."""

    steps: list[Step]  # the first is `settings`
    world: World
    violation: Violation | None


def from_seed(seed, prepare=None):
    """Generate a history and play it. `prepare` is called with the World before the first step.

    Each step is drawn after the one before has been played, so it can depend on what exists.
    """
    generator = StepGenerator(seed)

    def draw(world):
        yield from generator.setup.first_steps
        drawn = 0
        while drawn < generator.length:
            steps = generator.next_steps(world)
            drawn += len(steps)
            yield from steps

    return _play(generator.setup.settings(), draw, prepare)


def from_trace(steps, prepare=None):
    """Play the given steps. `prepare` is called with the World before the first step."""
    return _play(steps[0], lambda world: steps[1:], prepare)


def _play(settings, draw, prepare):
    world, steps = World(settings.options), [settings]
    if prepare:
        prepare(world)
    try:
        for each in draw(world):
            steps.append(each)
            world.announce(each)
            VERBS[each.verb](world, *each.arguments, **each.options)
        world.finish()
        # Either would spoil the other, so they take turns where a job has a start time.
        if world.server.version % 3 == 0 or not await_a_start(world):
            follow_a_remedy(world)
    except Violation as violation:
        return History(steps, world, violation)
    return History(steps, world, None)


def shrink(history):
    """Return a trace that fails the same check, and from which no step or option can be removed.

    Runs of steps are removed, in halving sizes, and then single options, until nothing changes.
    """
    steps, origin = history.steps, _origin(history.violation)

    def attempt(candidate):
        nonlocal steps
        result = from_trace(candidate)
        if fails := result.violation is not None and _origin(result.violation) == origin:
            steps = result.steps
        return fails

    shortest = None
    while steps != shortest:
        shortest, size = steps, max(1, len(steps) // 4)
        while size:
            for end in range(len(steps), 1, -size):
                if end <= len(steps):
                    attempt(steps[: max(1, end - size)] + steps[end:])
            size //= 2
        for index, option in [(i, name) for i, each in enumerate(steps) for name in each.options]:
            if index < len(steps):
                attempt([*steps[:index], _without(steps[index], option), *steps[index + 1 :]])
    return _with_runs_joined(steps)


def _origin(violation):
    """Return the line that raised a violation, which tells one check from another."""
    return traceback.extract_tb(violation.__traceback__)[-1]


def _without(original, option):
    return original._replace(options={k: v for k, v in original.options.items() if k != option})


def _with_runs_joined(steps):
    joined = []
    for each in steps:
        if each.verb == "run" and joined[-1].verb == "run":
            each = step("run", sum((run.arguments or [1])[0] for run in (joined.pop(), each)))
        joined.append(each)
    return joined


def narrated(steps):
    """Replay a trace, and return its text with comments that say what each step led to."""
    lines = [str(steps[0])]

    def listen(world):
        world.announce = lambda each: lines.append(str(each))
        world.narrate = world.manager.narrate = lambda text: lines.append(f"  # {text}")
        world.server.listeners.insert(0, lambda c: (text := describe(c)) and world.narrate(text))

    violation = from_trace(steps, listen).violation
    return "\n".join([*lines, f"# {violation or 'every promise is kept'}"])


def report(seed):
    """Return the shrunk and narrated trace of a failing seed, and the command that replays it."""
    trace = narrated(shrink(from_seed(seed)))
    command = f"uv run python -m tests.simulator replay {seed}"
    return f"{trace}\n# Seed {seed} failed. Replay it with: {command}"
