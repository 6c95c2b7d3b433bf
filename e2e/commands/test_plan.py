"""What `plan` predicts is what then happens."""

import json
import re
import subprocess

import pytest

from e2e.support.basics import PRIORITY, usage, waits
from e2e.support.plans import saved
from e2e.support.waiting import eventually
from e2e.support.world import QUEUE, template

pytestmark = pytest.mark.beyond

PREEMPTS = {"withinClusterQueue": "LowerPriority"}


def predicted(world, done):
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    return {
        name: [each["object"] for each in found[name] if each["namespace"] == world.namespace]
        for name in ("starts", "evicts", "borrows", "strands")
    }


@pytest.mark.smoke
def test_a_quota_cut_and_an_urgent_job(world, planner, user, tmp_path):
    queue = world.queue(cpu=6, cohort="all", preemption=PREEMPTS)
    world.queue("lender", cpu=1, cohort="all")
    world.priority_class("high", 9)
    low = world.admitted(world.workload_of(world.job("low", pods=4)))
    world.runs(4)
    big = waits(world, world.workload_of(world.job("big", pods=6)), seconds=0)
    cut = world.build("ClusterQueue", "main")
    cut["spec"] = {"resourceGroups": [world.resource_group({"default": {"cpu": 3}})]}
    pod = template(restartPolicy="Never")
    urgent = world.build("Job", "urgent", api="batch/v1", parallelism=3, template=pod)
    urgent["metadata"]["labels"] = {QUEUE: "main", PRIORITY: world.name("high")}

    def plan_and_apply(obj):
        file = saved(tmp_path / "change.json", obj)
        before = world.kube.get(queue)["spec"], len(world.workloads())
        found = predicted(world, planner.run("plan", "-f", file, "-o", "json"))
        assert (world.kube.get(queue)["spec"], len(world.workloads())) == before
        world.cluster.kubectl("apply", "-f", file)
        return found

    nothing = {"starts": [], "evicts": [], "borrows": [], "strands": []}
    assert plan_and_apply(cut) == nothing | {"borrows": ["job/low"], "strands": ["job/big"]}
    user.sees("why job/big", 7, "NEVER")
    eventually(lambda: world.status(queue)["flavorsUsage"][0]["resources"][0]["borrowed"] == "1")

    assert plan_and_apply(urgent) == nothing | {"starts": ["job/urgent"], "evicts": ["job/low"]}
    world.admitted(world.workload_of(world.kube.get(urgent)))
    eventually(lambda: usage(world, queue) == {"cpu": 3})
    world.stays_pending(low, big, seconds=1)


def test_a_snapshot_and_a_dump_answer_without_the_cluster(world, planner, tmp_path):
    world.queue(cpu=2)
    pod = template(restartPolicy="Never")
    pod["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "hunter2"}]
    world.admitted(world.workload_of(world.job("first", pods=2, pod=pod)))
    world.runs(2)
    waits(world, world.workload_of(world.job("second", pods=2, pod=pod)), seconds=0)
    snapshot, dump = tmp_path / "snapshot.json", tmp_path / "dump.yaml"
    assert planner.run("snapshot", str(snapshot)).returncode == 0
    assert "hunter2" not in snapshot.read_text() and snapshot.stat().st_mode & 0o777 == 0o600
    assert "--force" in planner.run("snapshot", str(snapshot)).stderr
    kinds = "resourceflavors,cohorts,clusterqueues,admissionchecks,localqueues,workloads,namespaces"
    dump.write_text(world.cluster.kubectl("get", kinds, "-A", "-o", "yaml"))
    more = world.build("ClusterQueue", "main")
    more["spec"] = {"resourceGroups": [world.resource_group({"default": {"cpu": 4}})]}
    change = saved(tmp_path / "more.json", more)

    planner.kubeconfig.unlink()
    planner.sees(f"why job/second -n {world.namespace} --from {snapshot}", 4, "WAITING")
    for source in (snapshot, dump):
        done = planner.run("plan", "-f", change, "--from", str(source), "-o", "json")
        assert predicted(world, done)["starts"] == ["job/second"]


@pytest.mark.parametrize(
    ("api", "kind"), [("batch/v1", "job"), ("v1", "Job"), ("batch/v1beta1", "Job")]
)
def test_a_kind_that_kubectl_refuses_is_refused(world, planner, tmp_path, api, kind):
    job = world.build("Job", "train", api="batch/v1", template=template(restartPolicy="Never"))
    file = saved(tmp_path / "job.json", job | {"apiVersion": api, "kind": kind})
    applying = [world.cluster.programs["kubectl"], "apply", "--dry-run=server", "-f", file]
    refusal = subprocess.run(applying, env=world.cluster.environment(), capture_output=True)
    assert re.search(rb"no (matches for )?kind", refusal.stderr), refusal
    done = planner.run("plan", "-f", file)
    assert (done.returncode, "'train' would be refused" in done.stderr) == (1, True), done


def test_a_deeply_nested_job_breaks_no_command(world, planner, tmp_path):
    world.queue(cpu=2)
    world.admitted(world.workload_of(world.job("plain")))
    deep = world.job("deep")
    entry = {"manager": "a", "operation": "Update", "apiVersion": "batch/v1"}
    entry |= {"fieldsType": "FieldsV1", "fieldsV1": "DEEP"}
    patch = json.dumps({"metadata": {"managedFields": [entry]}})
    patch = patch.replace('"DEEP"', '{"f:a":' * 2000 + "{}" + "}" * 2000)
    world.admitted(world.workload_of(deep))
    scope = "-n", world.namespace
    world.cluster.kubectl("patch", "job", "deep", *scope, "--type=merge", "-p", patch)
    try:
        snapshot, dump = tmp_path / "snapshot.json", tmp_path / "dump.json"
        kinds = "resourceflavors,clusterqueues,localqueues,workloads,jobs,namespaces"
        dump.write_text(
            world.cluster.kubectl("get", kinds, "-A", "-ojson", "--show-managed-fields")
        )
        assert dump.read_text().count('"f:a"') >= 2000
        assert planner.run("snapshot", str(snapshot)).returncode == 0
        for source in (snapshot, dump):
            done = planner.run("why", "job/plain", "job/deep", *scope, f"--from={source}")
            assert done.returncode == 0, done
        change = saved(tmp_path / "change.json", world.build("ResourceFlavor", "more"))
        assert predicted(world, planner.run("plan", "-f", change, "-ojson"))["evicts"] == []
    finally:
        world.cluster.kubectl("delete", "job", "deep", *scope)


def test_a_batch_admin_may_plan_and_a_user_is_told_of_the_role(world, admin, user, tmp_path):
    change = saved(tmp_path / "change.json", world.build("ResourceFlavor", "more"))
    admin.sees(f"plan -f {change}", 0, "Nothing would start")
    admin.sees("snapshot", 0, '"Snapshot"')
    for words in (f"plan -f {change}", "snapshot"):
        user.sees(words, 1, "nodes", "clusterqueues.kueue.x-k8s.io", "kueue-planner-role")
