"""Whether a set of pods has stopped."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload
from pykueue.api.requests import Read


class Liveness(NamedTuple):
    any_live: bool
    changes_at: float | None  # when a pod that is stuck terminating is given up on


def liveness(pods: Iterable[Pod], now: float) -> Liveness:
    live = [pod for pod in pods if pod.is_live(now)]
    return Liveness(bool(live), min((p.lost_at for p in live if p.lost_at), default=None))


def read_started_pods(workload: Workload, basis: Hashable = None, selector: str = "") -> Read:
    """Finds every pod started under the Workload, even one that the watch has not shown."""
    pod_sets = ",".join(each.name for each in workload.pod_sets)
    selector = selector or f"{names.POD_SET_LABEL} in ({pod_sets})"
    return Read(POD, workload.meta.namespace, "", selector, (workload.meta.version, basis))
