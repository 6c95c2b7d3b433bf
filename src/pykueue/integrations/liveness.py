"""Whether a set of pods has stopped, and when any of them last served."""

from collections.abc import Iterable
from typing import NamedTuple

from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import parse_conditions


class Liveness(NamedTuple):
    """Whether any pod of a set is live, and when time alone may change the answer."""

    any_live: bool
    changes_at: float | None  # when the next pod that is stuck terminating counts as stopped


def liveness(pods: Iterable[Pod], now: float) -> Liveness:
    live = [pod for pod in pods if pod.is_live(now)]
    return Liveness(
        bool(live),
        min((p.presumed_stopped_at for p in live if p.presumed_stopped_at), default=None),
    )


def last_ready_at(pods: Iterable[Pod], now: float) -> float:
    """Return the last moment at which one of the pods was ready or was created, or else 0."""
    return max((now if pod.ready else _unready_since(pod) for pod in pods), default=0)


def _unready_since(pod: Pod) -> float:
    condition = parse_conditions(pod.body or {}).get("Ready")
    return max(pod.meta.created_at, condition.changed_at if condition else 0)
