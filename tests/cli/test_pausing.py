"""`pause` and `resume` on many jobs, and on jobs whose Workloads are deactivated."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from pykueue.api import names
from pykueue.api.objects import merged
from tests import builders
from tests.cli.test_connection import DISCOVERY, JOBS, run, server
from tests.engine.harness import Cluster
from tests.integrations.jobs import operators
from tests.integrations.jobs.elastic.harness import ElasticJob
from tests.integrations.stopped_jobs import LIMITED, annotated, is_active, out_of_time, set_active

__all__ = ["server"]

WORKLOADS = "/apis/kueue.x-k8s.io/v1beta2/namespaces/team/workloads"


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.queue(cpu=1)
    return cluster


def serve(server, cluster, may_list_workloads=True):
    """Have the server show the cluster's Jobs and Workloads as they are now."""
    jobs = cluster.api.all(cluster.kind_of(builders.job()))
    for path, kind, items in ((JOBS, "Job", jobs), (WORKLOADS, "Workload", cluster.workloads())):
        page = {"apiVersion": "v1", "kind": f"{kind}List", "metadata": {}, "items": items}
        server.answers[path] = 200, page
    server.answers |= {f"{JOBS}/{job['metadata']['name']}": (200, job) for job in jobs}
    if not may_list_workloads:
        server.answers[WORKLOADS] = 403, {"message": "workloads is forbidden"}


def patches(server):
    sent = ((urlsplit(path).path, body) for path, _, body in server.seen if "dryRun" not in path)
    return {path.rpartition("/")[2]: json.loads(body) for path, body in sent if body}


either_right = pytest.mark.parametrize("may_list_workloads", [True, False])


@either_right
def test_resume_undoes_a_stop_for_a_limit_and_a_pause_in_one_patch(
    server, cluster, may_list_workloads
):
    job = cluster.patch(out_of_time(cluster), annotated(names.PAUSED_ANNOTATION, "true"))
    serve(server, cluster, may_list_workloads)
    done = run("resume job/job")
    assert (done.exit_code, done.stdout) == (0, "job/job resumed\n")
    assert not operators.suspended(cluster.patch(job, patches(server)["job"]))


def test_resume_does_not_wait_for_the_jobs_annotations(server, cluster):
    job = out_of_time(cluster)
    cluster.patch(job, {"metadata": {"annotations": None}}, settle=False)
    serve(server, cluster)
    run("resume job/job")
    cluster.patch(job, patches(server)["job"])
    assert is_active(cluster, job)


@either_right
@pytest.mark.parametrize("ran_out", [True, False])
def test_resume_fails_on_what_an_admin_deactivated(server, cluster, may_list_workloads, ran_out):
    job = out_of_time(cluster) if ran_out else cluster.create(builders.job())
    set_active(cluster, job, False)
    serve(server, cluster, may_list_workloads)
    done = run("resume job/job")
    assert (done.exit_code, done.stdout, patches(server)) == (1, "", {})
    assert "job/job stays stopped" in done.stderr and "only an admin can" in done.stderr


@either_right
def test_resume_fails_on_a_job_that_was_failed_at_its_limit(server, cluster, may_list_workloads):
    operators.show(cluster, out_of_time(cluster), "Failed")
    serve(server, cluster, may_list_workloads)
    done = run("resume job/job")
    assert (done.exit_code, "has ended" in done.stderr, patches(server)) == (1, True, {})


def test_a_sweep_is_paused_from_its_waiting_jobs_on_and_its_ended_ones_are_left(server, cluster):
    operators.show(cluster, cluster.create(builders.job("ended")), "Complete", terminating=0)
    cluster.create(builders.job("runs"))
    cluster.create(*(builders.job(f"waits-{n}") for n in range(300)))
    serve(server, cluster)
    done = run("pause jobs -l sweep=7")
    assert list(patches(server)) == [*(f"waits-{n}" for n in range(300)), "runs"]
    assert (done.exit_code, len(done.stdout.splitlines())) == (0, 301)
    [query] = [urlsplit(path).query for path, *_ in server.seen if urlsplit(path).path == JOBS]
    assert "sweep=7" in parse_qs(query)["labelSelector"][0]
    assert len(server.seen) < 310


def test_one_job_that_stays_stopped_fails_the_command_but_not_the_others(server, cluster):
    paused = {names.PAUSED_ANNOTATION: "true"}
    set_active(cluster, cluster.create(builders.job("banned", annotations=paused)), False)
    cluster.create(builders.job("resting", annotations=paused))
    serve(server, cluster)
    done = run("resume --all")
    assert (done.exit_code, done.stdout) == (1, "job/resting resumed\n")
    assert "job/banned stays stopped, though it is no longer paused" in done.stderr


def test_a_selection_of_nothing_says_so(server, cluster):
    serve(server, cluster)
    done = run("pause -l sweep=none -o json")
    assert (done.exit_code, json.loads(done.stdout)["items"]) == (0, [])
    assert "no unfinished job" in done.stderr


@pytest.mark.parametrize("verb", ["pause", "resume"])
@pytest.mark.parametrize("words", ["", "jobs", "job/a --all", "job/a -l a=b", "--all -l a=b"])
def test_arguments_that_are_unclear_change_nothing(server, verb, words):
    assert (run(f"{verb} {words}").exit_code, patches(server)) == (2, {})


@pytest.mark.parametrize("verb", ["pause", "resume"])
def test_a_cronjob_gets_the_command_that_suspends_it(server, verb):
    [group] = DISCOVERY["items"]
    [version] = group["versions"]
    kind = {"resource": "cronjobs", "responseKind": {"kind": "CronJob"}}
    served = version | {"resources": [merged(version["resources"][0], kind)]}
    server.answers["/apis"] = 200, {"items": [group | {"versions": [served]}]}
    done = run(f"{verb} cronjob/eval")
    suspend = "true" if verb == "pause" else "false"
    assert done.exit_code == 1
    assert (
        f"""kubectl patch cronjob/eval -n team -p '{{"spec":{{"suspend":{suspend}}}}}'"""
        in done.stderr
    )


@either_right
def test_resume_undoes_the_stop_of_an_elastic_job_that_has_grown(server, may_list_workloads):
    cluster = Cluster()
    cluster.queue(cpu=3)
    job = ElasticJob(cluster, 1, labels=LIMITED)
    for pods in 2, 9:
        job.resize(pods)
    cluster.wait(61)
    job.resize(3)
    serve(server, cluster, may_list_workloads)
    assert job.is_suspended and run("resume job/job").stdout == "job/job resumed\n"
    cluster.patch(job.job, patches(server)["job"])
    job.sync()
    assert job.counts() == (3, 0)


def test_an_elastic_job_is_paused_before_those_on_whose_quota_it_could_grow(server):
    cluster = Cluster()
    cluster.queue(cpu=2)
    cluster.create(builders.job("plain"))
    ElasticJob(cluster, 1).resize(2)
    serve(server, cluster)
    run("pause job/plain job/job")
    assert list(patches(server)) == ["job", "plain"]
