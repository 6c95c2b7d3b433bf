"""Kueue's Prometheus metrics: transitions are counted as they happen, gauges read when scraped."""

from pykueue.manager.metrics.endpoint import metrics_application
from pykueue.manager.metrics.observer import Metrics

__all__ = ["Metrics", "metrics_application"]
