import pytest

from pykueue.core.turns import Resumable, yield_point, yielding


def test_work_goes_on_where_its_turn_ended():
    seen = []
    work = Resumable(lambda: sum(seen.append(n) or n for n in yielding(range(3))))
    progress = []
    while not work.run_turn(lambda: True):
        progress.append(len(seen))
    assert (progress, work.result) == ([0, 1, 2], 3)


def test_a_turn_that_is_not_over_runs_to_the_end():
    work = Resumable(lambda: list(yielding("ab")))
    assert work.run_turn(lambda: False)
    assert work.result == ["a", "b"]


def test_a_call_between_two_turns_is_not_interrupted():
    work = Resumable(yield_point)
    assert not work.run_turn(lambda: True)
    assert list(yielding("ab")) == ["a", "b"]
    assert work.run_turn(lambda: True)


def test_an_exception_reaches_the_caller():
    work = Resumable(lambda: [1 / n for n in yielding([0])])
    assert not work.run_turn(lambda: True)
    with pytest.raises(ZeroDivisionError):
        work.run_turn(lambda: True)
