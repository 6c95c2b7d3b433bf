"""Read access to the store, which is the engine's copy of the watched objects."""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from pykueue.api.kinds import POD, WORKLOAD, AnyKind, Kind
from pykueue.api.objects import Key
from pykueue.api.records.meta import Meta, Record
from pykueue.api.records.workload import Workload

R = TypeVar("R", bound=Record)

# The kind, namespace and name of an object.
ObjectId: TypeAlias = tuple[AnyKind, Key]


@dataclass(frozen=True, slots=True, eq=False)
class Index(Generic[R]):
    """A way to look up the records of one kind, like an informer's indexer.

    The store builds an index on first use and then keeps it up to date. It tells indexes apart by
    identity, so define each one once, at module level. Pass one that a webhook reads through
    `for_webhooks`.
    """

    kind: Kind[R]
    values: Callable[[R], Iterable[Hashable]]  # the values under which a record is found


WEBHOOK_INDEXES: list[Index[Any]] = []


def for_webhooks(index: Index[R]) -> Index[R]:
    """Have every store keep an index from the start, and return that index.

    To build an index takes many turns in a large cluster, and a webhook has only one.
    """
    WEBHOOK_INDEXES.append(index)
    return index


class Summary(Protocol):
    """Running counts over the records that an index files under one value.

    The store reports each change to them. Neither method may raise, or have a yield point.
    """

    def put(self, record: Any) -> None:
        """Take in a record that is new under the value, or a new version of one."""

    def remove(self, record: Any) -> None:
        """Forget a record that is no longer under the value."""


S = TypeVar("S", bound=Summary)


class Unwatched(Enum):
    """Why an optional kind is not being watched."""

    NO_CRD = auto()  # The API server does not serve it.
    NO_RIGHT = auto()  # We may not list or watch it.
    NOT_LISTED = auto()  # Its list is late or not yet asked for, and nothing is known to be wrong.


class View(Protocol):
    """The read-only interface of the store.

    Each kind has a watch of its own, so one kind may lag behind another: that a pod is missing here
    does not prove that it is gone. But no object is ever older than our own last finished write to
    it.
    """

    def get(self, kind: Kind[R], key: Key) -> R | None:
        """Return an object by namespace and name. A cluster-scoped object's namespace is ""."""

    def all(self, kind: Kind[R]) -> Collection[R]:
        """Return every object of a kind. The collection is live, and not a copy."""

    def find(self, index: Index[R], value: Hashable) -> list[R]:
        """Return a new list of the objects that an index files under `value`."""

    def count(self, index: Index[R], value: Hashable) -> int:
        """Return how many objects `find` would, without listing them."""

    def summary(self, index: Index[R], value: Hashable, make: Callable[[], S]) -> S:
        """Return a summary of the objects that `find` would return, which got them in that order.

        The store keeps one summary up to date for each `make`, for as long as the value has
        objects. To save memory it makes that of a single object anew each time.
        """

    def is_loaded(self, kind: AnyKind) -> bool:
        """Return whether a kind has been listed. Reconcilers run only once every kind has."""

    def unwatched(self, kind: AnyKind) -> Unwatched | None:
        """Return why a kind is not watched, or None if it is. Its objects then prove nothing."""

    def has_write_in_flight(self, kind: AnyKind, key: Key) -> bool:
        """Return whether a write of ours to an object is in flight, and so may have happened.

        A reconciler that gets True is run again for the same key once that write is over.
        """

    def writes_in_flight(self) -> Collection[ObjectId]:
        """Return the objects for which `has_write_in_flight` is true. This runs no key again."""

    @property
    def is_outgrown(self) -> Callable[[Workload], bool]:
        """Says whether a Workload is to be evicted because its pods would get more devices now.

        No pod may be started for it. Its reconcilers are run again when the answer changes.
        """

    def webhook_down_for(self, kind: AnyKind, meta: Meta) -> float:
        """Return for how many seconds our writes to an object have met a webhook that is down.

        The time runs from the first such failure to the latest. Any change of the object resets it.
        """


# These three are looked up by the owner's UID. A slice that is superseded is no longer its job's.
WORKLOADS_BY_OWNER = for_webhooks(
    Index(WORKLOAD, lambda wl: [] if wl.is_superseded else [o.uid for o in wl.meta.owners])
)
WORKLOADS_BY_CONTROLLER = for_webhooks(
    Index(
        WORKLOAD, lambda wl: [o.uid] if (o := wl.meta.controller) and not wl.is_superseded else []
    )
)
PODS_BY_CONTROLLER = Index(POD, lambda pod: [o.uid for o in pod.meta.owners if o.controller])
# This is looked up by `Workload.pods_key`.
PODS_BY_WORKLOAD = Index(POD, lambda pod: [key] if (key := pod.workload) else [])
