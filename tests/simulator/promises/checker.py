"""Check every write against the promises, when it is sent and when it is stored.

The problem. The stored objects alone do not show whether the manager did wrong. If an admin cuts a
quota just after an admission was decided, the queue is over its limit and nobody is at fault. So
the checker keeps two pictures: the server's real state, and `Seen`, which is what the manager has
been told.

The approach. The checker is called at four moments:

1. `deciding`: the scheduler has decided about a Workload. The limits as seen now are saved. If it
   is `admitting`, the reservations as seen now are checked.
2. `sending`: the manager sends a write. It is checked against `Seen`. What later checks will need
   is returned as the write's evidence, and travels with the request.
3. `changed`: the server stores a change, by anyone. It is checked against the real state, and
   against the evidence if the manager made it.
4. `check_at_rest`: the faults have stopped and nothing changes any more.

For example, when the manager sends a write that resumes a Job, `sending` checks that it has seen an
admission for that Job, and returns that Workload as evidence. When the write is stored, perhaps 30
seconds later, `changed` checks that the Workload has not released its quota since.

This package reads only raw objects and imports nothing of pykueue, so it shares no bug with it.
"""

from collections import Counter

from tests.simulator import raw
from tests.simulator.promises import (
    at_rest,
    device_evictions,
    identity,
    needless_stops,
    protection,
    time_limits,
)
from tests.simulator.promises.at_rest import requests
from tests.simulator.promises.at_rest.pending import has_given_up_preempting
from tests.simulator.promises.chains import ChainCheck
from tests.simulator.promises.lineage import Lineage
from tests.simulator.promises.overbooking import OverbookingCheck
from tests.simulator.promises.provisioning import ProvisioningCheck
from tests.simulator.promises.reservations.admissions import SchedulerInputs, check_admission
from tests.simulator.promises.reservations.extensions import check_extension
from tests.simulator.promises.restores import RestoreCheck
from tests.simulator.promises.resumes import ResumeCheck
from tests.simulator.promises.seen import Seen
from tests.simulator.promises.starts_and_releases import StartAndReleaseCheck
from tests.simulator.promises.violation import Violation


class PromiseChecker:
    """Passes each event to the checks that it concerns. They raise Violation."""

    def __init__(self, server, options):
        self._server, self._options = server, options
        self.lineage, self._restores = Lineage(), RestoreCheck()
        self.resumes = ResumeCheck(server)
        self._silent, self._duplicates = False, set()
        self.evidence = None  # what `sending` returned for the write that is being stored
        self.writes = 0  # stored changes, without the endless samples of LocalQueue usage
        self.reached = Counter()  # how often each case that is hard to reach was checked
        self._provisioning = ProvisioningCheck(server, self.reached)
        self._chains = ChainCheck(server, self.lineage, self.reached)
        self._starts = StartAndReleaseCheck(server, self.lineage, self._provisioning)
        self.manager_started()

    def manager_started(self):
        self.seen, self.inputs = Seen(), SchedulerInputs(set(), {}, {})
        self._overbooking = OverbookingCheck(self._server, self.seen)
        self._time_limits = time_limits.TimeLimitCheck(self.seen)

    def deciding(self, uid):
        self._time_limits.deciding(uid)
        self._overbooking.deciding(uid)

    def admitting(self, uid, admission):
        protection.check_borrowing(self.seen, uid, admission)
        now, inputs = self._server.now, self.inputs
        self.reached.update(check_admission(self.seen, inputs, uid, admission, self._options, now))

    def extending(self, uid, limit):
        now, inputs = self._server.now, self.inputs
        self.reached.update(check_extension(self.seen, inputs, uid, limit, self._options, now))

    def preempting(self, uid, preemptor_uid):
        self._chains.preempting(uid, preemptor_uid)
        protection.check_victim(self.seen, uid, self._server.now)

    def sending(self, call, calls_in_flight):
        """Check a write as the manager sends it, and return its evidence."""
        if self._silent and not (_is_sample(call) or self._only_rewords_a_wait(call)):
            problem = f"a fresh manager would {call.verb} {call.kind} {call.key}: {call.body}"
            raise Violation(8, problem)
        self._chains.sending(call, self.seen)
        if call.kind == "ClusterQueue":
            self._chains.sending_totals(call, self.seen, self.inputs)
        if call.kind == "Workload" and raw.admission(call.body):
            self._overbooking.sending(call, calls_in_flight)
            self._time_limits.sending(call)
        if call.kind == "Workload" and self._options.get("ready") == "default":
            needless_stops.check_timeout(call, self.seen, self._server.now)
        if call.kind == "Pod" and call.verb == "delete":
            needless_stops.check_deletion(call, self.seen, self.lineage)
        if call.kind == "ProvisioningRequest":
            return self._provisioning.sending_request(call, self.seen)
        if call.kind == "Workload" and call.verb == "create":
            return set(map(raw.uid, self.seen.all("Workload")))
        deletes = call.kind == "Workload" and call.verb == "delete"
        going = deletes and self.seen.get(call.kind, call.key)
        if going:
            self._provisioning.deleting_workload(going, self.seen)
        if going and identity.has_deactivated_duplicate(going, self.seen.all("Workload")):
            self._duplicates.add(raw.uid(going))
        if call.kind == "Workload" and call.subresource:
            self._provisioning.sending_status(call, self.seen)
            self.reached["outgrows its devices"] += device_evictions.check(call, self.seen)
            needless_stops.check_deactivation(call, self.seen, self.lineage)
            needless_stops.check_time_limit(call, self.seen, self._server.now)
        return self._starts.sending(call, self.seen)

    def changed(self, change):
        self.lineage.changed(change)
        self._restores.changed(change)
        self.resumes.changed(change)
        self._chains.changed(change)
        self._provisioning.changed(change, self.evidence)
        if change.kind == "Workload":
            identity.check(change, self._server, self.evidence, self._duplicates)
            time_limits.check_change(change)
        if change.kind == "Job" and change.by == raw.MANAGER and change.old and change.new:
            _check_template_edit(change.old, change.new)
        self._starts.changed(change, self.evidence if change.by == raw.MANAGER else None)
        if not (change.kind == "LocalQueue" and "usage" in self._options):
            self.writes += 1

    def check_at_rest(self):
        self.reached.update(at_rest.check(self._server, self.lineage, self._options))
        self.resumes.check_at_rest()
        requests.check(self._server, self._provisioning, self._options)

    def reservations_at_rest(self):
        """Return, for each ClusterQueue, the Workloads of which one has its reservation."""
        cluster = at_rest.Cluster(self._server, self.lineage, self._options)
        return at_rest.reservations_in(cluster, self._options).candidates

    def expect_silence(self):
        """Treat every later write as a breach of promise 8.

        This is skipped if a Workload has stopped preempting, since a restart lets it try again.
        """
        self._silent = not any(map(has_given_up_preempting, self._server.all("Workload")))

    def allow_writes(self):
        """End `expect_silence`, since something is about to be changed."""
        self._silent = False

    def _only_rewords_a_wait(self, call):
        """Return whether a write changes only the message of a pending Workload.

        A running manager does not evaluate such a Workload each time that others take more quota,
        so a fresh manager may find other numbers.
        """
        stored = self._server.get(call.kind, call.key)
        if call.kind != "Workload" or not stored or raw.admission(stored):
            return False
        after = raw.patched(stored, {"status": call.body.get("status", {})})
        return call.subresource and _without_wording(after) == _without_wording(stored)


def _check_template_edit(old, new):
    """Check a rule of newer Kubernetes releases that the model of the server lacks."""
    if new["spec"]["template"] != old["spec"]["template"] and raw.at(old, "status", "active"):
        raise Violation(7, f"Kubernetes 1.36 refuses this edit of the active {raw.title(old)}")


def _is_sample(call):
    return call.kind == "LocalQueue" and call.body.get("status", {}).keys() == {"fairSharing"}


def _without_wording(workload):
    conditions = {each["type"]: each for each in raw.conditions(workload)}
    wait = conditions.pop("QuotaReserved", {})
    gist = wait.get("status"), wait.get("reason")
    return workload.get("status", {}) | {"conditions": (conditions, gist)}
