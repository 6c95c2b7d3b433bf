"""Amend an answer with what only the job's Warning events record.

Two things leave no trace in the objects that the engine watches. A pod that the API server refused
never existed. And a Deployment's pod that was evicted is deleted, with its Workload. The manager
reads the events when it is asked, so any replica gives the same answer. The API server keeps an
event for an hour by default.
"""

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Obj
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import Workload
from pykueue.api.times import parse_optional_time
from pykueue.explain.admitted.pod_counts import pods_in_words
from pykueue.explain.admitted.pod_states import NOT_CREATED_ADVICE
from pykueue.explain.answer import Answer, sentence
from pykueue.explain.job_events import POD_EVICTED, POD_PREEMPTED
from pykueue.integrations.pods.serving_objects import DEPLOYMENT

_FAILED_CREATE = "FailedCreate"  # Kubeflow's operators add "Pod" to it.


def uid_with_events(kind: AnyKind, record: Record, answer: Answer) -> str | None:
    """Return the UID of the object whose Warning events could add to an answer, if any could."""
    if kind is not DEPLOYMENT and NOT_CREATED_ADVICE not in answer.details:
        return None
    job = record.job if isinstance(record, Workload) else None
    return job.uid if job else record.meta.uid


def with_recorded_events(answer: Answer, events: list[Obj]) -> Answer:
    """Return the answer with the latest refusal of a pod, and with a Deployment's evicted pods."""
    events = sorted(events, key=_time_of)
    refusals = [each for each in events if each.get("reason", "").startswith(_FAILED_CREATE)]
    if refusals and _time_of(refusals[-1]) >= int(answer.since or 0):
        cause = sentence(f"Its controller cannot create pods: {refusals[-1].get('message', '')}")
        lines = (cause if line == NOT_CREATED_ADVICE else line for line in answer.details)
        answer = answer._replace(details=tuple(lines))
    evictions = [each for each in events if each.get("reason") in (POD_PREEMPTED, POD_EVICTED)]
    if not evictions:
        return answer
    # A new leader may post an event again, in the same words.
    count, latest = len({each.get("message") for each in evictions}), evictions[-1]
    return answer.with_figures(recentlyEvictedPods=count).with_details(
        f"Its events show {pods_in_words(count)} evicted lately. The last, at "
        f"{latest.get('lastTimestamp')}: {latest.get('message')}"
    )


def _time_of(event: Obj) -> float:
    return parse_optional_time(event.get("lastTimestamp") or event.get("eventTime")) or 0
