"""The commands on TrainJobs, with the rights of the shipped roles."""

import json

from e2e.support.more_kinds import (
    more_crds,  # noqa: F401
    report,
    roomy_queue,
    start,
    submit,
    suspended,
    with_more,
)
from e2e.support.more_kinds.trainjob import TRAINER, runtime, train_job
from e2e.support.waiting import eventually
from e2e.support.world import QUEUE

pytestmark = with_more


def test_a_user_submits_lists_asks_about_and_pauses_trainjobs(world, user):
    roomy_queue(world, cpu=6)
    local = runtime(world, kind="TrainingRuntime")
    first = submit(world, "TrainJob", train_job(local))
    start(world, first)
    manifest = world.build("TrainJob", "next", {QUEUE: "main"}, api=TRAINER, **train_job(local))
    assert user.kube.get(local)
    second = user.kube.create(manifest)
    try:
        user.sees("jobs", 0, "trainjob/demo", "trainjob/next", "5 cpu")
        eventually(lambda: "trainjob/demo" in user.run("why", "trainjob/next").stdout)
        user.sees("pause trainjob/demo", 0)
        eventually(lambda: suspended(world.kube.get(first)))
        report(world, first, "stopped")
        eventually(lambda: not suspended(world.kube.get(second)))
    finally:
        world.kube.delete(second)


def test_a_snapshot_has_the_runtimes_that_a_plan_needs(world, planner, tmp_path):
    roomy_queue(world)
    shared = runtime(world)
    spec = train_job(shared, trainer={"numNodes": 3})
    manifest = world.build("TrainJob", "new", {QUEUE: "main"}, api=TRAINER, **spec)
    (tmp_path / "job.json").write_text(json.dumps(manifest))
    (tmp_path / "snapshot").write_text(planner.run("snapshot").stdout)
    words = f"plan --from {tmp_path}/snapshot -f {tmp_path}/job.json"
    planner.sees(words, 0, "Would start (1)", "trainjob/new", "4 pods")
