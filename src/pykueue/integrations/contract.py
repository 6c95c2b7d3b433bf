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
    """A way to get one object, for code that runs both in a webhook and in a reconciler."""

    def __call__(self, kind: Kind[R], key: Key, /) -> R | None:
        """Return the object, or None if it does not exist.

        In a webhook, a read from the API server confirms a None, and the webhook may be run again
        once that read is answered. A reconciler passes `View.get`, which confirms nothing.
        """


class UserInfo(NamedTuple):
    """The sender of a request, as the API server names it in an admission review."""

    name: str = ""
    groups: tuple[str, ...] = ()


UNKNOWN_USER = UserInfo()


class Review(NamedTuple):
    """One object on its way through a webhook. The object's `metadata.namespace` is always set."""

    kind: AnyKind
    obj: Obj
    old: Obj | None  # None on creation
    view: View
    lookup: Lookup
    user: UserInfo = UNKNOWN_USER  # who sent the request


class Integration(Reconciler, Protocol):
    """A reconciler, a pair of webhooks and a source of reports, for one family of kinds.

    An integration writes jobs, pods, and the metadata and spec of Workloads, but never a Workload's
    status.
    """

    @property
    def reviewed_kinds(self) -> Collection[AnyKind]:
        """The kinds whose objects are sent to `default` and `validate`."""

    def default(self, review: Review) -> None:
        """Run the mutating webhook, which changes `review.obj` in place."""

    def validate(self, review: Review) -> Iterable[Fault]:
        """Run the validating webhook, and return the reasons to refuse the object."""

    def affected_workloads(self, key: Hashable, view: View) -> Iterable[Key]:
        """Return the Workloads whose report may have changed when `affected` returned this key."""

    def report(self, workload: Workload, view: View, now: float) -> OwnerReport | None:
        """Describe a Workload's owner, or return None if the Workload is not this integration's."""
