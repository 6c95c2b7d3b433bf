"""What a job's Warning events add to an answer."""

import pytest

from pykueue.api.times import format_time
from pykueue.explain.admitted.pod_states import NOT_CREATED_ADVICE
from pykueue.explain.answer import Answer, WhyVerdict
from pykueue.explain.recorded_events import with_recorded_events

ADMITTED_AT = 1000
NO_PODS = Answer(WhyVerdict.WAITING, "0 of 1 pods running", ADMITTED_AT, (NOT_CREATED_ADVICE,))


def event(reason, message, at):
    return {"reason": reason, "message": message, "lastTimestamp": format_time(at)}


@pytest.mark.parametrize(
    ("events", "line"),
    [
        (
            [event("FailedCreate", "exceeded quota", 1009), event("FailedCreate", "older", 1001)],
            "Its controller cannot create pods: exceeded quota.",
        ),
        ([event("FailedCreate", "of an earlier admission", 900)], NOT_CREATED_ADVICE),
        ([event("BackoffLimitExceeded", "no refusal", 1001)], NOT_CREATED_ADVICE),
    ],
)
def test_only_the_latest_refusal_since_the_admission_is_quoted(events, line):
    assert with_recorded_events(NO_PODS, events).details == (line,)


def test_a_pod_whose_event_was_posted_twice_counts_once():
    events = [event("PodPreempted", f"Pod {name} was preempted.", 5) for name in "aab"]
    assert with_recorded_events(NO_PODS, events).figures == {"recentlyEvictedPods": 2}
