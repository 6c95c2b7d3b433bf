"""Reading the engine's store."""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeAlias, TypeVar

from pykueue.api.kinds import POD, WORKLOAD, AnyKind, Kind
from pykueue.api.objects import Key
from pykueue.api.records.meta import Meta, Record

R = TypeVar("R", bound=Record)

# The kind, namespace and name of an object.
ObjectId: TypeAlias = tuple[AnyKind, Key]


@dataclass(frozen=True, slots=True, eq=False)
class Index(Generic[R]):
    """A way to look records up. The store builds it on first use and then keeps it up to date."""

    kind: Kind[R]
    values: Callable[[R], Iterable[Hashable]]


class View(Protocol):
    """Each kind lags on its own, but never behind our own writes."""

    def get(self, kind: Kind[R], key: Key) -> R | None: ...

    def all(self, kind: Kind[R]) -> Collection[R]: ...

    def find(self, index: Index[R], value: Hashable) -> list[R]: ...

    def is_loaded(self, kind: AnyKind) -> bool:
        """Its first list has arrived. Reconcilers run only once every kind's has."""

    def has_write_in_flight(self, kind: AnyKind, key: Key) -> bool:
        """A write of ours to this object is in flight, and may or may not have happened.

        A reconciler that is told so is run again once the write has settled.
        """

    def webhook_down_for(self, kind: AnyKind, meta: Meta) -> float:
        """For how many seconds a webhook that is down has failed our writes to this version."""


WORKLOADS_BY_OWNER = Index(WORKLOAD, lambda workload: [o.uid for o in workload.meta.owners])
WORKLOADS_BY_CONTROLLER = Index(
    WORKLOAD, lambda wl: [o.uid for o in wl.meta.owners if o.controller]
)
PODS_BY_CONTROLLER = Index(POD, lambda pod: [o.uid for o in pod.meta.owners if o.controller])
PODS_BY_WORKLOAD = Index(POD, lambda pod: [key] if (key := pod.workload) else [])
