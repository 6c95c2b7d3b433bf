import asyncio
import contextlib

import pytest

from pykueue.api.kinds import EVENT, NODE
from pykueue.api.records.meta import Meta
from pykueue.core import requests
from pykueue.core.requests import Outcome, Read
from pykueue.manager.kube import writer
from pykueue.manager.kube.client import Reply
from pykueue.manager.kube.clock import uptime
from pykueue.manager.kube.lease_deadline import LeaseDeadline
from pykueue.manager.kube.writer import CONNECTIONS, TokenBucket, Writer, result_of
from tests.manager.fake_api import FakeApi, status, until

META = Meta("", "a", "a", resource_version=1)
PATCH = requests.patch(NODE, META, {"spec": {"unschedulable": True}})


class Rig:
    def __init__(self, api, rate):
        self.api, self.results, self.failures, self.listed = api, [], [], []
        self.deadline = LeaseDeadline(pause_seconds=5)
        self.deadline.extend()
        bucket = TokenBucket(rate, 3, now=0)
        self.writer = Writer(
            api.credentials,
            self.deadline,
            bucket,
            self.on_result,
            self.on_page,
            self.failures.append,
        )

    def on_result(self, request, result):
        self.results.append(result)

    async def on_page(self, kind, page):
        self.listed += page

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
        assert (query | {"timeout": "35000ms"}).items() <= sent.query.items()


async def test_a_read_by_selector_hands_over_every_page_before_its_result():
    async with writing() as rig:
        for number in range(150):
            rig.api.add(NODE, f"n{number}")
        result = await rig.send(Read(NODE, "", selector="a=b,c in (d)"))
        assert result.outcome is Outcome.DONE
        assert [item["kind"] for item in rig.listed] == ["Node"] * 151
        assert [seen.query["labelSelector"] for seen in rig.api.seen] == ["a=b,c in (d)"] * 2


@pytest.mark.parametrize(("code", "outcome"), [(410, Outcome.REFUSED), (500, Outcome.UNKNOWN)])
async def test_a_read_that_breaks_off_is_not_done(code, outcome):
    async with writing() as rig:
        for number in range(150):
            rig.api.add(NODE, f"n{number}")
        rig.api.answer_next(None, status(code))
        assert (await rig.send(Read(NODE, ""))).outcome is outcome


OUTCOMES = {
    Outcome.DONE: [200, 201, 202],
    Outcome.NOT_FOUND: [404],
    Outcome.CONFLICT: [409],
    Outcome.REFUSED: [400, 401, 403, 413, 422],
    Outcome.UNKNOWN: [0, 408, 500, 502, 503, 504],
}


@pytest.mark.parametrize(("outcome", "codes"), OUTCOMES.items())
def test_only_a_clear_answer_gives_a_known_outcome(outcome, codes):
    assert {result_of(Reply(code, b"{}")).outcome for code in codes} == {outcome}


WEBHOOK_FAULTS = [
    (500, 'Internal error occurred: failed calling webhook "a.io": connection refused'),
    (500, 'Internal error occurred: admission webhook "a.io" attempted to modify the object'),
    *((code, 'admission webhook "a.io" denied the request: no') for code in (404, 409, 429, 503)),
]


@pytest.mark.parametrize(("code", "message"), WEBHOOK_FAULTS)
async def test_a_webhook_that_fails_or_denies_is_a_refusal_whatever_its_status(code, message):
    async with writing() as rig:
        rig.api.answer_next(status(code, message))
        result = await rig.send(PATCH)
        assert (result.outcome, result.message) == (Outcome.REFUSED, message)
        assert await rig.writer.drain() == 0


async def test_a_webhook_that_our_own_timeout_cut_short_gets_the_full_time():
    async def too_late():
        await asyncio.sleep(0.2)
        return status(*WEBHOOK_FAULTS[0])

    async with writing() as rig:
        granted = [0.2, 35]
        rig.deadline.write_timeout = lambda: asyncio.sleep(0, granted.pop(0))
        rig.api.answer_next(too_late())
        assert (await rig.send(PATCH)).outcome is Outcome.DONE
        assert [seen.query["timeout"] for seen in rig.api.seen] == ["200ms", "35000ms"]
        assert rig.deadline.renewal_wanted.is_set()


async def test_an_event_is_not_fenced_by_the_lease():
    async with writing() as rig:
        rig.deadline.extend(uptime() + 15)
        rig.api.answer_next(status(504))
        await rig.send(requests.create(EVENT, {"metadata": {"name": "e", "namespace": "a"}}))
        assert rig.api.seen[0].query["timeout"] == "35000ms"
        assert await rig.writer.drain() == 0


async def test_requests_that_hang_make_room_for_others_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(writer, "SLOW_SECONDS", 0.01)
    monkeypatch.setattr(writer, "MAX_CONNECTIONS", CONNECTIONS + 5)
    async with writing() as rig:
        rig.api.spoil = lambda _: asyncio.sleep(3600)
        for _ in range(CONNECTIONS):
            rig.writer.send(PATCH)
        assert await until(rig.writer.capacity) <= 5
        await until(lambda: rig.writer.capacity() == 5)


async def test_a_write_that_is_no_json_is_refused_and_ends_nothing():
    async with writing() as rig:
        result = await rig.send(requests.patch(NODE, META, {"spec": {"count": 1 << 70}}))
        assert (result.outcome, rig.api.seen) == (Outcome.REFUSED, [])


async def test_a_write_that_meets_429_is_sent_again():
    async with writing() as rig:
        rig.api.answer_next(status(429, **{"Retry-After": "0"}))
        assert (await rig.send(PATCH)).outcome is Outcome.DONE
        assert len(rig.api.seen) == 2


async def test_a_write_waits_if_the_deadline_passes_while_it_connects():
    async with writing() as rig:
        rig.writer.send(PATCH)
        await asyncio.sleep(0)  # it has begun to connect
        rig.deadline.shorten()
        await asyncio.sleep(0.1)
        assert not rig.api.seen
        rig.deadline.extend()
        assert (await until(lambda: rig.results))[0].outcome is Outcome.DONE


async def test_the_lease_may_go_once_every_write_has_its_result():
    async with writing() as rig:
        rig.writer.send(PATCH)
        assert await rig.writer.drain() == 0
        assert len(rig.results) == 1


async def test_the_lease_may_not_go_while_a_write_may_yet_commit():
    async with writing() as rig:
        rig.api.answer_next(status(504))
        await rig.send(PATCH)
        assert await rig.writer.drain() > 30


@pytest.mark.parametrize(("rate", "capacity"), [(-1, CONNECTIONS), (0.001, 3)])
async def test_capacity_is_bounded_by_connections_and_by_the_burst(rate, capacity):
    async with writing(rate) as rig:
        assert rig.writer.capacity() == capacity
        for _ in range(capacity + 1):
            rig.writer.send(PATCH)
        assert rig.writer.capacity() == 0


def test_overdrawn_tokens_are_paid_back_and_idle_time_earns_only_the_burst():
    bucket = TokenBucket(rate=10, burst=5, now=0)
    for _ in range(9):
        bucket.take()
    assert bucket.seconds_to_next(0) == 0.5
    assert bucket.available(0.5) == 1
    assert bucket.available(100) == 5
