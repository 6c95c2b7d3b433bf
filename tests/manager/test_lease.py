import asyncio

import pytest

from pykueue.manager import lease
from pykueue.manager.errors import ManagerError
from pykueue.manager.lease import Election, LeaseTerms
from tests.manager.fake_api import FakeApi, running, status, until

TERMS = LeaseTerms("system", "leader", duration=15, renew_deadline=10, retry_period=0.01)
PATH = "/apis/coordination.k8s.io/v1/namespaces/system/leases/leader"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    class Clock:
        now = 1000.0

    monkeypatch.setattr(lease, "_clock", lambda: Clock.now)
    return Clock


async def test_of_replicas_that_start_together_one_leads():
    async with FakeApi() as api:
        replicas = [Election(api.client, TERMS) for _ in range(4)]
        won = await asyncio.gather(*(replica.attempt() for replica in replicas))
        assert sum(won) == 1
        assert [replica.mandate.valid for replica in replicas] == won


async def test_a_lease_runs_out_by_our_own_clock_and_only_if_it_is_not_renewed(clock):
    async with FakeApi() as api:
        spec = {"holderIdentity": "kueue", "leaseDurationSeconds": 30}
        api.put(PATH, {"spec": spec | {"renewTime": "2001-01-01T00:00:00.000000Z"}})
        follower = Election(api.client, TERMS)
        assert not await follower.attempt()
        clock.now += 29
        api.put(PATH, {"spec": spec | {"renewTime": "2001-01-01T00:00:29.000000Z"}})
        assert not await follower.attempt()
        clock.now += 29
        assert not await follower.attempt()
        clock.now += 1
        assert await follower.attempt()
        assert api.objects[PATH]["spec"]["leaseTransitions"] == 1


async def test_the_last_write_ends_before_another_can_lead(clock):
    async with FakeApi() as api:
        leader = Election(api.client, TERMS)
        await leader.attempt()
        clock.now += TERMS.renew_deadline
        assert not leader.mandate.valid
        assert TERMS.renew_deadline + leader.mandate.write_timeout < TERMS.duration


async def test_the_deadline_counts_from_the_request_and_not_from_a_late_answer(clock):
    def slowly(_):
        clock.now += 11

    async with FakeApi() as api:
        api.spoil = slowly
        leader = Election(api.client, TERMS)
        assert await leader.attempt()
        assert not leader.mandate.valid


async def test_a_released_lease_is_taken_at_once_and_only_its_holder_releases_it():
    async with FakeApi() as api:
        leader, follower = Election(api.client, TERMS), Election(api.client, TERMS)
        await leader.attempt()
        await follower.release()
        assert not await follower.attempt()
        await leader.release()
        assert not leader.mandate.valid
        assert await follower.attempt()


async def test_a_leader_pauses_through_an_outage_and_then_carries_on(clock):
    async with FakeApi() as api:
        leader = Election(api.client, TERMS)
        await leader.attempt()
        api.spoil = lambda _: status(503)
        async with running(leader.keep()):
            clock.now += 600
            await until(lambda: len(api.writes()) > 3)
            assert not leader.mandate.valid
            api.put(PATH, api.objects[PATH])  # a renewal whose answer was lost
            api.answer_next()
            await leader.mandate.wait_until_valid()


@pytest.mark.parametrize("holder", ["another", "", None], ids=["taken", "vacated", "deleted"])
async def test_a_leader_stops_if_another_may_have_led(holder):
    async with FakeApi() as api:
        leader = Election(api.client, TERMS)
        await leader.attempt()
        api.put(PATH, {"spec": {"holderIdentity": holder}})
        if holder is None:
            del api.objects[PATH]
        with pytest.raises(ManagerError, match="system/leader"):
            await leader.keep()
        assert not leader.mandate.valid
