"""Admitting Workloads with claim templates, on nodes with a Topology and eight GPUs each."""

from functools import partial

from pykueue.api.kinds import RESOURCE_CLAIM_TEMPLATE
from pykueue.api.objects import merged
from pykueue.api.settings import DeviceMapping
from tests import builders
from tests.benchmarks.rig import GPU, Bench
from tests.benchmarks.turn_timer import longest_turn
from tests.controllers.devices.device_cluster import (
    cel,
    claim_template,
    claiming,
    device_class,
    node,
    want,
)
from tests.device_slices import NVIDIA, gpus, resource_slice

_ROOMY = cel(f"device.capacity['{NVIDIA}'].memory.compareTo(quantity('40Gi')) >= 0")


def _published(index, generation=1):
    published = resource_slice(f"n{index}", gpus(index), generation=generation)
    return merged(published, {"spec": {"nodeName": f"n{index}"}})


def _cluster(nodes):
    levels = {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}
    return Bench(
        builders.obj(builders.KUEUE, "Topology", "hosts", spec=levels),
        builders.flavor(nodeLabels={"pool": "a"}, topologyName="hosts"),
        builders.cluster_queue(quotas={"default": {"cpu": 8 * nodes, GPU: 8 * nodes}}),
        builders.local_queue(),
        device_class(NVIDIA),
        *(node(f"n{index}") for index in range(nodes)),
        device_mappings={NVIDIA: (DeviceMapping(GPU),)},
    )


def _template(name, count):
    return claim_template(want(count, NVIDIA, selectors=[_ROOMY]), name=name)


def _workload(name, template):
    return builders.workload(name, podSets=[{"name": "main", "template": claiming(template)}])


def device_quota(scale):
    """Fill 1,000 nodes from 10,000 Workloads, of which every other has a template of its own."""
    nodes = max(2, int(1000 * scale))
    bench, count = _cluster(nodes), 10 * nodes
    figures = {
        "µs for each slice at the start": bench.seconds(*map(_published, range(nodes)))
        / nodes
        * 1e6
    }
    objects = [_template("shared", 2)]
    for index in range(0, count, 2):
        objects += _template(f"own-{index}", 2), _workload(f"w{index}", f"own-{index}")
        objects.append(_workload(f"w{index + 1}", "shared"))
    figures["µs for each Workload"] = bench.seconds(*objects) / count * 1e6
    assert bench.count(lambda workload: workload.is_admitted) == 4 * nodes
    renewed = [
        bench.changed(each, each) for each in map(partial(_published, generation=2), range(nodes))
    ]
    figures["µs for a slice that is published again"] = bench.seconds(*renewed) / nodes * 1e6
    assert not bench.requests

    def replace():
        bench.api.delete(RESOURCE_CLAIM_TEMPLATE, (builders.NAMESPACE, "shared"), bench.now)
        figures["ms to replace the shared template"] = bench.seconds(_template("shared", 4)) * 1e3

    figures["ms for the longest turn of that"] = longest_turn(replace)
    assert bench.count(lambda workload: workload.is_true("Evicted")) == 2 * nodes
    return figures


CASES = {"device_quota": device_quota}
