import pytest

from pykueue.core.turns import Resumable, sorted_in_turns, spans, yield_point, yielding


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


@pytest.mark.parametrize(("count", "yield_points"), [(0, 0), (999, 0), (1000, 2), (2500, 5)])
def test_a_long_sort_takes_turns_and_keeps_ties_in_order(count, yield_points):
    work = Resumable(lambda: sorted_in_turns(range(count), key=lambda n: n % 7))
    passed = []
    work.run_turn(lambda: passed.append(1))
    assert work.result == sorted(range(count), key=lambda n: n % 7)
    assert len(passed) == yield_points


def test_spans_cover_their_range():
    assert list(spans(range(5, 2100))) == [range(5, 1005), range(1005, 2005), range(2005, 2100)]
