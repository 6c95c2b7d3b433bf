import asyncio
import contextlib

import pytest

from pykueue.api import requests
from pykueue.api.kinds import NODE
from pykueue.api.records.meta import Meta
from pykueue.api.requests import Outcome, Read
from pykueue.manager.client import Reply
from pykueue.manager.lease import Mandate
from pykueue.manager.writer import CONNECTIONS, TokenBucket, Writer, result_of
from tests.manager.fake_api import FakeApi, status, until

META = Meta("", "a", "a", version=1)
PATCH = requests.patch(NODE, META, {"spec": {"unschedulable": True}})


class Rig:
    def __init__(self, api, rate):
        self.api, self.results, self.failures = api, [], []
        self.mandate = Mandate(write_timeout=4)
        self.mandate.extend()
        bucket = TokenBucket(rate, 3, now=0)
        self.writer = Writer(
            api.credentials, self.mandate, bucket, self.settle, self.failures.append
        )

    def settle(self, request, result):
        self.results.append(result)

    async def send(self, request):
        self.writer.send(request)
        return (await until(lambda: self.results)).pop()


@contextlib.asynccontextmanager
async def writing(rate=-1):
    async with FakeApi() as api:
        api.kinds = [NODE]
        api.add(NODE, "a")
        rig = Rig(api, rate)
        yield rig
        await rig.writer.close()
        assert not rig.failures


WRITES = {
    "create": (requests.create(NODE, {"metadata": {"name": "b"}}), "POST", "", "json", {}),
    "patch": (PATCH, "PATCH", "/a", "merge-patch+json", {"fieldManager": "kueue"}),
    "apply": (
        requests.apply_status(NODE, META, {}, "kueue-admission"),
        *("PATCH", "/a/status", "apply-patch+yaml"),
        {"fieldManager": "kueue-admission", "force": "true"},
    ),
    "delete": (requests.delete(NODE, META), "DELETE", "/a", "json", {}),
}


@pytest.mark.parametrize(("write", "method", "end", "form", "query"), WRITES.values(), ids=WRITES)
async def test_what_each_verb_sends(write, method, end, form, query):
    async with writing() as rig:
        assert (await rig.send(write)).outcome is Outcome.DONE
        (sent,) = rig.api.seen
        assert (sent.method, sent.path, sent.body) == (method, f"/api/v1/nodes{end}", write.body)
        assert sent.headers["Content-Type"] == f"application/{form}"
        assert (query | {"timeout": "4000ms"}).items() <= sent.query.items()


async def test_a_read_by_selector_gives_a_list():
    async with writing() as rig:
        result = await rig.send(Read(NODE, "", selector="a=b,c in (d)"))
        assert [item["kind"] for item in result.body["items"]] == ["Node"]
        assert rig.api.seen[0].query == {"labelSelector": "a=b,c in (d)"}


OUTCOMES = {
    Outcome.DONE: [200, 201, 202],
    Outcome.NOT_FOUND: [404],
    Outcome.CONFLICT: [409],
    Outcome.REFUSED: [400, 401, 403, 413, 422],
    Outcome.UNKNOWN: [0, 408, 500, 502, 503, 504],
}


@pytest.mark.parametrize(("outcome", "codes"), OUTCOMES.items())
def test_only_a_clear_answer_settles_a_write(outcome, codes):
    assert {result_of(Reply(code, b"{}")).outcome for code in codes} == {outcome}


async def test_a_write_that_meets_429_is_sent_again():
    async with writing() as rig:
        rig.api.answer_next(status(429, **{"Retry-After": "0"}))
        assert (await rig.send(PATCH)).outcome is Outcome.DONE
        assert len(rig.api.seen) == 2


async def test_a_write_waits_if_the_mandate_lapses_while_it_connects():
    async with writing() as rig:
        rig.writer.send(PATCH)
        await asyncio.sleep(0)  # it has begun to connect
        rig.mandate.revoke()
        await asyncio.sleep(0.1)
        assert not rig.api.seen
        rig.mandate.extend()
        assert (await until(lambda: rig.results))[0].outcome is Outcome.DONE


async def test_the_lease_may_go_once_every_write_has_settled():
    async with writing() as rig:
        rig.writer.send(PATCH)
        assert await rig.writer.drain()
        assert len(rig.results) == 1


async def test_the_lease_may_not_go_while_a_write_may_yet_commit():
    async with writing() as rig:
        rig.api.answer_next(status(504))
        await rig.send(PATCH)
        assert not await rig.writer.drain()


@pytest.mark.parametrize(("rate", "room"), [(-1, CONNECTIONS), (0.001, 3)])
async def test_room_is_bounded_by_connections_and_by_the_burst(rate, room):
    async with writing(rate) as rig:
        assert rig.writer.room() == room
        for _ in range(room + 1):
            rig.writer.send(PATCH)
        assert rig.writer.room() == 0


def test_overdrawn_tokens_are_paid_back_and_idle_time_earns_only_the_burst():
    bucket = TokenBucket(rate=10, burst=5, now=0)
    for _ in range(9):
        bucket.take()
    assert bucket.seconds_to_next(0) == 0.5
    assert bucket.available(0.5) == 1
    assert bucket.available(100) == 5
