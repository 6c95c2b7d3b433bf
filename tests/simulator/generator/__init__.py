"""Draw the steps of a history from a seed.

Each history uses only a few kinds of work, of edit and of fault, so that they meet often.
`cluster_setup.py` draws the cluster and the work. `edits.py`, `tampering.py` and `faults.py` draw
what happens to them. In every fourth history the queues make reservations, and `contention.py`
keeps them busy. Half of those are short and have no faults. Another fourth has work that is safe
from preemption (`protection.py`). Across all of those, every fifth history has an autoscaler
(`provisioning.py`), and another fifth has devices (`devices.py`). A few have both. Every seventh
has elastic Jobs (`elastic.py`).

Any change to the order of draws gives every seed another history. Saved traces do not change.
"""

from tests.simulator.generator import (
    contention,
    devices,
    elastic,
    protection,
    provisioning,
    tampering,
)
from tests.simulator.generator.cluster_setup import ClusterSetup
from tests.simulator.generator.edits import Edits
from tests.simulator.generator.faults import Faults
from tests.simulator.steps import step
from tests.simulator.verbs.users import objects_of


class StepGenerator:
    """Draws the steps of one history, a few at a time."""

    def __init__(self, seed):
        self.setup = setup = ClusterSetup(seed)
        self._random, self._pick, faults = setup.random, setup.pick, Faults(setup)
        self._actor, self._faults = faults.actor, self._some(faults.possible(), 0.6)
        self._edits = self._some(Edits(setup).possible(), 0.45)
        self._tampering = self._pick([0, 0, 0.2, 0.6])  # its share of the edits
        self.length = 36 if setup.is_calm else 200  # the steps between set-up and the end of faults
        self._edited = setup.works[0]  # edits tend to pile up on one piece of work

    def _some(self, choices, share):
        return self._random.sample(choices, max(2, round(len(choices) * share)))

    def next_steps(self, world):
        """Return the next steps: new work, an edit, a fault, the end of one, or a turn."""
        if self.setup.resizes and self._random.random() < (0.3 if self.setup.is_calm else 0.12):
            steps = elastic.draw(self.setup, world)
            return steps if self.setup.is_calm else self._maybe_with_fault(steps)
        if self.setup.is_calm or (self.setup.reserves and self._random.random() < 0.2):
            return contention.draw(self.setup, world)
        if self.setup.protects and self._random.random() < 0.05:
            return protection.draw(self.setup)
        if self.setup.provisions and self._random.random() < 0.08:
            return self._maybe_with_fault(provisioning.draw(self.setup, world))
        if self.setup.has_devices and self._random.random() < 0.07:
            return self._maybe_with_fault(devices.draw(self.setup))
        roll = self._random.random()
        if roll < 0.05 or (self.setup.is_crowded and roll > 0.95):
            absent = [work for work in self.setup.works if not objects_of(world, work)]
            steps = [self.setup.submit(self._pick(absent))] if absent else []
            return self._pick([self._maybe_with_fault, self._then_run])(steps)
        if roll < 0.13:
            present = [work for work in self.setup.works if objects_of(world, work)]
            choices = [self._edited, self._pick(self.setup.works), *present]
            self._edited = self._pick([self._edited, *choices])
            if self._random.random() < self._tampering:
                return self._maybe_with_fault(tampering.draw(self.setup, world, self._edited))
            return self._maybe_with_fault(self._pick(self._edits)(self._edited) or [])
        if roll < 0.18:
            return self._pick(self._faults)()
        if roll < 0.18 + 0.025 * min(len(self.setup.undo_steps), 5):
            return [self.setup.undo_steps.pop(self._random.randrange(len(self.setup.undo_steps)))]
        if roll < 0.55:
            return [step("nudge", self._pick(sorted(world.stalled) or [self._actor()]))]
        if roll < 0.57:
            return [step("wait", self._pick([1, 1, 3, 20, 35, 65]))]
        return [step("run")]

    def _then_run(self, steps):
        """Add a few rounds, so that later edits often meet work that is running."""
        return steps and [*steps, step("run", 4)]

    def _maybe_with_fault(self, steps):
        """Half the time, add a fault that happens while the manager is still reacting."""
        if not steps or self._random.random() < 0.5:
            return steps
        return [*steps, *[step("run")] * self._random.randrange(4), *self._pick(self._faults)()]
