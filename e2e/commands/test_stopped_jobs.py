"""A researcher with the shipped role extends a time limit, and runs a stopped job again."""

import json
import shlex
import subprocess
import time

import pytest

from e2e.support.basics import (
    MAX_TIME,
    evictions,
    is_active,
    manager_down,
    reaches,
    scripted,
    seconds_between,
    stays_stopped,
    uids,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import QUEUE, condition, template
from pykueue.api.times import format_time

NO_RETRIES = pytest.mark.config(
    waitForPodsReady={"timeout": "3s", "requeuingStrategy": {"backoffLimitCount": 0}}
)
UNPLACEABLE = {"nodeSelector": {"example.com/absent": "true"}}


def kubectl(world, person, *words, text=None):
    command = [world.cluster.programs["kubectl"], f"--kubeconfig={person.kubeconfig}", *words]
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=60)


def why(person, name):
    return json.loads(person.run("why", name, "-o", "json").stdout)


def stopped_for_time(world, job, times=1):
    """Wait until the job has run out of time so often, and has released its quota."""

    def check():
        workload = world.workload_of(job)
        assert condition(workload, "Requeued").get("status") == "False"
        assert sum(evictions(workload).values()) == times
        return workload

    return eventually(check, 60)


@pytest.mark.parametrize(
    ("kind", "pods"),
    [("job", 1), ("pytorchjob", 1), ("statefulset", 2), ("leaderworkerset", 2), ("pod", 1)],
)
def test_raising_the_label_extends_a_running_job_without_a_restart(world, person, kind, pods):
    # The batch role covers jobs. For the rest, people have their namespace's rights.
    owner = person("owner", "kueue-batch-user-role" if "job" in kind else "kueue-batch-admin-role")
    world.queue()
    job = getattr(world, kind)("it", labels={MAX_TIME: "10"})
    started, admitted = uids(world.runs(pods)), world.admitted(world.workload_of(job))
    done = kubectl(world, owner, "label", "--overwrite", f"{kind}/it", f"{MAX_TIME}=16")
    assert done.returncode == 0, done
    history = world.watch("Workload")
    consistently(lambda: uids(world.running()) == started, 3)

    def stop():
        return next((w for w in history.objects() if condition(w, "DeactivationTarget")), None)

    stopped = eventually(stop, 40)
    assert condition(stopped, "Admitted") == condition(admitted, "Admitted")
    times = (
        condition(stopped, c)["lastTransitionTime"] for c in ("Admitted", "DeactivationTarget")
    )
    assert seconds_between(*times) >= 16


def test_an_extension_is_not_undone_by_the_old_manifest_or_by_a_restart(world, user):
    world.queue()
    spec = {"suspend": True, "template": template(restartPolicy="Never")}
    manifest = world.build("Job", "it", **spec)

    def apply(seconds):
        manifest["metadata"]["labels"] = {QUEUE: "main", MAX_TIME: str(seconds)}
        return kubectl(world, user, "apply", "-f", "-", text=json.dumps(manifest))

    eventually(lambda: apply(12).returncode == 0)
    started = uids(world.runs(1))
    assert apply(3600).returncode == 0
    eventually(lambda: world.workloads()[0]["metadata"].get("annotations"))
    assert "can only be raised while it runs: give 3600 or more" in apply(12).stderr
    with manager_down(world):
        consistently(lambda: uids(world.running()) == started, 12)
    consistently(lambda: uids(world.running()) == started and is_active(world.workloads()[0]), 3)


@pytest.mark.smoke
def test_an_owner_runs_a_job_again_after_its_time_limit_once_for_each_act(world, user):
    world.queue()
    job = world.job(labels={MAX_TIME: "3"})
    name = stopped_for_time(world, job)["metadata"]["name"]
    patch = "patch", "workload", name, "--type=merge", "-p", '{"spec":{"active":true}}'
    assert "forbidden" in kubectl(world, user, *patch).stderr
    user.sees("why job/job", 6, "maximum execution time", "pykueue resume job/job")
    user.sees("resume job/job", 0, "job/job resumed")
    stopped_for_time(world, job, times=2)

    world.kube.patch(job, {"metadata": {"labels": {MAX_TIME: "600"}}})
    stays_stopped(world, job)
    [remedy] = eventually(lambda: why(user, "job/job")["remedies"])
    [change] = remedy["changes"]
    user.kube.patch(job, change["patch"])
    started = uids(world.runs(1))
    consistently(lambda: uids(world.running()) == started, 4)


@NO_RETRIES
def test_an_owner_runs_a_job_again_after_its_retries(world, user):
    world.queue()
    job = world.job(pod=template(**UNPLACEABLE))
    workload = world.workload_of(job)
    reaches(world, workload, "Requeued", False, "DeactivatedDueToRequeuingLimitExceeded")
    assert eventually(lambda: why(user, "job/job"))["stoppedBy"] == "Retries"
    world.node("late", UNPLACEABLE["nodeSelector"], {"cpu": "4", "pods": "10"})
    user.sees("resume job/job", 0, "job/job resumed")
    world.runs(1)


def test_an_admin_who_deactivates_a_job_that_ran_out_of_time_keeps_it_stopped(world, user, admin):
    world.queue()
    job = world.job(labels={MAX_TIME: "2"})
    name = stopped_for_time(world, job)["metadata"]["name"]
    [change] = eventually(lambda: why(user, "job/job")["remedies"])[0]["changes"]
    patch = "patch", "workload", name, "--type=merge", "-p", '{"spec":{"active":false}}'
    assert "owner can no longer resume it" in kubectl(world, admin, *patch).stderr

    user.sees("resume job/job", 1, "stays stopped", "only an admin")
    user.kube.patch(job, change["patch"])
    world.kube.patch(job, {"metadata": {"labels": {MAX_TIME: "600"}}})
    stays_stopped(world, job)
    answer = why(user, "job/job")
    [remedy] = answer["remedies"]
    assert (answer["stoppedBy"], remedy["by"]) == ("Admin", "admin")
    admin.kube.patch(world.workload_of(job), remedy["changes"][0]["patch"])
    world.runs(1)


def test_a_sweep_is_paused_and_resumed_by_its_label(world, user):
    world.queue(cpu=3)
    world.job("other")
    world.runs(1)
    for number in range(200):
        world.job(f"sweep-{number}", labels={"sweep": "7"})
    world.runs(3)
    done = user.run("pause", "jobs", "-l", "sweep=7")
    assert (done.returncode, done.stdout.count(" paused\n")) == (0, 200)
    world.runs(1)
    consistently(lambda: len(world.running()) == 1)
    done = user.run("resume", "--all")
    assert (done.returncode, done.stdout.count(" resumed\n")) == (0, 200)
    world.runs(3)


def cron_job(world, labels=None, pod=None):
    """Create a CronJob under Forbid that runs every minute, and return it and its first Job."""
    job = {"metadata": {"labels": {QUEUE: "main"} | (labels or {})}}
    job["spec"] = {"template": pod or template()}
    job["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    spec = {"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": job}
    # By default the first Job would be deleted as soon as the second had failed too.
    cron = world.make("CronJob", "eval", failedJobsHistoryLimit=10, **spec)
    # A last run that is past makes the next one overdue.
    last_run = format_time(time.time() - 120)
    world.kube.patch(cron, {"status": {"lastScheduleTime": last_run}}, "status")
    return cron, eventually(lambda: world.kube.list("Job", world.namespace), 75)[0]


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("reason", "labels", "pod"),
    [
        ("MaximumExecutionTimeExceeded", {MAX_TIME: "3"}, scripted(stop_seconds=2)),
        pytest.param("RequeuingLimitExceeded", None, template(**UNPLACEABLE), marks=NO_RETRIES),
    ],
    ids=["time", "retries"],
)
def test_a_cronjob_goes_on_after_its_job_has_reached_a_limit(world, user, reason, labels, pod):
    world.queue()
    cron, first = cron_job(world, labels, pod)
    reaches(world, first, "Failed", True, reason)
    reaches(world, world.workload_of(first), "Finished", True, "Failed")
    user.sees(f"resume job/{first['metadata']['name']}", 1, "has ended")
    eventually(lambda: len(world.kube.list("Job", world.namespace)) > 1, 75)
    reasons = world.event_reasons(cron)
    assert "FailedAtLimit" in reasons and "HaltedByStoppedJob" not in reasons


@pytest.mark.timeout(300)
def test_a_cronjob_is_warned_of_a_job_that_an_admin_keeps_stopped(world, user):
    world.queue()
    cron, job = cron_job(world)
    world.set_active(world.admitted(world.workload_of(job)), False)
    eventually(lambda: "HaltedByStoppedJob" in world.event_reasons(cron))
    assert not world.has(job, "FailureTarget")
    advice = user.sees("pause cronjob/eval", 1, "not queued itself").rpartition("run: kubectl ")[2]
    world.cluster.kubectl(*shlex.split(advice))
    assert world.kube.get(cron)["spec"]["suspend"]


def test_a_queue_label_on_a_cronjob_itself_gets_a_warning(world, person):
    owner = person("owner", "cluster-admin")
    job = {"spec": {"template": template(restartPolicy="Never")}}
    cron = world.build("CronJob", "eval", schedule="0 0 1 1 *", jobTemplate=job)
    cron["metadata"]["labels"] = {QUEUE: "main"}
    done = kubectl(world, owner, "apply", "-f", "-", text=json.dumps(cron))
    assert done.returncode == 0 and "put it in spec.jobTemplate.metadata.labels" in done.stderr
    eventually(lambda: "MisplacedLabel" in world.event_reasons(world.kube.get(cron)))
