"""The memory that the engine keeps for each object of a real size.

One engine takes the objects to the state in question, and they are written out as an API server
sends them. A fresh process then gives them to another engine, and no fake API server keeps a copy
there. The first fifth fills the caches of fixed size. The figure is the growth of resident memory
over the rest.
"""

import gc
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice

import orjson
import psutil

from pykueue.api.kinds import EVENT
from pykueue.api.objects import merged
from pykueue.api.settings import Settings
from pykueue.core.requests import Write
from pykueue.planning.in_memory_cluster import InMemoryCluster
from tests import builders, real_objects
from tests.engine.harness import START, Strict
from tests.real_size import real_template

_RUNS = 2000
_FRAMEWORKS = ("batch/job", "pod", "deployment", "statefulset")
_QUEUE_KINDS = ("Namespace", "ResourceFlavor", "ClusterQueue", "LocalQueue")


class TwoQueues(InMemoryCluster):
    """A cluster in which the queue `main` has room for everything, and `full` for nothing."""

    def __init__(self):
        super().__init__(Settings(frameworks=_FRAMEWORKS, pods_ready=None), START, Strict())
        self.put(builders.namespace())
        self.put(builders.flavor())
        for name, cpu in (("main", 10**6), ("full", 0)):
            self.put(builders.cluster_queue(name, cpu))
            self.put(builders.local_queue(name))

    def put(self, obj):
        """Store an object, and return it as it is once the engine has come to rest."""
        kind = self.kind_of(obj)
        meta = self.api.put(kind, obj, self.now)["metadata"]
        self.settle()
        return self.api.get(kind, (meta.get("namespace", ""), meta["name"]))

    def take_objects(self):
        """Return all objects but the queues. The engine keeps them, and the API server does not."""
        taken = []
        for kind, table in self.api.objects.items():
            if kind.name not in _QUEUE_KINDS:
                taken += table.values()
                table.clear()
        return taken


def waiting_job(cluster, run, template=real_template):
    cluster.put(real_objects.applied_job(run, "full", template))


def running_job(cluster, run, template=real_template, queue="main"):
    job = cluster.put(real_objects.applied_job(run, queue, template))
    cluster.put(real_objects.pod_of(job, "Running", cluster.now))
    return cluster.put(job | {"status": {"active": 1, "ready": 1}})


def finished_job(cluster, run, template=real_template, queue="main"):
    job = running_job(cluster, run, template, queue)
    cluster.put(real_objects.pod_of(job, "Succeeded", cluster.now))
    cluster.put(job | {"status": real_objects.completed_status(cluster.now)})


def job_in_no_queue(cluster, run):
    cluster.put(real_objects.applied_job(run, None) | {"status": {"active": 1}})


def pod_in_no_queue(cluster, run):
    cluster.put(real_objects.pod_of(real_objects.applied_job(run, None), "Running", cluster.now))


def serving_object_in_no_queue(cluster, run, kind):
    cluster.put(real_objects.applied_serving_object(kind, run))


def node(cluster, run):
    cluster.put(real_objects.labelled_node(run))


def objects_of_runs(create, runs):
    """Yield, for each run, the JSON of the objects that `create` leaves behind."""
    cluster = TwoQueues()
    for run in range(runs):
        cluster.now += 7
        create(cluster, run)
        objects = cluster.take_objects()
        for index, obj in enumerate(objects):
            if obj["kind"] == "Workload":
                objects[index] = merged(obj, {"metadata": {"uid": real_objects.uid_of(run)}})
        cluster.requests.clear()
        cluster.api.events.clear()
        yield b"[%b]" % b",".join(map(real_objects.as_sent, objects))


def growth_per_run(cluster, lines, runs, measure):
    """Give a new cluster's engine the objects, and return how much `measure` grows for a run."""
    counts = {}

    def load(some):
        for line in some:
            for obj in orjson.loads(line):
                kind = cluster.kind_of(obj)
                counts[kind] = counts.get(kind, 0) + 1
                cluster.engine.observe(kind, obj)
            cluster.settle()
            written = {each.kind for each in cluster.requests if isinstance(each, Write)}
            assert all(kind is EVENT or kind.name in _QUEUE_KINDS for kind in written), written
            cluster.requests.clear()
            cluster.api.events.clear()
        gc.collect()
        return measure()

    lines, warm_up = iter(lines), runs // 5
    before = load(islice(lines, warm_up))
    after = load(lines)
    assert all(len(cluster.engine.store.all(kind)) == n == runs for kind, n in counts.items())
    return (after - before) / (runs - warm_up)


def _resident_growth(path, runs):
    with open(path, "rb") as lines:
        return growth_per_run(TwoQueues(), lines, runs, lambda: psutil.Process().memory_info().rss)


def _measure(figures, scale):
    runs, results = max(5, int(_RUNS * scale)), {}
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    for figure, create in figures.items():
        with tempfile.NamedTemporaryFile() as file, ProcessPoolExecutor(1, context) as process:
            file.writelines(line + b"\n" for line in objects_of_runs(create, runs))
            file.flush()
            growth = process.submit(_resident_growth, file.name, runs).result()
        results[f"KiB for {figure}"] = growth / 1024
    return results


def _with_both_templates(figure, create):
    hardly_compressed = partial(create, template=real_objects.random_template)
    return {figure: create, "the same, with a template that hardly compresses": hardly_compressed}


_OTHERS = {
    "a Job in no queue": job_in_no_queue,
    "a pod in no queue": pod_in_no_queue,
    "a Deployment in no queue": partial(serving_object_in_no_queue, kind="Deployment"),
    "a StatefulSet in no queue": partial(serving_object_in_no_queue, kind="StatefulSet"),
    "a node with 100 labels": node,
}
CASES = {
    name: partial(_measure, figures)
    for name, figures in {
        "mem_waiting": _with_both_templates("a waiting Job and its Workload", waiting_job),
        "mem_running": _with_both_templates("a running Job, its Workload and pod", running_job),
        "mem_finished": _with_both_templates("a finished Job, its Workload and pod", finished_job),
        "mem_others": _OTHERS,
    }.items()
}
