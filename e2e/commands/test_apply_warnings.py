"""kubectl shows the owner of a job that could never start why, before anything is stored."""

import subprocess

import pytest

from e2e.support.plans import saved
from e2e.support.topology import REQUIRED, Site
from e2e.support.waiting import eventually
from e2e.support.world import QUEUE, template

pytestmark = pytest.mark.beyond


def job(world, name, pods=1, queue="main", cpu=1, annotations=None):
    pod = template({"cpu": cpu}, annotations, restartPolicy="Never")
    return world.build("Job", name, {QUEUE: queue}, api="batch/v1", parallelism=pods, template=pod)


def warnings(world, person, file, *flags):
    command = [world.cluster.programs["kubectl"], f"--kubeconfig={person.kubeconfig}"]
    done = subprocess.run(
        [*command, "apply", "-f", file, *flags],
        env=world.cluster.environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return dict(line.split(" ", 2)[1:] for line in done.stderr.splitlines())


@pytest.mark.smoke
def test_a_dry_run_is_a_users_own_what_if(world, user, tmp_path):
    Site(world, {"b/r1/a": 8, "b/r1/b": 8}, quotas={"racked": {"cpu": 12}})
    file = saved(
        tmp_path / "jobs.json",
        job(world, "fine", pods=12),
        job(world, "many", pods=13),
        job(world, "wide", cpu=9),
        job(world, "typo", annotations={REQUIRED: "example.com/rakc"}),
        job(world, "lost", queue="mian"),
    )

    def dry_run():
        found = warnings(world, user, file, "--dry-run=server")
        assert list(found) == ["job/many", "job/wide", "job/typo", "job/lost"]
        return found

    found = eventually(dry_run)
    assert not world.kube.list("Job", world.namespace) and not world.workloads()
    assert warnings(world, user, file) == found
    for name, text in found.items():
        user.sees(f"why {name}", 7, text.removeprefix("can never start as things stand: "))


def test_other_kinds_are_warned_of_too(world, person, tmp_path):
    world.queue(cpu=2)
    labels, big = {QUEUE: "main"}, template({"cpu": 3}, labels={"app": "a"})
    replicated = {"selector": {"matchLabels": {"app": "a"}}, "template": big}
    nightly = {"metadata": {"labels": labels}, "spec": job(world, "any", pods=3)["spec"]}
    objects = [
        world.build("Deployment", "a", labels, **replicated),
        world.build("StatefulSet", "a", labels, **replicated),
        world.build("Pod", "a", labels, **big["spec"]),
        world.build("Workload", "a", queueName="main", podSets=[{"template": big}]),
        world.build("CronJob", "a", api="batch/v1", schedule="@daily", jobTemplate=nightly),
    ]
    root, file = person("root", "cluster-admin"), saved(tmp_path / "all.json", *objects)
    expected = [f"{each['kind'].lower()}/a" for each in objects]
    eventually(lambda: list(warnings(world, root, file, "--dry-run=server")) == expected)
