"""Amend the answer for a job whose next write the API server has refused, as a webhook can."""

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj
from pykueue.api.times import parse_time
from pykueue.core.view import PODS_BY_WORKLOAD, View
from pykueue.explain.answer import Answer, WhyVerdict
from pykueue.integrations.liveness import liveness

_REMEDY = (
    "The write is tried again until it passes. If a webhook or a policy is named, tell its owner."
)


def with_refused_write(
    answer: Answer, events: list[Obj], namespace: str, view: View, now: float
) -> Answer:
    """Return the answer with the latest refusal as its first detail.

    `events` are the job's events about refused writes. One from before the job's present state
    began is ignored. For a job that is admitted but has no live pod, the refusal is the main cause.
    """
    dated = [(parse_time(stamp), each) for each in events if (stamp := each.get("lastTimestamp"))]
    moment, latest = max(dated, key=lambda pair: pair[0], default=(0, None))
    if latest is None or moment < (answer.since or 0):
        return answer
    refusal = f"At {latest['lastTimestamp']}: {latest.get('message', '').rstrip('.')}."
    if answer.verdict is WhyVerdict.RUNNING or "pods" in answer.figures:
        workload = view.get(WORKLOAD, (namespace, answer.workload or ""))
        pods = view.find(PODS_BY_WORKLOAD, workload.pods_key) if workload else []
        if not liveness(pods, now).any_live:
            headline = "it is admitted, but the write that would start it does not get through."
            answer = answer._replace(verdict=WhyVerdict.WAITING, headline=headline, details=())
    return answer._replace(details=(refusal, _REMEDY, *answer.details))
