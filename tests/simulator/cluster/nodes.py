"""A model of the kubelet, of kube-scheduler, and of the controllers that handle lost nodes."""

from tests.simulator import raw
from tests.simulator.cluster.controller import Controller
from tests.simulator.cluster.server import Call, delete, patch


def takes_pods(node):
    return raw.has(node, "Ready") and not raw.at(node, "spec", "unschedulable")


class Kubelet(Controller):
    """Binds pods without regard to capacity, or marks them unschedulable. Runs and ends them.

    A pod is not bound until it has all its ResourceClaims.
    """

    name = "kubelet"
    kinds = ("Pod", "Node")

    def calls(self):
        for pod in self.server.all("Pod"):
            if call := self._next(pod):
                yield call

    def _next(self, pod):
        if "nodeName" not in pod["spec"]:
            return self._bind(pod)
        node = self.server.get("Node", pod["spec"]["nodeName"])
        lingers = pod["metadata"].get("deletionGracePeriodSeconds")
        if node and not raw.has(node, "Ready"):
            return delete(pod) if raw.is_active(pod) else None  # and nobody confirms its end
        if raw.has_ended(pod):
            ends = lingers or (node is None and not raw.deleting(pod))
            return delete(pod, gracePeriodSeconds=0) if ends else None
        if node is None or raw.deleting(pod) or self._is_past_deadline(pod):
            return self._report(pod, "Failed")
        ready = raw.annotation(pod, raw.PROBE) != "fails"
        is_reported = pod["status"]["phase"] == "Running" and raw.has(pod, "Ready") == ready
        return None if is_reported else self._report(pod, "Running", ready)

    def _is_past_deadline(self, pod):
        """The model checks this only after a change, so the manager must often delete the pod."""
        started, limit = pod["status"].get("startTime"), pod["spec"].get(raw.DEADLINE)
        return started and limit and self.server.now >= raw.moment(started) + limit

    def _bind(self, pod):
        if not raw.is_active(pod) or raw.gates(pod):
            return None
        selector, claims = raw.node_selector(pod), pod["status"].get("resourceClaimStatuses", ())
        for node in self.server.all("Node") if len(claims) == len(raw.resource_claims(pod)) else ():
            if selector <= node["metadata"]["labels"].items() and takes_pods(node):
                meta = {"name": raw.name(pod), "uid": raw.uid(pod)}
                binding = {"metadata": meta, "target": {"name": raw.name(node)}}
                return Call("bind", "Pod", raw.key(pod), binding)
        if any(each["type"] == "PodScheduled" for each in raw.conditions(pod)):
            return None
        failure = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        return patch(pod, {"status": {"conditions": [*raw.conditions(pod), failure]}}, "status")

    def _report(self, pod, phase, ready=False):
        conditions = self.with_conditions(pod, {"Ready": ready})
        status = {"phase": phase, "conditions": conditions or None}
        status["startTime"] = pod["status"].get("startTime") or self.server.timestamp()
        return patch(pod, {"status": status}, "status")
