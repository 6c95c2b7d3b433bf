"""The series of counters and histograms that are shown as 0 before their first event.

`rate` and `increase` measure the growth between two samples. A series that first appears with the
value 1 has not grown, so they would miss the first eviction of each kind, and rare events are those
that matter. So a scrape has a 0 for every set of labels that can be foreseen. These zeros are not
stored. They follow from each queue's spec: one without admission checks has no eviction by a check.

Queues times priority classes times reasons times buckets can be millions, so a scrape foresees at
most `MOST_SERIES`. The metrics take their turn in the order of `_GROUPS`. Each metric of a group
first gets the priority classes that its queue's Workloads have now, and then, if there is room, all
the classes that exist. For example, with 1,000 queues and 10 classes, an eviction still has its 0
in time, because its Workload has been there for a while. The first admission in a class may not.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from pykueue.api import kueue_messages, names
from pykueue.api.kinds import (
    CLUSTER_QUEUE,
    LOCAL_QUEUE,
    PRIORITY_CLASS,
    RESOURCE_FLAVOR,
    WORKLOAD_PRIORITY_CLASS,
)
from pykueue.api.objects import Key
from pykueue.api.records.queues import ClusterQueueSpec
from pykueue.api.records.workload import (
    DEACTIVATED,
    DEVICE_REQUESTS_CHANGED,
    PREEMPTED,
    RETRIES_EXCEEDED,
    TIME_LIMIT_EXCEEDED,
)
from pykueue.api.settings import Settings
from pykueue.core.turns import yielding
from pykueue.core.view import View
from pykueue.manager.metrics import families
from pykueue.manager.metrics.families import Family, LabelValues, Scope
from pykueue.manager.metrics.options import MetricsOptions
from pykueue.manager.metrics.transitions import cohorts_above

MOST_SERIES = 50_000

Foreseen: TypeAlias = Mapping[LabelValues, Sequence[LabelValues]]
"""The values of a family's other labels, by subject."""

_COUNTERS = (families.EVICTIONS, families.ADMISSIONS, families.FINISHES, families.RESERVATIONS)
_READINESS = (families.START_WAIT, families.READY_WAIT)
_WAITS = (families.ADMISSION_WAIT, *_READINESS, families.RESERVATION_WAIT, families.CHECKS_WAIT)
_GROUPS = (
    (
        families.PREEMPTIONS,
        *(pair.cluster_queue for pair in _COUNTERS),
        families.FIRST_EVICTIONS,
        families.COHORT_ADMISSIONS,
        families.REPLACED_SLICES,
    ),
    tuple(pair.local_queue for pair in _COUNTERS),
    (*(pair.cluster_queue for pair in _WAITS), families.EVICTION_LATENCY),
    (
        *(pair.local_queue for pair in _WAITS),
        families.READY_UNTIL_EVICTED,
        families.GATE_REMOVAL,
    ),
)
_NEED_READINESS = {families.READY_UNTIL_EVICTED, *families.START_WAIT, *families.READY_WAIT}


class _Outlook(NamedTuple):
    """What can happen in a queue. Most queues have the same, and share their lists of labels."""

    evictions: tuple[LabelValues, ...] = ()  # reasons and underlying causes
    preemptions: tuple[str, ...] = ()  # the reasons for which its Workloads may preempt
    has_checks: bool = False


class _Subject(NamedTuple):
    outlook: _Outlook
    classes: set[str]  # the priority classes in use


def foresee(
    view: View, settings: Settings, options: MetricsOptions, in_use: Mapping[Key, set[str]]
) -> dict[Family, Foreseen]:
    """Return the series to show even at 0. `in_use` has the priority classes by LocalQueue."""
    subjects = _subjects(view, settings, options, in_use)
    defined = frozenset(
        each.meta.name
        for kind in (WORKLOAD_PRIORITY_CLASS, PRIORITY_CLASS)
        for each in view.all(kind)
        if kind is WORKLOAD_PRIORITY_CLASS or not each.meta.name.startswith("system-")
    )
    foreseen: dict[Family, Foreseen] = {}
    sizes: dict[Family, int] = {}
    for group in _GROUPS:
        shown = [each for each in group if options.pods_ready or each not in _NEED_READINESS]
        for classes, family in product((frozenset(), defined) if defined else (defined,), shown):
            room = MOST_SERIES - sum(sizes.values()) + sizes.get(family, 0)
            if found := _fit(family, subjects[family.scope], classes, room):
                foreseen[family], sizes[family] = found
    return foreseen


def _fit(
    family: Family, subjects: Mapping[LabelValues, _Subject], classes: frozenset[str], room: int
) -> tuple[Foreseen, int] | None:
    """Return a family's series with these further classes, and their number, if they fit."""
    # A histogram also has the bucket +Inf, a count and a sum.
    lines = len(family.buckets) + 3 if family.buckets else 1
    shared: dict[tuple[_Outlook, frozenset[str]], list[LabelValues]] = {}
    foreseen, size = {}, 0
    for subject, (outlook, in_use) in yielding(subjects.items()):
        key = outlook, classes.union(in_use, ("",))
        if key not in shared:
            shared[key] = list(_label_values(family, *key))
        foreseen[subject] = shared[key]
        size += lines * len(foreseen[subject])
        if size > room:
            return None
    return foreseen, size


def _label_values(
    family: Family, outlook: _Outlook, classes: frozenset[str]
) -> Iterator[LabelValues]:
    """Yield the foreseen values of a family's labels, other than those that name its subject."""
    if family is families.PREEMPTIONS:
        yield from product(outlook.preemptions)
    elif family is families.EVICTION_LATENCY:
        yield from product(dict.fromkeys(reason for reason, _ in outlook.evictions))
    elif family is families.READY_UNTIL_EVICTED:
        yield from outlook.evictions
    elif family is families.GATE_REMOVAL:
        yield from product((names.ADMISSION_GATE, names.TOPOLOGY_GATE), ("false", "true"))
        yield names.ELASTIC_GATE, "false"
    elif family is families.REPLACED_SLICES:
        yield ()
    elif "reason" in family.labels:
        yield from ((*why, name) for why in outlook.evictions for name in sorted(classes))
    elif outlook.has_checks or family not in families.CHECKS_WAIT:
        yield from product(sorted(classes))


def _subjects(
    view: View, settings: Settings, options: MetricsOptions, in_use: Mapping[Key, set[str]]
) -> Mapping[Scope, Mapping[LabelValues, _Subject]]:
    found: defaultdict[Scope, dict[LabelValues, _Subject]] = defaultdict(dict)
    queues, cluster_queues = found[Scope.CLUSTER_QUEUE], list(view.all(CLUSTER_QUEUE))
    for queue in yielding(cluster_queues):
        queues[queue.meta.name,] = _Subject(_outlook(queue.spec, view, settings), set())
    for local in yielding(list(view.all(LOCAL_QUEUE))):
        classes = in_use.get(local.meta.key, set())
        if target := queues.get((local.cluster_queue,)):
            target.classes.update(classes)
            if options.includes(local):
                subject = local.meta.name, local.meta.namespace
                found[Scope.LOCAL_QUEUE][subject] = _Subject(target.outlook, classes)
    for queue in yielding(cluster_queues if options.cohorts else ()):
        for name in cohorts_above(queue, view):
            cohort = found[Scope.COHORT].setdefault((name,), _Subject(_Outlook(), set()))
            cohort.classes.update(queues[queue.meta.name,].classes)
    return found


def _outlook(spec: ClusterQueueSpec, view: View, settings: Settings) -> _Outlook:
    pods_ready, preempts_own = settings.pods_ready, spec.within_cluster_queue != "Never"
    flavors = (view.get(RESOURCE_FLAVOR, ("", name)) for name in spec.flavors)
    evictions: dict[LabelValues, object] = {
        (PREEMPTED, ""): preempts_own or spec.cohort,
        ("PodsReadyTimeout", "WaitForStart"): pods_ready,
        ("PodsReadyTimeout", "WaitForRecovery"): pods_ready and pods_ready.recovery_timeout,
        ("AdmissionCheck", ""): spec.checks,
        ("NodeFailures", ""): any(flavor and flavor.topology for flavor in flavors),
        (DEVICE_REQUESTS_CHANGED, ""): settings.device_mappings,
        ("ClusterQueueStopped", ""): True,
        ("LocalQueueStopped", ""): True,
        (DEACTIVATED, ""): True,
        (DEACTIVATED, "AdmissionCheck"): spec.checks,
        (DEACTIVATED, TIME_LIMIT_EXCEEDED): True,
        (DEACTIVATED, RETRIES_EXCEEDED): pods_ready and pods_ready.backoff_limit is not None,
        (DEACTIVATED, "TooManyPods"): True,
    }
    reclaims = spec.cohort and spec.reclaim_within_cohort != "Never"
    preemptions = {
        "InClusterQueue": preempts_own,
        "InCohortReclamation": reclaims,
        "InCohortReclaimWhileBorrowing": reclaims and spec.borrow_within_cohort != "Never",
        "InCohortFairSharing": reclaims and settings.fair_sharing,
    }
    return _Outlook(
        tuple(why for why, is_possible in evictions.items() if is_possible),
        tuple(reason for reason in kueue_messages.PREEMPTION_CAUSES if preemptions[reason]),
        has_checks=bool(spec.checks),
    )
