"""How big a job is: what all its pods request, and how much of that it has quota for."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from pykueue.api.objects import EMPTY
from pykueue.api.pod_resources import pod_requests
from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Usage, Workload
from pykueue.core.slices import replaced_by
from pykueue.core.turns import yielding
from pykueue.explain.job_list.subjects import Subject
from pykueue.explain.sources import ExplainSources
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.serving_objects import DEPLOYMENT, replicas
from pykueue.scheduling.cache.state import add_amounts


def size_of(
    subject: Subject, workloads: Sequence[Workload], sources: ExplainSources
) -> tuple[int, Amounts]:
    """Return how many pods a job wants, and what they request in all."""
    pods, requests = 0, dict[str, int]()
    if workloads:
        largest = (replaced_by(each, sources.view) or each for each in yielding(workloads))
        groups = (each for workload in largest for each in _pod_sets(workload, sources))
    else:
        groups = (each for each in _pod_sets_without_workload(subject, sources))
    for count, per_pod in groups:
        pods += count
        add_amounts(requests, per_pod, count)
    if subject.kind is DEPLOYMENT and isinstance(subject.record, Unstructured):
        pods = max(pods, replicas(subject.record))
    return pods, requests


def by_resource(usages: Iterable[Usage]) -> Amounts:
    """Add up amounts that are by flavor and resource."""
    total: dict[str, int] = {}
    for usage in yielding(usages):
        for (_, resource), amount in usage.items():
            add_amounts(total, {resource: amount})
    return total


def _pod_sets(workload: Workload, sources: ExplainSources) -> list[tuple[int, Amounts]]:
    demands = sources.scheduler_sync.demands.of(workload)
    return [
        (each.count if workload.is_finished else workload.count_after_reclaim(each), demand.quota)
        for each, demand in zip(workload.pod_sets, demands, strict=True)
    ]


def _pod_sets_without_workload(
    subject: Subject, sources: ExplainSources
) -> list[tuple[int, Amounts]]:
    """Read the pod sets from the job itself. Return none if it is malformed."""
    record = subject.record
    if isinstance(record, Pod):
        return [(pod_meta.group_size(record.meta) or 1, record.requests)]
    for kind in enabled_kinds(sources.settings):
        if kind.api is subject.kind and isinstance(record, Unstructured):
            with suppress(AttributeError, KeyError, TypeError, ValueError):
                roles = kind.for_job(record.body, sources.view).roles(record.body)
                return [(r.count, pod_requests(r.template.get("spec", EMPTY))) for r in roles]
    return []
