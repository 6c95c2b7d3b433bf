"""What the engine needs from an integration."""

from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple, Protocol

from pykueue.api.faults import Fault
from pykueue.api.kinds import AnyKind, Kind
from pykueue.api.objects import Key, Obj
from pykueue.api.records.workload import Workload
from pykueue.core.owner import OwnerReport
from pykueue.core.reconciler import Reconciler
from pykueue.core.view import R, View


class Lookup(Protocol):
    def __call__(self, kind: Kind[R], key: Key, /) -> R | None:
        """Like `View.get`, but None is confirmed by a read. The webhook may be run again for it."""


class UserInfo(NamedTuple):
    name: str = ""
    groups: tuple[str, ...] = ()


UNKNOWN_USER = UserInfo()


class Review(NamedTuple):
    """One object on its way through a webhook. Its `metadata.namespace` is always set."""

    kind: AnyKind
    obj: Obj
    old: Obj | None  # None on creation
    view: View
    lookup: Lookup
    user: UserInfo = UNKNOWN_USER  # who sent it


class Integration(Reconciler, Protocol):
    """It writes jobs, pods and the metadata and spec of Workloads, but never their status."""

    @property
    def reviewed_kinds(self) -> Collection[AnyKind]: ...

    def default(self, review: Review) -> None:
        """The mutating webhook. Changes `review.obj` in place."""

    def validate(self, review: Review) -> Iterable[Fault]: ...

    def affected_workloads(self, key: Hashable, view: View) -> Iterable[Key]:
        """The Workloads whose report may have changed when this key is affected."""

    def report(self, workload: Workload, view: View, now: float) -> OwnerReport | None:
        """None for a Workload that is not this integration's."""
