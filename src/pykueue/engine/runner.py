"""Runs reconcilers in order of urgency, and sees each of their plans through."""

from collections.abc import Callable
from typing import cast

from pykueue.api.kinds import EVENT, WORKLOAD, AnyKind
from pykueue.api.objects import Key, Obj
from pykueue.api.requests import Event, Outcome, Read, Request, Result, Write
from pykueue.api.times import earliest
from pykueue.api.view import WORKLOADS_BY_CONTROLLER, Plan
from pykueue.engine.agenda import Agenda, Lane, Task
from pykueue.engine.backoff import Backoff
from pykueue.engine.events import EventQueue
from pykueue.engine.flights import Flight, Flights, Place, place_of, scope_of
from pykueue.engine.observer import Observer
from pykueue.engine.pacing import EVENTS, LONG_WAIT, STATUS, Pacing, Turns
from pykueue.engine.refusals import Refusals, undone_message
from pykueue.engine.review import Reviewer
from pykueue.engine.slots import Slots, Urgency
from pykueue.engine.store import Store
from pykueue.engine.workloads import WorkloadReconciler

_MOST_WRITES_OF_A_PLAN = 64
_WEBHOOK_IS_DOWN = "failed calling webhook"  # the API server's words
_URGENT_LANES = (Lane.DECISIONS, Lane.WORKLOADS, Lane.OWNERS, Lane.BACKLOG)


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
        self.agenda = Agenda()
        self.slots: Slots[Task] = Slots()
        self._flights = Flights(store, take_in, self.slots)
        self._events = EventQueue()
        self._pacing = Pacing()
        self._quota_came_back = False
        self._turns, self._lazy_turns = Turns(0.1), Turns(0.5)
        self._current: Task | None = None
        self._in_flight: dict[Task, int] = {}
        self._waiting_for: dict[Place, dict[Task, None]] = {}
        self._confirmed: dict[Task, tuple[Read, ...]] = {}
        self._announced: dict[Task, frozenset[tuple[str, str, str]]] = {}
        self._backoff = Backoff()
        self._backing_off: set[Task] = set()

    def add(self, task: Task) -> None:
        if task[0] is not self._workloads:
            self.agenda.add(task, Lane.OWNERS)
        elif self._workloads.has_decision(task[1]):
            self.agenda.add(task, Lane.DECISIONS)
        else:
            workload = self._store.get(WORKLOAD, cast(Key, task[1]))
            self.agenda.add(
                task, Lane.BACKLOG if workload and workload.is_queued else Lane.WORKLOADS
            )

    def note_returned_quota(self) -> None:
        """Writes that end Workloads are as urgent as admissions, whoever sends them."""
        self._quota_came_back = True

    def is_busy(self, place: Place) -> bool:
        busy = self._flights.is_busy(place)
        if busy and self._current:
            self._waiting_for.setdefault(place, {})[self._current] = None
        return busy

    def has_work(self, now: float) -> bool:
        moment = self.next_wake()
        is_due = moment is not None and moment <= now
        return is_due or any(map(self.agenda.has, _URGENT_LANES)) or self.slots.has_turns()

    def next_wake(self) -> float | None:
        timers = self.agenda.next_wake(), self._flights.next_resend(), self.slots.next_slow()
        return earliest(*timers, *self._lazy_moments())

    def _lazy_moments(self) -> tuple[float | None, float | None]:
        due_at, prompt = self._pacing.due_at, self.slots.prompt
        urgent = prompt[Urgency.URGENT]
        return (
            due_at(STATUS, self.agenda.lazy_since(), prompt[Urgency.LAZY], urgent),
            due_at(EVENTS, self._events.waiting_since(), prompt[Urgency.EVENT], urgent),
        )

    def begin_round(self, now: float, room: int) -> list[Request]:
        """Resends, and one turn for whatever more urgent work has long kept waiting."""
        if self._quota_came_back:
            self._quota_came_back = False
            self._pacing.put_off_lull(now)
        self.slots.pass_time(now)
        for task in (*self.agenda.take_due(now), *self.slots.take_turns()):
            self.add(task)
        requests = self._flights.take_resends(now, room)
        if len(requests) < room and self._turns.take(now):
            for lane in _URGENT_LANES[1:]:
                requests += self._run(self.agenda.pop(lane), now) if self.agenda.has(lane) else ()
        if len(requests) < room and self._lazy_turns.take(now):
            requests += self._lazy_step(now) or ()
        return requests

    def step(self, now: float) -> list[Request] | None:
        """The requests of the most urgent task, or None if nothing is due."""
        for lane in _URGENT_LANES:
            if self.agenda.has(lane):
                return self._run(self.agenda.pop(lane), now)
        return self._lazy_step(now)

    def _lazy_step(self, now: float) -> list[Request] | None:
        status_at, events_at = self._lazy_moments()
        if status_at is not None and status_at <= now:
            return self._run(self.agenda.pop_lazy(now - LONG_WAIT), now, may_be_lazy=True)
        if events_at is not None and events_at <= now:
            return self._post(self._events.pop(), now)
        return None

    def _post(self, event: Write, now: float) -> list[Request]:
        if self.slots.is_full(scope_of(event)):
            self._events.set_aside(event)
            return []
        self.slots.take(event.key, scope_of(event), Urgency.EVENT, now)
        return [event]

    def _run(self, task: Task, now: float, may_be_lazy: bool = False) -> list[Request]:
        if task in self._in_flight:
            self._backing_off.discard(task)  # a change, or the end of the backoff, must not be lost
            return []  # it is added again when its requests have settled
        self._current = task
        try:
            plan = task[0].reconcile(task[1], self._store, now)
            self.agenda.wake(task, plan.wake_at)
            self._announce(task, plan.events, now)
            if plan.writes and plan.lazy and not may_be_lazy:
                lane = Lane.REASONS if task[0] is self._workloads else Lane.FIGURES
                self.agenda.add(task, lane, now)
                return []
            return self._launch(task, plan, now)
        except Exception as error:
            self._observer.failed(task[1], error)
            self._back_off(task, now)
            return []
        finally:
            self._current = None

    def _launch(self, task: Task, plan: Plan, now: float) -> list[Request]:
        confirmed = self._confirmed.pop(task, ())
        requests: list[Request] = []
        if plan.writes and not self._has_slot(task, plan.writes[0]):
            return []
        if plan.writes and plan.confirm and plan.confirm != confirmed:
            self._confirmed[task] = plan.confirm
            requests = [self._flights.launch(task, read, plan.lazy, now) for read in plan.confirm]
        else:
            writes = plan.writes[:_MOST_WRITES_OF_A_PLAN]
            for write in [each for each in writes if self._is_valid(task, each, now)]:
                if not self.is_busy(place_of(write)) and self._has_slot(task, write):
                    requests.append(self._flights.launch(task, write, plan.lazy, now))
        if requests:
            self._in_flight[task] = len(requests)
        return requests

    def _has_slot(self, task: Task, write: Write) -> bool:
        if full := self.slots.is_full(scope_of(write)):
            self.slots.wait(scope_of(write), task)
        return not full

    def _is_valid(self, task: Task, write: Write, now: float) -> bool:
        if undone := self._refusals.undone(task, write):
            # Each try may still change the object, which would run the task again at once.
            retry_at = self._backoff.retry_at(task)
            if retry_at is None:
                self._refuse(task, write, undone_message(undone), now)
                return False
            if now < retry_at:
                self.agenda.wake(task, retry_at)
                return False
        if faults := self._reviewer.own_faults(write):
            self._refuse(task, write, "; ".join(map(str, faults)), now)
        return not faults

    def _announce(self, task: Task, events: tuple[Event, ...], now: float) -> None:
        before = self._announced.pop(task, frozenset())
        for event in events:
            if _identity(event) not in before:
                self._events.add(event, now)
        if events:
            self._announced[task] = frozenset(map(_identity, events))

    def settle(self, request: Request, result: Result, now: float) -> None:
        if request.kind is EVENT and isinstance(request, Write):
            self.slots.free(request.key)
            self._events.take_up(request.key[0])
            if result.outcome is Outcome.UNKNOWN:
                self._events.retry(request, now)
        elif flight := self._flights.settle(request, result, now):
            self._land(flight, now)

    def _land(self, flight: Flight, now: float) -> None:
        task, request, result = flight.task, flight.original, flight.result
        if not (flight.lazy or flight.was_slow):
            self._pacing.note_urgent_answer(flight.launched_at, now)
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

    def _after_write(self, flight: Flight, write: Write, now: float) -> None:
        task, place, done = flight.task, place_of(write), flight.result.outcome is Outcome.DONE
        for waiting in self._waiting_for.pop(place, ()):
            self.add(waiting)
        unchanged, stored = self._flights.basis_of(place) == flight.basis, flight.result.body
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

    def _refuse(self, task: Task, request: Request, message: str, now: float) -> None:
        self._observer.refused(request, message)
        if isinstance(request, Write):
            for event in self._refusals.events(task, request, message, now):
                self._events.add(event, now)
            if _WEBHOOK_IS_DOWN in message and (record := self._store.get(*place_of(request))):
                self._store.note_unreachable(request.kind, request.key, now)
                for workload in self._store.find(WORKLOADS_BY_CONTROLLER, record.meta.uid):
                    self.add((self._workloads, workload.meta.key))
        self._back_off(task, now)

    def _back_off(self, task: Task, now: float) -> None:
        """A change to the task's objects still runs it at once, since that may be the cure."""
        retry_at = self._backoff.failed(task, now)
        self.agenda.wake(task, retry_at)
        if task in self._in_flight:
            self._backing_off.add(task)
        if task[0] is self._workloads:
            self._workloads.failed(cast(Key, task[1]), self._store, retry_at)


def _identity(event: Event) -> tuple[str, str, str]:
    return event.about.uid, event.reason, event.message
