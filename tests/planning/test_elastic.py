"""What `plan` says of elastic jobs, which it compares as a whole and not slice by slice."""

import pytest

from pykueue.api import names
from pykueue.api.objects import merged
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.forecast import forecast
from pykueue.sandbox.nodes import node
from tests import builders as b
from tests.controllers.provisioning.harness import checks
from tests.engine.harness import START, Cluster
from tests.explain.running_jobs import why
from tests.integrations.jobs.elastic.harness import ElasticJob, manifest
from tests.integrations.jobs.elastic.test_checks import answer as answer_check
from tests.integrations.kinds.test_elastic_ray import KINDS, Site, elastic
from tests.planning.helpers import dump, plan, snapshot, state_of, summary

HIGH = {names.PRIORITY_CLASS_LABEL: "high"}
PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def running(pods=2, cpu=6, others=(), labels=None, **spec):
    """Return a cluster with a job that has grown to this size, and so has a superseded slice."""
    cluster = Cluster()
    cluster.create(b.priority_class("high", 9), b.admission_check("check"))
    cluster.queue(cpu=cpu, **PREEMPTS | spec)
    job = ElasticJob(cluster, 1, labels=labels)
    job.resize(pods)
    for other in others:
        cluster.create(other)
    return cluster, job


def reasons(found):
    return {(name, e.job): e.reason for name, effects in found.effects().items() for e in effects}


def with_superseded_slices():
    return snapshot(running()[0])


def with_waiting_growth():
    cluster, job = running(others=[b.job("other", pods=3)])
    job.resize(5)
    return snapshot(cluster)


def with_growth_that_never_fits():
    cluster, job = running()
    job.resize(9)
    return snapshot(cluster)


def with_a_shrunk_slice():
    cluster, job = running(5)
    job.resize(2)
    return snapshot(cluster)


def while_shrinking():
    cluster, job = running(5, others=[b.job("other", pods=3)])
    job.resize(2, sync=False)
    return snapshot(cluster)


def in_the_middle_of_a_swap():
    cluster, job = running()
    carry_out, taken = cluster.answer, []

    def look_first(request):
        if job.sizes() == [(2, True), (5, True)]:
            taken.append(snapshot(cluster))
        return carry_out(request)

    cluster.answer = look_first
    job.resize(5)
    return taken[0]


def while_a_check_is_pending():
    cluster, job = running(1, **checks("check"))
    answer_check(cluster, job.current, "Ready")
    job.sync()
    job.resize(3)
    return snapshot(cluster)


STATES = [
    with_superseded_slices,
    with_waiting_growth,
    with_growth_that_never_fits,
    with_a_shrunk_slice,
    while_shrinking,
    in_the_middle_of_a_swap,
    while_a_check_is_pending,
]


@pytest.mark.parametrize("state", STATES)
def test_a_change_that_does_not_concern_the_job_predicts_nothing_and_leaves_it_running(state):
    copy = ClusterCopy(state_of(*state()), START)
    found = forecast(copy, state_of(b.local_queue("second", "main")).items)
    assert (summary(found), found.warnings) == ({}, [])
    answer = why(copy, manifest())
    assert (
        answer["verdict"] == "RUNNING" and "evictions" not in answer and not copy.observer.stopped
    )


@pytest.mark.parametrize("state", STATES)
def test_a_victim_is_named_once_whatever_state_its_slices_are_in(state):
    found = plan(state(), b.job("urgent", pods=6, labels=HIGH))
    assert summary(found)["starts"] == ["job/urgent"] and "waits" not in summary(found)
    assert summary(found)["evicts"].count("job/job") == 1
    assert reasons(found)["evicts", "job/job"] == "preempted by job/urgent"


def test_a_snapshot_gives_the_answer_of_the_cluster():
    cluster, job = running(others=[b.job("other", pods=3)])
    job.resize(5)
    copy = ClusterCopy(state_of(*snapshot(cluster)), START)
    assert "3 more: WAITING" in why(copy, job.job)["text"]
    assert why(copy, job.job)["text"] == why(cluster, job.job)["text"]


def as_snapshot(*others, **options):
    return snapshot(running(others=others, **options)[0])


def as_manifests(*others, labels=None):
    queue = b.flavor(), b.cluster_queue(cpu=6, **PREEMPTS), b.local_queue()
    return [*queue, b.priority_class("high", 9), manifest(2, labels=labels), *others]


either_input = pytest.mark.parametrize("files", [as_snapshot, as_manifests])


def test_a_new_elastic_job_starts():
    found = plan(as_snapshot(), manifest(3, "new"))
    assert (reasons(found), found.warnings) == ({("starts", "job/new"): "3 pods on default"}, [])


@either_input
def test_growth_that_fits_is_more_pods_and_no_restart(files):
    found = plan(files(), manifest(3), manifest(5))
    assert reasons(found) == {("starts", "job/job"): "3 more pods on default"}


@either_input
def test_growth_that_does_not_fit_waits_or_is_stranded(files):
    found = reasons(plan(files(b.job("other", pods=3)), manifest(5)))
    assert list(found) == [("waits", "job/job")]
    assert found["waits", "job/job"].startswith("3 more pods: needs 3 x 1 cpu of flavor default")
    assert summary(plan(files(), manifest(7))) == {"strands": ["job/job"]}


@either_input
def test_growth_preempts(files):
    found = plan(files(b.job("other", pods=3), labels=HIGH), manifest(5, labels=HIGH))
    assert reasons(found) == {
        ("starts", "job/job"): "3 more pods on default",
        ("evicts", "job/other"): "preempted by job/job",
    }


@either_input
def test_shrinking_lets_another_job_start(files):
    found = plan(files(b.job("other", pods=5)), manifest(1))
    assert summary(found) == {"starts": ["job/other"]}


@either_input
def test_a_job_that_grows_and_is_then_preempted_is_evicted_once(files):
    found = plan(files(), manifest(4), b.job("urgent", pods=6, labels=HIGH))
    assert summary(found) == {"starts": ["job/urgent"], "evicts": ["job/job"]}


def test_an_edit_of_the_quota_decides_on_growth_that_waits():
    def with_quota(cpu):
        return reasons(plan(with_waiting_growth(), b.cluster_queue(cpu=cpu, **PREEMPTS)))

    assert with_quota(8) == {("starts", "job/job"): "3 more pods on default"}
    assert with_quota(7) == {}
    assert list(with_quota(4)) == [("strands", "job/job")]


def test_growth_behind_a_check_says_so():
    assert reasons(plan(while_a_check_is_pending(), manifest(5))) == {
        ("starts", "job/job"): "2 more pods on default, once it passes check"
    }


def test_a_job_that_borrows_already_does_not_borrow_newly_by_growing():
    cluster, _ = running(1, cpu=2, cohortName="all")
    cluster.queue("lender", cpu=9, cohortName="all")
    assert summary(plan(snapshot(cluster), manifest(3)))["borrows"] == ["job/job"]
    cluster.patch(manifest(), {"spec": {"parallelism": 3}})
    assert summary(plan(snapshot(cluster), manifest(4))) == {"starts": ["job/job"]}


def test_a_drain_takes_the_pods_that_run_and_not_those_of_an_earlier_size():
    cluster, job = running(
        5, others=[node(name, {"on": name}, {"cpu": "4"}) for name in ("node", "spare")]
    )
    job.resize(2)
    found = forecast(ClusterCopy(state_of(*snapshot(cluster)), START), [], drain=["on=node"])
    [effect] = found.evicts
    assert "takes its 2 pods from node" in effect.reason and not found.starts
    assert (effect.disruption.keeps_quota, effect.disruption.new_nodes) == (True, ("spare",))


def test_a_statefulset_that_cannot_grow_is_listed_in_the_same_way():
    def web(replicas):
        return b.queued(
            "apps/v1", "StatefulSet", "web", "main", replicas=replicas, template=b.template()
        )

    assert summary(plan(as_manifests(web(2)), web(5))) == {"waits": ["statefulset/web"]}


def test_a_dump_without_jobs_and_pods_keeps_the_chain_as_it_is():
    cluster, job = running(others=[b.job("other", pods=3)])
    job.resize(5)
    objects = [each for each in dump(cluster) if each["kind"] not in ("Job", "Pod")]
    assert summary(plan(objects, b.local_queue("second", "main"))) == {}
    more_quota = plan(objects, b.cluster_queue(cpu=8, **PREEMPTS))
    assert reasons(more_quota) == {("starts", "job/job"): "3 more pods on default"}
    found = plan(objects, b.job("urgent", pods=6, labels=HIGH))
    assert summary(found) == {"starts": ["job/urgent"], "evicts": ["job/job", "job/other"]}


@pytest.mark.parametrize("kind", KINDS)
def test_a_ray_cluster_is_resized_for_the_job_that_has_its_quota(kind):
    site, name = Site(), f"{kind.lower()}/demo"
    site.start(elastic(kind, 3, enableInTreeAutoscaling=False))
    site.cluster.create(b.job("other", pods=4))

    def scaled(workers):
        [group] = site.ray["spec"]["workerGroupSpecs"]
        edited = merged(site.ray, {"spec": {"workerGroupSpecs": [group | {"replicas": workers}]}})
        return reasons(plan(snapshot(site.cluster), edited))

    assert scaled(3) == {}
    assert scaled(5) == {("starts", name): "2 more pods on default"}
    assert list(scaled(1)) == [("starts", "job/other")]
