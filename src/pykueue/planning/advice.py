"""Warnings about set-ups that are valid and probably not meant."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pykueue.api.kinds import CLUSTER_QUEUE, NODE, RESOURCE_FLAVOR
from pykueue.api.quantity import format_amount
from pykueue.api.selectors import has_labels
from pykueue.engine.engine import Engine


class Advice(NamedTuple):
    """One warning. A plan repeats an old one only if it changes an object that this is about."""

    text: str
    about: frozenset[tuple[str, str]]  # kinds and names


def advice(engine: Engine) -> Iterator[Advice]:
    """Yield the warnings about a cluster as it stands."""
    yield from _quota_above_nodes(engine)
    for node in engine.scheduler.quota_nodes():
        about = frozenset((each.kind, each.name) for each in (node, *node.children))
        if node.kind == "Cohort" and len(node.children) == 1 and not (node.quotas or node.parent):
            [only] = node.children
            text = f"cohort {node.name} has only {only.kind} {only.name}, so nothing can be lent"
            yield Advice(f"{text}. Is its name spelt the same everywhere?", about)
    for queue in engine.store.all(CLUSTER_QUEUE):
        name, about = queue.meta.name, frozenset({("ClusterQueue", queue.meta.name)})
        report = engine.scheduler.cluster_queue_report(name)
        if not report.active_condition.active:
            yield Advice(
                f"ClusterQueue {name} is inactive. {report.active_condition.message}", about
            )
        if queue.spec.namespace_selector is None:
            text = f"ClusterQueue {name} admits nothing: give it a namespaceSelector, {{}} for all"
            yield Advice(text, about)
    yield from _above_quota(engine)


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


def _quota_above_nodes(engine: Engine) -> Iterator[Advice]:
    """Warn where the nominal quotas of a flavor add up to more than its nodes have.

    The outputs of transformations are skipped, since no node needs to have them.
    """
    nodes = list(engine.store.all(NODE))
    if not nodes:
        return  # the files may simply leave the nodes out
    generated = {name for rule in engine.settings.transformations for name in rule.outputs}
    nominal: Counter[tuple[str, str]] = Counter()
    owners = defaultdict(set)
    for member in engine.scheduler.quota_nodes():
        for flavor_resource, quota in member.quotas.items():
            nominal[flavor_resource] += quota.nominal
            owners[flavor_resource].add((member.kind, member.name))
    for (name, resource), amount in sorted(nominal.items()):
        flavor = engine.store.get(RESOURCE_FLAVOR, ("", name))
        if flavor is None or resource in generated:
            continue
        flavor_nodes = [node for node in nodes if has_labels(node.meta.labels, flavor.node_labels)]
        allocatable = sum(node.allocatable.get(resource, 0) for node in flavor_nodes)
        if amount > allocatable:
            yield Advice(
                f"quota for {resource} in flavor {name} adds up to "
                f"{format_amount(resource, amount)}, but its nodes have "
                f"{format_amount(resource, allocatable)}. Unless more are added, pods will be "
                "admitted that cannot run",
                frozenset({("ResourceFlavor", name), *owners[name, resource]}),
            )
