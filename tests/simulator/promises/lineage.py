"""Where each object came from. A user can edit labels and owners, but not the past."""

from tests.simulator import raw


class Lineage:
    def __init__(self):
        self._jobs = {}  # by UID, the topmost job that it descended from when it was made

    def changed(self, change):
        if change.old is None and change.kind in ("Pod", "Job"):
            owner = raw.controller(change.new)
            if owner and owner["kind"] in raw.JOB_KINDS:
                self._jobs[raw.uid(change.new)] = self._jobs.get(owner["uid"], owner["uid"])

    def job_uid(self, obj):
        return self._jobs.get(raw.uid(obj))
