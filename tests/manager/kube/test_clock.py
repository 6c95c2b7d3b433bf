import time
from email.utils import formatdate

import pytest
from aiohttp import web

from pykueue.manager.kube import clock
from pykueue.manager.kube.client import ApiClient
from pykueue.manager.kube.clock import ClusterClock
from tests.manager.fake_api import FakeApi, status

TRUE_START = 1_800_000_000.37


class Machine:
    """A machine whose wall clock is off by `skew` seconds, with a ClusterClock on it."""

    def __init__(self, monkeypatch, skew):
        self.uptime, self.steps_back = 0.0, []
        monkeypatch.setattr(clock, "uptime", lambda: self.uptime)
        monkeypatch.setattr(clock.time, "time", lambda: TRUE_START + skew)
        self.clock = ClusterClock()
        self.clock.on_step_back = self.steps_back.append

    def ask(self, server_skew=0, seconds=0.01):
        sent_at = self.uptime
        self.uptime += seconds
        self.clock.observe_date(int(TRUE_START + self.uptime + server_skew), sent_at)
        self.uptime += 2.13

    @property
    def error(self):
        return self.clock() - (TRUE_START + self.uptime)


def test_a_clock_that_is_right_is_left_alone(monkeypatch):
    machine = Machine(monkeypatch, 0)
    for seconds in [0.01, 30, 0.5] * 20:
        machine.ask(seconds=seconds)
        assert machine.error == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("skew", [-86400, -90, -3, 3, 90, 86400])
def test_a_skewed_clock_follows_the_api_server_and_is_never_ahead_of_it(monkeypatch, skew):
    machine = Machine(monkeypatch, skew)
    for _ in range(30):
        machine.ask()
        assert -1 < machine.error < 1e-5
    assert machine.error > -0.1


def test_of_api_servers_that_disagree_the_one_behind_wins_until_it_is_gone(monkeypatch):
    machine = Machine(monkeypatch, 0)
    for server_skew in [0, -40, 90] * 30:
        machine.ask(server_skew)
    assert -41 < machine.error <= -40 + 1e-5 and len(machine.steps_back) == 1
    for _ in range(30):
        machine.ask()
    assert -1 < machine.error < 1e-5


async def test_only_the_api_servers_own_answers_set_it():
    async with FakeApi() as api:
        now, date = ClusterClock(), {"Date": formatdate(time.time() - 3600, usegmt=True)}
        client = ApiClient(api.credentials, now)
        api.answer_next(status(502, **date), web.json_response({}, headers=date))
        for behind in (0, 3600):
            await client.send("GET", "/version")
            assert time.time() - now() == pytest.approx(behind, abs=600)
        await client.close()
