"""Measure whether probes, webhooks and the Lease keep up while a case runs."""

import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from threading import Event

import httpx

from e2e.bench.rig import Figures
from e2e.support.world import World
from pykueue.sandbox.client import KUEUE
from pykueue.sandbox.process import LOOPBACK

PAUSE = 0.5
EMPTY_CONVERSION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "ConversionReview",
    "request": {"uid": "probe", "desiredAPIVersion": KUEUE, "objects": []},
}


@contextlib.contextmanager
def worst_vitals(world: World) -> Iterator[Figures]:
    worst: Figures = {}
    ended = Event()

    def watch() -> None:
        with httpx.Client(verify=world.kube.trust, trust_env=False, timeout=60) as http:
            while not ended.wait(PAUSE):
                with contextlib.suppress(httpx.NetworkError, httpx.RemoteProtocolError):
                    for name, value in _vitals(world, http).items():  # it is down in `restart`
                        worst[name] = max(value, worst.get(name, 0))

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield worst
        finally:
            ended.set()
        watching.result()


def _vitals(world: World, http: httpx.Client) -> Figures:
    ports, namespace = world.manager.ports, world.manager.namespace
    probe = http.get(f"http://{LOOPBACK}:{ports['health']}/healthz")
    webhook = http.post(f"https://{LOOPBACK}:{ports['webhook']}/convert", json=EMPTY_CONVERSION)
    asked_at = time.time()
    leases = world.kube.request(
        "GET", f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
    )
    renewals = [
        datetime.fromisoformat(each["spec"]["renewTime"]).timestamp() for each in leases["items"]
    ]
    return {
        "slowest probe, ms": probe.raise_for_status().elapsed.total_seconds() * 1e3,
        "slowest webhook, ms": webhook.raise_for_status().elapsed.total_seconds() * 1e3,
        "oldest Lease, s": asked_at - max(renewals, default=asked_at),
    }
