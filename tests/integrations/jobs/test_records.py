"""A job that has ended or is in no queue keeps no templates, and gets them back when it must."""

import pytest

from pykueue.api.objects import clone
from pykueue.api.records.workload import PodSet
from pykueue.core.observer import Observer
from pykueue.core.requests import Outcome, Read, Result
from pykueue.integrations.jobs.job_with_workload import JobWithWorkload
from pykueue.integrations.jobs.records import TrimmedJob
from pykueue.integrations.kinds.batch import JOB, BatchJob
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.planning.in_memory_api import key_of
from tests import builders
from tests.engine.harness import Cluster
from tests.integrations.jobs.operators import show, suspended
from tests.integrations.jobs.running_jobs import BUILDERS, SETTINGS, controlled_by
from tests.real_size import real_template

MANAGED = {"matchLabels": {"queued": "yes"}}
NOW_MANAGED = {"metadata": {"labels": MANAGED["matchLabels"]}}


def stored(cluster, job):
    return cluster.engine.store.get(cluster.kind_of(job), key_of(job))


def reads_of_jobs(cluster):
    return [each for each in cluster.requests if isinstance(each, Read) and each.kind is JOB]


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
def test_a_job_in_no_queue_keeps_its_size_but_not_what_it_runs(build):
    cluster, job = Cluster(**SETTINGS), build("one", 3)
    del job["metadata"]["labels"]
    job = cluster.create(job)
    record = stored(cluster, job)
    kind = next(k for k in enabled_kinds(cluster.engine.settings) if k.api is cluster.kind_of(job))
    assert "sleep:1" in str(job) and "sleep:1" not in str(record.body)
    assert sum(role.count for role in kind.roles(record.body)) == 3


def test_a_job_is_whole_until_it_ends_and_is_never_read_back():
    cluster, pod = Cluster(), real_template("run")
    pod["metadata"]["annotations"] = {"example.com/notes": "x" * 200}
    cluster.queue()
    job = cluster.create(builders.job(pod=pod, annotations={"example.com/notes": "x" * 200}))
    assert stored(cluster, job).body["spec"] == job["spec"]
    show(cluster, job, "Complete")
    assert len(str(stored(cluster, job).body)) < 1000
    assert cluster.condition(cluster.workload_of(job), "Finished") == ("True", "Succeeded")
    assert not reads_of_jobs(cluster)


@pytest.fixture
def unmanaged():
    """A running Job with a queue label, in a namespace that is not managed."""
    cluster = Cluster(Observer(), managed_namespaces=MANAGED)
    cluster.queue()
    job = cluster.create(builders.job(pod=real_template("run")))
    assert isinstance(stored(cluster, job), TrimmedJob)
    return cluster, job


def test_a_job_is_read_back_once_when_its_namespace_becomes_managed(unmanaged):
    cluster, job = unmanaged
    cluster.patch(builders.namespace(), NOW_MANAGED)
    (pod_set,) = cluster.workload_of(job)["spec"]["podSets"]
    assert pod_set["template"]["spec"] == real_template("run")["spec"]
    assert len(reads_of_jobs(cluster)) == 1


@pytest.mark.parametrize("useless", [Result(Outcome.UNKNOWN), None], ids=["failed", "stale"])
def test_a_read_back_that_does_not_help_is_repeated_after_a_while(unmanaged, useless):
    cluster, job = unmanaged
    old = clone(job)
    old["metadata"]["resourceVersion"] = "1"
    answer, answers = cluster.api.answer, [useless or Result(Outcome.DONE, old)]
    cluster.api.answer = lambda request, now: (
        answers.pop() if answers and request.kind is JOB else answer(request, now)
    )
    cluster.patch(builders.namespace(), NOW_MANAGED)
    cluster.wait(15)
    assert cluster.workloads(job) and len(reads_of_jobs(cluster)) == 2


@pytest.mark.parametrize("image", ["sleep:1", "another:1"])
def test_a_workload_gets_no_quota_until_it_is_compared_with_the_whole_job(image):
    cluster = Cluster()
    cluster.queue()
    job = cluster.create(builders.job(queue=None, suspend=True))
    workload = builders.workload(active=False)
    workload["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["image"] = image
    workload["metadata"]["ownerReferences"] = controlled_by(job)
    workload = cluster.create(workload, settle=False)
    report = cluster.engine.workloads.context(cluster.record(workload), cluster.engine.store, 0)
    assert report.owner.outdated
    cluster.settle()
    assert cluster.record(workload).pod_sets[0].spec == job["spec"]["template"]["spec"]
    assert suspended(cluster.get(job))


def test_a_restart_that_lists_a_job_before_its_workload_writes_nothing():
    cluster = Cluster()
    job = cluster.create(builders.job())
    cluster.patch(cluster.workload_of(job), {"spec": {"active": False}})
    job = cluster.patch(job, {"metadata": {"labels": None}})
    cluster.restart()
    cluster.engine.store.replace(JOB, TrimmedJob(stored(cluster, job).meta, {"spec": {}}))
    cluster.requests.clear()
    cluster.settle()
    assert not cluster.writes() and len(reads_of_jobs(cluster)) == 1


def test_a_waiting_job_is_compared_with_its_workload_without_decoding_the_pod_set(monkeypatch):
    cluster = Cluster()
    job = cluster.create(builders.job(pod=real_template("run")))
    workload, store = cluster.record(cluster.workload_of(job)), cluster.engine.store
    monkeypatch.delattr(PodSet, "spec")
    settings = cluster.engine.settings
    assert JobWithWorkload(BatchJob(), stored(cluster, job), workload, store, settings, 0).matches


def test_a_copy_of_the_jobs_pod_spec_in_another_field_is_no_match():
    cluster = Cluster()
    job = cluster.create(builders.job(pod=real_template("run")))
    template = builders.template() | {"other": job["spec"]["template"]["spec"]}
    pod_sets = (PodSet.parse({"name": "main", "count": 1, "template": template}),)
    workload = cluster.record(cluster.workload_of(job))._replace(pod_sets=pod_sets)
    store, settings = cluster.engine.store, cluster.engine.settings
    assert not JobWithWorkload(
        BatchJob(), stored(cluster, job), workload, store, settings, 0
    ).matches
