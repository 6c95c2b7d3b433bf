"""Plays every node's kubelet. No container runs; `sim/*` annotations script a pod's life."""

import re
import time
from dataclasses import dataclass

from pykueue.api.objects import Key, Obj, dig
from pykueue.sandbox.client import Client, now
from pykueue.sandbox.simulated.informer import Informer, Worker, is_deleted, key, warn

_SECONDS = r"[0-9]{1,9}(\.[0-9]+)?", "a number of seconds"
_EXIT_CODE = r"1?[0-9]?[0-9]|2[0-4][0-9]|25[0-5]", "an exit code from 0 to 255"
_ANNOTATIONS = {
    "sim/run-seconds": _SECONDS,
    "sim/exit-code": _EXIT_CODE,
    "sim/ready": ("true|false", '"true" or "false"'),
    "sim/stop-seconds": _SECONDS,
    "sim/sigterm-exit-code": _EXIT_CODE,
}


@dataclass(frozen=True)
class Script:
    """How a pod behaves, as its `sim/*` annotations say."""

    run_seconds: float | None = None  # None runs until it is deleted
    exit_code: int = 0
    ready: bool = True
    stop_seconds: float = 0  # from its deletion, whatever its grace period
    sigterm_exit_code: int = 0


def read_script(annotations: Obj) -> tuple[Script, list[str]]:
    """Return a pod's script, and a message for each `sim/*` annotation that had to be ignored."""
    valid, faults = {}, []
    for name, value in annotations.items():
        if name in _ANNOTATIONS:
            pattern, expected = _ANNOTATIONS[name]
            if re.fullmatch(pattern, value):
                valid[name] = value
            else:
                faults.append(f"{name} is {value[:40]!r}, but must be {expected}")
        elif name.startswith("sim/"):
            faults.append(f"{name} is not one of {', '.join(_ANNOTATIONS)}")
    script = Script(
        run_seconds=float(valid["sim/run-seconds"]) if "sim/run-seconds" in valid else None,
        exit_code=int(valid.get("sim/exit-code", 0)),
        ready=valid.get("sim/ready") != "false",
        stop_seconds=float(valid.get("sim/stop-seconds", 0)),
        sigterm_exit_code=int(valid.get("sim/sigterm-exit-code", 0)),
    )
    return script, faults


def is_ready(pod: Obj) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


def pod_status(pod: Obj, ready: bool = False, exit_code: int | None = None) -> Obj:
    """Return the status of a pod that runs or, given an exit code, has ended."""
    started = pod["status"].get("startTime", now())
    phase, state, why = "Running", {"running": {"startedAt": started}}, {}
    if exit_code is not None:
        phase = "Failed" if exit_code else "Succeeded"
        state = {"terminated": {"exitCode": exit_code, "startedAt": started, "finishedAt": now()}}
        why = {"reason": "PodFailed" if exit_code else "PodCompleted"}
    mine = {"Initialized": True, "ContainersReady": ready, "Ready": ready}
    conditions = [c for c in pod["status"].get("conditions", []) if c["type"] not in mine]
    conditions += [
        {"type": kind, "status": str(true), "lastTransitionTime": now()} | ({} if true else why)
        for kind, true in mine.items()
    ]
    containers = [
        {"name": c["name"], "image": c["image"], "imageID": "", "restartCount": 0}
        # The API server lets a pod be resized only if its node reports the resources.
        | {"ready": ready, "state": state, "resources": c.get("resources") or {}}
        for c in pod["spec"]["containers"]
    ]
    status = {"phase": phase, "startTime": started, "conditions": conditions}
    return status | {"containerStatuses": containers}


class Kubelet:
    """Starts each pod that is bound to a node, ends it by its script, and finishes its deletion."""

    def __init__(self, kube: Client, pods: Informer) -> None:
        self._kube, self._pods = kube, pods
        self._stage_starts: dict[str, dict[str, float]] = {}  # by pod UID, then "run" or "stop"
        self._worker = Worker(self._reconcile)
        pods.listeners.append(self._on_pod)

    def _on_pod(self, event: str, pod: Obj) -> None:
        if event == "DELETED":
            self._stage_starts.pop(pod["metadata"]["uid"], None)
        self._worker.add(key(pod))

    def _reconcile(self, item: Key) -> None:
        pod = self._pods.objects.get(item)
        if not pod or not pod["spec"].get("nodeName"):
            return
        phase = pod["status"].get("phase")
        if phase in ("Succeeded", "Failed"):
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                self._remove(pod)
            return
        script, faults = read_script(dig(pod, "metadata", "annotations") or {})
        if faults:
            warn(self._kube, pod, "InvalidScript", f"Ignored: {'; '.join(faults)}.")
        if is_deleted(pod):
            if self._has_lasted(pod, "stop", script.stop_seconds):
                self._report(pod, pod_status(pod, exit_code=script.sigterm_exit_code))
        elif phase != "Running" or script.ready != is_ready(pod):
            self._report(pod, pod_status(pod, ready=script.ready))
        elif script.run_seconds is not None and self._has_lasted(pod, "run", script.run_seconds):
            self._report(pod, pod_status(pod, exit_code=script.exit_code))

    def _has_lasted(self, pod: Obj, stage: str, seconds: float) -> bool:
        """Return whether the stage has gone on this long. If not, reconcile again when it has."""
        starts = self._stage_starts.setdefault(pod["metadata"]["uid"], {})
        left = starts.setdefault(stage, time.monotonic()) + seconds - time.monotonic()
        if left > 0:
            self._worker.add_later(key(pod), left)
        return left <= 0

    def _report(self, pod: Obj, status: Obj) -> None:
        guard = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        self._kube.patch(pod, {"metadata": guard, "status": status}, "status")

    def _remove(self, pod: Obj) -> None:
        """Finish deleting a pod, but spare a newer one of the same name.

        No propagation policy is sent, so a foreground deletion stays one.
        """
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        self._kube.request("DELETE", self._kube.path(pod), json=options)
