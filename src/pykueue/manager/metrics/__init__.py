"""Kueue's Prometheus metrics: transitions are counted as they happen, gauges read when scraped.

A gauge that is updated on each event goes wrong for good when one path forgets it, as when a queue
is deleted or a cohort changes its parent. So no gauge is stored here. Each scrape computes them
from the store and the scheduler's reports (`gauges` for Kueue's, and `problems` for our own).

Counters and histograms must be stored (`counts`). Most are derived from two successive versions of
a Workload in the store (`transitions`), not from what the engine set out to write. A write that
fails or is repeated thus counts nothing or once. Only the leader counts transitions, so a sum over
the replicas counts none twice, and loading the cluster counts nothing. The same transitions give
the log its lines (`workload_log`). A series that has counted nothing yet is shown as 0 (`zeros`).

For example, a Workload in the ClusterQueue `main` is stored with `Admitted=True` for the first
time. The leader adds one to `kueue_admitted_workloads_total` for `main`. Nothing touches
`kueue_admitted_active_workloads`: the next scrape reads it from the scheduler, on any replica. When
`main` is deleted, its counters are dropped, and its gauges are simply no longer computed.

With thousands of queues a scrape is tens of megabytes, on the event loop that also runs the engine.
So only the scheduler's figures are read while the engine waits, those of pending Workloads in short
steps (`backlog`). The text is a generator of small pieces (`exposition`), which `endpoint` streams
in turns while the engine goes on.

`families` defines every metric, and `options` says which are turned on. Start with `observer`,
which ties the parts together.
"""

from pykueue.manager.metrics.endpoint import metrics_application
from pykueue.manager.metrics.observer import Metrics

__all__ = ["Metrics", "metrics_application"]
