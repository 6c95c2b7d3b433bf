"""Counters and histograms as plain numbers, filed under the queue or cohort that they are about.

In prometheus-client's own classes each bucket of each series has an object and a lock, which is too
much memory for thousands of queues. The library still writes the text format.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from pykueue.api.objects import EMPTY
from pykueue.manager.metrics.families import Family, LabelValues, Scope


class Series:
    """A counter's total, or a histogram's sum and the observations in each bucket.

    The buckets are not cumulative, and the last one is +Inf.
    """

    __slots__ = ("buckets", "total")

    def __init__(self, family: Family) -> None:
        self.total = 0.0
        self.buckets = [0] * (len(family.buckets) + 1) if family.buckets else []


class Counts:
    """All stored series, by family, then by subject, then by their other labels.

    A subject is the label values that name a queue or a cohort, or () for the manager itself.
    """

    def __init__(self) -> None:
        self._series: defaultdict[Family, dict[LabelValues, dict[LabelValues, Series]]] = (
            defaultdict(dict)
        )

    def add(
        self, family: Family, subject: LabelValues, labels: LabelValues, amount: float = 1
    ) -> None:
        """Raise a counter, or add an observation to a histogram."""
        of_subject = self._series[family].setdefault(subject, {})
        series = of_subject.get(labels)
        if series is None:
            series = of_subject[labels] = Series(family)
        amount = max(0, amount)  # the API server's clock may be ahead of ours
        series.total += amount
        if series.buckets:
            series.buckets[bisect_left(family.buckets, amount)] += 1

    def forget(self, scope: Scope, subject: LabelValues) -> None:
        """Drop every series of one queue or cohort."""
        for family, subjects in self._series.items():
            if family.scope is scope:
                subjects.pop(subject, None)

    def keep_only(self, family: Family, subjects: Collection[LabelValues]) -> None:
        """Drop a family's series for all subjects but these."""
        for subject in self._series[family].keys() - subjects:
            del self._series[family][subject]

    def families(self) -> list[Family]:
        return list(self._series)

    def series(
        self, family: Family, foreseen: Mapping[LabelValues, Iterable[LabelValues]] = EMPTY
    ) -> Iterator[tuple[LabelValues, Series]]:
        """Yield each series of a family with all of its label values. Counting may go on.

        `foreseen` gives the labels of series to yield even if nothing was counted, by subject.
        """
        stored, zero = self._series[family].copy(), Series(family)
        for subject in dict.fromkeys((*stored, *foreseen)):
            of_subject = dict.fromkeys(foreseen.get(subject, ()), zero) | stored.get(subject, {})
            for labels, series in of_subject.items():
                yield subject + labels, series
