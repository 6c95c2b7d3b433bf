"""The in-memory cluster with running jobs, whose pods the test makes and edits."""

from pykueue.api.objects import clone, dig, merged
from pykueue.api.quantity import parse_quantity
from pykueue.api.times import format_time
from pykueue.integrations.registry import built_in_frameworks
from tests import builders
from tests.integrations.jobs.operators import show, template_of
from tests.integrations.pods.pod_cluster import PodCluster, pod_from

NO_OWNER = {"metadata": {"ownerReferences": None}}


def container(name, **requests):
    return {"name": name, "image": "sleep:1", "resources": {"requests": requests}}


def sized(cpu):
    return {"spec": {"containers": [container("main", cpu=str(cpu))]}}


def with_sidecar(template, **requests):
    template = clone(template)
    template["spec"]["containers"].append(container("proxy", **requests))
    return template


class LivePodCluster(PodCluster):
    def __init__(self, **settings):
        super().__init__(frameworks=tuple(built_in_frameworks()), pods_ready=None, **settings)

    def running_job(self, pods=1, make=builders.job, **fields):
        """Create and return a job with running pods, called job-0 and so on."""
        job = self.create(make(name="job", pods=pods, **fields))
        for index in range(pods):
            self.add_pod(job, f"job-{index}")
        return show(self, job, "Running", active=pods, ready=pods)

    def add_pod(self, owner, name, template=None, webhooks=True):
        self.wait(1)  # pods are told apart by age
        made = pod_from(template or template_of(self.get(owner)), name, owner)
        self.create(made | {"status": {"startTime": format_time(self.now)}}, webhooks=webhooks)
        self.run()
        return self.pod(name)

    def resize(self, name, cpu, **options):
        return self.patch(self.pod(name), sized(cpu), **options)

    def usage(self, queue="main", resource="cpu", flavor="default"):
        """Return the usage of a resource, as the ClusterQueue's status shows it."""
        status = self.get(builders.cluster_queue(queue))["status"]
        [used] = (each for each in status["flavorsUsage"] if each["name"] == flavor)
        [amount] = (each for each in used["resources"] if each["name"] == resource)
        return parse_quantity(amount["total"])

    def is_admitted(self, job):
        return self.record(self.workload_of(job)).may_run_pods

    def last_event(self, obj):
        uid = obj["metadata"]["uid"]
        return [e for e in self.api.events if dig(e, "involvedObject", "uid") == uid][-1]["message"]


def without_metadata(template):
    return merged(template, {"metadata": {"labels": None, "annotations": None}})
