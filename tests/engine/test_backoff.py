"""The delays between the retries of a work item that keeps failing."""

from itertools import pairwise

from pykueue.engine.backoff import Backoff


def attempts(until):
    backoff, moments = Backoff(), [0]
    while moments[-1] < until:
        moments.append(backoff.failed("task", moments[-1]))
    return moments


def test_a_refusal_that_passes_in_half_a_minute_is_soon_tried_again():
    assert attempts(30)[:6] == [0, 0.25, 0.75, 1.75, 3.75, 5.75]
    assert max(later - earlier for earlier, later in pairwise(attempts(30))) < 4


def test_a_lasting_refusal_is_tried_once_a_minute():
    *_, earlier, later = attempts(900)
    assert round(later - earlier) == 60


def test_a_success_starts_it_over():
    backoff = Backoff()
    for now in range(50):
        backoff.failed("task", now)
    backoff.succeeded("task")
    assert backoff.failed("task", 50) == 50.25
