"""What a reconciler is asked, and what it answers.

As in controller-runtime, a change to an object enqueues keys, and each key is later reconciled from
the current state. The difference is that a reconciler has no client. It reads a `View` and returns
a `Plan`, and the engine sends the requests, retries them and backs off. A reconciler that has three
writes to make in order returns the first, and is called again when that one is over.

This reconciler keeps a label on every Namespace:

    class NamespaceLabeller:
        kinds = (NAMESPACE,)

        def affected(self, kind, old, new, view):
            return [new.meta.key] if new else []

        def reconcile(self, key, view, now):
            namespace = view.get(NAMESPACE, key)
            if namespace is None or "seen" in namespace.meta.labels:
                return Plan()
            change = {"metadata": {"labels": {"seen": "true"}}}
            return Plan((requests.patch(NAMESPACE, namespace.meta, change),))

Reconcilers are registered in `Engine.__init__`, and `engine/runner.py` carries out their plans.
"""

from collections.abc import Collection, Hashable, Iterable
from enum import IntEnum
from typing import NamedTuple, Protocol

from pykueue.api.kinds import AnyKind
from pykueue.api.records.meta import Record
from pykueue.core.requests import Event, Read, Result, Write
from pykueue.core.view import View

# The engine sends no more writes of one plan than this, so a reconciler need not work out more.
MAX_WRITES_PER_PLAN = 64


class Plan(NamedTuple):
    """The next step for one key. An empty plan means that there is nothing to do.

    If the engine sends any request of the plan, it reconciles the key again once all of them are
    over, or after a backoff if one failed. So it is free to leave writes out for now: it sends only
    the first writes of a long plan, and none to an object that already has a write in flight. The
    writes of one plan go out together, in no guaranteed order.
    """

    writes: tuple[Write, ...] = ()
    # Reads to make before the writes, for a step that a lagging watch must not cause. Their answers
    # go into the store, and the key is reconciled again. The writes of that second plan are sent if
    # it has the same reads. A plan without writes does not make them.
    read_first: tuple[Read, ...] = ()
    # Events to post, whatever becomes of the writes. Any that the key's last plan had are skipped.
    events: tuple[Event, ...] = ()
    # When to reconcile the key again if nothing changes. It replaces the time of the last plan.
    wake_at: float | None = None
    # The writes only inform, so they may wait until the engine is idle.
    deferrable: bool = False
    # For a plan without writes: reads of what the store does not keep. The key is then reconciled
    # again. If that plan has the same reads, they wait until the key's next turn.
    reads: tuple[Read, ...] = ()


class Reconciler(Protocol):
    """Brings one key at a time a step closer to how it should be.

    A key is any hashable value, and has a meaning only for its reconciler. `reconcile` may be
    called more often than needed, and its plan may be discarded. It must derive the plan from the
    view, so that a restart loses nothing.
    """

    @property
    def kinds(self) -> Collection[AnyKind]:
        """The kinds that the reconciler reads. The engine watches them."""

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        """Return the keys to reconcile after a change to an object of one of `kinds`.

        `old` is None for a new object, and `new` is None for a deleted one. A new leader presents
        every existing object as new. The view already shows the change.
        """

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        """Return the next step for a key. If this raises, the key is retried after a backoff."""


class Urgency(IntEnum):
    """The order in which the engine reconciles keys. A lower value goes first."""

    DECISION = 0  # a Workload for which the scheduler has made a decision
    WORKLOAD_STEP = 1  # any other Workload that is not queued
    NORMAL = 2  # starting and stopping jobs, finalizers, a queue's Active condition
    PENDING_WORKLOAD = 3  # a queued Workload; one edit of a queue can affect thousands
    # The last two are only for keys whose plan was deferrable, and now waits until it is due.
    QUEUE_STATUS = 4  # the counts and usage of a queue or a cohort
    PENDING_REASON = 5  # the message that says why a Workload is pending


class Hooks:
    """What the engine asks and tells about a key, beside calling `reconcile` for it.

    The defaults suit a reconciler that keeps no state. One that needs more subclasses this, and is
    passed as the `hooks` of its own `Controller` in `Engine.__init__`. Hooks must not raise.
    """

    # Where a key waits while the writes of its plan are deferred.
    deferred_urgency = Urgency.QUEUE_STATUS

    def urgency(self, key: Hashable, view: View) -> Urgency:
        """Return how soon a key is to be reconciled. This is asked whenever the key is enqueued."""
        return Urgency.NORMAL

    def answered(self, key: Hashable, write: Write, result: Result, now: float) -> None:
        """Take note of the API server's last answer to a write. `written` or `failed` follows."""

    def written(self, key: Hashable, succeeded: bool) -> None:
        """Take note that a write of the key's plan is over, and that its object has changed.

        The write can no longer commit, and the store already shows the change. `succeeded` means
        that the API server answered with success. Otherwise the change is someone else's, or comes
        from an attempt of ours whose answer was lost.
        """

    def failed(self, key: Hashable, view: View, retry_at: float) -> None:
        """Take note that the key's plan, or part of it, failed and is retried at `retry_at`.

        Either `reconcile` raised, a read of the plan failed, or a write was refused, changed
        nothing or was undone by a webhook. Each finished write leads to this or to `written`.
        """
