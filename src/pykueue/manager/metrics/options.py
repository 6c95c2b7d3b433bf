"""Which of the optional metrics the Configuration and the feature gates turn on."""

from dataclasses import dataclass

from pykueue.api.configuration import Configuration
from pykueue.api.objects import Obj
from pykueue.api.records.queues import LocalQueue
from pykueue.api.selectors import selects


@dataclass(frozen=True, slots=True)
class MetricsOptions:
    """Says which groups of optional metrics are reported."""

    resources: bool  # the ClusterQueues' quota and usage
    local_queues: Obj | None  # a label selector, or None for no LocalQueue metrics
    cohorts: bool
    creation_latency: bool
    pods_ready: bool
    fair_sharing: bool
    admission_fair_sharing: bool

    def includes(self, queue: LocalQueue) -> bool:
        """Return whether this LocalQueue has metrics of its own."""
        return selects(self.local_queues, queue.meta.labels)

    @classmethod
    def of(cls, config: Configuration) -> "MetricsOptions":
        settings, local = config.settings(), config.metrics.local_queue_metrics
        selector = local.local_queue_selector.as_object() if local.local_queue_selector else {}
        return cls(
            resources=config.metrics.enable_cluster_queue_resources,
            local_queues=selector
            if local.enable and settings.enabled("LocalQueueMetrics")
            else None,
            cohorts=settings.enabled("MetricsForCohorts"),
            creation_latency=settings.enabled("MetricForWorkloadCreationLatency"),
            pods_ready=settings.pods_ready is not None,
            fair_sharing=bool(settings.fair_sharing),
            admission_fair_sharing=settings.admission_fair_sharing is not None,
        )
