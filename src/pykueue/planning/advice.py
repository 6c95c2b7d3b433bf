"""Warnings about set-ups of queues that are valid and probably not meant."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, NAMESPACE
from pykueue.api.preemptible import class_name
from pykueue.api.quantity import format_amount
from pykueue.api.records.meta import Meta
from pykueue.api.selectors import selects
from pykueue.api.validation.own_annotations import ignored_settings
from pykueue.controllers.ignored_annotations import KINDS_WITH_SETTINGS
from pykueue.engine.engine import Engine
from pykueue.explain.answer import sentence
from pykueue.explain.provisioning import describe_inactive_checks
from pykueue.integrations.managed import in_managed_namespace
from pykueue.planning.phrases import few, some
from pykueue.scheduling.cache.protection import FOR_EVER
from pykueue.scheduling.cache.state import ClusterQueueState
from pykueue.scheduling.quota import FlavorResource, QuotaNode


class Advice(NamedTuple):
    """One warning. A plan repeats an old one only if it changes an object that this is about."""

    text: str
    about: frozenset[tuple[str, str]]  # kinds and names


def advice(engine: Engine) -> Iterator[Advice]:
    """Yield the warnings about a cluster as it stands."""
    for node in engine.scheduler.quota_nodes():
        about = frozenset((each.kind, each.name) for each in (node, *node.children))
        if node.kind == "Cohort" and len(node.children) == 1 and not (node.quotas or node.parent):
            [only] = node.children
            text = f"cohort {node.name} has only {only.kind} {only.name}, so nothing can be lent"
            yield Advice(f"{text}. Is its name spelt the same everywhere?", about)
        if node.kind == "Cohort" and node.quotas:
            yield from _quota_out_of_reach(node)
    for queue in engine.store.all(CLUSTER_QUEUE):
        name, about = queue.meta.name, frozenset({("ClusterQueue", queue.meta.name)})
        report = engine.scheduler.cluster_queue_report(name)
        if not report.active_condition.active:
            text = f"ClusterQueue {name} is inactive. {report.active_condition.message}"
            causes = list(describe_inactive_checks(name, engine.store))
            yield Advice(" ".join([sentence(text), *causes]) if causes else text, about)
        if queue.spec.namespace_selector is None:
            text = f"ClusterQueue {name} admits nothing: give it a namespaceSelector, {{}} for all"
            yield Advice(text, about)
    for kind in KINDS_WITH_SETTINGS:
        for meta in (record.meta for record in engine.store.all(kind)):
            about = frozenset({(kind.name, meta.name)})
            for text in ignored_settings(kind.name, meta):
                yield Advice(f"{kind.name} {meta.name}: {text}", about)
    yield from _unusable_local_queues(engine)
    yield from _above_quota(engine)
    yield from _non_preemptible_borrowers(engine)


def _above_quota(engine: Engine) -> Iterator[Advice]:
    """Warn of each root cohort or lone queue that uses more than its quota, as after a cut."""
    for node in engine.scheduler.quota_nodes():
        if node.parent is not None:
            continue  # it may borrow, so only the root's total is a limit
        for (flavor, resource), used in sorted(node.usage.items()):
            if used > (total := node.subtree_quota.get((flavor, resource), 0)):
                yield Advice(
                    f"{node.kind} {node.name} has {format_amount(resource, used)} {resource} of "
                    f"flavor {flavor} in use, above its {format_amount(resource, total)}. What "
                    "runs goes on, and nothing that needs it starts until enough has finished",
                    frozenset((each.kind, each.name) for each in node.subtree()),
                )


def _non_preemptible_borrowers(engine: Engine) -> Iterator[Advice]:
    """Warn where an edit of a quota or of a class has left non-preemptible work borrowing."""
    for queue in engine.scheduler.quota_nodes():
        if not (isinstance(queue, ClusterQueueState) and queue.parent):
            continue
        used, about = Counter[FlavorResource](), {(queue.kind, queue.name)}
        for reservation in (rank.reservation for rank in queue.reservations):
            if reservation.protected_until == FOR_EVER:
                used.update(reservation.usage)
                name = class_name(reservation.info.workload.priority_class)
                about.add(("WorkloadPriorityClass", name))
        for (flavor, resource), amount in sorted(used.items()):
            if (over := amount - queue.subtree_quota.get((flavor, resource), 0)) > 0:
                yield Advice(
                    f"work that is never preempted uses {format_amount(resource, over)} {resource} "
                    f"of flavor {flavor} beyond the nominalQuota of ClusterQueue {queue.name}. No "
                    "lender can take that back until the work ends or is paused",
                    frozenset(about),
                )


def _unusable_local_queues(engine: Engine) -> Iterator[Advice]:
    """Warn of the LocalQueues whose jobs would never start, or would not be queued at all."""
    store = engine.store
    found: defaultdict[tuple[str, str], list[Meta]] = defaultdict(list)
    for local in store.all(LOCAL_QUEUE):
        name, meta = local.cluster_queue, local.meta
        queue, namespace = (
            store.get(CLUSTER_QUEUE, ("", name)),
            store.get(NAMESPACE, ("", meta.namespace)),
        )
        selector = queue.spec.namespace_selector if queue else None
        if queue is None:
            cause = f"ClusterQueue {name} does not exist, so nothing can start in"
        elif not in_managed_namespace(meta, store.get, engine.settings):
            cause = "the managedJobsNamespaceSelector lets jobs run without queueing in"
        elif namespace and selector and not selects(selector, namespace.meta.labels):
            cause = f"the namespaceSelector of ClusterQueue {name} shuts out the jobs of"
        else:
            continue
        found[name, cause].append(meta)
    for (name, cause), metas in sorted(found.items()):
        about = {("ClusterQueue", name), *(("LocalQueue", meta.name) for meta in metas)}
        about.update(("Namespace", meta.namespace) for meta in metas)
        local_queues = (f"{meta.name} -n {meta.namespace}" for meta in metas)
        yield Advice(f"{cause} {some(local_queues, 'LocalQueue')}", frozenset(about))


def _quota_out_of_reach(cohort: QuotaNode) -> Iterator[Advice]:
    """Warn of a Cohort's own quota that no ClusterQueue of its tree lists, and so none can use."""
    *_, root = cohort.path()
    members = [each for each in root.subtree() if each.kind == "ClusterQueue"]
    unlisted = [
        f"{resource} of flavor {flavor}"
        for (flavor, resource), quota in cohort.quotas.items()
        if quota.nominal and not any((flavor, resource) in each.quotas for each in members)
    ]
    if unlisted:
        yield Advice(
            f"no ClusterQueue can borrow the {few(unlisted)} that Cohort {cohort.name} has. A "
            "member must list that in its resourceGroups, even with a nominalQuota of 0",
            frozenset((each.kind, each.name) for each in (cohort, *members)),
        )
