"""The annotation that carries a deactivation through a backup and a restore.

A backup tool creates every object anew, in any order, with a new UID and without its owners. A
restored job cannot wait for its old Workload, which may never come. So for as long as a Workload is
deactivated, its owner has an annotation with the owner's own name and UID.

An object whose annotation shows its own name and another UID has been restored, and its Workload is
created deactivated. A job created from its manifest has no annotation, and a copy has another name,
so both start active. The annotation never changes a Workload that already exists.

A second annotation repeats the IDs of the stops that the owner may undo (`lifecycle/resuming.py`),
for those who may not read Workloads.
"""

from pykueue.api import names
from pykueue.api.kinds import AnyKind
from pykueue.api.records.meta import Meta
from pykueue.api.records.workload import Workload
from pykueue.api.resuming import join_stops
from pykueue.core import requests
from pykueue.core.requests import Write


def annotation_key(group: int = 0) -> str:
    """Return the annotation's key. A LeaderWorkerSet has a Workload and a key for each group."""
    return names.DEACTIVATED_ANNOTATION + (f"-{group}" if group else "")


def is_from_backup(meta: Meta, key: str = names.DEACTIVATED_ANNOTATION) -> bool:
    """Return whether the object comes from a backup in which its Workload was deactivated."""
    name, _, uid = meta.annotations.get(key, "").partition("/")
    return name == meta.name and uid != meta.uid


def is_recorded(meta: Meta) -> bool:
    """Return whether the Workload of this very object was deactivated when it was last seen."""
    return meta.annotations.get(names.DEACTIVATED_ANNOTATION) == f"{meta.name}/{meta.uid}"


def sync_annotations(kind: AnyKind, meta: Meta, workloads: dict[int, Workload]) -> Write | None:
    """Return the write that makes the annotations agree with the object's Workloads, if one is due.

    `workloads` is keyed by group number. An object with a single Workload has only group 0.
    """
    # Remove the annotations of groups without a Workload. One from a backup stays until its
    # group has a Workload, since a serving object may have been restored with no replicas.
    wanted: dict[str, str | None] = {
        key: None
        for key in meta.annotations
        if key.startswith(names.DEACTIVATED_ANNOTATION) and not is_from_backup(meta, key)
    }
    for group, workload in workloads.items():
        wanted[annotation_key(group)] = None if workload.active else f"{meta.name}/{meta.uid}"
    wanted[names.RESUMABLE_ANNOTATION] = join_stops(wl.resumable_stop for wl in workloads.values())
    change = {key: value for key, value in wanted.items() if meta.annotations.get(key) != value}
    return requests.patch(kind, meta, {"metadata": {"annotations": change}}) if change else None
