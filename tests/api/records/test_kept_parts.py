"""What records keep of their objects, and how many bytes that takes."""

import gc
import sys
from functools import partial

import pytest

from pykueue.api import names
from pykueue.api.objects import merge_patch, merged
from pykueue.api.pod_resources import pod_requests
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.records.workload import PodSet, Workload
from pykueue.integrations.pods.shapes import role_hash, role_of
from tests import builders, real_objects
from tests.api.records.test_packed import forget_parsed_values
from tests.benchmarks.cases import memory
from tests.real_size import real_template

FINISHED = {"conditions": [{"type": "Finished", "status": "True"}]}
TOPOLOGY = {builders.PREFIX + "podset-required-topology": "rack"}


def test_metadata_keeps_only_the_annotations_that_are_read():
    read = TOPOLOGY | {names.PAUSED_ANNOTATION: "true", "provreq.kueue.x-k8s.io/size": "2"}
    annotations = read | {"example.com/kueue": "x", real_objects.LAST_APPLIED: "{}"}
    assert Meta.parse(builders.job(annotations=annotations)).annotations == read


def test_a_patch_made_from_a_body_leaves_the_last_applied_annotation_alone():
    job = real_objects.applied_job(1)
    body = Unstructured.parse(job).body
    assert body["metadata"]["annotations"] == {}
    patch = merge_patch(body, merged(body, {"metadata": {"annotations": {"a": "b"}}}))
    assert merged(job, patch)["metadata"]["annotations"].keys() == {"a", real_objects.LAST_APPLIED}


def test_pod_sets_that_run_different_programs_have_one_shape():
    one, other = (PodSet.parse({"template": real_template(run)}) for run in (1, 2))
    larger = PodSet.parse({"template": real_template(1, {"cpu": "2"})})
    assert one is not other and one.shape is other.shape is not larger.shape
    assert pod_requests(larger.scheduling_spec) == pod_requests(larger.spec) == {"cpu": 2000}


@pytest.mark.parametrize("updates", [[], [{"name": "main", "annotations": {"note": "x"}}]])
def test_a_finished_workload_keeps_what_restores_its_job(updates):
    template = builders.template(annotations=TOPOLOGY | {"note": "x"}, nodeSelector={"a": "b"})
    status = FINISHED | {
        "admissionChecks": [{"name": "check", "state": "Ready", "podSetUpdates": updates}]
    }
    obj = builders.workload(podSets=[{"template": template}]) | {"status": status}
    [pod_set] = Workload.parse(obj).pod_sets
    kept = TOPOLOGY | {"note": "x"} if updates else TOPOLOGY
    assert pod_set.template["metadata"]["annotations"] == kept
    assert pod_set.spec["nodeSelector"] == {"a": "b"}
    assert pod_set.spec["containers"] == [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]


@pytest.mark.parametrize("template", [None, "x", {"metadata": 1}, {"spec": {"containers": [1]}}])
def test_a_finished_workload_with_a_malformed_template_is_parsed(template):
    obj = builders.workload(podSets=[{"count": 3, "template": template}]) | {"status": FINISHED}
    assert [pod_set.count for pod_set in Workload.parse(obj).pod_sets] == [3]


@pytest.mark.parametrize("phase", ["Running", "Succeeded"])
def test_the_role_of_a_queued_pod_is_that_of_its_whole_spec(phase):
    obj = real_objects.pod_of(real_objects.applied_job(1), phase, 0)
    obj["metadata"]["labels"][names.MANAGED] = "true"
    pod = Pod.parse(obj)
    forget_parsed_values()
    assert role_of(pod) == role_hash(obj["spec"])


RANDOM = real_objects.random_template
MOST_KIB = {
    "waiting": (memory.waiting_job, 8),
    "waiting, hardly compressed": (partial(memory.waiting_job, template=RANDOM), 12),
    "running, hardly compressed": (partial(memory.running_job, template=RANDOM), 17),
    "finished": (memory.finished_job, 6),
    "a Job in no queue": (memory.job_in_no_queue, 2),
    "a pod in no queue": (memory.pod_in_no_queue, 2),
    "a StatefulSet": (partial(memory.serving_object_in_no_queue, kind="StatefulSet"), 2),
    "a node": (memory.node, 6),
}


def reachable_bytes(records):
    """Return the size of all that the records refer to, with what they share counted once."""
    seen, unseen = {}, list(records)
    while unseen:
        value = unseen.pop()
        if id(value) not in seen and not isinstance(value, type):
            seen[id(value)] = value
            unseen += gc.get_referents(value)
    return sum(map(sys.getsizeof, seen.values()))


@pytest.mark.parametrize(("create", "most"), MOST_KIB.values(), ids=MOST_KIB)
def test_the_records_of_one_more_run_take_few_bytes(create, most):
    cluster, runs = memory.TwoQueues(), 20

    def measure():
        forget_parsed_values()
        store, kinds = cluster.engine.store, cluster.engine.kinds
        return reachable_bytes(record for kind in kinds for record in store.all(kind))

    lines = memory.objects_of_runs(create, runs)
    assert 0 < memory.growth_per_run(cluster, lines, runs, measure) < most * 1024
