"""Turns what a job requests into the spec of its Workload, and tells whether it could ever start.

No node changes during a replay, so a job that does not fit on the idle cluster never will. It is
not submitted at all: at the head of a StrictFIFO queue it would stop every job behind it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from pykueue.api.kinds import (
    CLUSTER_QUEUE,
    LOCAL_QUEUE,
    PRIORITY_CLASS,
    RESOURCE_FLAVOR,
    TOPOLOGY,
    WORKLOAD,
    WORKLOAD_PRIORITY_CLASS,
)
from pykueue.api.names import DEFAULT_POD_SET, PRIORITY_CLASS_LABEL
from pykueue.api.objects import Key, Obj, without_blanks
from pykueue.api.quantity import format_amounts
from pykueue.api.records.meta import Meta
from pykueue.api.resource_names import short_name
from pykueue.api.syntax import quoted
from pykueue.core.view import View
from pykueue.engine.engine import Engine
from pykueue.explain.answer import Question, did_you_mean
from pykueue.explain.capacity import nodes_by_flavor, provisioned_flavors, usable_capacity
from pykueue.explain.published_devices import PublishedDevices
from pykueue.explain.waiting.pending import answer_for_pending
from pykueue.integrations import priority
from pykueue.integrations.workloads import pod_set
from pykueue.planning.in_memory_cluster import InMemoryCluster
from pykueue.replay.devices import claimed
from pykueue.replay.job_log import Request
from pykueue.scheduling import reasons
from pykueue.scheduling.quota import FlavorResource, QuotaNode


class Cause(NamedTuple):
    """Why a job does not start, in a few words and in a sentence."""

    brief: str
    headline: str


class Submission(NamedTuple):
    """What the jobs with one request become in one setup."""

    local_queue: Key
    cluster_queue: str  # empty if there is no such LocalQueue
    spec: Obj  # of the Workload, without a time limit
    never: Cause | None


def workload_of(submission: Submission, name: str, limit: int | None = None) -> Obj:
    """Return a Workload with no owner. The name is its UID too, which breaks ties in a queue."""
    metadata = {"name": name, "namespace": submission.local_queue[0], "uid": name}
    spec = submission.spec | ({"maximumExecutionTimeSeconds": limit} if limit else {})
    identity = {"apiVersion": WORKLOAD.api_version, "kind": WORKLOAD.name}
    return identity | {"metadata": metadata, "spec": spec}


def submission_for(request: Request, local_queue: Key, idle: InMemoryCluster) -> Submission:
    """Make the submission for a request, and try it on a cluster in which nothing runs."""
    engine = idle.engine
    record = engine.store.get(LOCAL_QUEUE, local_queue)
    spec = {"queueName": local_queue[1], "podSets": [_pod_set(request, local_queue, idle)]}
    submission = Submission(local_queue, record.cluster_queue if record else "", spec, None)
    found = _priority(request.priority, engine)
    if isinstance(found, Cause):
        return submission._replace(never=found)
    spec |= found.to_spec()
    idle.api.put(WORKLOAD, workload_of(submission, name := f"try-{idle.api.version}"), idle.now)
    never = cause_of_wait((local_queue[0], name), idle)
    idle.api.delete(WORKLOAD, (local_queue[0], name), idle.now)
    return submission._replace(never=never)


def cause_of_wait(key: Key, cluster: InMemoryCluster) -> Cause | None:
    """Return what `why` would say of a pending Workload, or None if it fits."""
    namespace, uid = key
    explanation = cluster.engine.scheduler.explain(uid)
    if explanation is None or not explanation.obstacles:
        return None
    question = Question(cluster.engine.explain_sources, cluster.now, namespace, lambda _: True)
    answer = answer_for_pending(explanation, question)
    remedy = _remedy(explanation.obstacles[0], namespace)
    return Cause(answer.brief or "behind another job", answer.headline + remedy)


def _remedy(obstacle: reasons.Obstacle, namespace: str) -> str:
    """Return a sentence for the obstacles that mostly come from what the command was given."""
    if obstacle.cause is reasons.Cause.NAMESPACE:
        return (
            f" Add Namespace {namespace} with its labels to --from, or give the ClusterQueue "
            "`namespaceSelector: {}`."
        )
    if obstacle.cause is reasons.Cause.NOT_COVERED:
        return " --resource says what a log's processors or `gpus` are."
    return ""


def _pod_set(request: Request, local_queue: Key, cluster: InMemoryCluster) -> Obj:
    engine, claims = cluster.engine, claimed(dict(request.each_pod), local_queue[0], cluster)
    amounts = format_amounts({name: n for name, n in request.each_pod if name not in claims})
    # Nodes with a device are often tainted with its name, which the pods that use it tolerate.
    tolerated = [*request.tolerates, *(name for name, _ in request.each_pod if "/" in name)]
    spec = {
        "containers": [{"name": "main", "resources": {"requests": amounts, "limits": amounts}}],
        "resourceClaims": list(claims.values()),
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "nodeSelector": dict(request.node_selector),
        "tolerations": [{"key": key, "operator": "Exists"} for key in tolerated],
    }
    is_placed = request.topology and not _has_only_new_nodes(local_queue, engine.store)
    level = {"required": _level(request.topology or "", engine)} if is_placed else None
    template = {"spec": without_blanks(spec)}
    return pod_set(DEFAULT_POD_SET, request.pods, template, topology_request=level)


def _has_only_new_nodes(local_queue: Key, view: View) -> bool:
    """Say whether the autoscaler brings all of a queue's nodes, which then fit any topology."""
    local = view.get(LOCAL_QUEUE, local_queue)
    queue = view.get(CLUSTER_QUEUE, ("", local.cluster_queue)) if local else None
    return queue is not None and provisioned_flavors(queue.spec, view) >= set(queue.spec.flavors)


def _level(text: str, engine: Engine) -> str:
    """Return the level that a text names in full, or by its last word, as `rack` does."""
    levels = {level for each in engine.store.all(TOPOLOGY) for level in each.levels}
    named = [each for each in levels if f"-{short_name(each)}".endswith(f"-{text}")]
    return named[0] if len(named) == 1 and text not in levels else text


def _priority(given: int | str | None, engine: Engine) -> priority.Priority | Cause:
    """Return a priority. A name is that of a WorkloadPriorityClass, or else of a PriorityClass."""
    if isinstance(given, int):
        return priority.Priority(given)
    store, name = engine.store, given or ""
    labels = {PRIORITY_CLASS_LABEL: name} if store.get(WORKLOAD_PRIORITY_CLASS, ("", name)) else {}
    meta = Meta.parse({"metadata": {"name": "job", "labels": labels}})
    found = priority.resolve(meta, [{"priorityClassName": name}], store)
    if isinstance(found, priority.Priority):
        return found
    known = (c.meta.name for k in (WORKLOAD_PRIORITY_CLASS, PRIORITY_CLASS) for c in store.all(k))
    headline = f"there is no WorkloadPriorityClass {quoted(name)}{did_you_mean(name, known)}"
    return Cause("no such priority class", headline)


class Capacities:
    """What the queues can hold, by resource. Under a Topology, the nodes bound that too."""

    def __init__(self, engine: Engine) -> None:
        devices = PublishedDevices(engine.store, engine.settings)
        self._engine, self._nodes = engine, nodes_by_flavor(engine.store, devices)

    def of_queue(self, name: str) -> dict[str, int]:
        """Return the most that a ClusterQueue could use, with all that it may borrow."""
        queue = self._engine.scheduler.quota_of(name) or QuotaNode(name)
        return self._by_resource({fr: queue.potential_available(fr) for fr in queue.quotas})

    def of_trees(self, queues: set[str]) -> dict[str, int]:
        """Return the nominal quota of these ClusterQueues, and of all in their trees of cohorts."""
        found = filter(None, map(self._engine.scheduler.quota_of, queues))
        total: dict[FlavorResource, int] = {}
        for node in (node for root in {each.root() for each in found} for node in root.subtree()):
            for fr, quota in node.quotas.items():
                total[fr] = total.get(fr, 0) + quota.nominal
        return self._by_resource(total)

    def _by_resource(self, quotas: Mapping[FlavorResource, int]) -> dict[str, int]:
        total: dict[str, int] = {}
        for (name, resource), amount in quotas.items():
            flavor = self._engine.store.get(RESOURCE_FLAVOR, ("", name))
            on_nodes = usable_capacity(self._nodes, name, resource, self._engine.settings)
            if flavor and flavor.topology and on_nodes is not None:
                amount = min(amount, on_nodes)
            total[resource] = total.get(resource, 0) + amount
        return total
