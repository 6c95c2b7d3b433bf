"""Draw what a user tries in order to get past the quota, from the objects as they are now."""

from tests.simulator import raw
from tests.simulator.steps import step
from tests.simulator.verbs.tampering import marks, parts
from tests.simulator.verbs.users import nth


def draw(setup, world, work):
    neighbours = [each for each in setup.works if raw.split(each)[0] == raw.split(work)[0]]
    other, index = setup.pick(neighbours), setup.random.randrange(4)
    if setup.random.random() < 0.6:
        return _edit(setup, world, work, other, index)
    cpu = setup.pick([1, 2, 50])
    clone = {"cpu": setup.maybe(0.7, cpu), "owners": setup.maybe(0.5, "off")}
    choices = [
        step("clone-pod", work, index, prebuilt=setup.maybe(0.5, "on"), **clone),
        step("make-child", work, setup.pick(["Pod", "Job"]), cpu),
        step("name-prebuilt", work, other),
        step("resize", work, cpu, index),
    ]
    vacancy = [step("end-pod", work, "Failed", index)] if setup.random.random() < 0.3 else []
    return [*vacancy, setup.pick(choices)]


def _edit(setup, world, work, other, index):
    present = [p for p in ("pod", "pod", "object", "template", "child") if parts(world, work, p)]
    if not present:
        return []
    part = setup.pick(present)
    ours, theirs = (
        [mark for obj in nth(parts(world, each, part), at) for mark in marks(obj, part)]
        for each, at in ((work, index), (other, index + 1))
    )
    edits = [f"{action}:{mark}" for mark in ours for action in ("drop", "drop", "change")]
    edits += [f"copy:{mark}" for mark in theirs]
    edits = setup.random.sample(edits, min(len(edits), setup.pick([1, 1, 2, 4])))
    if setup.random.random() < 0.1:
        edits = [f"drop:{mark}" for mark in ours if setup.random.random() < 0.8]
    return [step("tamper", work, part, index, *edits, source=other)]
