"""Play the owners of bare Workloads: end them, and release the quota of those that are evicted."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any

from e2e.bench.client import ConflictError, LoadClient, load_client
from e2e.bench.rig import MAX_WAIT, BenchWorld
from e2e.support.world import is_true, release_quota
from pykueue.api.objects import Obj, clone
from pykueue.sandbox.client import now


def reserved_cpus(workload: Obj) -> int:
    if not is_true(workload, "QuotaReserved") or is_true(workload, "Finished"):
        return 0
    [assignment] = workload["status"]["admission"]["podSetAssignments"]
    return int(assignment["resourceUsage"]["cpu"])


class Owners:
    """Follows all Workloads, and fails if the manager ever overbooks a cohort.

    A subclass decides when a running Workload finishes, and what is submitted.
    """

    client: LoadClient

    def __init__(self, world: BenchWorld, cohort_of: Callable[[str], Any], capacity: int) -> None:
        """`cohort_of` maps a LocalQueue's name to its cohort. Each cohort has `capacity` CPUs."""
        self.world, self._cohort_of, self.capacity = world, cohort_of, capacity
        self.latest: dict[str, Obj] = {}
        self.usage: Counter[Any] = Counter()
        self.admissions = self.evictions = self.finishes = 0
        self.overbooked = 0  # The most CPUs by which a cohort has been over its quota.
        self.listed = world.kube.request("GET", world.kube.collection("Workload", world.namespace))

    async def until_done(self) -> None:
        """Return when the run is over."""
        raise NotImplementedError

    def started(self, name: str) -> None:
        """React to a Workload that got quota."""

    def stopped(self, name: str) -> None:
        """React to a Workload that was evicted, or has finished."""

    def released(self, name: str) -> None:
        """React to an evicted Workload that is pending again."""

    def play(self) -> None:
        asyncio.run(self._play())

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work in the background until the run is over. If it fails, so does the run."""
        task = self._group.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def finish(self, name: str) -> None:
        self.spawn(self._write_status(name, _finished))

    async def _play(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        async with (
            asyncio.timeout(MAX_WAIT),
            load_client(self.world) as self.client,
            asyncio.TaskGroup() as self._group,
        ):
            for workload in self.listed["items"]:
                self._observe(workload)
            self.spawn(self._follow())
            await self.until_done()
            for task in self._tasks:
                task.cancel()

    async def _follow(self) -> None:
        version = self.listed["metadata"]["resourceVersion"]
        async for workload in self.client.watch("Workload", version):
            self._observe(workload)

    def _observe(self, new: Obj) -> None:
        name, cohort = new["metadata"]["name"], self._cohort_of(new["spec"]["queueName"])
        old, self.latest[name] = self.latest.get(name, {}), new
        had, has = reserved_cpus(old), reserved_cpus(new)
        self.usage[cohort] += has - had
        self.overbooked = max(self.overbooked, self.usage[cohort] - self.capacity)
        # Kueue does overbook a cohort that preempts, for a while. That is reported as a figure.
        assert self.world.is_peer or not self.overbooked, f"{name} overbooked its cohort"
        if is_true(new, "Finished"):
            if not is_true(old, "Finished"):
                self.finishes += 1
                self.stopped(name)
            return
        if has and not had:
            self.admissions += 1
            self.started(name)
        if had and not has:
            self.released(name)
        if _must_release(new) and not _must_release(old):
            self.evictions += 1
            self.stopped(name)
            self.spawn(self._write_status(name, _released))

    async def _write_status(self, name: str, status_for: Callable[[Obj], Obj | None]) -> None:
        """Patch the status of the latest version, until that succeeds or is no longer needed."""
        while status := status_for(workload := self.latest[name]):
            version = {"resourceVersion": workload["metadata"]["resourceVersion"]}
            try:
                await self.client.patch_status(workload, {"metadata": version, "status": status})
                return
            except ConflictError:
                while self.latest[name] is workload:
                    await asyncio.sleep(0.005)


def _must_release(workload: Obj) -> bool:
    return is_true(workload, "Evicted") and reserved_cpus(workload) > 0


def _finished(workload: Obj) -> Obj | None:
    if is_true(workload, "Finished"):
        return None
    ended = {"type": "Finished", "status": "True", "reason": "Succeeded", "message": ""}
    conditions = workload["status"]["conditions"]
    return {"conditions": [*conditions, ended | {"lastTransitionTime": now()}]}


def _released(workload: Obj) -> Obj | None:
    if not _must_release(workload):
        return None
    edited = {"status": clone(workload["status"])}
    release_quota(edited)
    return {"admission": None, "conditions": edited["status"]["conditions"]}
