"""A cluster of GPU queues in one cohort, built a line at a time."""

from pykueue.api import names
from tests import builders as b
from tests.engine.harness import Cluster
from tests.explain.remedy_helpers import ask, copy_of, follow, stop_jobs

GPU, RACK = "nvidia.com/gpu", "example.com/rack"
REQUIRED = b.PREFIX + "podset-required-topology"


def gpu_pod(gpus, annotations=None, **spec):
    pod = b.template(requests={GPU: str(gpus)}, annotations=annotations, **spec)
    pod["spec"]["containers"][0]["resources"]["limits"] = {GPU: str(gpus)}
    return pod


class GpuSite(Cluster):
    """Its queues have the flavor `gpu`, which has a Topology if `racks` is set."""

    def __init__(self, racks=False, **settings):
        super().__init__(**{"pods_ready": None} | settings)
        topology = {"topologyName": "dc"} if racks else {}
        levels = [{"nodeLabel": RACK}, {"nodeLabel": names.HOSTNAME_LABEL}]
        self.create(b.obj(b.KUEUE, "Topology", "dc", spec={"levels": levels}))
        self.create(b.flavor("gpu", nodeLabels={"pool": "gpu"}, **topology))

    def node(self, name, rack="r0", ready=True, **spec):
        labels = {"pool": "gpu", RACK: rack, names.HOSTNAME_LABEL: name}
        status = {"allocatable": {GPU: "8", "pods": "110"}}
        status["conditions"] = [{"type": "Ready", "status": str(ready)}]
        return self.create(b.obj("v1", "Node", name, labels=labels, spec=spec, status=status))

    def gpu_queue(self, name, nominal, borrow=None, lend=None, **spec):
        limits = {"borrowingLimit": borrow, "lendingLimit": lend}
        quota = {"nominalQuota": nominal} | {f: n for f, n in limits.items() if n is not None}
        return self.queue(name, quotas={"gpu": {GPU: quota}}, **{"cohortName": "lab"} | spec)

    def job(self, name, queue, gpus, pods=1, limit=None, priority=None, pod=None, **spec):
        """Submit a Job two seconds after the last."""
        labels = {names.MAX_EXECUTION_TIME_LABEL: limit, names.PRIORITY_CLASS_LABEL: priority}
        labels = {key: str(value) for key, value in labels.items() if value}
        self.wait(2)
        created = self.create(b.job(name, queue, pods, pod or gpu_pod(gpus), labels=labels, **spec))
        stop_jobs(self)
        return created

    def end(self, job):
        self.patch(job, {"status": {"conditions": [{"type": "Complete", "status": "True"}]}})

    def why(self, job, **options):
        """Return the answer, with all its lines as `text`, once each remedy has been followed."""
        answer = ask(self, job, **options)
        for remedy in answer["remedies"] if not options else ():
            follow(copy_of(self), job, remedy)
        lines = f"{answer['verdict']}: {answer['headline']}", *answer["details"]
        return answer | {"text": "\n".join(lines)}
