"""A model of the controller that makes ResourceClaims from claim templates."""

from tests.simulator import devices, raw
from tests.simulator.cluster.controller import Controller, child
from tests.simulator.cluster.server import delete, patch

_POD_CLAIM = "resource.kubernetes.io/pod-claim-name"


class ResourceClaimController(Controller):
    """Copies a template as it is at that moment. Like the real one, it also serves gated pods."""

    name = "claim-controller"
    kinds = ("Pod", "ResourceClaim", "ResourceClaimTemplate")

    def calls(self):
        for pod in self.server.all("Pod"):
            if "resourceClaims" not in pod["spec"]:
                continue
            if raw.has_ended(pod):
                yield from map(delete, self.owned("ResourceClaim", pod))
            elif not raw.deleting(pod):
                yield from self._sync(pod)

    def _sync(self, pod):
        made = {raw.annotation(c, _POD_CLAIM): c for c in self.owned("ResourceClaim", pod)}
        statuses = []
        for entry in pod["spec"]["resourceClaims"]:
            if claim := made.get(entry["name"]):
                statuses.append({"name": entry["name"], "resourceClaimName": raw.name(claim)})
                continue
            key = raw.beside(pod, entry["resourceClaimTemplateName"])
            if template := self.server.get("ResourceClaimTemplate", key):
                name = f"{raw.name(pod)}-{entry['name']}-{raw.uid(pod).split('-')[-2]}"
                spec, marks = template["spec"]["spec"], {_POD_CLAIM: entry["name"]}
                yield child(pod, devices.API, "ResourceClaim", name, spec, annotations=marks)
        if statuses and statuses != pod["status"].get("resourceClaimStatuses"):
            yield patch(pod, {"status": {"resourceClaimStatuses": statuses}}, "status")
