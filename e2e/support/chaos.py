"""Seeded random work and faults, and what a recording of them must show.

A seed fixes the random numbers and not the timing, so two runs differ. Each step is printed.
All pods ask for one cpu, so cpus and pods are counted alike.
"""

import contextlib
import random
import signal
import time
from collections.abc import Iterator

from e2e.support.operations import counts, has_quota_reservation
from e2e.support.waiting import eventually
from e2e.support.world import World, is_true, template
from pykueue.api.objects import Obj
from pykueue.sandbox.client import RequestError
from pykueue.sandbox.manager import ManagerProcess

OWNERS = ("Job", "PyTorchJob", "StatefulSet")


class Chaos:
    """Creates, edits and deletes jobs at random, while it kills and freezes the manager.

    With `overlap`, edits also hit StatefulSets and deactivated jobs, and pods stop slowly.
    """

    def __init__(
        self, world: World, manager: ManagerProcess, seed: int, quota: int, overlap: bool = False
    ) -> None:
        self.world, self.manager, self.quota, self.overlap = world, manager, quota, overlap
        self.random = random.Random(seed)
        self.queue = world.queue(cpu=quota)
        self.recordings = [world.watch(kind) for kind in (*OWNERS, "Workload", "Pod")]
        self.owners: dict[str, Obj] = {}
        self.editable: set[str] = set()
        self.brief: set[str] = set()  # Jobs that end by themselves after a second
        self.deactivated: set[str] = set()
        self._made = 0
        self._recover_at: float | None = None

    # Steps

    def run(self, seconds: float) -> None:
        """Take random steps for this long, and then wait until the manager is ready again."""
        first = self.create("Job")
        eventually(self.world.running)
        for kind in ("PyTorchJob", "StatefulSet", "brief"):
            self.create(kind)
        if self.overlap:  # so that every run deactivates something that really runs
            eventually(lambda: self._set_active(first, False))
            self.deactivated.add(first)
            eventually(lambda: not self.world.running(f"job-name={first}"))
        weights = {self.create: 5, self.deactivate: 4, self.reactivate: 3, self.edit: 4}
        weights |= {self.delete: 3, self.kill: 1, self.freeze: 1}
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if self._recover_at and time.monotonic() > self._recover_at:
                self._recover()
            step = self.random.choices(list(weights), list(weights.values()))[0]
            with contextlib.suppress(RequestError):  # a conflict, or an edit that a webhook refuses
                print(step.__name__, step())
            time.sleep(self.random.uniform(0, 0.6))
        self._recover()
        eventually(self.manager.ready, 90)

    def create(self, kind: str | None = None) -> str | None:
        if len(self.owners) >= 9:
            return None
        self._made += 1
        kind, size = kind or self.random.choice([*OWNERS, "brief"]), self.random.randint(1, 2)
        name = f"{kind.lower()}{self._made}"
        pod = template(annotations={"sim/stop-seconds": "4" if self.overlap else "0"})
        if kind == "brief":
            owner = self.world.job(name, pod=template(annotations={"sim/run-seconds": "1"}))
            self.brief.add(name)
        elif kind == "Job":
            owner = self.world.job(name, pods=size, completions=3, pod=pod)
        elif kind == "PyTorchJob":
            owner = self.world.pytorchjob(name, workers=size, pod=pod)
        else:
            owner = self.world.statefulset(name, replicas=size, pod=pod)
        self.owners[name] = owner
        if kind != "brief" and (
            self.overlap or (kind != "StatefulSet" and self.random.random() < 0.5)
        ):
            self.editable.add(name)
        return name

    def deactivate(self) -> str | None:
        spared = self.deactivated | (set() if self.overlap else self.editable)
        name = self._pick(self.owners.keys() - spared)
        if name and self._set_active(name, False):
            self.deactivated.add(name)
            if name in self.editable and self.random.random() < 0.5:
                self._resize(name)
            return name
        return None

    def reactivate(self) -> str | None:
        name = self._pick(self.deactivated)
        if name and self._set_active(name, True):
            self.deactivated.remove(name)
            return name
        return None

    def edit(self) -> str | None:
        if name := self._pick(self.editable):
            self._resize(name)
        return name

    def delete(self) -> str | None:
        if name := self._pick(set(self.owners)):
            self.world.kube.delete(self.owners[name])
            del self.owners[name]
            for names in (self.editable, self.brief, self.deactivated):
                names.discard(name)
        return name

    def kill(self) -> None:
        self._fault(signal.SIGKILL)

    def freeze(self) -> None:
        self._fault(signal.SIGSTOP)

    def _fault(self, number: int) -> None:
        """Signal the manager, but only if it is up and well, or it would never get to work."""
        if not self._recover_at and self.manager.ready():
            self.manager.process.send(number)
            self._recover_at = time.monotonic() + self.random.uniform(0.5, 2)

    def _recover(self) -> None:
        if self._recover_at:
            time.sleep(max(0, self._recover_at - time.monotonic()))
            self.manager.process.send(signal.SIGCONT)
            if not self.manager.process.running:
                assert self.manager.stop() == -signal.SIGKILL, self.manager.process.tail()
                self.manager.start(wait=False)
        self._recover_at = None

    def _pick(self, names: set[str]) -> str | None:
        return self.random.choice(sorted(names)) if names else None

    def _resize(self, name: str) -> None:
        owner, size = self.owners[name], self.random.randint(1, 3)
        spec = {
            "Job": {"parallelism": size},
            "PyTorchJob": {"pytorchReplicaSpecs": {"Worker": {"replicas": size}}},
            "StatefulSet": {"replicas": 0 if size == 1 else owner["spec"].get("replicas")},
        }
        self.world.kube.patch(owner, {"spec": spec[owner["kind"]]})

    def _set_active(self, name: str, active: bool) -> bool:
        """Set `spec.active` on the job's Workload. Return False unless it has exactly one."""
        live = self._live_workloads(name)
        if len(live) == 1:
            guard = {"resourceVersion": live[0]["metadata"]["resourceVersion"]}
            self.world.kube.patch(live[0], {"metadata": guard, "spec": {"active": active}})
        return len(live) == 1

    def _live_workloads(self, name: str) -> list[Obj]:
        return [
            workload
            for workload in self.world.workloads(self.owners[name])
            if not is_true(workload, "Finished") and "deletionTimestamp" not in workload["metadata"]
        ]

    # The end state

    def settled(self) -> bool:
        """Assert that admitted jobs run, deactivated ones do not, and nothing that fits waits."""
        workloads, pods = self.world.workloads(), self.world.running()
        used = sum(map(_charge, workloads))
        for name, original in self.owners.items():
            owner, live = self.world.kube.get(original), self._live_workloads(name)
            running = sum(_owner(pod) == name for pod in pods)
            if is_true(owner, "Complete"):
                assert not live, f"{name} is complete, but its Workload is not"
            elif name in self.deactivated:
                assert not running, f"{name} was deactivated, but runs"
                assert not any(wl["spec"].get("active", True) for wl in live), f"{name} is active"
                assert not any(map(has_quota_reservation, live)), (
                    f"{name} was deactivated, but has quota"
                )
            elif not _size(owner):
                assert not any(map(has_quota_reservation, live)), (
                    f"{name} has no replicas, but has quota"
                )
            else:
                assert len(live) == 1, f"{name} has {len(live)} Workloads"
                assert live[0]["spec"]["podSets"][0]["count"] == _size(owner), f"{name} is stale"
                if has_quota_reservation(live[0]):
                    assert name not in self.brief, f"{name} has not ended"
                    assert running == _charge(live[0]), f"{name} runs {running} pods"
                else:
                    assert not running, f"{name} runs without quota"
                    assert _size(owner) > self.quota - used, f"{name} fits, but waits"
        assert len(pods) == used, "quota is reserved for a job that is gone"
        assert counts(self.world, self.queue)[0] == sum(map(has_quota_reservation, workloads))
        return True

    def drain(self) -> None:
        """Delete every job, and see that nothing is left behind and no quota has leaked."""
        for owner in self.owners.values():
            self.world.kube.delete(owner)
        eventually(lambda: not self.world.workloads() and not self.world.pods(), 60)
        self.world.admitted(self.world.workload("whole-quota", cpu=self.quota))

    # The recording

    def check_quota_was_never_exceeded(self) -> None:
        """Without `overlap`, an admission stops counting once its Workload is deactivated."""
        excused: set[str] = set()
        for obj, _, state in self._replay("Workload"):
            if not has_quota_reservation(obj):
                excused.discard(obj["metadata"]["uid"])
            elif not self.overlap and not obj["spec"].get("active", True):
                excused.add(obj["metadata"]["uid"])
            used = sum(_charge(wl) for uid, wl in state["Workload"].items() if uid not in excused)
            assert used <= self.quota, f"{used} cpus were reserved at {_where(obj)}"

    def check_nothing_started_without_quota(self) -> None:
        """A job is resumed, and a StatefulSet's pod ungated, only while it has quota reserved."""
        starts = 0
        for obj, before, state in self._replay("Job", "PyTorchJob", "Pod"):
            of_a_job = obj["kind"] == "Pod" and not _owner(obj).startswith("statefulset")
            if (
                not of_a_job
                and not _is_suspended_or_gated(obj)
                and (not before or _is_suspended_or_gated(before))
            ):
                name = _owner(obj) if obj["kind"] == "Pod" else obj["metadata"]["name"]
                mine = [wl for wl in state["Workload"].values() if _owner(wl) == name]
                assert any(map(has_quota_reservation, mine)), (
                    f"started without quota: {_where(obj)}"
                )
                starts += 1
        assert starts

    def check_finished_workloads_stayed_finished(self) -> None:
        for obj, before, _ in self._replay("Workload"):
            if before and is_true(before, "Finished"):
                assert is_true(obj, "Finished"), f"came back: {_where(obj)}"
                assert is_true(before, "Admitted") or not is_true(obj, "Admitted"), _where(obj)

    def check_evicted_workloads_kept_quota_until_their_pods_stopped(self) -> None:
        draining: dict[str, set[str]] = {}
        for obj, before, state in self._replay("Workload"):
            if not (before and has_quota_reservation(before)):
                continue
            uid, name = obj["metadata"]["uid"], _owner(obj)
            running = {
                pod["metadata"]["uid"]
                for pod in state["Pod"].values()
                if _owner(pod) == name and pod["status"]["phase"] == "Running"
            }
            if is_true(obj, "Evicted"):
                draining.setdefault(uid, running)
            if not obj["status"].get("admission"):
                assert not running & draining.pop(uid, set()), f"released early: {_where(obj)}"

    def _replay(self, *kinds: str) -> Iterator[tuple[Obj, Obj | None, dict[str, dict[str, Obj]]]]:
        """Yield each write to these kinds, with the version before it and the state after it.

        All kinds live in one etcd, so resource versions put their events in a single order.
        """
        assert all(recording.objects() is not None for recording in self.recordings)
        events = [event for recording in self.recordings for event in list(recording.events)]
        events.sort(key=lambda event: int(event[1]["metadata"]["resourceVersion"]))
        state: dict[str, dict[str, Obj]] = {kind: {} for kind in (*OWNERS, "Workload", "Pod")}
        for event, obj in events:
            before = state[obj["kind"]].pop(obj["metadata"]["uid"], None)
            if event != "DELETED":
                state[obj["kind"]][obj["metadata"]["uid"]] = obj
                if obj["kind"] in kinds:
                    yield obj, before, state


def _owner(obj: Obj) -> str:
    owners = obj["metadata"].get("ownerReferences", [])
    return next((owner["name"] for owner in owners if owner["kind"] in OWNERS), "")


def _size(owner: Obj) -> int:
    spec = owner["spec"]
    if owner["kind"] == "PyTorchJob":
        return spec["pytorchReplicaSpecs"]["Worker"]["replicas"]
    return spec["parallelism" if owner["kind"] == "Job" else "replicas"]


def _charge(workload: Obj) -> int:
    """Return the cpus that a Workload is charged."""
    if not has_quota_reservation(workload):
        return 0
    status = workload["status"]
    admitted = sum(part["count"] for part in status["admission"]["podSetAssignments"])
    return admitted - sum(part["count"] for part in status.get("reclaimablePods", []))


def _is_suspended_or_gated(obj: Obj) -> bool:
    spec = obj["spec"]
    return bool(spec.get("schedulingGates") or spec.get("runPolicy", spec).get("suspend"))


def _where(obj: Obj) -> str:
    meta = obj["metadata"]
    return f"{obj['kind']} {meta['name']}, resource version {meta['resourceVersion']}"
