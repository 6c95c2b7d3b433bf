import pytest

from pykueue.engine.deferred_writes import EVENTS, STATUS, DeferredWrites


def after_answers(*seconds):
    pacing = DeferredWrites()
    pacing.note_urgent_response(100, 100)
    for each in seconds:
        for _ in range(1000):
            pacing.note_urgent_response(100 - each, 100)
    return pacing


@pytest.mark.parametrize(
    ("answers", "status", "events"),
    [((0.01,), 2, 2), ((0.2,), 10, 60), ((0.2, 0.01), 2, 2)],
    ids=["prompt", "strained", "recovered"],
)
def test_without_a_lull_only_a_strained_server_is_spared_for_long(answers, status, events):
    pacing = after_answers(*answers)
    assert pacing.due_at(STATUS, 100, in_flight=0, urgent=1) == 100 + status
    assert pacing.due_at(EVENTS, 100, in_flight=0, urgent=1) == 100 + events


@pytest.mark.parametrize(("answer", "lull"), [(0.01, 0.1), (0.1, 0.8), (9, 1)])
def test_a_lull_is_as_long_as_a_few_answers_within_bounds(answer, lull):
    due_at = after_answers(answer).due_at(EVENTS, 100, in_flight=0, urgent=0)
    assert due_at - 100 == pytest.approx(lull, rel=0.01)


def test_a_few_slow_answers_after_a_pause_hold_nothing_up():
    pacing = after_answers(0.5)
    for _ in range(5):
        pacing.note_urgent_response(109.8, 110)
    assert pacing.due_at(STATUS, 110, in_flight=0, urgent=0) == pytest.approx(110.1)
    assert pacing.due_at(STATUS, 110, in_flight=0, urgent=1) == 112
