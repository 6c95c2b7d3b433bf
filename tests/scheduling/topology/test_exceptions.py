"""An exception in the middle of a question leaves every later answer as it would have been.

`pykueue why` asks its questions of the live cache, and nothing is rebuilt if one of them raises.
"""

from contextlib import contextmanager

import pytest

from pykueue.scheduling import topology
from pykueue.scheduling.trial import Trial
from tests.scheduling.injection import Injected, injecting
from tests.scheduling.topology.site import (
    HOST,
    LEVELS,
    Site,
    assignments_of,
    avoiding,
    demand_of,
    pod_set,
    term,
    workload,
)

TEAM = {"required": "rack", "podSetGroupName": "team"}
APART = {"spec": avoiding(term()), "labels": {"app": "x"}}
PENDING = workload("pending", pod_set(1, name="leader", **TEAM, **APART), pod_set(2, **TEAM))
HEAD = workload("head", pod_set(2, required="rack"))
TOO_LARGE = workload("large", pod_set(99))


@contextmanager
def failing_at(chosen):
    """Raise at the first call that is `chosen`, and yield the calls at which one could raise.

    A call is identified by its caller, its line and its callee.
    """
    seen = {}

    def strikes(frame):
        call = frame.f_back.f_code, frame.f_back.f_lineno, frame.f_code
        seen[call] = None
        return call == chosen

    with injecting(topology, strikes):
        yield seen


def busy_site(levels):
    """Return a site with running work, whose tree is already built."""
    site = Site({"b1/r1/a": 2, "b1/r1/b": 2, "b1/r2/c": 3, "b1/r2/d": 3}, levels)
    site.flavor("twin")
    site.admit("victim", pod_set(2, **APART))
    site.pod("daemon", "c")
    site.place(TOO_LARGE)
    return site


def ask(site, earmarked):
    """Ask as a preemption does, with nodes earmarked for a head and a victim taken away."""
    with Trial() as trial:
        site.cache.earmark(trial, HEAD, demand_of(HEAD), earmarked)
        site.cache.try_usage(trial, "uid-victim", -1)
        fits = site.cache.fits(PENDING, demand_of(PENDING), assignments_of(PENDING))
        return fits, site.place(PENDING), site.place(TOO_LARGE)


@pytest.mark.parametrize("levels", [LEVELS, ("block", "rack")], ids=[HOST, "rack"])
def test_no_exception_changes_a_later_answer(levels):
    # An earmark in another flavor makes the tree look up which of its nodes that flavor shares.
    earmarked = busy_site(levels).place(HEAD, "twin")
    site = busy_site(levels)
    outside_a_trial = site.place(PENDING), site.place(TOO_LARGE)
    # This first run also fills the caches that sites share, so that later runs make equal calls.
    expected = ask(site, earmarked)
    site = busy_site(levels)
    with failing_at(None) as calls:
        ask(site, earmarked)
    assert expected[0] and len(calls) > 100
    for call in calls:
        site = busy_site(levels)
        with pytest.raises(Injected), failing_at(call):
            ask(site, earmarked)
        assert (site.place(PENDING), site.place(TOO_LARGE)) == outside_a_trial, call
        assert ask(site, earmarked) == expected, call
