"""What the checks of live pods read about the quota that is charged."""

from typing import Protocol

from pykueue.api.records.workload import Workload
from pykueue.controllers.live_pods.tracker import LivePodTracker
from pykueue.scheduling.backfill.extensions import RunningWorkload
from pykueue.scheduling.quota import QuotaNode


class Charges(Protocol):
    """The part of `SchedulerSync` that tells what pods and queues are charged."""

    @property
    def live_pods(self) -> LivePodTracker: ...

    def quota_of(self, workload: Workload) -> QuotaNode | None:
        """Return the quota and usage of the ClusterQueue in a Workload's admission, if known."""

    def running(self, workload: Workload) -> RunningWorkload | None:
        """Return a way to ask whether a Workload may grow beside the reservations, if known."""
