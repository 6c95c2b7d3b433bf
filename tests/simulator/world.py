"""A simulated cluster with a manager in it.

The world is a set of actors around one API server. An actor does nothing until a step gives it a
turn, and nothing here is random, so the steps alone decide the order of events. The actors are:

    manager           the engine, which decides and sends requests
    scheduler         the engine's cycles alone, which the manager holds back after a long one
    watch:KIND        delivers the events of one kind to the engine
    requests:KIND     carries the engine's requests about one kind to the server
    answers:KIND      carries the results back
    job-controller    and the other models of `cluster/`, each under its own name

The step `run` gives every actor a turn. `stall` leaves one actor out until `resume`, and `nudge`
lets one actor do one thing. For example, after `stall watch:Pod` pods start and stop while the
engine sees none of it, and each `nudge watch:Pod` shows the engine one more event.

Every history ends with `World.finish`, which stops the faults and checks the final state.
"""

from collections import defaultdict

from tests import builders
from tests.explain.listed_jobs import listed_jobs
from tests.simulator import raw
from tests.simulator.cluster.autoscaler import ClusterAutoscaler
from tests.simulator.cluster.checks import CheckController
from tests.simulator.cluster.garbage import GarbageCollector
from tests.simulator.cluster.jobs import JobController, PyTorchOperator, WorkloadOwner
from tests.simulator.cluster.jobsets import JobSetController
from tests.simulator.cluster.nodes import Kubelet
from tests.simulator.cluster.resource_claims import ResourceClaimController
from tests.simulator.cluster.server import Rejection, Server, create, patch
from tests.simulator.cluster.serving import (
    DeploymentController,
    LeaderWorkerSetController,
    StatefulSetController,
)
from tests.simulator.manager import Manager
from tests.simulator.promises.answers import check_answers
from tests.simulator.promises.checker import PromiseChecker
from tests.simulator.promises.job_list import check_job_list
from tests.simulator.promises.violation import Violation

_CONTROLLERS = (
    JobSetController,
    JobController,
    PyTorchOperator,
    WorkloadOwner,
    DeploymentController,
    LeaderWorkerSetController,
    StatefulSetController,
    CheckController,
    ClusterAutoscaler,
    ResourceClaimController,
    Kubelet,
    GarbageCollector,
)
_SIDECAR = {"name": "sidecar", "image": "proxy:1", "resources": {"requests": {"cpu": "250m"}}}
_ROUND_SECONDS = 0.01
_CALM_SECONDS = 620  # longer than any timeout, time limit or backoff in a history
_MAX_ROUNDS = 1500


class World:
    """The API server, the actors around it, and the checker that observes them."""

    def __init__(self, options):
        self.options = options
        self.server = server = Server()
        if options.get("crd") == "late":
            server.unserved.add("ProvisioningRequest")
        self.stalled = set()
        self.injects_sidecars = False
        self.manifests = {}  # by kind and key
        self.backups = {}  # by piece of work
        self.outage = False  # the webhooks are skipped
        self.announce = self.narrate = lambda news: None
        self.promises = PromiseChecker(server, options)
        self.controllers = {each.name: each(server) for each in _CONTROLLERS}
        self._watchers = defaultdict(list)
        for controller in self.controllers.values():
            for kind in controller.kinds:
                self._watchers[kind].append(controller)
        self._behind = {}  # the kinds with events still to deliver
        server.listeners += [self._notice, self.promises.changed]
        for name in raw.NAMESPACES:
            self.do(create(builders.namespace(name)))
        self.manager = Manager(server, self.promises, options)
        server.webhooks = self._review

    def _notice(self, change):
        self._behind[change.kind] = "watch:" + change.kind
        for controller in self._watchers[change.kind]:
            controller.dirty = True

    def _review(self, obj, old, by, subresource):
        if not self.outage:
            obj = self.manager.review(obj, old, by, subresource)
        if self.injects_sidecars and old is None and obj["kind"] == "Pod":
            containers = [obj["spec"]["containers"][0], _SIDECAR]
            return raw.patched(obj, {"spec": {"containers": containers}})
        return obj

    def do(self, call, by=raw.USER):
        """Send a user's request, and return whether the server accepted it."""
        try:
            self.server.send(call, by)
        except Rejection as rejection:
            self.narrate(f"refused: {rejection}")
            return False
        return True

    def run_round(self):
        """Give one turn to every actor that is not stalled. Return whether any did something."""
        manager, stalled, version = self.manager, self.stalled, self.server.version
        self.server.now += _ROUND_SECONDS
        for kind, actor in list(self._behind.items()):
            if actor not in stalled:
                del self._behind[kind]
                manager.deliver(kind)
        may_schedule = "scheduler" not in stalled
        busy = "manager" not in stalled and manager.advance(may_schedule=may_schedule)
        for exchange in list(manager.exchanges):
            if exchange.result is None and "requests:" + exchange.kind not in stalled:
                manager.serve(exchange)
            if exchange not in manager.exchanges:
                break  # the manager has crashed
            if exchange.result is not None and "answers:" + exchange.kind not in stalled:
                manager.answer(exchange)
                busy = True
        for name, controller in self.controllers.items():
            if (controller.dirty or controller.planned_calls) and name not in stalled:
                controller.act()
                busy |= controller.dirty  # If its calls were out of date, it has to look again.
        return busy or self.server.version != version

    def nudge(self, actor):
        """Let an actor do one thing, even if it is stalled."""
        manager, (role, _, kind) = self.manager, actor.partition(":")
        if role == "watch":
            manager.deliver(kind, 1)
        elif role in ("manager", "scheduler"):
            manager.advance(len(manager.exchanges) + 1)
        elif kind:
            served = role == "answers"
            waiting = [e for e in manager.exchanges if e.kind == kind and served == bool(e.result)]
            for exchange in waiting[-1:]:  # the latest, so that it overtakes the others
                manager.answer(exchange) if served else manager.serve(exchange)
        else:
            self.controllers[actor].act_once()

    def end_faults(self):
        """Resume every actor, and cancel the faults that have not happened yet."""
        self.stalled.clear()
        self.outage = False
        self.manager.sabotage.clear()
        self.manager.bugs.clear()
        self.manager.land_late_writes()
        # Without nodes, pods that never get ready would rightly be evicted again and again.
        if "ready" in self.options:
            ready = {"conditions": [{"type": "Ready", "status": "True"}]}
            for node in list(self.server.all("Node")):
                self.do(patch(node, {"status": ready}, "status"))

    def come_to_rest(self):
        """Run rounds, and skip to the engine's timers, until nothing is written for long."""
        server, quiet_since, written = self.server, self.server.now, self.promises.writes
        for _ in range(_MAX_ROUNDS):
            if self.run_round():
                continue
            if self.promises.writes != written:
                quiet_since, written = server.now, self.promises.writes
            wake = self.manager.engine.next_wake()
            if wake is None or wake > quiet_since + _CALM_SECONDS:
                server.now = max(server.now, quiet_since + _CALM_SECONDS)
                return
            server.now = max(server.now, wake)
        raise Violation(7, "the cluster never comes to rest")

    def finish(self):
        """Stop the faults, check the cluster at rest, and check that a restart changes nothing."""
        self.narrate("faults stop")
        self.end_faults()
        self.come_to_rest()
        self.promises.check_at_rest()
        check_answers(self.server, *self.manager.answers(self.server.now))
        listed = listed_jobs(self.manager.engine, self.server.now)
        check_job_list(self.server.all("Workload"), listed)
        self.narrate("the manager restarts")
        self.promises.expect_silence()
        self.manager.start()
        self.come_to_rest()
