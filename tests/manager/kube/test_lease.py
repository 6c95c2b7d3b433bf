import asyncio

import pytest

from pykueue.manager.errors import ClusterRolledBack, ManagerError
from pykueue.manager.kube import lease, lease_deadline
from pykueue.manager.kube.lease import LeaderElector, LeaseConfig
from tests.manager.fake_api import FakeApi, running, status, until

CONFIG = LeaseConfig("system", "leader", duration=15, renew_deadline=10, retry_period=0.01)
PATH = "/apis/coordination.k8s.io/v1/namespaces/system/leases/leader"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    class Clock:
        now = 1000.0

    for module in (lease, lease_deadline):
        monkeypatch.setattr(module, "uptime", lambda: Clock.now)
    return Clock


async def test_of_replicas_that_start_together_one_leads():
    async with FakeApi() as api:
        replicas = [LeaderElector(api.client, CONFIG) for _ in range(4)]
        won = await asyncio.gather(*(replica.try_acquire() for replica in replicas))
        assert sum(won) == 1
        assert [replica.deadline.valid for replica in replicas] == won


async def test_a_lease_runs_out_by_our_own_clock_and_only_if_it_is_not_renewed(clock):
    async with FakeApi() as api:
        spec = {"holderIdentity": "kueue", "leaseDurationSeconds": 30}
        api.put(PATH, {"spec": spec | {"renewTime": "2001-01-01T00:00:00.000000Z"}})
        follower = LeaderElector(api.client, CONFIG)
        assert not await follower.try_acquire()
        clock.now += 29
        api.put(PATH, {"spec": spec | {"renewTime": "2001-01-01T00:00:29.000000Z"}})
        assert not await follower.try_acquire()
        clock.now += 29
        assert not await follower.try_acquire()
        clock.now += 1
        assert await follower.try_acquire()
        assert api.objects[PATH]["spec"]["leaseTransitions"] == 1


def duration(api):
    return api.objects[PATH]["spec"]["leaseDurationSeconds"]


@pytest.mark.parametrize("age", [0, 2, 5, 9.9])
async def test_a_write_ends_before_another_can_lead(clock, age):
    async with FakeApi() as api:
        leader = LeaderElector(api.client, CONFIG)
        await leader.try_acquire()
        clock.now += age
        timeout = await leader.deadline.write_timeout()
        assert age + timeout < duration(api) == 15
        assert timeout > 10 or age > 2  # a webhook's default timeout fits
        assert leader.deadline.begin_write(timeout)
        clock.now += 4  # it took this long to get a connection
        assert not leader.deadline.begin_write(timeout)


async def test_writes_get_the_full_time_only_once_the_lease_says_so(clock):
    async with FakeApi() as api:
        leader, follower = LeaderElector(api.client, CONFIG), LeaderElector(api.client, CONFIG)
        await leader.try_acquire()
        leader.deadline.note_slow_write()
        async with running(leader.deadline.write_timeout()) as waiting:
            await asyncio.sleep(0.02)
            assert not waiting.done()
            await leader.try_acquire()
            assert await waiting == 35
        assert not await follower.try_acquire()
        clock.now += 35.9
        assert not await follower.try_acquire()
        clock.now += 5
        assert await follower.try_acquire()


async def test_the_lease_gets_short_again_but_never_under_a_write_that_may_be_stored(clock):
    async with FakeApi() as api:
        leader = LeaderElector(api.client, CONFIG)
        leader.deadline.note_slow_write()
        clock.now += 59
        await leader.try_acquire()
        assert leader.deadline.begin_write(await leader.deadline.write_timeout())
        ends_at = clock.now + 35
        while clock.now < ends_at:
            clock.now += 2
            await leader.try_acquire()
            assert clock.now + duration(api) > ends_at
        assert (duration(api), await leader.deadline.write_timeout()) == (15, 11)


async def test_a_lease_whose_own_renewals_are_slow_is_kept_for_longer(clock):
    def slowly(request):
        clock.now += 30 * (request.method != "GET")

    async with FakeApi() as api:
        api.spoil, leader = slowly, LeaderElector(api.client, CONFIG)
        for _ in range(2):
            await leader.try_acquire()
        clock.now += 30  # the next renewal is still on its way
        assert await leader.deadline.write_timeout() == 35


async def test_a_lease_is_handed_over_only_when_the_last_write_is_past(clock):
    async with FakeApi() as api:
        leader, follower = LeaderElector(api.client, CONFIG), LeaderElector(api.client, CONFIG)
        await leader.try_acquire()
        await leader.release(after_seconds=6.5)
        assert not await follower.try_acquire()
        clock.now += 6.5
        assert not await follower.try_acquire()
        clock.now += 0.5
        assert await follower.try_acquire()


async def test_an_older_version_of_the_lease_means_that_etcd_was_restored():
    async with FakeApi() as api:
        leader = LeaderElector(api.client, CONFIG)
        await leader.try_acquire()
        backup = api.objects[PATH]
        await leader.try_acquire()
        api.objects[PATH] = backup
        with pytest.raises(ClusterRolledBack):
            await leader.keep_renewing()
        assert not leader.deadline.valid


async def test_it_says_why_it_cannot_take_the_lease_until_it_can():
    async with FakeApi() as api:
        replica = LeaderElector(api.client, CONFIG)
        api.answer_next(status(403, "leases is forbidden"))
        await replica.try_acquire()
        assert replica.last_error == "Cannot take the Lease system/leader: leases is forbidden"
        await replica.try_acquire()
        assert not replica.last_error


async def test_the_deadline_counts_from_the_request_and_not_from_a_late_answer(clock):
    def slowly(_):
        clock.now += 11

    async with FakeApi() as api:
        api.spoil = slowly
        leader = LeaderElector(api.client, CONFIG)
        assert await leader.try_acquire()
        assert not leader.deadline.valid


async def test_a_released_lease_is_taken_at_once_and_only_its_holder_releases_it():
    async with FakeApi() as api:
        leader, follower = LeaderElector(api.client, CONFIG), LeaderElector(api.client, CONFIG)
        await leader.try_acquire()
        await follower.release()
        assert not await follower.try_acquire()
        await leader.release()
        assert not leader.deadline.valid
        assert await follower.try_acquire()


async def test_a_leader_pauses_through_an_outage_and_then_carries_on(clock):
    async with FakeApi() as api:
        leader = LeaderElector(api.client, CONFIG)
        await leader.try_acquire()
        api.spoil = lambda _: status(503)
        async with running(leader.keep_renewing()):
            clock.now += 600
            await until(lambda: len(api.writes()) > 3)
            assert not leader.deadline.valid
            api.put(PATH, api.objects[PATH])  # a renewal whose answer was lost
            api.answer_next()
            await leader.deadline.wait_until_valid()


@pytest.mark.parametrize("holder", ["another", "", None], ids=["taken", "vacated", "deleted"])
async def test_a_leader_stops_if_another_may_have_led(holder):
    async with FakeApi() as api:
        leader = LeaderElector(api.client, CONFIG)
        await leader.try_acquire()
        api.put(PATH, {"spec": {"holderIdentity": holder}})
        if holder is None:
            del api.objects[PATH]
        with pytest.raises(ManagerError, match="system/leader"):
            await leader.keep_renewing()
        assert not leader.deadline.valid
