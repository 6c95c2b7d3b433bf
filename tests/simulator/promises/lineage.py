"""Where each object came from. A user can edit labels and owners, but not the past."""

from dataclasses import dataclass

from tests.simulator import raw


@dataclass(slots=True)
class Origin:
    job: str | None = None  # the UID of the topmost job that it descended from
    workload: str | None = None  # the key of the Workload that it started under
    pod_set: str | None = None
    is_queued: bool = False  # it has been gated, started or made in the name of queued work


class Lineage:
    def __init__(self):
        self._origins = {}  # by UID
        self.tampered = set()  # pieces of work
        self._edited = set()

    def of(self, obj):
        return self._origins[raw.uid(obj)]

    def job_uid(self, obj):
        return self._origins[raw.uid(obj)].job

    def is_tampered_with(self, obj):
        """The user has tampered with it, or with another part of the same work."""
        return bool(self.tampered) and raw.work(obj) in self.tampered

    def is_edited(self, obj):
        """The user has changed or deleted some part of the same work."""
        return raw.work(obj) in self._edited

    def changed(self, change):
        kind, old, new, by = change
        if old is None:
            self._origins[raw.uid(new)] = Origin(self._job_above(new))
            if by == raw.USER and raw.controller(new) and raw.label(new, raw.QUEUE):
                self.of(new).is_queued = True
        elif by == raw.USER:
            self._edited.add(raw.work(old))
        elif new and kind == "Pod" and raw.controller(new) and not raw.controller(old):
            self.of(new).job = self._job_above(new)  # it is adopted
        if new and kind == "Pod":
            self._follow_pod(new, is_trusted=old is None or by == raw.MANAGER)

    def _job_above(self, obj):
        owner = raw.controller(obj)
        if owner and owner["kind"] in raw.JOB_KINDS:
            return self._origins[owner["uid"]].job or owner["uid"]
        return None

    def _follow_pod(self, pod, is_trusted):
        origin = self.of(pod)
        if not raw.gates(pod) and (origin.workload is None or is_trusted):
            origin.workload, origin.pod_set = raw.named_workload(pod), raw.label(pod, raw.POD_SET)
        if origin.workload or (is_trusted and raw.label(pod, raw.MANAGED)):
            origin.is_queued = True
