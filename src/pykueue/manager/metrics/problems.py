"""The gauges that the alerts about people's problems need, and that Kueue does not have.

Each figure is taken from the function that gives it to `why`, `top` or `plan`, so that an alert and
the command in its runbook agree. They need no setting.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from pykueue.api.kinds import CLUSTER_QUEUE, COHORT, POD, RESOURCE_FLAVOR, WORKLOAD
from pykueue.api.records.cluster import Node, PodState
from pykueue.api.records.pod_spec import Shape
from pykueue.api.records.queues import quotas_by_flavor_resource
from pykueue.core.turns import spans, yielding
from pykueue.engine.engine import Engine
from pykueue.explain.capacity import nodes_by_flavor, usable_capacity
from pykueue.explain.published_devices import PublishedDevices
from pykueue.manager.metrics import families
from pykueue.manager.metrics.backlog import Backlog
from pykueue.manager.metrics.census import Census
from pykueue.manager.metrics.readings import Reading, in_units
from pykueue.scheduling.cache.objects import flavor_mismatch
from pykueue.scheduling.quota import FlavorResource


class WaitingGauges:
    """The gauges of work that does not start. They read the live pods when they are made."""

    def __init__(self, engine: Engine, backlog: Backlog, now: float) -> None:
        self._queues = [queue.meta.name for queue in engine.store.all(CLUSTER_QUEUE)]
        self._backlog, self._now = backlog, now
        self._unschedulable: Counter[str] = Counter()
        live_pods = engine.scheduler_sync.live_pods
        for key in yielding(live_pods.all_keys()):
            if live_pods.states(key)[PodState.UNSCHEDULABLE]:
                workload = engine.store.get(WORKLOAD, key)
                if workload and workload.admission and workload.may_keep_pods:
                    self._unschedulable[workload.admission.cluster_queue] += 1

    def read(self, census: Census) -> Iterator[Reading]:
        yield families.NEVER, ("",), self._backlog.never[""]
        for name in yielding(self._queues):
            since = self._backlog.waiting_since.get(name, self._now)
            yield families.OLDEST_WAIT, (name,), int(max(0, self._now - since))
            yield families.NEVER, (name,), self._backlog.never[name]
            yield families.UNSCHEDULABLE, (name,), self._unschedulable[name]
            yield families.AWAITING_CHECKS, (name,), census.awaiting_checks[name]
        for labels, count in yielding(census.stopped.items()):
            yield families.STOPPED, labels, count


class FlavorGauges:
    """The gauges that compare each flavor's nodes with its quota, and with what waits for it.

    What is idle or asked for is measured only for extended resources and devices, such as GPUs.
    """

    def __init__(self, engine: Engine, backlog: Backlog) -> None:
        self._store, self._settings = engine.store, engine.settings
        self._queues = list(engine.store.all(CLUSTER_QUEUE))
        self._backlog, self._devices = backlog, PublishedDevices(engine.store, engine.settings)

    def read(self) -> Iterator[Reading]:
        quotas, nodes = self._nominal_quotas(), nodes_by_flavor(self._store, self._devices)
        in_use = self._in_use({resource for _, resource in quotas if self._is_extended(resource)})
        pending = self._pending()
        for labels, quota in yielding(quotas.items()):
            flavor, resource = labels
            yield families.FLAVOR_QUOTA, labels, in_units(resource, quota)
            capacity = usable_capacity(nodes, flavor, resource, self._settings)
            if capacity is not None:
                yield families.FLAVOR_CAPACITY, labels, in_units(resource, capacity)
            if capacity is not None and resource in in_use:
                idle = _idle(nodes[flavor].usable_nodes, resource, in_use[resource])
                yield families.FLAVOR_IDLE, labels, in_units(resource, idle)
                yield families.FLAVOR_PENDING, labels, in_units(resource, pending[labels])

    def _nominal_quotas(self) -> Counter[FlavorResource]:
        of_cohorts = [cohort.resource_groups for cohort in self._store.all(COHORT)]
        total: Counter[FlavorResource] = Counter()
        for groups in yielding([*of_cohorts, *(q.spec.resource_groups for q in self._queues)]):
            for key, quota in quotas_by_flavor_resource(groups).items():
                total[key] += quota.nominal
        return total

    def _in_use(self, resources: Collection[str]) -> dict[str, Counter[str]]:
        """Return what the pods on each node request, by resource, whether queued or not."""
        used: dict[str, Counter[str]] = {name: Counter() for name in resources}
        pods = list(self._store.all(POD)) if resources else []
        for span in spans(range(len(pods))):
            for pod in pods[span.start : span.stop]:
                if pod.node and not pod.has_ended:
                    for name, amount in self._devices.requests_of(pod).items():
                        if name in used:
                            used[name][pod.node] += amount
        return used

    def _pending(self) -> Counter[FlavorResource]:
        """Return what pending Workloads ask for, under each flavor that their pods accept."""
        total: Counter[FlavorResource] = Counter()
        for queue in yielding(self._queues):
            quotas = quotas_by_flavor_resource(queue.spec.resource_groups)
            keys = [key for key in quotas if self._is_extended(key[1])]
            accepted: dict[tuple[Shape, str], bool] = {}
            for requests, count in yielding(
                self._backlog.requests[queue.meta.name] if keys else ()
            ):
                for request in requests:
                    shape, amounts = request.pod_set.shape, request.demand.quota
                    for flavor, resource in (key for key in keys if key[1] in amounts):
                        if (shape, flavor) not in accepted:
                            accepted[shape, flavor] = self._accepts(shape, flavor)
                        # Growth is bound to the flavors of the pods that run.
                        if (
                            accepted[shape, flavor]
                            and request.flavors.get(resource, flavor) == flavor
                        ):
                            total[flavor, resource] += amounts[resource] * request.pods * count
        return total

    def _accepts(self, shape: Shape, name: str) -> bool:
        flavor = self._store.get(RESOURCE_FLAVOR, ("", name))
        return flavor is not None and flavor_mismatch(flavor, shape.spec) is None

    def _is_extended(self, resource: str) -> bool:
        return "/" in resource or self._devices.stand_for(resource)


def _idle(nodes: Sequence[Node], resource: str, in_use: Counter[str]) -> int:
    free = (node.allocatable.get(resource, 0) - in_use[node.meta.name] for node in yielding(nodes))
    return sum(amount for amount in free if amount > 0)
