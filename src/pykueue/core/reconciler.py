"""What a reconciler is asked, and what it answers."""

from collections.abc import Collection, Hashable, Iterable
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
