"""A model of the cluster autoscaler, as far as it answers ProvisioningRequests."""

from tests import builders
from tests.simulator import raw
from tests.simulator.cluster.controller import Controller
from tests.simulator.cluster.server import create, patch

MODES = PROVIDES, ESTIMATES, FAILS = "provides", "estimates", "fails"


class ClusterAutoscaler(Controller):
    """Accepts a request with an estimate, and at its next look does what its `mode` says.

    It provides one node for a request, in a rack of its own, and names that node in the request's
    details. Like the real one, it leaves a request alone while a PodTemplate is missing.
    """

    name = "cluster-autoscaler"
    kinds = ("ProvisioningRequest", "PodTemplate")

    def __init__(self, server):
        super().__init__(server)
        self.mode = PROVIDES

    def calls(self):
        for request in self.server.all("ProvisioningRequest"):
            if raw.has(request, "Provisioned") or raw.has(request, "Failed"):
                continue
            if raw.deleting(request) or not raw.ordered(request, self.server):
                continue
            if not raw.has(request, "Accepted"):
                yield self.say(request, "Expected soon", Provisioned=False)
            elif self.mode == PROVIDES:
                yield from self.provide(request)
            elif self.mode == FAILS:
                yield self.say(request, "Out of stock", Failed=True)

    def provide(self, request):
        """Yield the calls that add a request's node and say so."""
        if ordered := raw.ordered(request, self.server):
            order = f"new{raw.version(request)}"
            yield create(_node(order, ordered))
            yield self.say(request, "The node is up", {raw.ORDER_DETAIL: order}, Provisioned=True)

    def say(self, request, message, details=None, **states):
        """Return the call that accepts a request and sets these conditions."""
        conditions = {each["type"]: each for each in raw.conditions(request)}
        for kind, state in ({"Accepted": True} | states).items():
            conditions[kind] = {"type": kind, "status": str(state), "reason": kind}
            conditions[kind] |= {"message": message, "lastTransitionTime": self.server.timestamp()}
        status = {"conditions": list(conditions.values())}
        status |= {"provisioningClassDetails": details} if details else {}
        return patch(request, {"status": status}, "status", self.name)

    def nodes_of(self, request):
        order = raw.at(request, "status", "provisioningClassDetails", raw.ORDER_DETAIL)
        nodes = self.server.all("Node")
        return [node for node in nodes if order and raw.label(node, raw.ORDER_LABEL) == order]


def _node(order, ordered):
    """Return a node with room for the pods, and with a whole CPU more for what is added to them."""
    selectors = (pair for _, template in ordered for pair in raw.node_selector(template))
    labels = {key: value for key, value in selectors if key in (raw.POOL, raw.ARCH)}
    name = f"{labels.get(raw.POOL, 'arm')}-{order}-0"
    labels |= {raw.HOST: name, raw.ORDER_LABEL: order}
    labels |= {raw.RACK: order} if labels.get(raw.POOL) == "racks" else {}
    cpu = sum(count * raw.cpu(template) for count, template in ordered) // 1000 + 1
    status = {"allocatable": {"cpu": str(cpu), raw.GPU: "64", raw.CARD: "64", "pods": "64"}}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    return builders.obj("v1", "Node", name, labels=labels, status=status)
