"""Remember where each object came from, since a user can edit its labels and owners later."""

from dataclasses import dataclass

from tests.simulator import raw


@dataclass(slots=True)
class Origin:
    job: str | None = None  # the UID of the topmost job that it descended from
    workload: str | None = None  # the key of the Workload that it started under
    pod_set: str | None = None
    chain: str | None = None  # of a Workload: its UID, or that of the slice that it grew from
    is_queued: bool = False  # it has been gated, started or made in the name of queued work
    is_forged: bool = False  # a user gave it its owner, or gave that one its owner
    is_on_its_own: bool = False  # a user gave it its owner, but it was queued in its own right


class Lineage:
    def __init__(self):
        self._origins = {}  # by UID
        self.tampered = set()  # pieces of work
        self._edited = set()
        self._chains = {}  # by the key of the latest Workload of each name

    def of(self, obj):
        return self._origins[raw.uid(obj)]

    def job_uid(self, obj):
        return self._origins[raw.uid(obj)].job

    def chain(self, workload):
        return self._origins[raw.uid(workload)].chain

    def is_tampered_with(self, obj):
        """Return whether the user has tampered with any part of the object's work."""
        return bool(self.tampered) and raw.work(obj) in self.tampered

    def is_edited(self, obj):
        """Return whether the user has changed or deleted any part of the object's work."""
        return raw.work(obj) in self._edited

    def changed(self, change):
        kind, old, new, by = change
        if old is None:
            self._origins[raw.uid(new)] = self._origin(new, by)
            if kind == "Workload":
                self._join_chain(new, by)
        elif by == raw.USER:
            self._edited.add(raw.work(old))
        elif new and kind == "Pod" and raw.controller(new) and not raw.controller(old):
            self.of(new).job = self._job_above(new)  # it is adopted
        elif new and kind == "Job" and by != raw.MANAGER and _admission(new) != _admission(old):
            self.of(new).job = self._job_above(new)  # its present owner has started it
        if new and kind == "Pod":
            self._follow_pod(old, new, by)

    def _origin(self, obj, by):
        if by != raw.USER or not raw.controller(obj) or obj["kind"] == "Workload":
            owner = raw.controller(obj)
            is_forged = bool(owner) and self._origins[owner["uid"]].is_forged
            return Origin(self._job_above(obj), is_forged=is_forged)
        is_stopped = raw.is_suspended(obj) if obj["kind"] == "Job" else raw.label(obj, raw.MANAGED)
        if is_stopped and not raw.annotation(obj, raw.PARENT):
            return Origin(is_on_its_own=True)
        return Origin(
            self._job_above(obj), is_queued=bool(raw.label(obj, raw.QUEUE)), is_forged=True
        )

    def _join_chain(self, workload, by):
        replaced = by == raw.MANAGER and raw.replaced_key(workload)
        chain = self._chains[replaced] if replaced else raw.uid(workload)
        self.of(workload).chain = self._chains[raw.key(workload)] = chain

    def _job_above(self, obj):
        owner = raw.controller(obj)
        if owner and owner["kind"] in raw.JOB_KINDS:
            return self._origins[owner["uid"]].job or owner["uid"]
        return None

    def _follow_pod(self, old, new, by):
        origin = self.of(new)
        if not raw.gates(new) and origin.workload is None:
            origin.workload, origin.pod_set = raw.named_workload(new), raw.label(new, raw.POD_SET)
        if origin.workload or ((old is None or by == raw.MANAGER) and raw.label(new, raw.MANAGED)):
            origin.is_queued = True


def _admission(job):
    return raw.annotation(job["spec"]["template"], raw.WORKLOAD)
