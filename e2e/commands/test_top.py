"""`top` for an admin, and for the user of one namespace."""

import json
import signal
import subprocess

from e2e.support.topology import RACK, Site, pod_set
from e2e.support.world import template
from pykueue.sandbox.client import ref


def row(text, *words):
    (found,) = (line.split() for line in text.splitlines() if set(words) <= set(line.split()))
    return found


def test_an_admin_sees_the_whole_tree_and_a_user_the_way_to_their_queue(world, admin, user):
    world.queue(cpu=2, cohort="team")
    world.queue("other", cpu=6, cohort="team")
    world.kube.delete(ref("LocalQueue", "other", world.namespace))
    world.admitted(world.workload("borrower", cpu=3))
    world.stays_pending(world.workload("large", cpu=6), seconds=0.5)
    main, team = world.name("main"), world.name("team") + "/"
    text = admin.sees("top", 0, world.name("other"))
    assert row(text, main)[2:9] == ["cpu", "2", "3", "1", "8", "########++++", "1"]
    assert row(text, team)[2:7] == ["cpu", "8", "3", "0", "8"]
    assert "\x1b" not in text
    assert world.name("other") not in user.sees("top", 0, main, team)
    user.sees("top -A", 1, "kueue-batch-admin-role")


def test_free_capacity_by_domain(world, user):
    site = Site(world, {"b/r0/n0": 8, "b/r0/n1": 8, "b/r1/n2": 1})
    world.admitted(site.submit("small", pod_set(1, cpu=2, required=RACK)))
    text = user.sees("top --topology", 0, "rack r1")
    assert row(text, "r0", "cpu")[2:] == ["2", "cpu", "16", "14", "##..........", "8,", "6"]


def heed_interrupts():
    """Restore interrupts, which a test run in the background of a shell would ignore."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_watch_prints_each_change_and_ends_at_an_interrupt(world, user):
    def next_admitted():
        lines = []
        while (line := watching.stdout.readline()) not in ("}\n", ""):
            lines.append(line)
        (queue,) = json.loads("".join(lines) + "}")["items"]
        return queue["admitted"]

    world.queue()
    user.sees("top", 0)
    command = user.command("top", "--watch", "--output=json")
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=heed_interrupts
    ) as watching:
        try:
            assert next_admitted() == 0
            world.admitted(world.workload("one"))
            assert next_admitted() or next_admitted()  # it may first be seen waiting
            watching.send_signal(signal.SIGINT)
            assert watching.wait(20) == 0
        finally:
            watching.kill()


def test_a_user_watches_a_cordoned_rack_empty(world, user):
    site = Site(world, {"b/r0/n0": 8, "b/r1/n1": 2})
    job = world.job("train", pod=template({"cpu": "6"}))
    world.runs(1)
    world.kube.patch(ref("Node", world.name("n0")), {"spec": {"unschedulable": True}})
    words = f"top --topology {site.queue['metadata']['name']} --resource cpu"
    user.sees(words, 0, "#########xxx", f"1 cordoned: 6 in use by job/train -n {world.namespace}")
    world.kube.delete(job)
    assert "x" * 12 in row(user.sees(words, 0, "1 cordoned: empty"), "r0")


def test_what_waits_what_never_starts_and_what_is_in_no_queue(world, user):
    site = Site(world, {"b/r0/n0": 8})
    world.pod("rogue", queue=None, pod=template({"cpu": "3"}, nodeSelector=site.pool))
    world.runs(1)
    world.job("next", pod=template({"cpu": "6"}))
    world.job("vast", pod=template({"cpu": "9"}))
    text = user.sees("top -r cpu", 0, "WANTED", "NEVER", "(no queue)")
    waiting, _, wanted, never = row(text, world.name("main"))[-4:]
    assert (waiting, wanted, never, row(text, "(no")[-1]) == ("1", "6", "1", "3")
