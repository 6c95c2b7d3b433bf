"""Who has what a pending Workload lacks: quota, or room on nodes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pykueue.api.objects import Obj
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_duration
from pykueue.explain.answer import MAX_NAMED, Question, join_first_few
from pykueue.explain.places import level_noun
from pykueue.explain.protection import protection_figures, safe_until
from pykueue.explain.waiting.obstacles import (
    describe_exclusion,
    request_of,
    scarce_resource,
)
from pykueue.scheduling.cache.protection import FOR_EVER
from pykueue.scheduling.explanation import HELD
from pykueue.scheduling.quota import QuotaNode
from pykueue.scheduling.reasons import Cause, Explanation, Obstacle
from pykueue.scheduling.topology.capacity_report import CapacityUser, DomainSummary
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.what_if import QuotaUser, WhatIf

_MAX_IN_JSON = 20
_MAX_NODES_ITEMIZED = 8
_MAX_DOMAINS_SEARCHED = 8


class Blockers(NamedTuple):
    """What is in a Workload's way, the most relevant first."""

    lines: Sequence[str] = ()
    entries: Sequence[Obj] = ()  # for `blockers` in JSON
    workloads: Sequence[Workload] = ()  # all of them, and not only those that are shown


def blockers_of(
    obstacle: Obstacle, explanation: Explanation, what_if: WhatIf, question: Question
) -> Blockers:
    """Return who causes the main obstacle, if anyone does."""
    if obstacle.cause in HELD:
        return Blockers()  # The reserved Workload is in the way, and is among those that go first.
    request, failure = request_of(obstacle, explanation), obstacle.placement_failure
    if request and failure and failure.nodes > sum(failure.excluded.values()):
        resource = scarce_resource(obstacle, request)
        found = _on_nodes(failure, resource, request.pods, question)
        lines = list(found.lines)
        if failure.excluded:
            reasons = sorted(failure.excluded.items())
            counts = "; ".join(f"{n} {describe_exclusion(r, request.pod_set)}" for r, n in reasons)
            lines.append(f"Of the flavor's {failure.nodes} nodes it may not use: {counts}.")
        others = what_if.quota_users((obstacle.flavor, resource), None) if found.workloads else []
        workloads = [*found.workloads, *(user.workload for user in others)]
        return Blockers(lines, found.entries, workloads)
    if obstacle.cause is not Cause.QUOTA:
        return Blockers()
    users = what_if.quota_users((obstacle.flavor, obstacle.resource), obstacle.limits[0])
    entries = [
        _entry(user.workload, obstacle.flavor, obstacle.resource, user.amount, question)
        | {"borrows": user.borrows}
        for user in users[:_MAX_IN_JSON]
    ]
    lines = [*_describe_users(obstacle, users, explanation, question)]
    lines += _describe_shares(obstacle, users, explanation, question)
    return Blockers(lines, entries, [user.workload for user in users])


def _entry(
    workload: Workload | None, flavor: str, resource: str, amount: int, question: Question
) -> Obj:
    who: Obj = {}
    if workload:
        who = question.job_reference(workload) | protection_figures(
            safe_until([workload], question)
        )
    return who | {"flavor": flavor, "resource": resource, "amount": format_amount(resource, amount)}


def _name(workload: Workload, question: Question) -> str:
    """Name a job that is in the way, and say if it cannot be preempted."""
    name, until = question.job_name(workload), safe_until([workload], question)
    if until == FOR_EVER:
        return f"{name} (never preempted)"
    return f"{name} (safe for {format_duration(until - question.now)})" if until else name


def _describe_users(
    obstacle: Obstacle, users: list[QuotaUser], explanation: Explanation, question: Question
) -> Iterator[str]:
    def describe(user: QuotaUser) -> str:
        amount = f"{format_amount(obstacle.resource, user.amount)} {obstacle.resource}"
        if user.cluster_queue == explanation.cluster_queue:
            return f"{_name(user.workload, question)}, {amount}"
        whose = f"ClusterQueue {user.cluster_queue}"
        if user.borrows:
            whose += ", which borrows"
        return f"{_name(user.workload, question)}, {amount} in {whose}"

    if users:
        yield f"In the way: {join_first_few(map(describe, users), len(users))}."


def _describe_shares(
    obstacle: Obstacle, users: list[QuotaUser], explanation: Explanation, question: Question
) -> Iterator[str]:
    """Under fair sharing, give the two shares that decide between it and the first borrower."""
    sources, name = question.sources, explanation.cluster_queue or ""
    rival = next((u.cluster_queue for u in users if u.borrows and u.cluster_queue != name), None)
    own, theirs = sources.scheduler.quota_of(name), sources.scheduler.quota_of(rival or "")
    if not (sources.settings.fair_sharing and own and theirs):
        return
    # The shares that are compared are those of the two branches below the cohort that they share.
    shared = set(own.path()) & set(theirs.path())
    ours, other = (next(n for n in q.path() if n.parent in shared) for q in (own, theirs))

    def title(node: QuotaNode) -> str:
        return f"{node.kind} {node.name}"

    with_it = ours.share({(obstacle.flavor, obstacle.resource): obstacle.requested}).rounded
    yield (
        f"Under fair sharing, {title(ours)} has a share of {ours.share().rounded} ({with_it} with "
        f"this job), and {title(other)} has {other.share().rounded}. The lower share goes first."
    )


def _on_nodes(failure: PlacementFailure, resource: str, pods: int, question: Question) -> Blockers:
    """Describe the roomiest domains, each with its free room and who uses the rest."""
    report = question.sources.scheduler.capacity_report
    # Without a required level the pods may need the room of many nodes.
    searched = MAX_NAMED if failure.level else min(max(MAX_NAMED, pods), _MAX_DOMAINS_SEARCHED)
    lines, users = [], []
    for domain in report.roomiest(failure, resource, searched):
        found = report.users(failure.flavor, domain.values, resource)
        if failure.if_empty:
            # The pods would not fit even if every Workload left, so none of them is in the way.
            found = [user for user in found if user.workload is None]
        lines.append(_describe_domain(domain, found, failure.flavor, resource, question))
        users += found
    entries = [
        _entry(user.workload, failure.flavor, resource, user.amount, question) | {"on": user.where}
        for user in users[:_MAX_IN_JSON]
    ]
    return Blockers(lines[:MAX_NAMED], entries, [user.workload for user in users if user.workload])


def _describe_domain(
    domain: DomainSummary, users: list[CapacityUser], flavor: str, resource: str, question: Question
) -> str:
    report = question.sources.scheduler.capacity_report

    def describe(user: CapacityUser) -> str:
        who = _name(user.workload, question) if user.workload else "pods outside any queue"
        return f"{who}, {format_amount(resource, user.amount)} on {user.where}"

    line = f"{level_noun(report.levels(flavor)[len(domain.values) - 1])} {domain.values[-1]}   "
    line += f"{format_amount(resource, domain.free)} {resource} free"
    nodes = report.node_names(flavor, domain.values)
    if 1 < len(nodes) <= _MAX_NODES_ITEMIZED:
        by_node = [report.free_on(node, resource) for node in nodes]
        if sum(by_node) == domain.free:
            line += f" ({'+'.join(format_amount(resource, each) for each in by_node)})"
    if users:
        line += f"   in the way: {join_first_few(map(describe, users), len(users))}"
    return line
