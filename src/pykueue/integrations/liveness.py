"""Whether a set of pods has stopped, and when any of them last served."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import parse_conditions
from pykueue.api.records.workload import Workload
from pykueue.core.requests import Read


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


def read_started_pods(workload: Workload, basis: Hashable = None, selector: str = "") -> Read:
    """Return the read that finds every pod started under the Workload, even one not yet watched.

    By default it selects by pod set label. A caller that knows a narrower `selector` passes that.
    """
    pod_sets = ",".join(pod_set.name for pod_set in workload.pod_sets)
    selector = selector or f"{names.POD_SET_LABEL} in ({pod_sets})"
    return Read(POD, workload.meta.namespace, "", selector, (workload.meta.resource_version, basis))
