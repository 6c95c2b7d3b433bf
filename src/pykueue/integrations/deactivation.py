"""The annotation that carries a deactivation through a backup and a restore.

A backup tool makes every object anew, in any order, with a new UID and without its owners. A
restored job cannot wait for its old Workload, which may never come. So for as long as a Workload
is deactivated, its owner bears an annotation with the owner's own name and UID. An object that
comes with its own name and another UID there has been restored, and its Workload is made
deactivated. A job made from its manifest has no annotation, and a copy has another name, so both
start fresh. The annotation never changes a Workload that exists.
"""

from pykueue.api import names
from pykueue.api.kinds import AnyKind
from pykueue.api.records.meta import Meta
from pykueue.api.records.workload import Workload
from pykueue.core import requests
from pykueue.core.requests import Write


def annotation_key(group: int = 0) -> str:
    """A LeaderWorkerSet has a Workload, and so an annotation, for each group."""
    return names.DEACTIVATED_ANNOTATION + (f"-{group}" if group else "")


def is_from_backup(meta: Meta, key: str = names.DEACTIVATED_ANNOTATION) -> bool:
    """The object was restored from a backup in which this Workload of it was deactivated."""
    name, _, uid = meta.annotations.get(key, "").partition("/")
    return name == meta.name and uid != meta.uid


def is_recorded(meta: Meta) -> bool:
    """This very object's Workload was deactivated when it was last seen."""
    return meta.annotations.get(names.DEACTIVATED_ANNOTATION) == f"{meta.name}/{meta.uid}"


def sync_annotations(kind: AnyKind, meta: Meta, workloads: dict[int, Workload]) -> Write | None:
    """The write that brings the annotations up to date with the object's Workloads, by group."""
    # One that is inherited stays until its group has a Workload. A service may have no replicas.
    wanted: dict[str, str | None] = {
        key: None
        for key in meta.annotations
        if key.startswith(names.DEACTIVATED_ANNOTATION) and not is_from_backup(meta, key)
    }
    for group, workload in workloads.items():
        wanted[annotation_key(group)] = None if workload.active else f"{meta.name}/{meta.uid}"
    change = {key: value for key, value in wanted.items() if meta.annotations.get(key) != value}
    return requests.patch(kind, meta, {"metadata": {"annotations": change}}) if change else None
