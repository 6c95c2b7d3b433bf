"""Runs reconcilers in order of urgency, and sees each of their plans through."""

from collections.abc import Callable
from typing import cast

from pykueue.api.kinds import EVENT, WORKLOAD, AnyKind
from pykueue.api.objects import Key, Obj
from pykueue.api.times import earliest
from pykueue.controllers.workloads import WorkloadReconciler
from pykueue.core.observer import Observer
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Outcome, Read, Request, Result, Write
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, ObjectId
from pykueue.engine.backoff import Backoff
from pykueue.engine.deferred_writes import EVENTS, STATUS, USUAL_DELAY, DeferredWrites, Throttle
from pykueue.engine.events import EventQueue
from pykueue.engine.in_flight import InFlight, TrackedRequest, object_id_of, scope_of
from pykueue.engine.refusals import Refusals, undone_message
from pykueue.engine.request_limits import RequestClass, RequestLimits
from pykueue.engine.review import Reviewer
from pykueue.engine.store import Store
from pykueue.engine.work_queue import Urgency, WorkItem, WorkQueue

_MAX_WRITES_OF_A_PLAN = 64
_WEBHOOK_IS_DOWN = "failed calling webhook"  # the API server's words
_URGENT_LANES = (Urgency.DECISION, Urgency.WORKLOAD_STEP, Urgency.NORMAL, Urgency.PENDING_WORKLOAD)


class Runner:
    """A task is not run again while any request of its last plan is in flight."""

    def __init__(
        self,
        store: Store,
        take_in: Callable[[AnyKind, Obj], None],
        workloads: WorkloadReconciler,
        reviewer: Reviewer,
        refusals: Refusals,
        observer: Observer,
    ) -> None:
        self._store, self._workloads = store, workloads
        self._reviewer, self._refusals, self._observer = reviewer, refusals, observer
        self.work_queue = WorkQueue()
        self.request_limits: RequestLimits[WorkItem] = RequestLimits()
        self._flights = InFlight(store, take_in, self.request_limits)
        self._events = EventQueue()
        self._pacing = DeferredWrites()
        self._quota_came_back = False
        self._turns, self._lazy_turns = Throttle(0.1), Throttle(0.5)
        self._current: WorkItem | None = None
        self._in_flight: dict[WorkItem, int] = {}
        self._waiting_for: dict[ObjectId, dict[WorkItem, None]] = {}
        self._confirmed: dict[WorkItem, tuple[Read, ...]] = {}
        self._announced: dict[WorkItem, frozenset[tuple[str, str, str]]] = {}
        self._backoff = Backoff()
        self._backing_off: set[WorkItem] = set()

    def add(self, task: WorkItem) -> None:
        if task[0] is not self._workloads:
            self.work_queue.add(task, Urgency.NORMAL)
        elif self._workloads.has_decision(task[1]):
            self.work_queue.add(task, Urgency.DECISION)
        else:
            workload = self._store.get(WORKLOAD, cast(Key, task[1]))
            self.work_queue.add(
                task,
                Urgency.PENDING_WORKLOAD
                if workload and workload.is_queued
                else Urgency.WORKLOAD_STEP,
            )

    def note_returned_quota(self) -> None:
        """Writes that end Workloads are as urgent as admissions, whoever sends them."""
        self._quota_came_back = True

    def has_write_in_flight(self, place: ObjectId) -> bool:
        busy = self._flights.has_write(place)
        if busy and self._current:
            self._waiting_for.setdefault(place, {})[self._current] = None
        return busy

    def has_work(self, now: float) -> bool:
        moment = self.next_wake()
        is_due = moment is not None and moment <= now
        return (
            is_due
            or any(map(self.work_queue.has, _URGENT_LANES))
            or self.request_limits.has_ready_waiters()
        )

    def next_wake(self) -> float | None:
        timers = (
            self.work_queue.next_wake(),
            self._flights.next_resend(),
            self.request_limits.next_slow(),
        )
        return earliest(*timers, *self._lazy_moments())

    def _lazy_moments(self) -> tuple[float | None, float | None]:
        due_at, prompt = self._pacing.due_at, self.request_limits.prompt
        urgent = prompt[RequestClass.URGENT]
        return (
            due_at(STATUS, self.work_queue.deferred_since(), prompt[RequestClass.DEFERRED], urgent),
            due_at(EVENTS, self._events.waiting_since(), prompt[RequestClass.EVENT], urgent),
        )

    def begin_round(self, now: float, room: int) -> list[Request]:
        """Resends, and one turn for whatever more urgent work has long kept waiting."""
        if self._quota_came_back:
            self._quota_came_back = False
            self._pacing.note_activity(now)
        self.request_limits.pass_time(now)
        for task in (*self.work_queue.take_due(now), *self.request_limits.take_ready_waiters()):
            self.add(task)
        requests = self._flights.take_resends(now, room)
        if len(requests) < room and self._turns.take(now):
            for lane in _URGENT_LANES[1:]:
                requests += (
                    self._run(self.work_queue.pop(lane), now) if self.work_queue.has(lane) else ()
                )
        if len(requests) < room and self._lazy_turns.take(now):
            requests += self._lazy_step(now) or ()
        return requests

    def step(self, now: float) -> list[Request] | None:
        """The requests of the most urgent task, or None if nothing is due."""
        for lane in _URGENT_LANES:
            if self.work_queue.has(lane):
                return self._run(self.work_queue.pop(lane), now)
        return self._lazy_step(now)

    def _lazy_step(self, now: float) -> list[Request] | None:
        status_at, events_at = self._lazy_moments()
        if status_at is not None and status_at <= now:
            return self._run(self.work_queue.pop_deferred(now - USUAL_DELAY), now, may_be_lazy=True)
        if events_at is not None and events_at <= now:
            return self._post(self._events.pop(), now)
        return None

    def _post(self, event: Write, now: float) -> list[Request]:
        if self.request_limits.is_full(scope_of(event)):
            self._events.set_aside(event)
            return []
        self.request_limits.add(event.key, scope_of(event), RequestClass.EVENT, now)
        return [event]

    def _run(self, task: WorkItem, now: float, may_be_lazy: bool = False) -> list[Request]:
        if task in self._in_flight:
            self._backing_off.discard(task)  # a change, or the end of the backoff, must not be lost
            return []  # it is added again when its requests have settled
        self._current = task
        try:
            plan = task[0].reconcile(task[1], self._store, now)
            self.work_queue.set_timer(task, plan.wake_at)
            self._announce(task, plan.events, now)
            if plan.writes and plan.deferrable and not may_be_lazy:
                lane = (
                    Urgency.PENDING_REASON if task[0] is self._workloads else Urgency.QUEUE_STATUS
                )
                self.work_queue.add(task, lane, now)
                return []
            return self._start_requests(task, plan, now)
        except Exception as error:
            self._observer.failed(task[1], error)
            self._back_off(task, now)
            return []
        finally:
            self._current = None

    def _start_requests(self, task: WorkItem, plan: Plan, now: float) -> list[Request]:
        confirmed = self._confirmed.pop(task, ())
        requests: list[Request] = []
        if plan.writes and not self._has_slot(task, plan.writes[0]):
            return []
        if plan.writes and plan.read_first and plan.read_first != confirmed:
            self._confirmed[task] = plan.read_first
            requests = [
                self._flights.start(task, read, plan.deferrable, now) for read in plan.read_first
            ]
        else:
            writes = plan.writes[:_MAX_WRITES_OF_A_PLAN]
            for write in [each for each in writes if self._is_valid(task, each, now)]:
                if not self.has_write_in_flight(object_id_of(write)) and self._has_slot(
                    task, write
                ):
                    requests.append(self._flights.start(task, write, plan.deferrable, now))
        if requests:
            self._in_flight[task] = len(requests)
        return requests

    def _has_slot(self, task: WorkItem, write: Write) -> bool:
        if full := self.request_limits.is_full(scope_of(write)):
            self.request_limits.wait(scope_of(write), task)
        return not full

    def _is_valid(self, task: WorkItem, write: Write, now: float) -> bool:
        if undone := self._refusals.undone(task, write):
            # Each try may still change the object, which would run the task again at once.
            retry_at = self._backoff.retry_at(task)
            if retry_at is None:
                self._refuse(task, write, undone_message(undone), now)
                return False
            if now < retry_at:
                self.work_queue.set_timer(task, retry_at)
                return False
        if faults := self._reviewer.own_faults(write):
            self._refuse(task, write, "; ".join(map(str, faults)), now)
        return not faults

    def _announce(self, task: WorkItem, events: tuple[Event, ...], now: float) -> None:
        before = self._announced.pop(task, frozenset())
        for event in events:
            if _identity(event) not in before:
                self._events.add(event, now)
        if events:
            self._announced[task] = frozenset(map(_identity, events))

    def handle_result(self, request: Request, result: Result, now: float) -> None:
        if request.kind is EVENT and isinstance(request, Write):
            self.request_limits.remove(request.key)
            self._events.take_up(request.key[0])
            if result.outcome is Outcome.UNKNOWN:
                self._events.retry(request, now)
        elif flight := self._flights.handle_result(request, result, now):
            self._land(flight, now)

    def _land(self, flight: TrackedRequest, now: float) -> None:
        task, request, result = flight.item, flight.original, flight.result
        if not (flight.deferrable or flight.was_slow):
            self._pacing.note_urgent_response(flight.started_at, now)
        if isinstance(request, Write):
            self._after_write(flight, request, now)
        elif result.outcome is not Outcome.DONE:
            self._confirmed.pop(task, None)
            self._refuse(task, request, result.message, now)
        self._in_flight[task] -= 1
        if not self._in_flight[task]:
            del self._in_flight[task]
            if task in self._backing_off:
                self._backing_off.remove(task)
            else:
                self.add(task)

    def _after_write(self, flight: TrackedRequest, write: Write, now: float) -> None:
        task, place, done = flight.item, object_id_of(write), flight.result.outcome is Outcome.DONE
        for waiting in self._waiting_for.pop(place, ()):
            self.add(waiting)
        unchanged, stored = (
            self._flights.stored_version(place) == flight.version_at_start,
            flight.result.body,
        )
        undone_again = bool(self._refusals.undone(task, write))
        altered = self._refusals.note_stored(task, write, stored) if stored else []
        if unchanged or (altered and undone_again):
            # The same write would follow at once, and for ever.
            self._refuse(task, write, flight.result.message or undone_message(altered), now)
            return
        for event in write.events if done and not altered else ():
            self._events.add(event, now)
        self._backoff.succeeded(task)
        self._refusals.forget(task)
        if task[0] is self._workloads:
            self._workloads.written(cast(Key, task[1]), done)

    def _refuse(self, task: WorkItem, request: Request, message: str, now: float) -> None:
        self._observer.refused(request, message)
        if isinstance(request, Write):
            for event in self._refusals.events(task, request, message, now):
                self._events.add(event, now)
            if _WEBHOOK_IS_DOWN in message and (record := self._store.get(*object_id_of(request))):
                self._store.note_webhook_down(request.kind, request.key, now)
                for workload in self._store.find(WORKLOADS_BY_CONTROLLER, record.meta.uid):
                    self.add((self._workloads, workload.meta.key))
        self._back_off(task, now)

    def _back_off(self, task: WorkItem, now: float) -> None:
        """A change to the task's objects still runs it at once, since that may be the cure."""
        retry_at = self._backoff.failed(task, now)
        self.work_queue.set_timer(task, retry_at)
        if task in self._in_flight:
            self._backing_off.add(task)
        if task[0] is self._workloads:
            self._workloads.failed(cast(Key, task[1]), self._store, retry_at)


def _identity(event: Event) -> tuple[str, str, str]:
    return event.about.uid, event.reason, event.message
