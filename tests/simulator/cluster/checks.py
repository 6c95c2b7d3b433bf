"""A model of an admission check's controller."""

from tests.simulator import raw
from tests.simulator.cluster.controller import Controller, status_calls
from tests.simulator.cluster.server import Call, patch


class CheckController(Controller):
    """Sets its check Ready on every Workload with quota. The step `verdict` sets other states."""

    name = "check-controller"
    kinds = ("Workload", "AdmissionCheck")

    def calls(self):
        for check in self.server.all("AdmissionCheck"):
            if raw.name(check) != raw.CAPACITY:
                conditions = self.with_conditions(check, {"Active": True})
                yield from status_calls(check, {"conditions": conditions})
        for workload in self.server.all("Workload"):
            pending = raw.at(self.check_of(workload), "state") == "Pending"
            if pending and raw.has_quota_reservation(workload) and not raw.has(workload, "Evicted"):
                yield self.set_state(workload, "Ready")

    def check_of(self, workload):
        checks = raw.at(workload, "status", "admissionChecks") or ()
        return next((each for each in checks if each["name"] != raw.CAPACITY), None)

    def set_state(self, workload, state, **fields):
        """Return the call that sets the state of a Workload's check.

        The check named `patching` sends a merge patch and any other a server-side apply, because
        real controllers differ in this, and so come to own different fields.
        """
        check, checks = self.check_of(workload), workload["status"]["admissionChecks"]
        fields |= {"name": check["name"], "state": state, "message": state.lower()}
        fields["lastTransitionTime"] = self.server.timestamp()
        if state == "Ready":
            updates = [{"name": role, "labels": {"ok": "yes"}} for role in raw.pod_sets(workload)]
            fields["podSetUpdates"] = updates
        if check["name"] == "patching":
            status = {
                "admissionChecks": [each | fields if each is check else each for each in checks]
            }
            return patch(workload, {"status": status}, "status", self.name)
        meta = {field: workload["metadata"][field] for field in ("name", "resourceVersion")}
        body = {"apiVersion": workload["apiVersion"], "kind": "Workload", "metadata": meta}
        body["status"] = {"admissionChecks": [fields]}
        return Call("apply", "Workload", raw.key(workload), body, "status", self.name)
