"""Prometheus's text format, written by prometheus-client a few series at a time."""

import platform
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from itertools import accumulate, islice
from typing import NamedTuple, TypeAlias

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from pykueue.manager.metrics.counts import Series
from pykueue.manager.metrics.families import Family, LabelValues

Row: TypeAlias = tuple[LabelValues, float]

_SERIES_AT_A_TIME = 100
_BUILD = {
    "git_version": f"v{version('pykueue')}",
    "git_commit": "",
    "build_date": "",
    "go_version": "",
    "compiler": f"{sys.implementation.name}{platform.python_version()}",
    "platform": f"{sys.platform}/{platform.machine()}",
}


class _Collected(NamedTuple):
    """Ready-made metrics in the form of a registry, which is what `generate_latest` takes."""

    metrics: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def of_process(lease: str, leading: bool) -> bytes:
    """Return the text for the build, the leadership of this Lease, and the process's resources."""
    build = GaugeMetricFamily("kueue_build_info", "The build that runs", labels=list(_BUILD))
    build.add_metric(list(_BUILD.values()), 1)
    leader = GaugeMetricFamily(
        "leader_election_master_status", "1 if this replica makes the decisions", labels=["name"]
    )
    leader.add_metric([lease], leading)
    return generate_latest(_Collected([build, leader, *PROCESS_COLLECTOR.collect()]))


def of_gauge(family: Family, rows: Sequence[Row], role: str) -> Iterator[bytes]:
    """Yield the text for one gauge in pieces. `role` is the value of the `replica_role` label."""
    for start in range(0, len(rows), _SERIES_AT_A_TIME):
        header, lines = _write(family, family.name, rows[start : start + _SERIES_AT_A_TIME], role)
        yield lines if start else header + lines


def of_counted(
    family: Family, rows: Iterator[tuple[LabelValues, Series]], role: str
) -> Iterator[bytes]:
    """Yield the text for one counter or histogram in pieces."""
    name = f"{family.name}_sum" if family.buckets else family.name
    for index, batch in enumerate(iter(lambda: list(islice(rows, _SERIES_AT_A_TIME)), [])):
        header, lines = _write(
            family, name, [(labels, series.total) for labels, series in batch], role
        )
        if family.buckets:
            lines = b"".join(_with_buckets(family, lines, (series for _, series in batch)))
        yield lines if index else header + lines


def _write(family: Family, name: str, rows: Sequence[Row], role: str) -> tuple[bytes, bytes]:
    """Return the family's HELP and TYPE lines, and a sample called `name` for each row."""
    metric = Metric(family.name.removesuffix("_total"), family.help, family.type)
    for values, value in rows:
        metric.add_sample(
            name, dict(zip(family.labels, values, strict=True), replica_role=role), value
        )
    described, typed, lines = generate_latest(_Collected([metric])).split(b"\n", 2)
    return b"%s\n%s\n" % (described, typed), lines


def _with_buckets(family: Family, sums: bytes, histograms: Iterable[Series]) -> Iterator[bytes]:
    """Expand each `_sum` line into the lines of a whole histogram.

    The buckets reuse that line's labels, because escaping labels is most of a scrape's cost.
    """
    name = family.name.encode()
    # Bounds are spelt as in Go: before Prometheus 3, le="1" and le="1.0" are different series.
    bounds = [*(b"%g" % bound for bound in family.buckets), b"+Inf"]
    for line, series in zip(sums.split(b"\n")[:-1], histograms, strict=True):
        labels = line[line.index(b"{") + 1 : line.rindex(b"}")]
        for bound, count in zip(bounds, accumulate(series.buckets), strict=True):
            yield b'%s_bucket{%s,le="%s"} %d\n' % (name, labels, bound, count)
        yield b"%s_count{%s} %d\n%s\n" % (name, labels, sum(series.buckets), line)
