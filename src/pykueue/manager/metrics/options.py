"""Which of the optional metrics the Configuration and the feature gates turn on."""

from dataclasses import dataclass

from pykueue.api.configuration import Configuration
from pykueue.api.objects import Obj
from pykueue.api.records.queues import LocalQueue
from pykueue.api.selectors import selects


@dataclass(frozen=True, slots=True)
class MetricsOptions:
    resources: bool
    local_queues: Obj | None  # a label selector
    cohorts: bool
    creation_latency: bool
    pods_ready: bool
    fair_sharing: bool
    admission_fair_sharing: bool

    def includes(self, queue: LocalQueue) -> bool:
        return selects(self.local_queues, queue.meta.labels)

    @classmethod
    def of(cls, config: Configuration) -> "MetricsOptions":
        settings, local = config.settings(), config.metrics.local_queue_metrics
        selector = local.local_queue_selector.as_object() if local.local_queue_selector else {}
        return cls(
            config.metrics.enable_cluster_queue_resources,
            selector if local.enable and settings.enabled("LocalQueueMetrics") else None,
            settings.enabled("MetricsForCohorts"),
            settings.enabled("MetricForWorkloadCreationLatency"),
            settings.pods_ready is not None,
            bool(settings.fair_sharing),
            settings.admission_fair_sharing is not None,
        )
