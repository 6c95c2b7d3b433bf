"""Reconciles keys in order of urgency, and carries out their plans.

A reconciler only returns a `Plan`. All that controllers have in common beyond that is done here,
once: ordering, sending, waiting, retrying and backing off. The unit of work is an item, which is a
controller and one of its keys. One run of an item goes like this:

1. The item is taken from the work queue and reconciled. The plan's timer is set, and its new events
   are queued.
2. If the plan's writes are deferrable, they are discarded, and the item waits until it is due (see
   `deferred_writes.py`). Then it is reconciled afresh.
3. If the plan has writes and `read_first`, only the reads are sent, and their answers go into the
   store. The writes are sent by the next run, provided that its plan names the same reads. A plan
   without writes may have `reads`, which are made in the same way.
4. Otherwise the writes are sent. A write is left out if its object already has one in flight, or if
   a slow webhook has filled its scope (see `request_limits.py`). The item is enqueued again when
   that obstacle is gone. A write that our own validation rejects is not sent, and counts as
   refused.
5. Once all its requests are over (see `in_flight.py`), the item is enqueued again, so that the
   reconciler can take its next step. If one of them failed, that happens after a backoff.

These rules always apply:

- An item is not reconciled while a request of its last plan is in flight. No change is lost by
  that, because of step 5.
- An object has at most one write in flight, whichever items want to write it.
- The store shows whether a write was progress, and its status code does not. If the object has
  changed, even through someone else's edit, the next plan has something new to go on. If it has
  not, the next plan would be the same, so the write counts as refused and the item backs off. It
  also backs off if a webhook keeps undoing part of the write (see `refusals.py`).
- An exception in `reconcile` affects only its own item, which backs off too.

For example, a Workload has been evicted and its pods seem to be gone. Its plan is to release the
quota, with a read of the job's pods first. The read finds a pod that the watch had not yet shown.
So the second run plans no release, and the write is never sent. Had the read found nothing new, the
second run would have returned the same plan, and the write would have gone out.

Kubernetes Events take a shorter path. They belong to no item once they are queued, and nothing
waits for them.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from pykueue.api.kinds import EVENT, AnyKind
from pykueue.api.objects import Obj
from pykueue.api.records.meta import Record
from pykueue.api.times import earliest
from pykueue.core.observer import Observer
from pykueue.core.reconciler import MAX_WRITES_PER_PLAN, Plan, Urgency
from pykueue.core.requests import Event, Outcome, Read, Request, Result, Write
from pykueue.core.turns import yield_point, yielding
from pykueue.core.view import ObjectId
from pykueue.engine.backoff import Backoff
from pykueue.engine.deferred_writes import EVENTS, STATUS, USUAL_DELAY, DeferredWrites, Throttle
from pykueue.engine.events import EventQueue
from pykueue.engine.in_flight import InFlight, TrackedRequest, object_id_of, scope_of
from pykueue.engine.refusals import Refusals, undone_message
from pykueue.engine.request_limits import RequestClass, RequestLimits
from pykueue.engine.review import Reviewer
from pykueue.engine.store import Store
from pykueue.engine.work_queue import WorkItem, WorkQueue

P = ParamSpec("P")
T = TypeVar("T")

_WEBHOOK_IS_DOWN = "failed calling webhook"  # the API server's words
_BELOW_DECISIONS = (Urgency.WORKLOAD_STEP, Urgency.NORMAL, Urgency.PENDING_WORKLOAD)
_NOT_DEFERRED = (Urgency.DECISION, *_BELOW_DECISIONS)


class Runner:
    """Takes items from the work queue, and turns their plans into requests.

    `observe` parses an object and puts it into the store. `webhook_failed` is called with an object
    that could not be written because a webhook is down. Without `informs`, events and deferrable
    writes are dropped.
    """

    def __init__(
        self,
        store: Store,
        observe: Callable[[AnyKind, Obj], None],
        webhook_failed: Callable[[Record], None],
        reviewer: Reviewer,
        refusals: Refusals,
        observer: Observer,
        informs: bool = True,
    ) -> None:
        self._store, self._webhook_failed, self._informs = store, webhook_failed, informs
        self._reviewer, self._refusals, self._observer = reviewer, refusals, observer
        self.work_queue = WorkQueue()
        self.request_limits: RequestLimits[WorkItem] = RequestLimits()
        self._in_flight = InFlight(store, observe, self.request_limits)
        self.writes_in_flight = self._in_flight.being_written
        self._events = EventQueue() if informs else EventQueue(most_waiting=0)
        self._deferred_writes = DeferredWrites()
        self._quota_was_released = False
        # Each urgency below DECISION gets a run every 0.1 s, and deferred work every 0.5 s.
        self._less_urgent_runs, self._deferred_runs = Throttle(0.1), Throttle(0.5)
        self._current: WorkItem | None = None  # the item that is being run
        self._open_requests: dict[WorkItem, int] = {}  # how many each item has in flight
        # The items to enqueue when the write to an object is over. Inner dicts are ordered sets.
        self._waiting_for: dict[ObjectId, dict[WorkItem, None]] = {}
        # The `read_first` that was sent for an item's last plan. It counts for the next run only.
        self._reads_done: dict[WorkItem, tuple[Read, ...]] = {}
        # Most waiting jobs have an entry here, so it has only a hash of each event.
        self._last_events: dict[WorkItem, tuple[int, ...]] = {}
        self._backoff = Backoff()
        # The failed items that still have requests in flight. A timer enqueues them, not `_finish`.
        self._backing_off: set[WorkItem] = set()

    def add(self, item: WorkItem) -> None:
        """Enqueue an item, with the urgency that its controller gives it now."""
        yield_point()  # One change can enqueue every Workload.
        controller, key = item
        self.work_queue.add(item, controller.hooks.urgency(key, self._store))

    def note_released_quota(self) -> None:
        """Count a release of quota as urgent activity, whoever wrote it, as admissions follow."""
        self._quota_was_released = True

    def has_write_in_flight(self, object_id: ObjectId) -> bool:
        """Return whether an object has a write in flight.

        If it has, the item that is being run is enqueued again when that write is over.
        """
        busy = self._in_flight.has_write(object_id)
        if busy and self._current:
            self._waiting_for.setdefault(object_id, {})[self._current] = None
        return busy

    def outside_any_item(self, call: Callable[P, T]) -> Callable[P, T]:
        """Wrap a call that may be made while the run of an item has stopped at a yield point.

        What the call asks of `has_write_in_flight` is then not taken for a question of that item.
        """

        def wrapped(*arguments: P.args, **options: P.kwargs) -> T:
            stopped, self._current = self._current, None
            try:
                return call(*arguments, **options)
            finally:
                self._current = stopped

        return wrapped

    def has_work(self, now: float) -> bool:
        """Return whether an item, a resend, a timer or a deferred write is due now."""
        moment = self.next_wake()
        is_due = moment is not None and moment <= now
        return (
            is_due
            or any(map(self.work_queue.has, _NOT_DEFERRED))
            or self.request_limits.has_ready_waiters()
        )

    def next_wake(self) -> float | None:
        timers = (
            self.work_queue.next_wake(),
            self._in_flight.next_resend(),
            self.request_limits.next_slow(),
        )
        return earliest(*timers, *self._deferred_due_times())

    def _deferred_due_times(self) -> tuple[float | None, float | None]:
        """Return when the next deferred status write is due, and when the next event is."""
        due_at, prompt = self._deferred_writes.due_at, self.request_limits.prompt
        urgent = prompt[RequestClass.URGENT]
        return (
            due_at(STATUS, self.work_queue.deferred_since(), prompt[RequestClass.DEFERRED], urgent),
            due_at(EVENTS, self._events.waiting_since(), prompt[RequestClass.EVENT], urgent),
        )

    def begin_round(self, now: float, room: int) -> list[Request]:
        """Enqueue the items whose wait is over, and return the requests that precede `step`.

        Those are the resends that are due, and the runs that prevent starvation: `step` always
        takes the most urgent item, so a long run of admissions would otherwise stop all else.
        """
        if self._quota_was_released:
            self._quota_was_released = False
            self._deferred_writes.note_activity(now)
        self.request_limits.pass_time(now)
        for item in (*self.work_queue.take_due(now), *self.request_limits.take_ready_waiters()):
            self.add(item)
        requests = self._in_flight.take_resends(now, room)
        if len(requests) < room and self._less_urgent_runs.take(now):
            for urgency in _BELOW_DECISIONS:
                if self.work_queue.has(urgency):
                    requests += self._run(self.work_queue.pop(urgency), now)
        if len(requests) < room and self._deferred_runs.take(now):
            requests += self._deferred_step(now) or ()
        return requests

    def step(self, now: float) -> list[Request] | None:
        """Run the most urgent item or post an event, and return the requests.

        Return None if nothing is due.
        """
        for urgency in _NOT_DEFERRED:
            if self.work_queue.has(urgency):
                return self._run(self.work_queue.pop(urgency), now)
        return self._deferred_step(now)

    def _deferred_step(self, now: float) -> list[Request] | None:
        status_at, events_at = self._deferred_due_times()
        if status_at is not None and status_at <= now:
            item = self.work_queue.pop_deferred(overdue=now - USUAL_DELAY)
            return self._run(item, now, was_deferred=True)
        if events_at is not None and events_at <= now:
            return self._start_event(self._events.pop(), now)
        return None

    def _start_event(self, event: Write, now: float) -> list[Request]:
        if self.request_limits.is_full(scope_of(event)):
            self._events.set_aside(event)
            return []
        self.request_limits.add(event.key, scope_of(event), RequestClass.EVENT, now)
        return [event]

    def _run(self, item: WorkItem, now: float, was_deferred: bool = False) -> list[Request]:
        if item in self._open_requests:
            # Make sure that `_finish` enqueues the item, or this change or timer would be lost.
            self._backing_off.discard(item)
            return []
        self._current = item
        controller, key = item
        try:
            plan = controller.reconciler.reconcile(key, self._store, now)
            self.work_queue.set_timer(item, plan.wake_at)
            self._add_new_events(item, plan.events, now)
            if plan.writes and plan.deferrable and not was_deferred:
                if self._informs:
                    self.work_queue.add(item, controller.hooks.deferred_urgency, now)
                return []
            return self._start_requests(item, plan, now)
        except Exception as error:
            self._observer.failed(key, error)
            self._back_off(item, now)
            return []
        finally:
            self._current = None

    def _start_requests(self, item: WorkItem, plan: Plan, now: float) -> list[Request]:
        """Start the plan's reads if they are still to be made, and otherwise its writes."""
        reads_done = self._reads_done.pop(item, ())
        if plan.writes and not self._has_room(item, plan.writes[0]):
            return []
        reads = plan.read_first if plan.writes else plan.reads
        if reads and reads != reads_done:
            self._reads_done[item], self._open_requests[item] = reads, len(reads)
            return self._in_flight.start_reads(item, reads, plan.deferrable, now)
        requests: list[Request] = []
        writes = plan.writes[:MAX_WRITES_PER_PLAN]
        for write in [each for each in yielding(writes) if self._may_send(item, each, now)]:
            is_free = not self.has_write_in_flight(object_id_of(write))
            if is_free and self._has_room(item, write):
                requests.append(self._in_flight.start_write(item, write, plan.deferrable, now))
        if requests:
            self._open_requests[item] = len(requests)
        return requests

    def _has_room(self, item: WorkItem, write: Write) -> bool:
        """Return whether the write's scope has room. If not, make the item wait for room there."""
        if full := self.request_limits.is_full(scope_of(write)):
            self.request_limits.wait(scope_of(write), item)
        return not full

    def _may_send(self, item: WorkItem, write: Write, now: float) -> bool:
        """Return False for a write that is invalid, or that a webhook has lately undone."""
        if undone := self._refusals.undone(item, write):
            # Each try may still change the object, which would run the item again at once. So here
            # a change does not cut the backoff short.
            retry_at = self._backoff.retry_at(item)
            if retry_at is None:
                self._refuse(item, write, undone_message(undone), now)
                return False
            if now < retry_at:
                self.work_queue.set_timer(item, retry_at)
                return False
        if faults := self._reviewer.own_faults(write):
            self._refuse(item, write, "; ".join(map(str, faults)), now)
        return not faults

    def _add_new_events(self, item: WorkItem, events: tuple[Event, ...], now: float) -> None:
        """Queue those of a plan's events that the item's previous plan did not have."""
        last = self._last_events.pop(item, ())
        if not events:
            return
        before = set(last)
        for event in yielding(events):
            if _identity(event) not in before:
                self._events.add(event, now)
        self._last_events[item] = tuple(map(_identity, events))

    def handle_result(self, request: Request, result: Result, now: float) -> None:
        """Take in the result of one attempt at a request."""
        if request.kind is EVENT and isinstance(request, Write):
            self.request_limits.remove(request.key)
            self._events.resume_namespace(request.key[0])
            if result.outcome is Outcome.UNKNOWN:
                self._events.retry(request, now)
        else:
            for tracked in yielding(self._in_flight.handle_result(request, result, now)):
                self._finish(tracked, now)

    def _finish(self, tracked: TrackedRequest, now: float) -> None:
        """Act on a request that is over. After an item's last request, enqueue the item again."""
        item, request, result = tracked.item, tracked.original, tracked.result
        if not (tracked.deferrable or tracked.was_slow):
            self._deferred_writes.note_urgent_response(tracked.started_at, now)
        if isinstance(request, Write):
            self._after_write(tracked, request, now)
        elif result.outcome is not Outcome.DONE:
            self._reads_done.pop(item, None)
            self._refuse(item, request, result.message, now)
        self._open_requests[item] -= 1
        if not self._open_requests[item]:
            del self._open_requests[item]
            if item in self._backing_off:
                self._backing_off.remove(item)
            else:
                self.add(item)

    def _after_write(self, tracked: TrackedRequest, write: Write, now: float) -> None:
        """Decide whether a finished write was progress or a failure, and tell the item's hooks."""
        item, object_id, result = tracked.item, object_id_of(write), tracked.result
        done = result.outcome is Outcome.DONE
        controller, key = item
        controller.hooks.answered(key, write, result, now)
        for waiting in self._waiting_for.pop(object_id, ()):
            self.add(waiting)
        unchanged = self._in_flight.stored_version(object_id) == tracked.version_at_start
        undone_again = bool(self._refusals.undone(item, write))
        altered = self._refusals.note_stored(item, write, result.body) if result.body else []
        if unchanged or (altered and undone_again):
            # The same write would follow at once, and for ever.
            self._refuse(item, write, result.message or undone_message(altered), now)
            return
        if done and not altered:
            for event in write.events:
                self._events.add(event, now)
        self._backoff.succeeded(item)
        self._refusals.forget(item)
        controller.hooks.written(key, succeeded=done)

    def _refuse(self, item: WorkItem, request: Request, message: str, now: float) -> None:
        """Log a request that had no effect, warn users of it if it is a write, and back off."""
        self._observer.refused(request, message)
        if isinstance(request, Write):
            for event in self._refusals.events(item, request, message, now):
                self._events.add(event, now)
            if _WEBHOOK_IS_DOWN in message and (record := self._store.get(*object_id_of(request))):
                self._store.note_webhook_down(request.kind, request.key, now)
                self._webhook_failed(record)
        self._back_off(item, now)

    def _back_off(self, item: WorkItem, now: float) -> None:
        """Set a timer to retry a failed item, and tell its hooks.

        A change to the item's objects still runs it at once, since the change may be the cure.
        """
        retry_at = self._backoff.failed(item, now)
        self.work_queue.set_timer(item, retry_at)
        if item in self._open_requests:
            self._backing_off.add(item)
        controller, key = item
        controller.hooks.failed(key, self._store, retry_at)


def _identity(event: Event) -> int:
    return hash((event.about.uid, event.reason, event.message))
