"""Whether a set of pods has stopped."""

from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf
from typing import NamedTuple

from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload
from pykueue.core.ordering import Ordering
from pykueue.core.view import PODS_BY_WORKLOAD, View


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


def stop_time(pod: Pod) -> float | None:
    """Return until when a pod is live unless it changes, or None if it is not live at any time."""
    return (pod.presumed_stopped_at or inf) if pod.is_live(-inf) else None


_BY_STOP_TIME = Ordering(PODS_BY_WORKLOAD, stop_time)


def live_pods_under(workload: Workload, view: View, now: float) -> Iterator[Pod]:
    """Iterate over the live pods that name a Workload. The next to count as stopped is first."""
    return _BY_STOP_TIME.of(view, workload.pods_key, above=now)


def workload_liveness(workload: Workload, view: View, now: float) -> Liveness:
    """Return the liveness of the pods that name a Workload, without a pass over them."""
    return liveness(islice(live_pods_under(workload, view, now), 1), now)
