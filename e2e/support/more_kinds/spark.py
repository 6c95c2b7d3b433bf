"""SparkApplications, and the statuses that the Spark operator gives them."""

from typing import Any

from e2e.support.basics import container
from e2e.support.more_kinds.kind import Kind
from e2e.support.world import World
from pykueue.api.objects import Obj, dig
from pykueue.sandbox.simulated.informer import owner_reference

ROLES = "driver", "executor"
_STATES = {"stopped": "SUSPENDED", "starting": "SUBMITTED", "succeeded": "COMPLETED"}


def spark_application(driver: Obj | None = None, executor: Obj | None = None, **spec: Any) -> Obj:
    """Return a spec. Unless they are given, it has a driver of one CPU and two executors of two."""
    return {
        "type": "Scala",
        "mode": "cluster",
        "sparkVersion": "4.0.0",
        "image": "spark:4.0.0",
        "mainApplicationFile": "local:///opt/job.jar",
        "restartPolicy": {"type": "Never"},
        "driver": driver or {"coreRequest": "1", "memory": "512m"},
        "executor": executor or {"coreRequest": "2", "memory": "512m", "instances": 2},
    } | spec


def _status(spec: Obj, phase: str) -> Obj:
    """Take any phase but the shared ones as the operator's own word for a state."""
    executors = range(spec["executor"].get("instances", 0) if phase == "running" else 0)
    return {
        "applicationState": {"state": _STATES.get(phase, phase.upper())},
        "driverInfo": {},
        "executorState": {f"demo-exec-{index}": "RUNNING" for index in executors},
    }


SPARK_APPLICATION = Kind(
    name="SparkApplication",
    api="sparkoperator.k8s.io/v1beta2",
    sample=lambda world: spark_application(),
    pod_sets=[("driver", 1), ("executor", 2)],
    status=_status,
    templates=lambda spec: [{"metadata": spec[role], "spec": spec[role]} for role in ROLES],
    gate="SparkApplicationIntegration",
)


def spark_pod(world: World, job: Obj, role: str, name: str, owner: Obj, **requests: str) -> Obj:
    """Create a pod as Spark and the operator's pod webhook would. It stops slowly."""
    own = world.kube.get(job)["spec"][role]
    spec = {field: own.get(field) for field in ("nodeSelector", "tolerations")}
    spec["schedulingGates"] = dig(own, "template", "spec", "schedulingGates")
    spec["containers"] = [container(f"spark-kubernetes-{role}", requests)]
    labels = own["labels"] | {"sparkoperator.k8s.io/app-name": job["metadata"]["name"]}
    annotations = own["annotations"] | {"sim/stop-seconds": "3"}
    pod = world.build("Pod", name, labels, annotations, restartPolicy="Never", **spec)
    pod["metadata"]["ownerReferences"] = [owner_reference(owner)]
    return world.create(pod)


def spark_submit(world: World, job: Obj) -> list[Obj]:
    """Create the sample's driver, which the job controls, and the executors, which it does not."""
    driver = spark_pod(world, job, "driver", "driver", job, cpu="1", memory="896Mi")
    size = {"cpu": "2", "memory": "896Mi"}
    return [driver, *(spark_pod(world, job, "executor", f"exec-{n}", driver, **size) for n in "12")]
