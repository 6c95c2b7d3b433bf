"""Remedies that change one queue or cohort: a policy, a limit, or quota.

How much more a job needs is not simply what it lacks, since jobs that go first take their part. So
an amount starts at what is lacking and grows until the job starts in the copy of the scheduler.
Then whatever was left unused at that moment is taken off, and the rest is tried once more.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pykueue.api.kinds import CLUSTER_QUEUE, COHORT, LOCAL_QUEUE
from pykueue.api.objects import Obj
from pykueue.api.quantity import format_amount
from pykueue.api.records.queues import (
    ClusterQueue,
    Cohort,
    Quota,
    ResourceGroup,
    quotas_by_flavor_resource,
)
from pykueue.explain.remedy import Actor, Change, Remedy
from pykueue.explain.waiting.pending import relevant_obstacles
from pykueue.explain.waiting.remedies.verifier import Verifier
from pykueue.scheduling.quota import FlavorResource
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle
from pykueue.scheduling.scheduler_copy import Edits, Outcome

_ROUNDS, _GROWTH = 7, 3
_FIELDS = {
    "nominalQuota": "nominal",
    "borrowingLimit": "borrowing_limit",
    "lendingLimit": "lending_limit",
}


class _Setting(NamedTuple):
    """One of `_FIELDS` in the quotas of a ClusterQueue or a Cohort."""

    field: str
    record: ClusterQueue | Cohort

    @property
    def groups(self) -> tuple[ResourceGroup, ...]:
        spec = self.record if isinstance(self.record, Cohort) else self.record.spec
        return spec.resource_groups

    def value(self, fr: FlavorResource) -> int | None:
        quota = quotas_by_flavor_resource(self.groups).get(fr)
        value: int | None = getattr(quota, _FIELDS[self.field], None)
        return value

    def raised_by(self, more: Mapping[FlavorResource, int]) -> "_Setting":
        def raised(quota: Quota, fr: FlavorResource) -> Quota:
            if fr not in more or (old := self.value(fr)) is None:
                return quota
            new = old + more[fr]
            # The webhook refuses more of a ClusterQueue. A Cohort also lends what is below it.
            if self.field == "lendingLimit" and isinstance(self.record, ClusterQueue):
                new = min(new, quota.nominal)
            return quota._replace(**{_FIELDS[self.field]: new})

        groups = tuple(
            group._replace(
                flavors={
                    flavor: {name: raised(quota, (flavor, name)) for name, quota in quotas.items()}
                    for flavor, quotas in group.flavors.items()
                }
            )
            for group in self.groups
        )
        if isinstance(self.record, Cohort):
            return self._replace(record=self.record._replace(resource_groups=groups))
        spec = self.record.spec._replace(resource_groups=groups)
        return self._replace(record=self.record._replace(spec=spec))


def queue_edits(verifier: Verifier, explanation: Explanation) -> Iterator[Remedy | str]:
    """Yield the policies that would help, a limit if raising one is enough, and more quota."""
    queue = verifier.question.sources.view.get(CLUSTER_QUEUE, ("", explanation.cluster_queue or ""))
    if queue is None:
        return
    yield from _policies(verifier, explanation, queue)
    shortages = _shortages(explanation)
    if not shortages:
        return
    for setting in _limits_to_raise(verifier, shortages[0]):
        if isinstance(remedy := _raise(verifier, setting, shortages), Remedy):
            yield remedy
            break
    if remedy := _raise(verifier, _Setting("nominalQuota", queue), shortages):
        yield remedy


def _policies(
    verifier: Verifier, explanation: Explanation, queue: ClusterQueue
) -> Iterator[Remedy | str]:
    spec, causes = queue.spec, {each.cause for each in explanation.obstacles}
    lacks_room = bool(causes & {Cause.QUOTA, Cause.NODES_BUSY})
    candidates: list[tuple[str, str, str]] = []  # the field of the record, its path, and its value
    if lacks_room and spec.cohort and spec.reclaim_within_cohort != "Any":
        candidates.append(("reclaim_within_cohort", "preemption.reclaimWithinCohort", "Any"))
    if lacks_room and spec.within_cluster_queue == "Never":
        candidates.append(
            ("within_cluster_queue", "preemption.withinClusterQueue", "LowerPriority")
        )
    if Cause.BEHIND in causes and spec.strict_fifo:
        candidates.append(("strict_fifo", "queueingStrategy", "BestEffortFIFO"))
    if Cause.CLUSTER_QUEUE_INACTIVE in causes and spec.stop_policy != "None":
        candidates.append(("stop_policy", "stopPolicy", "None"))
    for field, path, value in candidates:
        edited = spec._replace(**{field: False if field == "strict_fifo" else value})  # type: ignore[arg-type]
        if start := verifier.start(Edits(queue=queue._replace(spec=edited))):
            *parent, last = path.split(".")
            patch = {"spec": {parent[0]: {last: value}} if parent else {last: value}}
            action = f"set that in ClusterQueue {queue.meta.name}"
            change = Change(CLUSTER_QUEUE, queue.meta.key, patch)
            yield start.remedy(f"with {last}: {value}", Actor.ADMIN, action, [change])
    local = verifier.question.sources.view.get(LOCAL_QUEUE, verifier.workload.local_queue)
    if local and Cause.LOCAL_QUEUE_STOPPED in causes:
        start = verifier.start(Edits(queue=local._replace(stop_policy="None")))
        if start:
            change = Change(LOCAL_QUEUE, local.meta.key, {"spec": {"stopPolicy": "None"}})
            action = f"set that in LocalQueue {local.meta.name}"
            yield start.remedy("with stopPolicy: None", Actor.ADMIN, action, [change])


def _shortages(explanation: Explanation | None) -> list[Obstacle]:
    """Return the shortages of quota in the flavor that has the most transient of them."""
    obstacles = relevant_obstacles(explanation) if explanation else []
    short = [each for each in obstacles if each.limits]
    return [each for each in short if each.flavor == short[0].flavor]


def _limits_to_raise(verifier: Verifier, shortage: Obstacle) -> Iterator[_Setting]:
    """Yield the borrowing or lending limits of which one alone may be what is in the way."""
    if len(shortage.limits) != 1:
        return
    (limit,) = shortage.limits
    settings = [("borrowingLimit", limit.kind, limit.name)]
    if limit.field != "borrowingLimit":
        enough = (each for each in limit.withheld[:2] if each.amount >= limit.lacking)
        settings = [("lendingLimit", each.kind, each.name) for each in enough]
    view = verifier.question.sources.view
    for field, kind, name in settings:
        key = "", name
        if record := view.get(COHORT, key) if kind == COHORT.name else view.get(CLUSTER_QUEUE, key):
            yield _Setting(field, record)


def _raise(
    verifier: Verifier, setting: _Setting, shortages: Sequence[Obstacle]
) -> Remedy | str | None:
    """Find by how much a setting has to be raised. If the nodes are full, say so instead."""
    more: dict[FlavorResource, int] = {}
    flavor = shortages[0].flavor
    for round_ in range(_ROUNDS):
        lacking = {(each.flavor, each.resource): each.limits[0].lacking for each in shortages}
        # A job that now only waits behind others needs more of the same, for them.
        for fr, amount in (lacking or dict(more)).items():
            more[fr] = amount + more.get(fr, 0) * (_GROWTH if round_ > 1 else 1)
        raised = setting.raised_by(more)
        outcome = verifier.outcome(Edits(queue=raised.record))
        if outcome.admissions:
            return _offer(verifier, setting, more, outcome)
        obstacles = outcome.explanation.obstacles if outcome.explanation else ()
        if any(each.placement_failure and each.flavor == flavor for each in obstacles):
            return _nodes_are_full(flavor)
        shortages = _shortages(outcome.explanation)
        if not (shortages or any(each.cause is Cause.BEHIND for each in obstacles)):
            break
    return None


def _offer(
    verifier: Verifier, setting: _Setting, more: Mapping[FlavorResource, int], outcome: Outcome
) -> Remedy | str | None:
    """Word amounts with which the job is admitted, once they are no larger than need be."""
    less = {fr: n for fr, amount in more.items() if (n := amount - outcome.spare.get(fr, 0)) > 0}
    if less and less != more:
        smaller = verifier.outcome(Edits(queue=setting.raised_by(less).record))
        more, outcome = (less, smaller) if smaller.admissions else (more, outcome)
    raised = setting.raised_by(more)
    edits = Edits(queue=raised.record)
    if flavor := verifier.lacks_nodes(edits, outcome):
        return _nodes_are_full(flavor)
    start = verifier.start(edits, outcome)
    values = [(fr, setting.value(fr), raised.value(fr)) for fr in sorted(more)]
    steps = [
        f"from {format_amount(name, old)} to {format_amount(name, new)} {name} in flavor {flavor}"
        for (flavor, name), old, new in values
        if old is not None and new is not None and old != new
    ]
    meta, kind = raised.record.meta, COHORT if isinstance(raised.record, Cohort) else CLUSTER_QUEUE
    patch = {"spec": {"resourceGroups": list(map(_group_to_obj, raised.groups))}}
    condition = "with more quota" if setting.field == "nominalQuota" else "with a higher limit"
    action = f"raise the {setting.field} of {kind.name} {meta.name} "
    action += " and ".join(steps)
    return start and start.remedy(condition, Actor.ADMIN, action, [Change(kind, meta.key, patch)])


def _nodes_are_full(flavor: str) -> str:
    return f"More quota would not help: the nodes of flavor {flavor} have no room for it."


def _group_to_obj(group: ResourceGroup) -> Obj:
    """Return a whole resource group, since a merge patch cannot change one item of a list."""

    def resource(name: str, quota: Quota) -> Obj:
        amounts = {field: getattr(quota, attribute) for field, attribute in _FIELDS.items()}
        stated = {f: format_amount(name, each) for f, each in amounts.items() if each is not None}
        return {"name": name} | stated

    flavors = [
        {"name": flavor, "resources": [resource(*each) for each in quotas.items()]}
        for flavor, quotas in group.flavors.items()
    ]
    return {"coveredResources": list(group.resources), "flavors": flavors}
