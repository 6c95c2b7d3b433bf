"""ProvisioningRequests, for the `provisioning` scenarios, which play the cluster autoscaler.

A scenario file that needs the autoscaler's CRD throughout imports `request_crd`.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import pytest

from e2e.support.waiting import eventually
from e2e.support.world import PREFIX, World
from pykueue.api.objects import Obj
from pykueue.sandbox import bundle
from pykueue.sandbox.client import now, ref
from pykueue.sandbox.cluster import Cluster
from pykueue.sandbox.manager import ManagerProcess

API = "autoscaling.x-k8s.io/v1"
CLASS = "queued-provisioning.example.com"
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
OF_CLASS = "autoscaling.x-k8s.io/provisioning-class-name"
PARAMETER = "provreq.kueue.x-k8s.io/"
REJECTED = "DeactivatedDueToAdmissionCheck"


@contextlib.contextmanager
def installed_crd(cluster: Cluster) -> Iterator[None]:
    """Have the autoscaler's CRD for the block, and not for the other areas."""
    kube = cluster.kube
    [crd] = map(kube.create, bundle.render(cluster, bundle.AUTOSCALER_CRD))
    try:
        eventually(lambda: kube.serves(API), 60)
        yield
    finally:
        kube.delete(crd)
        eventually(lambda: not kube.find(crd), 60)


@pytest.fixture(scope="module", autouse=True)
def request_crd(manager: ManagerProcess) -> Iterator[None]:
    with installed_crd(manager.cluster):
        yield


# The administrator


def request_config(world: World, name: str = "capacity", **spec: Any) -> Obj:
    spec = {"provisioningClassName": CLASS} | spec
    return world.make("ProvisioningRequestConfig", name, **spec)


def provisioning_check(world: World, name: str = "capacity") -> Obj:
    """Create an AdmissionCheck that refers to the ProvisioningRequestConfig of the same name."""
    config = {"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig"}
    config["name"] = world.name(name)
    controller = PREFIX + "provisioning-request"
    return world.make("AdmissionCheck", name, controllerName=controller, parameters=config)


def checks(world: World, *names: str) -> Obj:
    """Return the field of a ClusterQueue that lists these checks."""
    return {
        "admissionChecksStrategy": {"admissionChecks": [{"name": world.name(n)} for n in names]}
    }


def provisioned_queue(world: World, queue: Obj | None = None, **config: Any) -> Obj:
    """Create the queue "main" behind the check "capacity". `queue` is passed to `World.queue`."""
    request_config(world, **config)
    check = provisioning_check(world)
    eventually(lambda: world.has(check, "Active"), 30)  # The CRD may have only just come.
    return world.queue(**checks(world, "capacity") | (queue or {}))


def retries(limit: int, base: int = 1, most: int = 60) -> Obj:
    return {"backoffLimitCount": limit, "backoffBaseSeconds": base, "backoffMaxSeconds": most}


def pin_to(**details: str) -> Obj:
    """Return podSetUpdates that select the label example.com/KEY by the detail that is named."""
    selectors = [
        {"key": f"example.com/{key}", "valueFromProvisioningClassDetail": detail}
        for key, detail in details.items()
    ]
    return {"nodeSelector": selectors}


# The autoscaler


def requests(world: World) -> list[Obj]:
    return world.kube.list("ProvisioningRequest", world.namespace, api=API)


def request_of(world: World, workload: Obj, attempt: int = 1, check: str = "capacity") -> Obj:
    """Wait for the request of that attempt."""
    name = f"{workload['metadata']['name']}-{world.name(check)}-{attempt}"
    return eventually(
        lambda: world.kube.find(ref("ProvisioningRequest", name, world.namespace, API))
    )


def pod_templates(world: World, request: Obj) -> list[Obj]:
    names = [pod_set["podTemplateRef"]["name"] for pod_set in request["spec"]["podSets"]]
    return [world.kube.get(ref("PodTemplate", name, world.namespace)) for name in names]


def ordered(request: Obj) -> list[tuple[str, int]]:
    """Return the pod set that each template is named after, and how many pods are asked for."""
    prefix = f"ppt-{request['metadata']['name']}-"
    return [
        (pod_set["podTemplateRef"]["name"].removeprefix(prefix), pod_set["count"])
        for pod_set in request["spec"]["podSets"]
    ]


def say(
    world: World, request: Obj, message: str = "", details: Obj | None = None, **states: bool
) -> Obj:
    """Accept the request and set these conditions, keeping the others."""

    def change(fresh: Obj) -> None:
        status = fresh.setdefault("status", {})
        common = {"reason": "ByScenario", "message": message, "lastTransitionTime": now()}
        have = {c["type"]: c for c in status.get("conditions", [])}
        for kind, state in ({"Accepted": True} | states).items():
            have[kind] = {"type": kind, "status": str(state)} | common
        status["conditions"] = list(have.values())
        status |= {"provisioningClassDetails": details} if details else {}

    return world.kube.update(request, change, "status")


def provide(world: World, workload: Obj, attempt: int = 1, **details: str) -> Obj:
    """Answer that attempt with capacity, wait for the admission, and return the request."""
    request = say(world, request_of(world, workload, attempt), "Ready", details, Provisioned=True)
    world.admitted(workload)
    return request


def entry(world: World, workload: Obj, check: str = "capacity") -> Obj:
    """Return the check's entry in the Workload's status, or {}."""
    entries = world.status(workload).get("admissionChecks", [])
    return next((e for e in entries if e["name"] == world.name(check)), {})


def uid(obj: Obj) -> str:
    return obj["metadata"]["uid"]


def running(world: World, queue: Obj | None = None, **config: Any) -> tuple[Obj, Obj, Obj]:
    """Start a job of two pods on provisioned capacity. Return it, its Workload and its request."""
    provisioned_queue(world, queue, **config)
    job = world.job(pods=2)
    workload = world.workload_of(job)
    request = provide(world, workload)
    world.runs(2)
    return job, workload, request


def controlled_by(obj: Obj) -> list[str]:
    owners = obj["metadata"].get("ownerReferences", [])
    return [owner["uid"] for owner in owners if owner.get("controller")]
