"""When status writes and events are due, given the latency of urgent requests."""

import pytest

from pykueue.engine.deferred_writes import EVENTS, STATUS, DeferredWrites


def after_answers(*seconds):
    """Return the state at 100 s, after a long run of responses with each of these latencies."""
    deferred = DeferredWrites()
    deferred.note_urgent_response(100, 100)
    for each in seconds:
        for _ in range(1000):
            deferred.note_urgent_response(100 - each, 100)
    return deferred


@pytest.mark.parametrize(
    ("answers", "status", "events"),
    [((0.01,), 2, 2), ((0.2,), 10, 60), ((0.2, 0.01), 2, 2)],
    ids=["prompt", "overloaded", "recovered"],
)
def test_while_busy_only_an_overloaded_server_is_spared_for_long(answers, status, events):
    deferred = after_answers(*answers)
    assert deferred.due_at(STATUS, 100, in_flight=0, urgent=1) == 100 + status
    assert deferred.due_at(EVENTS, 100, in_flight=0, urgent=1) == 100 + events


@pytest.mark.parametrize(("answer", "gap"), [(0.01, 0.1), (0.1, 0.8), (9, 1)])
def test_the_idle_gap_is_as_long_as_a_few_answers_within_bounds(answer, gap):
    due_at = after_answers(answer).due_at(EVENTS, 100, in_flight=0, urgent=0)
    assert due_at - 100 == pytest.approx(gap, rel=0.01)


def test_a_few_slow_answers_after_a_pause_delay_nothing():
    deferred = after_answers(0.5)
    for _ in range(5):
        deferred.note_urgent_response(109.8, 110)
    assert deferred.due_at(STATUS, 110, in_flight=0, urgent=0) == pytest.approx(110.1)
    assert deferred.due_at(STATUS, 110, in_flight=0, urgent=1) == 112
