"""Which of the scheduler's Workloads is the replacement of which.

The rules are those of `core/slices.py`, which reads the store. The scheduler has its own index
because it also counts assumed decisions, and because its copies have Workloads that are not stored.
"""

from pykueue.api.objects import Key
from pykueue.core.decisions import Reserve
from pykueue.scheduling.cache.state import WorkloadInfo


class Slices:
    """The Workloads that may be replaced. Remove one before its record changes, then add it."""

    def __init__(self) -> None:
        self._by_key: dict[Key, WorkloadInfo] = {}
        self._naming: dict[Key, dict[WorkloadInfo, None]] = {}  # by the key that they name

    def add(self, info: WorkloadInfo) -> None:
        self._by_key[info.workload.meta.key], info.is_slice = info, True
        if key := info.workload.replaces:
            self._naming.setdefault(key, {})[info] = None

    def remove(self, info: WorkloadInfo) -> list[WorkloadInfo]:
        """Take a slice out, and return the Workloads that depended on it."""
        info.is_slice, info.replaces = False, None
        if self._by_key.get(info.workload.meta.key) is info:
            del self._by_key[info.workload.meta.key]
        if key := info.workload.replaces:
            del self._naming[key][info]
            if not self._naming[key]:
                del self._naming[key]
        return self.dependents(info)

    def replaced(self, info: WorkloadInfo) -> WorkloadInfo | None:
        """Return the slice that a Workload is to replace, even if another is to do so too."""
        old = self._named(info)
        return old if old and not self._named(old) else None

    def replacement(self, info: WorkloadInfo) -> WorkloadInfo | None:
        """Return the one Workload that may build on a slice's quota.

        If two did, the slice's end would add its charge to both.
        """
        naming = self._naming.get(info.workload.meta.key, ())
        found = (each for each in naming if self.replaced(each) is info)
        return min(found, key=_age_with_quota_first, default=None)

    def dependents(self, info: WorkloadInfo) -> list[WorkloadInfo]:
        """Return the other Workloads whose charge or requests a change to this one can alter."""
        if not self._naming:
            return []
        workload = info.workload
        naming = self._naming.get(workload.meta.key, ())
        further = (each for n in naming for each in self._naming.get(n.workload.meta.key, ()))
        rivals = self._naming.get(workload.replaces, ()) if workload.replaces else ()
        return [each for each in dict.fromkeys([*naming, *further, *rivals]) if each is not info]

    def _named(self, info: WorkloadInfo) -> WorkloadInfo | None:
        old = self._by_key.get(key) if (key := info.workload.replaces) else None
        return old if old and info.workload.may_replace(old.workload) else None


def _age_with_quota_first(info: WorkloadInfo) -> tuple[bool, float, str]:
    has_quota = info.workload.has_quota_reservation or isinstance(info.decision, Reserve)
    return not has_quota, info.workload.meta.created_at, info.workload.meta.name
