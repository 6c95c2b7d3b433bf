"""No exception, wherever it strikes, lets a search leave the scheduler's totals changed."""

import ast
from itertools import count
from pathlib import Path

import pytest

from pykueue import scheduling
from pykueue.scheduling.evaluator import EvaluationMode
from pykueue.scheduling.trial import Trial
from tests.scheduling.injection import Injected, injecting
from tests.scheduling.rig import FAIR, OWN_LOWER, RECLAIM_ANY, Rig, pods
from tests.scheduling.test_nodes import gang, site

PACKAGE = Path(scheduling.__file__).parent


class Total:
    value = 0

    def add(self, amount, sign):
        self.value += amount * sign


def test_a_trial_undoes_its_changes_and_no_others():
    total = Total()
    with pytest.raises(ZeroDivisionError), Trial() as trial:
        trial.apply(total.add, 10)
        total.add(1, +1)
        with Trial() as inner:
            inner.apply(total.add, 100, -1)
            assert total.value == -89
        savepoint = trial.savepoint()
        trial.apply(total.add, 1000)
        trial.roll_back(savepoint)
        assert total.value == 11
        raise ZeroDivisionError
    assert total.value == 1


def reclaiming(settings=None):
    """w needs a Workload of its own queue and one of the borrower's, and can spare a third."""
    rig = Rig(settings)
    rig.queue("main", cpu=4, cohort="all", preemption=OWN_LOWER | RECLAIM_ANY)
    rig.queue("other", cpu=1, cohort="all")
    rig.submit("own", cpu=2)
    rig.submit("large", "other", cpu=2)
    rig.submit("small", "other", cpu=1)
    rig.add("w", cpu=4, priority=1)
    return rig


def sharing_fairly():
    rig = Rig(FAIR)
    rig.cohort("all", cpu=6)
    rig.queue("main", cpu=0, cohort="all", preemption=RECLAIM_ANY)
    rig.queue("other", cpu=0, cohort="all")
    for name, cpu in {"a": 3, "b": 2, "c": 1}.items():
        rig.submit(name, "other", cpu=cpu)
    rig.add("w", cpu=2)
    return rig


def on_nodes():
    """The second pod set of w is placed while the first is counted on the nodes."""
    rig = site({"f/r1/a": 2, "f/r1/b": 1}, preemption=OWN_LOWER)
    rig.submit("low", sets=gang(2))
    rig.add("w", priority=1, sets=[*gang(2), pods(name="driver")])
    return rig


SCENES = [reclaiming, sharing_fairly, on_nodes]


def victims(rig):
    return [each.meta.name for each in rig.scheduler.explain("w").victims]


def sets_to_stop(rig):
    running = [[rig.workloads[name]] for name in sorted(rig.reserving())]
    return list(rig.scheduler.what_if("w").sets_to_stop(running, most=3))


def with_another_priority(rig):
    raised = rig.workloads["w"]._replace(priority=9)
    found = rig.scheduler.what_if("w").evaluate_changed(raised, EvaluationMode.WITH_PREEMPTION)
    return [victim.reservation.info.uid for victim in found.victims]


def totals(rig):
    nodes = rig.scheduler.quota_nodes()
    ranks = [rank for node in nodes for rank in getattr(node, "reservations", ())]
    capacity = rig.scheduler.capacity_report.capacity("f", ["cpu", "pods"])
    return (
        {node.name: {fr: used for fr, used in node.usage.items() if used} for node in nodes},
        [rank.uid for rank in ranks if rank.reservation.removed_in_trial],
        list(capacity.domains()) if capacity else None,
    )


def fails_at(step, action):
    """Raise at the given call of any function of the scheduler. Say whether there were so many."""
    calls = count()
    try:
        with injecting(scheduling, lambda frame: next(calls) == step):
            action()
    except Exception as error:
        assert isinstance(error.__cause__ or error, Injected)
        return True
    return False


@pytest.mark.parametrize("question", [victims, sets_to_stop, with_another_priority])
@pytest.mark.parametrize("scene", SCENES)
def test_a_question_that_fails_at_any_step_changes_nothing(scene, question):
    before, answer = totals(scene()), question(scene())
    assert answer
    for step in count():
        rig = scene()
        rig.scheduler.quota_nodes()  # Pending edits are applied here, and that is no trial.
        if not fails_at(step, lambda rig=rig: question(rig)):
            break
        assert totals(rig) == before, step
        assert question(rig) == answer, step
    assert step > 50


@pytest.mark.parametrize("scene", SCENES)
def test_a_cycle_that_fails_at_any_step_leaves_no_earmark(scene):
    def waiting_for_victims():
        rig = scene()
        rig.run()
        assert rig.evicted()
        rig.add("late", cpu=1, priority=-1)
        return rig

    before = totals(waiting_for_victims())
    for step in count():
        rig = waiting_for_victims()
        rig.edit("w", priority=2)  # This makes the tree due, and the search start again.
        if not fails_at(step, rig.decide):
            break
        assert totals(rig) == before, step
    assert step > 50


def test_after_a_failed_question_the_queue_is_not_overbooked():
    for step in count():
        rig = Rig()
        rig.queue(cpu=2, preemption=OWN_LOWER)
        rig.submit("running", cpu=2)
        rig.add("w", cpu=2, priority=1)
        if not fails_at(step, lambda rig=rig: victims(rig)):
            break
        rig.delete("w")
        rig.submit("next", cpu=1)
        assert rig.reserving() == {"running"}, step
    assert step > 50


def test_only_the_workload_cache_charges_quota_outside_a_trial():
    callers = {
        (path.relative_to(PACKAGE.parent).as_posix(), function.name)
        for path in PACKAGE.parent.rglob("*.py")
        for function in ast.walk(ast.parse(path.read_text()))
        if isinstance(function, ast.FunctionDef)
        for call in ast.walk(function)
        if isinstance(call, ast.Call) and getattr(call.func, "attr", None) == "charge"
    }
    # The second is itself a change that is applied through a Trial.
    assert callers == {
        ("scheduling/cache/workloads.py", "_count"),
        ("scheduling/preemption/search.py", "_count"),
    }
