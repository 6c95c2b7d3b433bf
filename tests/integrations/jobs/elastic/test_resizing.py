"""Growing and shrinking, and the pods that wait for either."""

import pytest

from pykueue.api import names
from pykueue.api.objects import clone
from pykueue.api.settings import PodsReadySettings
from pykueue.integrations.jobs.elastic.chain import KEPT_SLICES
from tests import builders
from tests.engine.harness import Cluster
from tests.integrations.jobs.elastic.harness import OFF, ON, ElasticJob, is_gated, usage


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.create(builders.flavor(nodeLabels={"pool": "spot"}))
    cluster.queue(cpu=4)
    return cluster


def test_growth_replaces_the_slice_and_stops_nothing(cluster):
    job = ElasticJob(cluster, 3)
    first = job.current
    job.resize(4)
    assert (job.sizes(), job.counts(), usage(cluster)) == ([(4, True)], (4, 0), 4)
    assert cluster.condition(first, "Finished") == ("True", "WorkloadSliceReplaced")
    assert "Stopped" not in cluster.event_reasons(job.job)


def test_waiting_growth_follows_the_job_and_goes_when_it_is_not_needed(cluster):
    job = ElasticJob(cluster, 2)
    job.resize(6)
    waiting = job.slices()[1]["metadata"]["uid"]
    job.resize(5)
    assert (job.sizes(), job.counts()) == ([(2, True), (5, False)], (2, 3))
    assert job.slices()[1]["metadata"]["uid"] == waiting
    job.resize(2)
    assert (job.sizes(), len(cluster.workloads())) == ([(2, True)], 1)


def test_quota_is_given_back_as_the_surplus_pods_stop(cluster):
    job = ElasticJob(cluster, 4)
    job.resize(1, sync=False)
    for left in (4, 3, 2):
        assert (job.sizes(), usage(cluster)) == ([(left, True)], left)
        cluster.delete(job.pods()[0])
    assert (job.sizes(), usage(cluster)) == ([(1, True)], 1)


def test_a_job_shrinks_to_nothing_and_grows_again(cluster):
    job = ElasticJob(cluster, 2)
    job.resize(0)
    assert (job.sizes(), usage(cluster), job.is_suspended) == ([(0, True)], 0, False)
    job.resize(3)
    assert (job.sizes(), job.counts(), usage(cluster)) == ([(3, True)], (3, 0), 3)


def test_a_pod_from_a_controller_that_lags_behind_a_shrink_stays_gated(cluster):
    job = ElasticJob(cluster, 3)
    job.resize(1)
    assert is_gated(job.add_pod()) and usage(cluster) == 1


def test_a_change_other_than_the_count_stops_the_job(cluster):
    job = ElasticJob(cluster, 2)
    job.resize(5)
    cluster.patch(job.job, {"spec": {"template": {"spec": builders.template(cpu=2)["spec"]}}})
    assert job.is_suspended and job.sizes() == [(2, True)]
    job.sync()
    assert job.sizes() == [(5, False)]


def test_a_pod_that_is_made_from_the_template_of_another_flavor_is_deleted(cluster):
    job = ElasticJob(cluster, 1)
    stale = clone(cluster.get(job.job)["spec"]["template"])
    stale["spec"]["nodeSelector"] = {"pool": "on-demand"}
    cluster.delete(job.pods()[0])
    assert job.add_pod(stale) is None


def test_a_pod_from_before_an_edit_of_the_users_own_selector_is_let_through(cluster):
    job = ElasticJob(cluster, 1, pod=builders.template(nodeSelector={"disk": "ssd"}))
    earlier = clone(cluster.get(job.job)["spec"]["template"])
    cluster.patch(job.job, {"spec": {"template": {"spec": {"nodeSelector": {"disk": "hdd"}}}}})
    cluster.delete(job.pods()[0])
    assert not is_gated(job.add_pod(earlier))


def test_a_pod_that_lacks_the_flavor_gets_it_as_it_is_ungated(cluster):
    job = ElasticJob(cluster, 1)
    bare = clone(cluster.get(job.job)["spec"]["template"])
    del bare["spec"]["nodeSelector"]
    cluster.delete(job.pods()[0])
    pod = job.add_pod(bare)
    assert pod["spec"]["nodeSelector"] == {"pool": "spot"} and not is_gated(pod)


def test_an_edit_of_the_flavor_does_not_disturb_a_job_that_has_grown(cluster):
    job = ElasticJob(cluster, 1)
    cluster.wait(60)
    job.resize(2)
    cluster.patch(builders.flavor(), {"spec": {"nodeLabels": {"pool": "other"}}})
    job.resize(3)
    assert job.counts() == (3, 0) and "Stopped" not in cluster.event_reasons(job.job)


def test_only_the_newest_finished_slices_are_kept_and_the_pods_still_count(cluster):
    job = ElasticJob(cluster, 1)
    first = job.current
    for _ in range(KEPT_SLICES + 3):
        cluster.wait(1)
        job.resize(2)
        job.resize(1)
    assert len(cluster.workloads()) == KEPT_SLICES + 1 and not cluster.get(first)
    cluster.patch(job.current, OFF)
    cluster.wait(30)
    assert job.is_suspended and usage(cluster) == 1
    job.sync()
    assert usage(cluster) == 0
    cluster.patch(job.current, ON)
    job.sync()
    assert job.counts() == (1, 0)


def test_a_job_whose_last_slice_is_deleted_begins_a_new_chain(cluster):
    job = ElasticJob(cluster, 1)
    job.resize(2)
    old = job.record.pods_key
    cluster.delete(job.current)
    job.sync()
    job.sync()
    assert (job.sizes(), job.counts()) == ([(2, True)], (2, 0))
    assert job.record.pods_key == job.record.meta.key != old


def test_gated_pods_do_not_count_as_pods_that_have_failed_to_recover():
    cluster = Cluster(pods_ready=PodsReadySettings(timeout=60, recovery_timeout=60))
    cluster.queue(cpu=4)
    job = ElasticJob(cluster, 2)
    job.resize(9)
    cluster.wait(600)
    assert not job.is_suspended and cluster.condition(job.current, "PodsReady")[0] == "True"
    cluster.patch(job.pods()[0], {"status": {"conditions": []}})
    cluster.wait(61)
    assert cluster.condition(job.current, "Evicted") == ("True", "PodsReadyTimeout")


def test_new_pods_get_a_whole_timeout_however_long_their_growth_has_waited():
    cluster = Cluster(pods_ready=PodsReadySettings(timeout=60, block_admission=False))
    queue = cluster.queue(cpu=2)
    job = ElasticJob(cluster, 2)
    job.resize(3)
    cluster.wait(600)
    cluster.patch(queue, {"spec": builders.cluster_queue(cpu=3)["spec"]})
    cluster.wait(59)
    assert job.sizes() == [(3, True)] and not job.is_suspended
    cluster.wait(2)
    assert job.is_suspended


def test_a_restart_while_growth_waits_writes_nothing(cluster):
    job = ElasticJob(cluster, 1)
    job.resize(2)
    job.resize(9)
    before = len(cluster.writes())
    cluster.restart()
    cluster.wait(60)
    assert cluster.writes()[before:] == []


def test_the_gated_pods_of_a_job_that_has_left_its_queue_are_freed(cluster):
    job = ElasticJob(cluster, 9)
    cluster.patch(job.job, {"metadata": {"labels": {names.QUEUE_LABEL: None}}})
    cluster.patch(job.job, {"spec": {"suspend": False}})
    job.sync()
    assert (job.counts(), cluster.workloads()) == ((9, 0), [])
