"""How much work has the verdict NEVER, for `top` and the metrics."""

from collections.abc import Mapping

from pykueue.explain.sources import ExplainSources


def never_counts(sources: ExplainSources) -> Mapping[str, int]:
    """Count the Workloads that can never start by ClusterQueue, or under "" if it is missing."""
    return sources.scheduler.prospects().never_counts()
