"""Draws the steps of a history from a seed.

Each history has only a few kinds of work, of edit and of fault, so that those meet often.
"""

from tests.simulator.chance import tampering
from tests.simulator.chance.edits import Edits
from tests.simulator.chance.faults import Faults
from tests.simulator.chance.scene import Scene
from tests.simulator.steps import step
from tests.simulator.verbs.users import objects_of


class Chance:
    def __init__(self, seed):
        self.scene = scene = Scene(seed)
        self._random, self._pick, faults = scene.random, scene.pick, Faults(scene)
        self._actor, self._faults = faults.actor, self._some(faults.possible(), 0.6)
        self._edits = self._some(Edits(scene).possible(), 0.45)
        self._tampering = self._pick([0, 0, 0.2, 0.6])  # its share of the edits
        self._edited = scene.works[0]  # edits tend to pile up on one piece of work

    def _some(self, choices, share):
        return self._random.sample(choices, max(2, round(len(choices) * share)))

    def next_steps(self, world):
        luck = self._random.random()
        if luck < 0.05 or (self.scene.is_crowded and luck > 0.95):
            absent = [work for work in self.scene.works if not objects_of(world, work)]
            steps = [self.scene.submit(self._pick(absent))] if absent else []
            return self._pick([self._ambushed, self._started])(steps)
        if luck < 0.13:
            present = [work for work in self.scene.works if objects_of(world, work)]
            choices = [self._edited, self._pick(self.scene.works), *present]
            self._edited = self._pick([self._edited, *choices])
            if self._random.random() < self._tampering:
                return self._ambushed(tampering.draw(self.scene, world, self._edited))
            return self._ambushed(self._pick(self._edits)(self._edited) or [])
        if luck < 0.18:
            return self._pick(self._faults)()
        if luck < 0.18 + 0.025 * min(len(self.scene.ending), 5):
            return [self.scene.ending.pop(self._random.randrange(len(self.scene.ending)))]
        if luck < 0.55:
            return [step("nudge", self._pick(sorted(world.stalled) or [self._actor()]))]
        if luck < 0.57:
            return [step("wait", self._pick([1, 1, 3, 20, 35, 65]))]
        return [step("run")]

    def _started(self, steps):
        """Or else few edits would meet work that runs."""
        return steps and [*steps, step("run", 4)]

    def _ambushed(self, steps):
        """Often a fault strikes while the manager is still reacting."""
        if not steps or self._random.random() < 0.5:
            return steps
        return [*steps, *[step("run")] * self._random.randrange(4), *self._pick(self._faults)()]
