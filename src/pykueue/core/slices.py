"""Finds the Workload slices of an elastic job.

Each larger size of an elastic job is a new Workload, a *slice*. All slices with the same first
slice are a *chain*, and pods name the chain. The job runs on its *current* slice. A *replacement*
asks for a larger size, and becomes the current slice when the one that it replaces is finished.

For example, a Job grows from 2 pods to 5:

    slice    count    what happens                              the current slice
    a        2        is admitted                               a
    b        5        is created, and waits for 3 pods' quota   a
    b        5        gets quota                                a
    a        2        is finished                               b
"""

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Key
from pykueue.api.provisioning import consumed_request
from pykueue.api.records.workload import ADMITTED, Workload
from pykueue.core.view import Index, View, for_webhooks

_MOST_DIGITS = 12  # of a time in seconds
# Both leave out the finished slices, of which a job that scales often has many.
_BY_REPLACED = for_webhooks(
    Index(WORKLOAD, lambda wl: [key] if (key := wl.replaces) and not wl.is_finished else [])
)
_LATER_SLICES = for_webhooks(
    Index(
        WORKLOAD,
        lambda wl: [key] if (key := wl.pods_key) != wl.meta.key and not wl.is_superseded else [],
    )
)
# This is looked up by the job's UID.
SUPERSEDED_SLICES = Index(
    WORKLOAD, lambda wl: [o.uid] if wl.is_superseded and (o := wl.meta.controller) else []
)


def _named_as_replaced(workload: Workload, view: View) -> Workload | None:
    old = view.get(WORKLOAD, key) if (key := workload.replaces) else None
    return old if old and workload.may_replace(old) else None


def replaced_slice(workload: Workload, view: View) -> Workload | None:
    """Return the slice that a Workload is to replace, or None if it is no replacement.

    A slice that is itself a replacement is not replaced, so that no circle can go uncharged.
    """
    old = _named_as_replaced(workload, view)
    return old if old and not _named_as_replaced(old, view) else None


def naming_as_replaced(key: Key, view: View) -> list[Workload]:
    """Return the unfinished Workloads whose annotation names this one, which need not exist."""
    return view.find(_BY_REPLACED, key)


def replaced_by(workload: Workload, view: View) -> Workload | None:
    """Return a slice's replacement. Of several, it is the oldest, or one that has quota."""
    if not workload.may_be_replaced:
        return None
    found = (wl for wl in naming_as_replaced(workload.meta.key, view) if replaced_slice(wl, view))
    return min(found, key=_age_with_quota_first, default=None)


def workload_named(key: Key | None, view: View) -> Workload | None:
    """Return the Workload that pods name by this key. Of a chain, that is the current slice."""
    if key is None:
        return None
    named = view.get(WORKLOAD, key)
    if named and not named.is_finished:
        return named
    later = (wl for wl in view.find(_LATER_SLICES, key) if not replaced_slice(wl, view))
    return min(later, key=_age_with_quota_first, default=named)


def first_created_at(workload: Workload) -> float:
    """Return when a Workload was created, or for a slice the first of its chain, if it says so."""
    meta = workload.meta
    text = meta.annotations.get(names.FIRST_CREATED_ANNOTATION)
    is_valid = text and text.isdecimal() and len(text) <= _MOST_DIGITS and meta.is_elastic
    return min(meta.created_at, int(text)) if text and is_valid else meta.created_at


def _age_with_quota_first(workload: Workload) -> tuple[object, ...]:
    meta = workload.meta
    return not workload.has_quota_reservation, workload.is_finished, meta.created_at, meta.name


def continues(new: Workload, old: Workload) -> bool:
    """Return whether a replacement has quota on which the run of the old slice can go on."""
    if not (new.admission and old.admission) or new.must_release_quota or old.must_release_quota:
        return False
    slots = new.slots
    return (
        new.has_terms_of(old)
        and new.admission.cluster_queue == old.admission.cluster_queue
        and old.running_since in (None, new.running_since)
        and all(
            (same := new.admission.assignment(each.name))
            and each.flavors.items() <= same.flavors.items()
            and old.slot_count(each) <= slots[each.name]
            for each in old.admission.assignments
        )
    )


def inherited_slots(workload: Workload, view: View) -> dict[str, int]:
    """Return the slots that a job was last admitted for, while its next slice waits for checks.

    There are none for any other Workload, or if the slice that was admitted has been deleted.
    """
    if workload.is_admitted or workload.running_since is None:
        return {}
    earlier, seen = workload, set()
    while (key := earlier.replaces) and key not in seen and (found := view.get(WORKLOAD, key)):
        if found.pods_key == workload.pods_key and found.is_true(ADMITTED):
            had = found.slots
            return {name: min(slots, had.get(name, 0)) for name, slots in workload.slots.items()}
        earlier = found
        seen.add(key)
    return {}


def has_left_pods_running(superseded: Workload, view: View) -> bool:
    """Return whether the job has not been stopped since this slice was admitted."""
    current, admitted_at = (
        workload_named(superseded.pods_key, view),
        superseded.true_since(ADMITTED),
    )
    return current is not None and admitted_at is not None and current.running_since == admitted_at


def has_nodes_in_use(superseded: Workload, view: View) -> bool:
    """Return whether pods run on the nodes of a ProvisioningRequest that would go with a slice."""
    has_request = any(map(consumed_request, superseded.checks))
    return has_request and has_left_pods_running(superseded, view)


def is_needed_by_chain(workload: Workload, view: View) -> bool:
    """Return whether a superseded slice must outlast its retention period.

    While the current slice waits for its checks, only the earlier ones have its `inherited_slots`.
    """
    current = workload_named(workload.pods_key, view) if workload.is_superseded else None
    if current is None or current.running_since is None:
        return False
    return not current.is_admitted or has_nodes_in_use(workload, view)
