"""A longer time limit that is asked for a running Workload, and the reservation in its way."""

from typing import NamedTuple

from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time


class DelayedReservation(NamedTuple):
    """The reservation that would start later if a running Workload ran longer, or grew."""

    reserved: Workload
    cluster_queue: str  # that of `reserved`
    starts_at: float | None  # None if the start is unknown

    def describe(self, namespace: str) -> str:
        """Return the object of "would delay", for a user who may see only this namespace."""
        is_visible = self.reserved.meta.namespace == namespace
        job = self.reserved.job_name if is_visible else "a job of another namespace"
        start = f" from {format_time(self.starts_at)}" if self.starts_at else ""
        return f"{job}, which has a reservation in ClusterQueue {self.cluster_queue}{start}"


class Extension(NamedTuple):
    """A limit, in seconds, that is longer than the one that the Workload stores."""

    limit: int
    delays: DelayedReservation | None = None  # None if it may be granted
    longest: int = 0  # with `delays`, the longest limit that would be granted

    def refusal(self, workload: Workload) -> str:
        """Return the cause and the remedy, for a webhook's denial."""
        assert self.delays
        remedy = ". Ask for no more than that"
        if self.longest == workload.max_execution_seconds:
            remedy = ", which it has. Try again later"
        return (
            f"a longer time limit would delay {self.delays.describe(workload.meta.namespace)}. "
            f"The longest that is accepted now is {self.longest} seconds{remedy}, or let it stop "
            "at its limit and then run it again"
        )

    def not_granted(self, workload: Workload) -> str:
        """Return the cause and the remedy for an extension that got past the webhook."""
        assert self.delays
        return (
            f"The time limit stays at {workload.max_execution_seconds}s: {self.limit}s would delay "
            f"{self.delays.describe(workload.meta.namespace)}. It is granted once it no longer "
            f"would. The longest that is granted now is {self.longest}s."
        )
