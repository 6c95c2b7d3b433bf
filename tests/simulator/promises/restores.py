"""Check part of promise 1: work that was deactivated in a backup is restored as deactivated."""

from tests.simulator import raw
from tests.simulator.promises.identity import group_index
from tests.simulator.promises.violation import Violation


class RestoreCheck:
    def __init__(self):
        self._awaited = {}  # by UID, a restored object's records that no Workload has taken up

    def changed(self, change):
        kind, old, new, by = change
        if new is None:
            return
        if kind == "Workload":
            self._check(new, is_made=old is None and by == raw.MANAGER)
        elif old is None and by == raw.USER:
            self._awaited[raw.uid(new)] = set(_records(new))
        elif by == raw.USER and (records := self._awaited.get(raw.uid(new))):
            records -= {
                key for key in records if raw.annotation(new, key) != raw.annotation(old, key)
            }

    def _check(self, workload, is_made):
        record = raw.deactivation_record(group_index(workload))
        for owner in raw.owners(workload):
            if record in (records := self._awaited.get(owner["uid"], ())):
                records.remove(record)
                if is_made and raw.is_activated(workload):
                    problem = f"{owner['kind']} {owner['name']} was deactivated in its backup"
                    raise Violation(1, f"{problem}, but gets the active {raw.title(workload)}")


def _records(obj):
    """Yield the keys of an object's deactivation records. A copy under another name has none."""
    for key, value in obj["metadata"].get("annotations", {}).items():
        if key.startswith(raw.DEACTIVATED) and value.startswith(raw.name(obj) + "/"):
            yield key
