"""What pods use on the nodes without being in any queue. No quota counts it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property

from pykueue.api.kinds import POD
from pykueue.api.quantity import Amounts
from pykueue.core.turns import spans, yielding
from pykueue.explain.capacity import nodes_by_flavor
from pykueue.explain.published_devices import PublishedDevices
from pykueue.explain.sources import ExplainSources


class UnqueuedUse:
    """Takes the pods when it is made, and adds them up when asked, while the engine may go on."""

    def __init__(self, sources: ExplainSources) -> None:
        self._sources = sources
        self._pods = list(sources.view.all(POD)) if POD in sources.kinds else []
        self.devices = PublishedDevices(sources.view, sources.settings)

    @cached_property
    def by_node(self) -> Mapping[str, Amounts]:
        workload_of = self._sources.scheduler_sync.live_pods.workload_of
        used: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for span in spans(range(len(self._pods))):
            for pod in self._pods[span.start : span.stop]:
                if pod.node and not (pod.is_managed or pod.has_ended or workload_of(pod)):
                    used[pod.node].update(self.devices.requests_of(pod))
        return dict(used)

    @cached_property
    def by_flavor(self) -> Mapping[str, Amounts]:
        used: defaultdict[str, Counter[str]] = defaultdict(Counter)
        flavors = nodes_by_flavor(self._sources.view, self.devices) if self.by_node else {}
        for flavor, nodes in flavors.items():
            for node in yielding((*nodes.usable_nodes, *nodes.unusable_nodes)):
                used[flavor].update(self.by_node.get(node.meta.name))
        return dict(used)
