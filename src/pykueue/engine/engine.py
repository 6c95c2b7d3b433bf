"""The whole controller as a state machine: objects and results go in, and requests come out.

The hard bugs of a controller lie in the order of events: a late watch, a lost answer, a restart
between two writes. Tests can choose that order only if the logic does not do its own I/O. So the
engine has no sockets, threads or clock. The manager, the fault simulator and `pykueue plan` all
drive the same engine, in essence like this:

    engine = Engine(settings)
    for kind in engine.kinds:
        for obj in list_objects(kind):
            engine.observe(kind, obj)  # and later, each watch event
        engine.listed(kind, uids, version)
    engine.start_leading()
    while True:
        for request in engine.advance(now(), room=32):
            engine.handle_result(request, send(request), now())  # now, or much later
        if not engine.has_work(now()):
            sleep_until(engine.next_wake())  # or until an event or a result arrives

An engine goes through three stages.

1. Until it leads and every kind is listed, changes only fill the store and the scheduler. That is
   enough for a standby replica to serve webhooks and answer questions.
2. It then enqueues the keys of every object, a slice in each call of `advance`. It also takes out
   of their queues the Workloads whose jobs cannot use quota. Nothing is decided yet.
3. From then on, each change in the store goes first to the scheduler, and then enqueues the keys
   that it affects. `advance` runs scheduling cycles and reconciles keys.

Within `advance`, a cycle runs whenever the scheduler has work and no Workload with a decision is
waiting in the work queue. A cycle therefore goes ahead of other reconciling, apart from the items
that `Runner.begin_round` runs, but not ahead of the last cycle's decisions. It does not wait for
the answers to their writes, as the scheduler has assumed them (`controllers/scheduler_sync.py`).

Apart from Events and resends, the engine keeps no queue of writes. It reconciles only as many keys
as the caller has room for, so each write is based on the latest state.

Any call can be long in a large cluster, and so has yield points (`core/turns.py`). While a call has
stopped at one, the caller may only read the store and use `review`.
"""

from collections import deque
from collections.abc import Callable, Collection

from pykueue.api import names
from pykueue.api.cron_jobs import CRON_JOB
from pykueue.api.kinds import (
    ADMISSION_CHECK,
    CLUSTER_QUEUE,
    COHORT,
    LOCAL_QUEUE,
    WORKLOAD,
    WORKLOAD_PRIORITY_CLASS,
    AnyKind,
)
from pykueue.api.objects import Key, Obj
from pykueue.api.provisioning import PROVISIONING_KINDS
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.times import earliest
from pykueue.controllers.ignored_annotations import IgnoredAnnotationReconciler
from pykueue.controllers.in_use import InUseFinalizerReconciler
from pykueue.controllers.live_pods.enforcement import EnforcementReconciler
from pykueue.controllers.live_pods.violations import ViolationFinder
from pykueue.controllers.priority_values import PriorityValueReconciler
from pykueue.controllers.provisioning.activation import ActivationReconciler
from pykueue.controllers.provisioning.reconciler import ProvisioningReconciler
from pykueue.controllers.queues import QueueReconciler
from pykueue.controllers.scheduler_sync import SchedulerSync, synced_kinds
from pykueue.controllers.unserved_checks import UnservedCheckReconciler
from pykueue.controllers.workloads import WORKLOADS_BY_UID, WorkloadReconciler
from pykueue.core.decisions import Evict, Reserve
from pykueue.core.observer import Observer
from pykueue.core.reconciler import Reconciler, Urgency
from pykueue.core.requests import Request, Result
from pykueue.core.turns import sorted_in_turns, yield_point, yielding
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, ObjectId, Unwatched
from pykueue.engine.disabled_fields import without_disabled_fields
from pykueue.engine.refusals import Refusals
from pykueue.engine.review import Reviewer
from pykueue.engine.runner import Runner
from pykueue.engine.store import Store
from pykueue.engine.work_queue import Controller
from pykueue.explain.job_events import JobEvents
from pykueue.explain.reservation_events import ReservationEvents
from pykueue.explain.sources import ExplainSources
from pykueue.integrations.registry import build_registry
from pykueue.scheduling.scheduler import Scheduler

_STEPS_PER_ROUND = 64
_INITIAL_OBJECTS_PER_ROUND = 250
_BUILT_IN_GROUPS = ("", "apps", "batch", "node.k8s.io", "scheduling.k8s.io", names.GROUP)


class Engine:
    """Wires the store, the scheduler and the reconcilers together. It is not thread-safe.

    `shows_pods` says whether the caller would report a Workload's pods as they start and run, as a
    real cluster does. Only then does an answer make anything of their absence.

    Without `informs` the engine decides the same, but writes nothing that is only for people to
    read: no events, no status of a queue, and no reason why a Workload is pending. That is most of
    its work, and a replay of a job log has no reader for it.
    """

    def __init__(
        self,
        settings: Settings,
        observer: Observer | None = None,
        shows_pods: Callable[[Workload], bool] = lambda _: False,
        *,
        informs: bool = True,
    ) -> None:
        self.settings, self._informs = settings, informs
        self._observer = observer = observer or Observer()
        registry = build_registry(settings)
        self._integrations, self._job_records = registry.integrations, registry.job_records
        self.scheduler = Scheduler(settings)
        simple: list[Reconciler] = [
            ActivationReconciler(),
            IgnoredAnnotationReconciler(),
            InUseFinalizerReconciler(),
            PriorityValueReconciler(),
            UnservedCheckReconciler(),
        ]
        provisioning = ProvisioningReconciler(settings, self._enqueue_workload)
        # The reconcilers that are made further down read no other kinds than these.
        readers = (*registry.integrations, *simple, *registry.reconcilers, provisioning)
        read = (kind for reconciler in readers for kind in reconciler.kinds)
        kinds = dict.fromkeys(
            (*synced_kinds(self.scheduler, settings), WORKLOAD_PRIORITY_CLASS, *read)
        )
        # The kinds that the caller must list and watch.
        self.kinds: Collection[AnyKind] = list(kinds)
        # Admission need not wait for these. Other projects' CRDs need not be installed, and no
        # decision about quota reads a CronJob or what the ProvisioningRequest check needs.
        self.optional_kinds = [
            kind
            for kind in self.kinds
            if kind.group not in _BUILT_IN_GROUPS or kind in (CRON_JOB, *PROVISIONING_KINDS)
        ]
        self.store = store = Store(
            kinds, self._changed, self._has_write_in_flight, observer.failed, self._writes_in_flight
        )

        sync = SchedulerSync(self.scheduler, settings, registry.ownership, store, observer)
        violations = ViolationFinder(registry.ownership, sync, settings, store)
        self.scheduler_sync = sync
        store.is_outgrown = lambda workload: sync.outgrown.reason_to_evict(workload) is not None
        self.workloads = WorkloadReconciler(
            sync, registry.integrations, violations, provisioning, settings, observer
        )
        self.explain_sources = ExplainSources(
            settings, self.kinds, store, self.scheduler, sync, self.workloads, shows_pods
        )

        self._workload_controller = Controller(self.workloads, hooks=self.workloads)
        self._queue_controller = Controller(QueueReconciler(self.scheduler, sync))
        self._enforcement_controller = Controller(
            EnforcementReconciler(registry.ownership, sync.live_pods, violations)
        )
        # A change enqueues keys in this order, which decides among keys of equal urgency.
        controllers = [
            self._workload_controller,
            *([self._queue_controller] if informs else []),
            *(
                Controller(integration, affected_workloads=integration.affected_workloads)
                for integration in registry.integrations
            ),
            Controller(provisioning, provisioning, affected_workloads=provisioning.workloads_of),
            *map(Controller, simple),
            Controller(JobEvents(self.explain_sources)),
            Controller(ReservationEvents(self.explain_sources)),
            *map(Controller, registry.reconcilers),
            self._enforcement_controller,
        ]
        self._controllers_by_kind = {
            kind: [each for each in controllers if kind in each.reconciler.kinds] for kind in kinds
        }

        reviewer = Reviewer(registry.integrations, sync, settings, store)
        self.reviewed_kinds = reviewer.kinds
        # The kinds that `why` can be asked about.
        self.explained_kinds = [k for k in (WORKLOAD, *reviewer.kinds, CRON_JOB) if k in kinds]
        self._runner = Runner(
            store,
            observe=self.observe,
            webhook_failed=self._enqueue_workloads_of,
            reviewer=reviewer,
            refusals=Refusals(store, {(kind.group, kind.name): kind for kind in kinds}),
            observer=observer,
            informs=informs,
        )
        self.review = self._runner.outside_any_item(reviewer.review)
        self.request_limits = self._runner.request_limits
        self._leading = self._started = False
        # The objects that existed at the start and whose keys are not yet enqueued, by kind.
        self._initial_objects: dict[AnyKind, deque[Record]] = {}

    @property
    def loaded(self) -> bool:
        """Whether every kind has been listed."""
        return self.store.loaded

    def count_objects(self) -> int:
        """Return how many objects of all kinds are in the store."""
        return sum(len(self.store.all(kind)) for kind in self.kinds)

    def observe(self, kind: AnyKind, obj: Obj, deleted: bool = False) -> None:
        """Take in an object from a watch, a list or a response. An old version is ignored.

        An object that cannot be parsed is reported to the observer, and the store stays as it was.
        """
        yield_point()
        metadata = obj["metadata"]
        key = metadata.get("namespace") or "", metadata["name"]
        if deleted:
            self.store.remove(kind, key, metadata["uid"])
            return
        store = self.store
        is_new = not store.has_version(kind, key, int(metadata["resourceVersion"]))
        if is_new or self._job_records.is_incomplete(kind, key, store):
            try:
                obj = without_disabled_fields(obj, self.settings)
                record = self._job_records.parse(kind, obj, store)
            except Exception as error:
                self._observer.failed((kind.name, *key), error)
            else:
                (store.put if is_new else store.replace)(kind, record)

    def listed(self, kind: AnyKind, uids: Collection[str], version: int) -> None:
        """Take note that all objects of a list have been observed. See `Store.listed`."""
        self.store.listed(kind, uids, version)

    def set_unwatched(self, kind: AnyKind, cause: Unwatched | None) -> None:
        """Take note why an optional kind is not watched or, with None, that it now is.

        A kind counts as watched until this says otherwise. A change presents each AdmissionCheck as
        new, since a check is answered only while its kinds are watched.
        """
        if cause is self.store.unwatched(kind):
            return
        self.store.set_unwatched(kind, cause)
        self._enqueue_with_other_demand(self.scheduler_sync.watches_changed())
        if self._started and kind in PROVISIONING_KINDS:
            for check in list(self.store.all(ADMISSION_CHECK)):
                self._enqueue_affected(ADMISSION_CHECK, None, check)

    def start_leading(self) -> None:
        """Allow `advance` to return requests, as soon as every kind is loaded."""
        self._leading = True

    def has_work(self, now: float, *, may_schedule: bool = True) -> bool:
        """Return whether `advance` has something to do now, if it is given room."""
        if not self._started or self._initial_objects:
            self.scheduler_sync.pass_time(now)  # A standby answers questions too.
            return self._leading and self.loaded
        # This may rebuild the scheduler, so it goes before the scheduler's changes are taken.
        can_decide = self.scheduler_sync.has_work(now)
        self._enqueue_scheduler_changes()
        return (may_schedule and can_decide) or self._runner.has_work(now)

    def next_wake(self) -> float | None:
        """Return when the passing of time alone will next bring work, or None if it never will."""
        if not self._started:
            return None
        return earliest(self._runner.next_wake(), self.scheduler_sync.next_wake())

    def advance(
        self,
        now: float,
        room: int,
        is_late: Callable[[], bool] = lambda: False,
        *,
        may_schedule: bool = True,
    ) -> list[Request]:
        """Run a limited number of cycles and reconciles, and return the requests to send.

        `room` is how many requests the caller can start now. No further work is begun once there
        are that many, but the last plans may take the number beyond it. An empty list does not mean
        that all is done: ask `has_work`.

        `is_late` is asked after each cycle or reconcile, and ends the call if it is true. A caller
        uses it so that requests and events do not wait for a series of long cycles. Without
        `may_schedule` no cycle runs, so that the rest of the work can catch up after a long one.
        """
        if not self._started and self._leading and self.loaded:
            self._start()
        self._enqueue_initial_objects(now)
        if not self._started or self._initial_objects:
            return []
        runner = self._runner
        self.scheduler_sync.pass_time(now)  # A reconciler may ask the scheduler before any cycle.
        requests = runner.begin_round(now, room)
        for steps in yielding(range(_STEPS_PER_ROUND)):
            if len(requests) >= room or (steps and is_late()):
                break
            may_cycle = may_schedule and not runner.work_queue.has(Urgency.DECISION)
            if may_cycle and self.scheduler_sync.has_work(now):
                self._cycle(now)
                continue
            self._enqueue_scheduler_changes()
            new_requests = runner.step(now)
            if new_requests is None:
                break
            requests += new_requests
        return requests

    def handle_result(self, request: Request, result: Result, now: float) -> None:
        """Take in the result of a request. Call this once for each request from `advance`.

        Pass the very object that `advance` returned, since requests are told apart by identity.
        """
        self._runner.handle_result(request, result, now)

    def wants_to_write(self, kind: AnyKind, record: Record, now: float) -> bool:
        """Return whether a write to a job is in flight, or its integration would now plan a write.

        This sends nothing, so a standby replica can tell what the leader is trying to do.
        """
        return self.store.has_write_in_flight(kind, record.meta.key) or any(
            integration.reconcile(key, self.store, now).writes
            for integration in self._integrations
            if kind in integration.kinds
            for key in integration.affected(kind, None, record, self.store)
        )

    def _has_write_in_flight(self, kind: AnyKind, key: Key) -> bool:
        return self._runner.has_write_in_flight((kind, key))

    def _writes_in_flight(self) -> Collection[ObjectId]:
        return self._runner.writes_in_flight()

    def _start(self) -> None:
        """Begin to act. No change has enqueued a key so far, so every object counts as new."""
        self._started = True
        self.scheduler_sync.take_changes()
        for key in yielding(self.scheduler_sync.live_pods.all_keys()):
            self._runner.add((self._enforcement_controller, key))
        for kind in yielding(self.kinds):
            if records := self.store.all(kind):
                self._initial_objects[kind] = deque(records)

    def _enqueue_initial_objects(self, now: float) -> None:
        """Enqueue the keys of the next slice of the objects that existed at the start.

        Doing all at once would keep watch events and questions waiting for seconds.
        """
        for _ in range(_INITIAL_OBJECTS_PER_ROUND):
            if not self._initial_objects:
                return
            yield_point()
            kind, records = next(iter(self._initial_objects.items()))
            record = self.store.get(kind, records.popleft().meta.key)
            if not records:
                del self._initial_objects[kind]
            if isinstance(record, Workload):
                self._enqueue_affected(kind, None, record)
                self._block_if_unwanted(record, now, is_chosen=False)
            elif record is not None:
                # Every Workload is enqueued above, so a queue need not enqueue all of its own.
                self._enqueue_affected(kind, None, record, skip=self._workload_controller)

    def _changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> None:
        """Pass a change in the store on to the scheduler, the observer and the reconcilers."""
        with_other_demand = self.scheduler_sync.changed(kind, old, new)
        try:
            self._observer.changed(kind, old, new)
        except Exception as error:
            self._observer.failed((kind.name, (new or old).meta.key), error)  # type: ignore[union-attr]
        if self._started:
            self._enqueue_affected(kind, old, new)
            self._enqueue_with_other_demand(with_other_demand)
            if _has_quota_reservation(old) and not _has_quota_reservation(new):
                self._runner.note_released_quota()
        else:
            # `_start` enqueues every key anyway, so the changes need not pile up until then.
            self.scheduler_sync.live_pods.take_changes()

    def _enqueue_with_other_demand(self, workloads: list[Workload]) -> None:
        """Have all reconcilers look at Workloads for which `View.is_outgrown` may have changed."""
        for workload in yielding(workloads if self._started else ()):
            self._enqueue_affected(WORKLOAD, None, workload)

    def _enqueue_affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, skip: Controller | None = None
    ) -> None:
        runner = self._runner
        for controller in self._controllers_by_kind[kind]:
            if controller is skip:
                continue
            try:
                for key in controller.reconciler.affected(kind, old, new, self.store):
                    runner.add((controller, key))
                    if controller.affected_workloads:
                        for workload in controller.affected_workloads(key, self.store):
                            runner.add((self._workload_controller, workload))
            except Exception as error:
                self._observer.failed((kind.name, (new or old).meta.key), error)  # type: ignore[union-attr]

    def _enqueue_workload(self, key: Key) -> None:
        self._runner.add((self._workload_controller, key))

    def _enqueue_workloads_of(self, job: Record) -> None:
        """Enqueue a job's Workloads, whose reports depend on `View.webhook_down_for`."""
        for workload in self.store.find(WORKLOADS_BY_CONTROLLER, job.meta.uid):
            self._enqueue_workload(workload.meta.key)

    def _cycle(self, now: float) -> None:
        """Run one scheduling cycle, and hand its decisions to the Workload reconciler."""
        self._observer.cycle_started()
        decisions = self.scheduler_sync.cycle(now)
        self._observer.cycle_ended(any(isinstance(decision, Reserve) for decision in decisions))
        for decision in yielding(decisions):
            preemption = decision.preemption if isinstance(decision, Evict) else None
            if preemption and self._block_if_unwanted(preemption.preemptor, now, is_chosen=True):
                # Drop the eviction. Confirming it unwritten leaves the victim as it was.
                self.scheduler_sync.confirm(decision.workload.meta.uid)
                continue
            self.workloads.add_decision(decision)
            self._runner.add((self._workload_controller, decision.workload.meta.key))

    def _block_if_unwanted(self, workload: Workload, now: float, *, is_chosen: bool) -> bool:
        """Take a Workload out of its queue, and return True, if its owner cannot use quota.

        The Workload's own reconcile would do the same. But cycles go ahead of reconciles, and no
        victim may be evicted meanwhile for a job that has ended or is paused.
        """
        try:
            return self.workloads.block_if_unwanted(workload, self.store, now, is_chosen=is_chosen)
        except Exception as error:
            self._observer.failed(workload.meta.key, error)
            return False

    def _enqueue_scheduler_changes(self) -> None:
        """Enqueue the keys that changes within the scheduler or the live pod tracker affect.

        No watch event announces these, for example that a Workload is pending for a new reason.
        """
        changes, add = self.scheduler_sync.take_changes(), self._runner.add
        live_pods = self.scheduler_sync.live_pods
        # Surplus pods are tolerated within a queue's limits, so any change of usage can matter.
        to_recheck = live_pods.with_surplus if changes.cluster_queues or changes.cohorts else ()
        for key in (*live_pods.take_changes(), *to_recheck):
            add((self._enforcement_controller, key))
            if key in live_pods.with_surplus or key in self.workloads.awaiting_pods:
                add((self._workload_controller, key))
        for key in yielding(self.workloads.awaiting_extension if changes.cluster_queues else ()):
            add((self._workload_controller, key))
        changes.workloads.update(self.workloads.failed_evictions.take_changed())
        if not self._informs:
            return
        for uid in sorted_in_turns(changes.workloads):
            for workload in self.store.find(WORKLOADS_BY_UID, uid):
                add((self._workload_controller, workload.meta.key))
        for kind, keys in (
            (CLUSTER_QUEUE, [("", name) for name in changes.cluster_queues]),
            (LOCAL_QUEUE, changes.local_queues),
            (COHORT, [("", name) for name in changes.cohorts]),
        ):
            for key in sorted_in_turns(keys):
                add((self._queue_controller, (kind, key)))


def _has_quota_reservation(record: Record | None) -> bool:
    return isinstance(record, Workload) and record.has_quota_reservation
