"""What the commands say of a reservation, from the manager and from a snapshot."""

import json
import time

from e2e.support.topology import RACK, REQUIRED, Site
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX, template
from pykueue.api.times import parse_time
from tests import builders

LIMIT = PREFIX + "max-exec-time-seconds"


def reserve_in(world, queue):
    world.kube.patch(queue, {"metadata": {"annotations": {"pykueue/reserve-after": "1s"}}})


def start(world, name, cpu, limit, **spec):
    job = world.job(name, pod=template({"cpu": str(cpu)}, **spec), labels={LIMIT: str(limit)})
    return world.admitted(world.workload_of(job))


def data(person, *words):
    return json.loads(person.run(*words, "-o", "json").stdout)


def test_the_reserved_job_starts_by_the_time_that_why_gives(world, user):
    reserve_in(world, world.queue(cpu=4))
    start(world, "first", 2, 25, terminationGracePeriodSeconds=5)
    big = world.job("big", pod=template({"cpu": "4"}))
    user.sees("why job/big", 4, "2 of the 4 cpu are free", "Starts by", "when job/first has")
    small = world.workload_of(world.job("small"))
    promised = data(user, "why", "job/big")
    assert promised["startsUnless"] == [{"cause": "HigherPriority"}]
    admitted = eventually(lambda: world.has(world.workload_of(big), "Admitted") and time.time(), 60)
    assert admitted <= parse_time(promised["startsBy"]) + 2
    assert not world.has(small, "Admitted")


def test_a_held_rack_shows_everywhere_and_the_time_limit_that_why_offers_works(
    world, user, planner, tmp_path
):
    site = Site(world, {"b/r0/n0": 4, "b/r0/n1": 4, "b/r1/n2": 4})
    reserve_in(world, site.queue)
    on = {name: {"kubernetes.io/hostname": world.name(name)} for name in ("n0", "n2")}
    start(world, "other", 4, 9000, nodeSelector=on["n2"])
    start(world, "first", 3, 3600, nodeSelector=on["n0"], terminationGracePeriodSeconds=300)
    gang = world.job("gang", pods=2, pod=template({"cpu": "4"}, {REQUIRED: RACK}))
    user.sees("why job/gang", 4, "rack r0 is reserved for it: 5 of the 8 cpu", "300s to stop")
    small = world.job("small")
    user.sees("why job/small", 5, "held for job/gang", "with a time limit of")
    user.sees("jobs", 0, "rack r0 reserved", "starts in 1h", "held for job/gang")
    user.sees("top", 0, "HELD", f"reserved for job/gang -n {world.namespace}", "5 of 8 cpu in rack")
    user.sees("top --topology", 0, "RESERVED FOR", "job/gang")
    eventually(lambda: "room is held for it" in json.dumps(world.status(world.workload_of(gang))))

    snapshot = tmp_path / "snapshot.yaml"
    assert planner.run("snapshot", str(snapshot)).returncode == 0
    live = data(user, "why", "job/gang")
    offline = data(user, "why", "job/gang", "-n", world.namespace, f"--from={snapshot}")
    for key in "headline", "startsBy", "reservation", "waitsFor":
        assert offline[key] == live[key]
    user.sees(f"top --from={snapshot}", 0, live["startsBy"])
    manifest = tmp_path / "job.json"
    planned = builders.job("planned", pod=builders.template(1))
    planned["metadata"]["namespace"] = world.namespace
    manifest.write_text(json.dumps(planned))
    plan = planner.run("plan", "-f", str(manifest), f"--from={snapshot}").stdout
    assert "held for job/gang" in plan and live["startsBy"] in plan

    (change,) = data(user, "why", "job/small")["remedies"][0]["changes"]
    assert LIMIT in change["patch"]["metadata"]["labels"]
    user.kube.patch(small, change["patch"])
    user.sees("why job/small", 0, "Its room is reserved for job/gang")
    assert data(user, "why", "job/gang")["startsBy"] == live["startsBy"]
