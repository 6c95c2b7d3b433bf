"""SparkApplications in the in-memory cluster, where a test plays the operator and the driver."""

from pykueue.api.objects import dig, merged
from pykueue.api.times import format_time
from tests import builders
from tests.controllers.live_pods.live_pod_cluster import LivePodCluster
from tests.integrations.pods.pod_cluster import pod_from

POOL, SPOT = {"pool": "spot"}, {"key": "spot", "operator": "Exists"}


def spark(name="etl", queue="main", conf=None, driver=None, executor=None, labels=None, **spec):
    """Build an application. With nothing given, it has two pods of 1 CPU and 1408Mi."""
    spec = {
        "type": "Scala",
        "image": "spark:4.0.1",
        "mainApplicationFile": "local:///job.jar",
        "sparkConf": conf or {},
        "driver": driver or {},
        "executor": executor or {},
    } | spec
    api = "sparkoperator.k8s.io/v1beta2"
    return builders.queued(api, "SparkApplication", name, queue, labels, **spec)


class SparkCluster(LivePodCluster):
    def __init__(self, cpu=10, **settings):
        super().__init__(**settings)
        self.create(builders.flavor(nodeLabels=POOL, tolerations=[SPOT]))
        self.queue(quotas={"default": {"cpu": cpu, "memory": "100Gi"}})

    def show(self, job, state, **status):
        return self.patch(job, {"status": {"applicationState": {"state": state}} | status})

    def add_spark_pod(self, job, role, name, owner, cpu=1, memory="1408Mi"):
        """Create a pod as Spark and the operator's pod webhook would, and run it."""
        own = self.get(job)["spec"][role]
        resources = {"requests": {"cpu": str(cpu), "memory": memory}}
        spec = {field: own[field] for field in ("nodeSelector", "tolerations") if field in own}
        spec["containers"] = [{"name": f"spark-kubernetes-{role}", "resources": resources}]
        spec["schedulingGates"] = dig(own, "template", "spec", "schedulingGates") or []
        metadata = {field: own.get(field, {}) for field in ("labels", "annotations")}
        label = {"sparkoperator.k8s.io/app-name": job["metadata"]["name"]}
        pod = pod_from({"metadata": metadata, "spec": spec}, name, owner, label)
        self.wait(1)
        self.create(merged(pod, {"status": {"startTime": format_time(self.now)}}))
        self.run()
        return self.pod(name)

    def submit(self, job, executors=1, **size):
        """Run the driver, which the job controls, and the executors, which the driver controls."""
        driver = self.add_spark_pod(job, "driver", "driver", job, **size)
        for index in range(executors):
            self.add_spark_pod(job, "executor", f"exec-{index}", driver, **size)
        states = {f"exec-{index}": "RUNNING" for index in range(executors)}
        return self.show(job, "RUNNING", executorState=states)

    def running(self, manifest=None, executors=1):
        return self.submit(self.create(manifest or spark()), executors)

    def remove(self, *names):
        for name in names:
            self.end(self.pod(name))
            self.delete(self.pod(name))

    def is_suspended(self, job):
        return self.get(job)["spec"]["suspend"]
