"""The route behind `pykueue jobs`, and who learns which names from an overview."""

import asyncio

import pytest

from pykueue.explain import job_list
from tests import builders as b
from tests.cli import gpu_cluster as gpu
from tests.engine.harness import Cluster
from tests.explain.running_jobs import in_namespace
from tests.manager.visibility.serving import GROUP, serving

TEAM = f"{GROUP}/v1beta2/namespaces/team/overviews"
CLUSTER = f"{GROUP}/v1beta2/clusteroverviews"
RIGHTS = {
    "user": ["team/overviews", "team/workloads"],
    "wallboard": ["team/overviews", "/clusteroverviews"],
    "admin": ["team/overviews", "/clusteroverviews", "/workloads"],
}


@pytest.fixture(scope="module")
def engine():
    cluster = Cluster()
    node = gpu.node("n0", "r0")
    cluster.create(*gpu.racked_flavor(), node, *gpu.queue(queueingStrategy="StrictFIFO"))
    cluster.create(b.namespace("other"), gpu.job("mine", 2))
    cluster.create(*in_namespace("other", b.local_queue(), gpu.job("secret-1", 4)))
    cluster.create(*in_namespace("other", gpu.job("secret-2", 8)))
    cluster.wait(5)
    cluster.create(*gpu.sweep(3))
    cluster.patch(node, {"spec": {"unschedulable": True}})
    return cluster.engine


@pytest.mark.parametrize(
    ("user", "path", "code", "named"),
    [
        ("user", f"{TEAM}/jobs", 200, False),
        ("user", f"{TEAM}/jobs?allNamespaces=true", 403, False),
        ("user", f"{CLUSTER}/jobs", 403, False),
        ("user", f"{TEAM}/topology", 200, False),
        ("wallboard", f"{TEAM}/jobs", 403, False),
        ("wallboard", f"{CLUSTER}/jobs", 403, False),
        ("wallboard", f"{CLUSTER}/topology", 200, False),
        ("admin", f"{TEAM}/jobs", 200, True),
        ("admin", f"{TEAM}/jobs?allNamespaces=true", 200, True),
        ("admin", f"{CLUSTER}/jobs", 200, True),
        ("admin", f"{CLUSTER}/topology", 200, True),
    ],
)
async def test_names_go_only_to_those_who_may_list_the_workloads(engine, user, path, code, named):
    async with serving(engine, RIGHTS) as ask:
        status, body = await ask(path, user)
    assert (status, "secret" in str(body)) == (code, named)


async def test_a_cordoned_rack_says_what_still_runs(engine):
    async with serving(engine, RIGHTS) as ask:
        _, body = await ask(f"{TEAM}/topology", "user")
    _, rack, _ = body["items"]
    assert (rack["closedNodes"], rack["stillRunning"]) == ({"cordoned": 1}, 2)
    assert [each["object"] for each in rack["stillRunningJobs"]] == ["job/mine"]
    assert (rack["resources"][0]["stillUsed"], rack["resources"][0]["unusable"]) == ("6", "2")


@pytest.mark.parametrize(
    ("query", "code", "said"),
    [
        ("labelSelector=!sweep", 200, "job/mine"),
        ("labelSelector=a b", 400, "'a b' is no requirement"),
        ("finished=perhaps", 400, "finished must be true or false"),
    ],
)
async def test_parameters(engine, query, code, said):
    async with serving(engine, RIGHTS) as ask:
        status, body = await ask(f"{TEAM}/jobs?{query}", "user")
    assert (status, said in str(body), "sweep-0" in str(body)) == (code, True, False)


async def test_the_engine_goes_on_between_the_parts_of_a_list(engine, monkeypatch):
    monkeypatch.setattr(job_list, "OBJECTS_IN_A_PART", 2)
    calls, read_part = [], job_list.JobList.read_part
    async with serving(engine, RIGHTS) as ask:

        def read_while_an_event_arrives(jobs, now):
            calls.append("part")
            asyncio.get_running_loop().call_soon(ask.line.submit, lambda: calls.append("event"))
            return read_part(jobs, now)

        monkeypatch.setattr(job_list.JobList, "read_part", read_while_an_event_arrives)
        _, body = await ask(f"{TEAM}/jobs", "user")
    assert (len(body["items"]), calls[:4]) == (4, ["part", "event", "part", "event"])
