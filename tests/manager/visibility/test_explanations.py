"""The routes behind `why` and `top`."""

import asyncio

import pytest

from pykueue.manager.visibility.endpoint import Pacer
from tests import builders
from tests.engine.harness import Cluster
from tests.manager.fake_api import shared
from tests.manager.visibility.serving import GROUP, serving

TEAM = f"{GROUP}/v1beta2/namespaces/team"
WHY = f"{TEAM}/explanations/job?kind=Job.batch"
RIGHTS = {
    "user": ["team/explanations", "team/overviews"],
    "neighbour": ["team/explanations", "other/workloads"],
    "admin": ["team/explanations", "/workloads", "/clusteroverviews"],
}


@pytest.fixture(scope="module")
def engine():
    cluster = Cluster()
    cluster.queue(cpu=1)
    cluster.create(builders.namespace("other"), builders.cluster_queue("unrelated"))
    for foreign in (builders.local_queue(), builders.job("secret")):
        foreign["metadata"]["namespace"] = "other"
        cluster.create(foreign)
    cluster.create(builders.job())
    return cluster.engine


@pytest.mark.parametrize(("user", "named"), [("user", False), ("neighbour", True), ("admin", True)])
async def test_who_learns_the_name_of_another_namespaces_job(engine, user, named):
    async with serving(engine, RIGHTS) as ask:
        _, why = await ask(WHY, user)
    assert (why["kind"], why["verdict"]) == ("Explanation", "WAITING")
    assert ("secret" in str(why)) == named


@pytest.mark.parametrize(
    ("path", "code", "said"),
    [
        (WHY.replace("team", "other"), 403, "explanations"),
        (WHY.replace("job?", "absent?"), 404, "absent"),
        (WHY.replace("Job.batch", "Namespace"), 400, "does not queue Namespace"),
        (WHY.replace("v1beta2", "v1beta1"), 404, "could not find"),
        (f"{TEAM}/overviews/other", 404, "other"),
        (f"{GROUP}/v1beta2/clusteroverviews/quota", 403, "cluster scope"),
    ],
)
async def test_refusals(engine, path, code, said):
    async with serving(engine, RIGHTS) as ask:
        status, body = await ask(path, "user")
    assert (status, said in body["message"]) == (code, True)


async def test_an_overview_is_as_wide_as_its_path(engine):
    async with serving(engine, RIGHTS) as ask:
        _, narrow = await ask(f"{TEAM}/overviews/quota", "user")
        _, wide = await ask(f"{GROUP}/v1beta2/clusteroverviews/quota", "admin")
    assert [row["name"] for row in narrow["items"]] == ["main"]
    assert [row["name"] for row in wide["items"]] == ["main", "unrelated"]


async def test_after_a_long_question_the_engine_is_left_alone_for_as_long(engine, monkeypatch):
    now, began, sleep = [0.0], [], asyncio.sleep

    async def pass_time(seconds):
        now[0] += seconds
        await sleep(0)

    def question(seconds):
        began.append(now[0])
        now[0] += seconds

    monkeypatch.setattr(asyncio, "sleep", pass_time)
    pacer = Pacer(shared(engine), clock=lambda: now[0])
    await asyncio.gather(*(pacer.ask(lambda _, s=s: question(s)) for s in (2, 0.0625, 1, 0)))
    assert began == [0, 4, 4.0625, 6.0625]
