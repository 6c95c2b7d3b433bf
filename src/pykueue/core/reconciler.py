"""What a reconciler is asked, and what it answers."""

from collections.abc import Collection, Hashable, Iterable
from enum import IntEnum
from typing import NamedTuple, Protocol

from pykueue.api.kinds import AnyKind
from pykueue.api.records.meta import Record
from pykueue.core.requests import Event, Read, Write
from pykueue.core.view import View


class Plan(NamedTuple):
    """A reconciler's next step. It is asked again once these writes have settled.

    The engine sends only some of the writes of a long plan, and none to a busy object.
    """

    writes: tuple[Write, ...] = ()
    # The writes wait until these reads are in the store and the reconciler asks for them again.
    read_first: tuple[Read, ...] = ()
    # Posted unless this key's last plan had them too.
    events: tuple[Event, ...] = ()
    wake_at: float | None = None
    # The writes only inform, so they can wait for a quiet moment.
    deferrable: bool = False


class Reconciler(Protocol):
    """Brings one key at a time a step closer to how it should be. It keeps no state."""

    @property
    def kinds(self) -> Collection[AnyKind]:
        """The kinds that it reads. The engine watches them."""

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        """The keys to reconcile after a change to an object of one of its kinds."""

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan: ...


class Urgency(IntEnum):
    """The order in which the engine reconciles keys. A lower value goes first."""

    DECISION = 0  # a Workload for which the scheduler has made a decision
    WORKLOAD_STEP = 1  # any other Workload that is not queued
    NORMAL = 2  # starting and stopping jobs, finalizers, a queue's Active condition
    PENDING_WORKLOAD = 3  # a queued Workload; one edit of a queue can affect thousands
    # The last two are only for keys whose plan was deferrable, and now waits for its turn.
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

    def written(self, key: Hashable, succeeded: bool) -> None:
        """Take note that a write of the key's plan is over, and that its object has changed.

        The write can no longer commit, and the store already shows the change. `succeeded` means
        that the API server answered with success. Otherwise the change is someone else's, or comes
        from an attempt of ours whose answer was lost.
        """

    def failed(self, key: Hashable, view: View, retry_at: float) -> None:
        """Take note that the key's plan had no effect, and is tried again at `retry_at`.

        Either `reconcile` raised, a read of the plan failed, or a write was refused, changed
        nothing or was undone by a webhook. Each finished write leads to this or to `written`.
        """
