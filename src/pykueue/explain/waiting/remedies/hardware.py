"""Whether the nodes of a flavor without a Topology have room for what quota would admit.

The scheduler does not look at such nodes, so more quota always gets a job admitted there. If they
are full, its pods then stay Pending, and the change was no remedy. Nothing is concluded for a
resource that none of the flavor's nodes has, since an autoscaler may bring them.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from pykueue.api.kinds import RESOURCE_FLAVOR
from pykueue.api.objects import EMPTY
from pykueue.api.quantity import Amounts
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.workload import Workload
from pykueue.core.slices import replaced_slice
from pykueue.core.turns import yielding
from pykueue.explain.capacity import FlavorNodes, nodes_by_flavor, usable_capacity
from pykueue.explain.published_devices import PublishedDevices
from pykueue.explain.sources import ExplainSources
from pykueue.scheduling.quota import FlavorResource
from pykueue.scheduling.scheduler_copy import Outcome
from pykueue.scheduling.topology.request import NodeFilter, Unplaceable


class Hardware:
    """Compares outcomes with the nodes, until the cluster next changes."""

    def __init__(self, sources: ExplainSources) -> None:
        self._sources, self._devices = sources, PublishedDevices(sources.view, sources.settings)

    def full_flavor(
        self, workloads: Sequence[Workload], outcome: Outcome, frees_nodes: bool
    ) -> str | None:
        """Return a flavor that has no room for these Workloads' admissions, if there is one."""
        for workload, admission in yielding(zip(workloads, outcome.admissions, strict=False)):
            for assignment in admission.assignments:
                if assignment.topology or assignment.delayed_topology:
                    continue
                known = [(f, name) for name, f in assignment.flavors.items() if self._has(f, name)]
                for fr in known:
                    if self._is_overbooked(fr, outcome.growth.get(fr, 0)):
                        return fr[0]
                if known and not self._pods_fit(workload, assignment, known, frees_nodes):
                    return known[0][0]
        return None

    def _has(self, flavor: str, resource: str) -> bool:
        nodes = self._nodes.get(flavor)
        is_real = usable_capacity(self._nodes, flavor, resource, self._sources.settings) is not None
        return bool(
            nodes and is_real and (nodes.usable.get(resource) or nodes.unusable.get(resource))
        )

    def _is_overbooked(self, fr: FlavorResource, growth: int) -> bool:
        flavor, resource = fr
        return self._reserved[fr] + growth > self._nodes[flavor].usable.get(resource, 0)

    def _pods_fit(
        self,
        workload: Workload,
        assignment: PodSetAssignment,
        known: Sequence[FlavorResource],
        frees_nodes: bool,
    ) -> bool:
        """Count node by node. Where jobs stop, nobody knows which nodes come free, so all do."""
        sources, pod_set = self._sources, workload.pod_set(assignment.name)
        assert pod_set
        demand = sources.scheduler_sync.demands.of(workload)[workload.pod_sets.index(pod_set)]
        requests = self._devices.requests_for(demand)
        wanted = {name: requests[name] for _, name in known if requests.get(name)}
        flavors = (sources.view.get(RESOURCE_FLAVOR, ("", flavor)) for flavor, _ in known)
        try:
            node_filter = NodeFilter.of(workload, pod_set, filter(None, flavors))
        except Unplaceable:
            return False
        running = (replaced_slice(workload, sources.view) or workload).slots.get(pod_set.name, 0)
        missing = assignment.count - (0 if frees_nodes else running)
        for node in yielding(self._nodes[known[0][0]].usable_nodes):
            if node_filter.exclusion_reason(node) is None:
                taken = {} if frees_nodes else self._taken_on(node.meta.name)
                free = (
                    (node.allocatable.get(r, 0) - taken.get(r, 0)) // n for r, n in wanted.items()
                )
                missing -= max(0, min(free, default=missing))
            if missing <= 0:
                return True
        return False

    def _taken_on(self, node: str) -> Amounts:
        plain = self._sources.scheduler.capacity_report.taken_on(node)
        return {**plain, **self._devices.taken_by_node.get(node, EMPTY)}

    @cached_property
    def _nodes(self) -> dict[str, FlavorNodes]:
        return nodes_by_flavor(self._sources.view, self._devices)

    @cached_property
    def _reserved(self) -> Counter[FlavorResource]:
        total: Counter[FlavorResource] = Counter()
        for node in yielding(self._sources.scheduler.quota_nodes()):
            if node.kind == "ClusterQueue":
                total.update(node.usage)
        return total
