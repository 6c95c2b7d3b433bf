"""The real engine, with simulated watches and a simulated network around it.

This module stands in for `pykueue.manager`, and is the only one in the simulator that imports
pykueue. It drives the engine through the same calls as the real manager, but leaves the timing of
each call to the steps of a history.

Watches. The server keeps every event of every kind. A cursor for each kind says how many the engine
has been shown, so each watch can lag on its own, and a relist skips events.

Requests. Each is an `Exchange`, which goes through three stages with any delay between them:

1. `advance` asks the engine for requests, and shows each write to the promise checker.
2. `serve` takes a request to the server, unless a `sabotage` step has given it another fate.
3. `answer` gives the result to the engine.

Turns. Some calls of the engine stop at their yield points, and a recent webhook request is reviewed
again at each stop. That must change nothing, so the stops come from a random stream of their own.

Everything that the engine is shown is also shown to the checker's `Seen`, because several promises
are stated in terms of what the manager had seen.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from functools import partial
from random import Random

import orjson

from pykueue.api.settings import (
    AdmissionFairSharingSettings,
    CounterSource,
    DeviceMapping,
    PodsReadySettings,
    Settings,
)
from pykueue.core.decisions import Evict
from pykueue.core.observer import Observer
from pykueue.core.requests import Outcome, Read, Result
from pykueue.core.turns import Resumable
from pykueue.core.view import Unwatched
from pykueue.engine.engine import Engine
from pykueue.engine.review import reads_scheduler
from pykueue.explain import answer_why
from pykueue.explain.top.overview import quota_rows, topology_rows
from pykueue.integrations.contract import UserInfo
from pykueue.scheduling.failure import SchedulerFailure
from tests.simulator import devices, raw
from tests.simulator.cluster.server import Call, Rejection, patch
from tests.simulator.cluster.webhooks import is_reviewed
from tests.simulator.promises.violation import Violation

_FRAMEWORKS = (
    "batch/job",
    "kubeflow.org/pytorchjob",
    "jobset.x-k8s.io/jobset",
    "pod",
    "deployment",
    "statefulset",
    "leaderworkerset.x-k8s.io/leaderworkerset",
)
_FAIR_STRATEGIES = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")
_COUNTER = CounterSource(devices.COUNTER, devices.DRIVER, f"device.driver == '{devices.DRIVER}'")
_DEVICE_MAPPINGS = dict.fromkeys(devices.WHOLE, (DeviceMapping(raw.GPU),))
_DEVICE_MAPPINGS[devices.PARTITIONS] = (DeviceMapping(raw.GPU, (_COUNTER,)),)
_OUTCOMES = {404: Outcome.NOT_FOUND, 409: Outcome.CONFLICT}
_UNKNOWN = Result(Outcome.UNKNOWN, message="timed out")
_EXPIRED = Result(Outcome.UNKNOWN, message="did not complete in time", may_commit_for=2)
_SERVER_TIMEOUT = 35  # after this long, a write that got no answer can no longer commit
_CLUSTER_ADMIN = UserInfo("admin", ("system:masters",))


def settings_for(options):
    """Return the engine's Settings for the options of a trace's `settings` line."""
    pods_ready = PodsReadySettings(
        timeout=60,
        recovery_timeout=60,
        block_admission=options.get("ready") == "block",
        backoff_limit=1,
        backoff_base=10,
        timeout_is_default=options.get("ready") == "default",
        recovery_timeout_is_default=options.get("ready") == "default",
    )
    return Settings(
        frameworks=_FRAMEWORKS,
        pods_ready=pods_ready if "ready" in options else None,
        fair_sharing=_FAIR_STRATEGIES if "fair" in options else (),
        admission_fair_sharing=AdmissionFairSharingSettings(600, 300)
        if "usage" in options
        else None,
        device_mappings=_DEVICE_MAPPINGS if "devices" in options else {},
        retain_finished=options.get("retain"),
        retain_deactivated=options.get("retain"),
        disabled_gates=frozenset(options.get("without", "").split(",")),
    )


class _Bug(Exception):
    """The exception that a `bug` step makes the scheduler raise."""


class _Strict(Observer):
    """Turns every exception in the engine, other than an injected one, into a violation."""

    def failed(self, key, error):
        if isinstance(error.__cause__ or error, _Bug):
            return
        if isinstance(error, Violation):
            raise error
        raise Violation(7, f"the engine raised {error!r} over {key}") from error

    def refused(self, request, message):
        """Ignore a refusal. `Manager._commit` catches those that a step did not inject."""


@dataclass(slots=True, eq=False)
class Exchange:
    """One request, from when it is sent until it is answered."""

    request: object
    kind: str
    call: Call | None  # None for a read
    sent_at: float
    known_uid: str | None = None  # of the object of that name, as the manager had seen it
    result: Result | None = None
    lands_within: float = _SERVER_TIMEOUT
    evidence: object = None  # what the checkers noted when it was sent


class Manager:
    """A manager that can be restarted, and whose watches and requests steps control."""

    def __init__(self, server, promises, options):
        self._server, self._promises = server, promises
        self._settings, self._room = settings_for(options), options.get("room", 16)
        self.sabotage = defaultdict(deque)  # by kind: what becomes of the next requests
        self.bugs = deque()  # where the scheduler raises next
        self.narrate = lambda text: None
        self.cursors = Counter()  # by kind: the events delivered
        self.stop_rate = 0.2  # the share of calls that may stop, and of their yield points that do
        self.reviews_between_turns = 0
        self._stops, self._recent_reviews = Random(0), deque(maxlen=20)
        self.start()

    def start(self, standby=False):
        """Start a new engine as the leader, and drop the old engine's requests.

        A fresh process lists every kind. A standby knows only what the watches have delivered so
        far, and lists only the Workloads when it becomes the leader.
        """
        self.engine = engine = Engine(self._settings, _Strict(), shows_pods=lambda _: True)
        self._kinds = {kind.name: kind for kind in engine.kinds}
        self.exchanges, self.late_writes, self._writes = [], [], {}
        self._promises.manager_started()
        add_decision = engine.workloads.add_decision

        def note_decision(decision):
            self._promises.deciding(decision.workload.meta.uid)
            add_decision(decision)

        engine.workloads.add_decision = note_decision
        # The limit is low, so that the few objects of a history can reach it.
        engine.request_limits.max_per_slow_scope = 2
        self._report_admissions(engine.scheduler, engine.scheduler_sync)
        self._inject_bugs(engine.scheduler)
        for kind in self._kinds:
            self.relist(kind, self.cursors[kind] if standby and kind != "Workload" else None)
        engine.start_leading()

    def _report_admissions(self, scheduler, sync):
        """Show the checker each admission, with the scheduler's inputs that are in no object."""
        inputs = self._promises.inputs
        put_workload, cycle, confirm = scheduler.put_workload, sync.cycle, sync.confirm

        def noting_put(workload, demand, blocked=False):
            uid = workload.meta.uid
            inputs.set_aside.add(uid) if blocked else inputs.set_aside.discard(uid)
            inputs.excess[uid] = {
                (flavor, resource): amount if resource == "cpu" else amount * 1000
                for (flavor, resource), amount in workload.excess.items()
            }
            put_workload(workload, demand, blocked)

        def noting_cycle(now):
            decisions = cycle(now)
            for decision in decisions:
                uid = decision.workload.meta.uid
                admission = None if isinstance(decision, Evict) else decision.admission.to_obj()
                # After an exception, the scheduler goes on without some of the objects.
                if admission and not sync.quarantined:
                    self._promises.admitting(uid, admission)
                elif isinstance(decision, Evict) and decision.preemption and not sync.quarantined:
                    self._promises.preempting(uid, decision.preemption.preemptor.meta.uid)
                inputs.assumed[uid] = admission
            return decisions

        def noting_confirm(uid):
            inputs.assumed.pop(uid, None)
            confirm(uid)

        set_extension, extended = sync.set_extension, {}

        def noting_extension(workload, limit):
            uid = workload.meta.uid
            if limit and limit != extended.get(uid) and not sync.quarantined:
                self._promises.extending(uid, limit)
            extended[uid] = limit
            set_extension(workload, limit)

        sync.set_extension = noting_extension
        scheduler.put_workload, sync.cycle, sync.confirm = noting_put, noting_cycle, noting_confirm

    def _inject_bugs(self, scheduler):
        """Make the scheduler raise where `bugs` says, after it has changed its totals."""
        cycle, put_workload, observe = scheduler.cycle, scheduler.put_workload, scheduler.observe

        def is_next(place):
            return self.bugs and self.bugs[0] == place and self.bugs.popleft()

        def failing_cycle(now):
            decisions = cycle(now)
            if decisions and is_next("cycle"):
                raise _Bug
            if decisions and is_next("judging"):
                key = decisions[0].workload.meta.key
                raise SchedulerFailure(self._kinds["Workload"], key) from _Bug()
            return decisions

        def failing_put(*arguments):
            put_workload(*arguments)
            if is_next("intake"):
                raise _Bug

        def failing_observe(kind, *records):
            observe(kind, *records)
            if kind.name in ("Node", "Pod") and is_next("nodes"):
                raise _Bug

        scheduler.cycle, scheduler.put_workload = failing_cycle, failing_put
        scheduler.observe = failing_observe

    def _in_turns(self, call, *arguments):
        """Make a call of the engine, perhaps with stops at which a webhook is served."""

        def stops():
            return self._stops.random() < self.stop_rate

        if not (self._recent_reviews and stops()):
            return call(*arguments)
        resumable = Resumable(partial(call, *arguments))
        while not resumable.run_turn(stops):
            subject, user = self._stops.choice(self._recent_reviews)
            fetched = {}
            while type(response := self.engine.review(*subject, fetched, user)) is Read:
                fetched[response] = self._server.get(response.kind.name, _key(response))
            self.reviews_between_turns += 1
        return resumable.result

    def answers(self, now):
        """Return what `why` says of each Workload, and the rows of `top` and `top --topology`."""
        sources, kind = self.engine.explain_sources, self._kinds["Workload"]
        answers = {
            raw.qualified(*key): answer_why(sources, kind, key, now, lambda _: True)
            for key in [each.meta.key for each in self.engine.store.all(kind)]
        }
        return answers, list(quota_rows(sources)), list(topology_rows(sources))

    def remedies(self, kinds, now):
        """Return each remedy that `why` offers for these kinds, with the key of its Workload."""
        sources = self.engine.explain_sources
        answers = (
            (key, answer_why(sources, kind, key, now, lambda _: True))
            for kind in map(self._kinds.get, kinds)
            for key in sorted(each.meta.key for each in self.engine.store.all(kind))
        )
        return [
            (raw.qualified(namespace, answer.workload), remedy.to_obj())
            for (namespace, _), answer in answers
            for remedy in answer.remedies
            if answer.workload
        ]

    # Watches

    def relist(self, kind, position=None):
        """List a kind as it is now, or as it was after `position` events.

        The engine never sees the events between its cursor and that point.
        """
        events = self._server.events[kind]
        if position is None:
            objects, version = list(self._server.all(kind)), self._server.version
        else:
            last = {raw.key(obj): (obj, gone) for obj, gone in events[:position]}
            objects = [obj for obj, gone in last.values() if not gone]
            version = raw.version(events[position - 1][0]) if position else 0
        self.cursors[kind] = len(events) if position is None else position
        if kind in self._kinds:
            for obj in objects:
                self._show(obj)
            self._promises.seen.listed(kind, objects, version)
            uids = list(map(raw.uid, objects))
            self._in_turns(self.engine.listed, self._kinds[kind], uids, version or 1)
            cause = Unwatched.NO_CRD if kind in self._server.unserved else None
            self.engine.set_unwatched(self._kinds[kind], cause)

    def deliver(self, kind, most=None):
        """Show the engine the next `most` events of a kind, or all that it has not seen."""
        start = self.cursors[kind]
        events = self._server.events[kind][start : most and start + most]
        self.cursors[kind] += len(events)
        if kind in self._kinds:
            for obj, gone in events:
                self._show(obj, gone)

    def _show(self, obj, gone=False):
        self._promises.seen.show(obj, gone)
        self._in_turns(self.engine.observe, self._kinds[obj["kind"]], obj, gone)

    # Requests

    def advance(self, room=None, may_schedule=True):
        """Let the engine work until `room` requests are in flight. Return whether it had work."""
        now = self._server.now
        room = (room or self._room) - len(self.exchanges)
        has_work = partial(self.engine.has_work, may_schedule=may_schedule)
        advance = partial(self.engine.advance, may_schedule=may_schedule)
        if room <= 0 or not self._in_turns(has_work, now):
            return False
        for request in self._in_turns(advance, now, room):
            kind = request.kind.name
            if kind == "Event":
                lost = self.sabotage[kind] and self.sabotage[kind].popleft()
                self.engine.handle_result(request, _UNKNOWN if lost else Result(Outcome.DONE), now)
                continue
            exchange = Exchange(request, kind, None, now)
            known = self._promises.seen.get(kind, _key(request))
            exchange.known_uid = known and raw.uid(known)
            if not isinstance(request, Read):
                exchange.call, exchange.evidence = self._sending(request)
                self._writes[id(request.body)] = exchange
            self.exchanges.append(exchange)
        return True

    def _sending(self, write):
        """Return a write's call, and what the checker noted about it.

        A write that is sent again is not checked again, since the engine made no new decision.
        """
        if (earlier := self._writes.get(id(write.body))) is not None:
            return earlier.call, earlier.evidence
        body = orjson.loads(orjson.dumps(write.body))
        call = Call(
            write.verb, write.kind.name, _key(write), body, write.subresource, write.field_manager
        )
        return call, self._promises.sending(call, self._calls_in_flight)

    def _calls_in_flight(self):
        waiting = (*self.exchanges, *filter(self._may_land, self.late_writes))
        return [each.call for each in waiting if each.call and each.result is None]

    def serve(self, exchange):
        """Take a request to the API server, or give it the next fate that is set for its kind."""
        plans = self.sabotage.get(exchange.kind)
        fate = plans.popleft() if plans else None
        if fate:
            self.narrate(f"{fate}: a request about {exchange.kind} {_key(exchange.request)}")
        if fate == "conflict" and (obj := self._server.get(exchange.kind, _key(exchange.request))):
            touch = {"metadata": {"annotations": {"touched": str(self._server.version)}}}
            self._server.send(patch(obj, touch), raw.USER)
        if fate == "expired":  # the API server has worked on it for all the time that it may
            self._server.now += _SERVER_TIMEOUT
        if fate in ("late", "expired") and exchange.call:
            late = Exchange(exchange.request, exchange.kind, exchange.call, self._server.now)
            late.evidence = exchange.evidence
            late.lands_within = _SERVER_TIMEOUT if fate == "late" else _EXPIRED.may_commit_for
            self.late_writes.append(late)
        if fate in ("lost", "late"):
            exchange.result = _UNKNOWN
        elif fate == "expired":
            exchange.result = _EXPIRED
        elif fate == "refused":
            exchange.result = Result(Outcome.REFUSED, message="forbidden")
        else:
            result = self._commit(exchange) if exchange.call else self._read(exchange.request)
            exchange.result = _UNKNOWN if fate == "timeout" else result
        if fate == "crash":
            self.start()

    def land_late_writes(self):
        """Store the writes that timed out, unless the server's own timeout has passed."""
        late_writes, self.late_writes = self.late_writes, []
        for each in filter(self._may_land, late_writes):
            self._commit(each)

    def _may_land(self, late_write):
        return self._server.now < late_write.sent_at + late_write.lands_within

    def answer(self, exchange):
        """Give the result of a served request to the engine."""
        self.exchanges.remove(exchange)
        self._promises.seen.answered(exchange, _key(exchange.request))
        now = self._server.now
        self._in_turns(self.engine.handle_result, exchange.request, exchange.result, now)

    def _commit(self, exchange):
        self._promises.evidence = exchange.evidence
        try:
            return Result(Outcome.DONE, self._server.send(exchange.call, raw.MANAGER))
        except Rejection as rejection:
            if rejection.code not in _OUTCOMES:
                call = exchange.call
                problem = f"the API server refuses to {call.verb} {call.kind} {call.key}"
                raise Violation(7, f"{problem}: {rejection}") from None
            return Result(_OUTCOMES[rejection.code], message=str(rejection))

    def _read(self, read):
        if read.name:
            obj = self._server.get(read.kind.name, _key(read))
            return Result(Outcome.DONE, obj) if obj else Result(Outcome.NOT_FOUND)
        found = [obj for obj in self._server.all(read.kind.name) if _selects(read, obj)]
        meta = {"resourceVersion": str(self._server.version)}
        return Result(Outcome.DONE, {"metadata": meta, "items": found})

    # Webhooks

    def review(self, obj, old, by, subresource):
        """Pass an object through the engine's webhooks. Return it, or raise Rejection."""
        kind, group = obj["kind"], obj["apiVersion"].rpartition("/")[0]
        user = _CLUSTER_ADMIN if by == raw.AUTOSCALER else UserInfo(by)
        for mutating in (True, False):
            if not is_reviewed(obj, old, subresource, mutating):
                continue
            subject, fetched = (kind, group, obj, old, mutating), {}
            if not reads_scheduler(*subject):
                self._recent_reviews.append((subject, user))
            while type(response := self.engine.review(*subject, fetched, user)) is Read:
                if found := self._server.get(response.kind.name, _key(response)):
                    self._show(found)
                fetched[response] = None
            if response.faults:
                raise Rejection(403, "; ".join(map(str, response.faults)))
            obj = response.obj
        return obj


def _key(request):
    is_read = isinstance(request, Read)
    return raw.qualified(*((request.namespace, request.name) if is_read else request.key))


def _selects(read, obj):
    if read.namespace and read.namespace != raw.namespace(obj):
        return False
    selector = read.selector
    if " in (" in selector:
        key, values = selector.removesuffix(")").split(" in (")
        return raw.label(obj, key) in values.split(",")
    terms = (term.split("=") for term in selector.split(",") if term)
    return all(raw.label(obj, key) == value for key, value in terms)
