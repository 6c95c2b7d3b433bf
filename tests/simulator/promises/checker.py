"""Holds every write, as it is sent and as it is stored, against the promises.

All of this package reads raw objects only, and imports nothing of the product.
"""

from tests.simulator import raw
from tests.simulator.promises import at_rest, identity, needless_stops
from tests.simulator.promises.at_rest.pending import has_given_up_preempting
from tests.simulator.promises.lineage import Lineage
from tests.simulator.promises.overbooking import OverbookingCheck
from tests.simulator.promises.restores import RestoreCheck
from tests.simulator.promises.seen import Seen
from tests.simulator.promises.starts_and_releases import StartAndReleaseCheck
from tests.simulator.promises.violation import Violation


class PromiseChecker:
    def __init__(self, server, options):
        self._server, self._options = server, options
        self.lineage, self._restores = Lineage(), RestoreCheck()
        self._starts = StartAndReleaseCheck(server, self.lineage)
        self._silent, self._duplicates = False, set()
        self.evidence = None  # what `sending` returned for the write that is being stored
        self.writes = 0  # but for the samples of a LocalQueue's usage, which never end
        self.manager_started()

    def manager_started(self):
        self.seen = Seen()
        self._overbooking = OverbookingCheck(self._server, self.seen)

    def deciding(self, uid):
        self._overbooking.deciding(uid)

    def sending(self, call, calls_in_flight):
        if self._silent and not (_is_sample(call) or self._only_rewords_a_wait(call)):
            problem = f"a fresh manager would {call.verb} {call.kind} {call.key}: {call.body}"
            raise Violation(8, problem)
        if call.kind == "Workload" and raw.admission(call.body):
            self._overbooking.sending(call, calls_in_flight)
        if call.kind == "Workload" and self._options.get("ready") == "default":
            needless_stops.check_timeout(call, self.seen, self._server.now)
        if call.kind == "Pod" and call.verb == "delete":
            needless_stops.check_deletion(call, self.seen, self.lineage)
        if call.kind == "Workload" and call.verb == "create":
            return set(map(raw.uid, self.seen.all("Workload")))
        deletes = call.kind == "Workload" and call.verb == "delete"
        going = deletes and self.seen.get(call.kind, call.key)
        if going and identity.has_deactivated_duplicate(going, self.seen.all("Workload")):
            self._duplicates.add(raw.uid(going))
        if call.kind == "Workload" and call.subresource:
            needless_stops.check_deactivation(call, self.seen, self.lineage)
        return self._starts.sending(call, self.seen)

    def changed(self, change):
        self.lineage.changed(change)
        self._restores.changed(change)
        if change.kind == "Workload":
            identity.check(change, self._server, self.evidence, self._duplicates)
        if change.kind == "Job" and change.by == raw.MANAGER and change.old and change.new:
            _check_template_edit(change.old, change.new)
        self._starts.changed(change, self.evidence if change.by == raw.MANAGER else None)
        self.writes += not (change.kind == "LocalQueue" and "usage" in self._options)

    def check_at_rest(self):
        at_rest.check(self._server, self.lineage, self._options)

    def expect_silence(self):
        """A restart gives a Workload in a circle of evictions new tries."""
        self._silent = not any(map(has_given_up_preempting, self._server.all("Workload")))

    def _only_rewords_a_wait(self, call):
        """A Workload that cannot fit is not judged again each time that others take more."""
        stored = self._server.get(call.kind, call.key)
        if call.kind != "Workload" or not stored or raw.admission(stored):
            return False
        after = raw.patched(stored, {"status": call.body.get("status", {})})
        return call.subresource and _without_wording(after) == _without_wording(stored)


def _check_template_edit(old, new):
    """The model of the API server has the rules of older releases, which let this pass."""
    if new["spec"]["template"] != old["spec"]["template"] and raw.at(old, "status", "active"):
        raise Violation(7, f"Kubernetes 1.36 refuses this edit of the active {raw.title(old)}")


def _is_sample(call):
    return call.kind == "LocalQueue" and call.body.get("status", {}).keys() == {"fairSharing"}


def _without_wording(workload):
    conditions = {each["type"]: each for each in raw.conditions(workload)}
    wait = conditions.pop("QuotaReserved", {})
    gist = wait.get("status"), wait.get("reason")
    return workload.get("status", {}) | {"conditions": (conditions, gist)}
