"""What `plan` says of drains, cordons and taints is what kubectl and the cluster then do."""

import pytest

from e2e.support.basics import PRIORITY, uids
from e2e.support.plans import planned, saved
from e2e.support.topology import POOL, RACK, REQUIRED, Site
from e2e.support.waiting import consistently, eventually
from e2e.support.world import QUEUE, condition, template

pytestmark = pytest.mark.beyond

RACKS = {"b/r1/a": 2, "b/r1/b": 2, "b/r2/c": 2, "b/r2/d": 2}
KILLED = {"sim/sigterm-exit-code": "143"}
TAINT = {"key": "maintenance", "effect": "NoExecute"}


def pod(cpu=2, in_one_rack=False, **spec):
    return template({"cpu": cpu}, KILLED | ({REQUIRED: RACK} if in_one_rack else {}), **spec)


def site_with_work_in_r1(world, submit, pods, topology=True, **queue_spec):
    """Start work while there is only rack r1, and then add r2."""
    first = {path: cpu for path, cpu in RACKS.items() if "/r1/" in path}
    site = Site(world, first, flavor=None if topology else {"topologyName": None}, **queue_spec)
    work = submit()
    world.runs(pods)
    for path in RACKS.keys() - first.keys():
        site.add(path, RACKS[path])
    site.let_manager_catch_up()
    return site, work


def plan_and_drain(site, planner, *flags):
    selector = f"{POOL}={site.pool[POOL]},{RACK}=r1"
    found = planned(site.world, planner, "--drain", selector)
    assert [site.short(name) for name in found["drains"]] == ["a", "b"]
    site.world.cluster.kubectl("drain", "-l", selector, *flags)
    return found


def agrees(site, effect, labels=""):
    """Check an entry of `evicts` against the Workload and the pods, once they have settled."""
    world = site.world
    [workload] = (w for w in world.workloads() if w["metadata"]["name"] == effect["workload"])
    wanted = workload["spec"]["podSets"][0]["count"]

    def check():
        status, running = world.status(workload), world.running(labels)
        assert bool(status.get("schedulingStats")) != effect["keepsQuota"], status
        assert (len(running) == wanted) == effect["startsAgain"]
        assert set(effect["newNodes"]) <= {each["spec"]["nodeName"] for each in running}
        assert not set(effect["nodes"]) & {each["spec"]["nodeName"] for each in running}
        return True

    eventually(check, 45)
    consistently(check, 2)


@pytest.fixture
def taint_evictions(cluster):
    """Run Kubernetes' controller for NoExecute taints, which the sandbox leaves out.

    It needs an index of the node controller's, which must not miss the nodes' heartbeats.
    """
    flags = f"""--kubeconfig={cluster.kubeconfig} --secure-port=0 --leader-elect=false
        --controllers=taint-eviction-controller,node-lifecycle-controller
        --node-monitor-grace-period=24h --node-startup-grace-period=24h""".split()
    program = str(cluster.programs["kube-controller-manager"])
    process = cluster.workspace.run("taint-evictions", [program, *flags])
    yield
    process.stop()


def node_file(site, tmp_path, *shorts, **spec):
    nodes = [site.node(short) | {"spec": spec} for short in shorts]
    return saved(tmp_path / "nodes.json", *nodes)


def test_a_drained_job_starts_again_in_another_rack_and_preempts_there(world, planner):
    world.priority_class("high", 9)
    high = {PRIORITY: world.name("high")}
    site, _ = site_with_work_in_r1(
        world,
        lambda: world.job("big", pods=2, pod=pod(in_one_rack=True), labels=high),
        pods=2,
        preemption={"withinClusterQueue": "LowerPriority"},
    )
    low = world.admitted(world.workload_of(world.job("low", pod=pod())))
    world.runs(3)
    evicts = plan_and_drain(site, planner)["evicts"]
    assert evicts["job/low"]["reason"] == "preempted by job/big"
    assert evicts["job/big"]["startsAgain"] and not evicts["job/big"]["keepsQuota"]
    agrees(site, evicts["job/big"], "job-name=big")
    assert world.has(low, "Preempted")


def test_a_drained_job_finds_no_other_rack(world, planner):
    site, _ = site_with_work_in_r1(
        world, lambda: world.job("big", pods=2, pod=pod(in_one_rack=True)), pods=2
    )
    site.occupy("c", 1)
    found = plan_and_drain(site, planner)
    assert "It cannot start again" in found["evicts"]["job/big"]["reason"]
    assert any("the rest is cordoned" in warning for warning in found["warnings"])
    agrees(site, found["evicts"]["job/big"], "job-name=big")


@pytest.mark.parametrize("topology", [True, False])
@pytest.mark.parametrize("kind", ["job", "statefulset"])
def test_work_that_needs_no_rack_keeps_its_quota_and_moves(world, planner, kind, topology):
    size = {"pods": 2} if kind == "job" else {"replicas": 2, "podManagementPolicy": "Parallel"}
    site, _ = site_with_work_in_r1(
        world, lambda: getattr(world, kind)("work", pod=pod(), **size), 2, topology
    )
    [effect] = plan_and_drain(site, planner)["evicts"].values()
    assert effect["keepsQuota"] and effect["startsAgain"] and effect["lostPods"] == 2
    agrees(site, effect)


def test_without_a_topology_drained_pods_stay_pending_on_their_quota(world, planner):
    site, _ = site_with_work_in_r1(world, lambda: world.job(pods=2, pod=pod()), 2, topology=False)
    site.occupy("c", 1)
    [effect] = plan_and_drain(site, planner)["evicts"].values()
    assert effect["keepsQuota"] and effect["unschedulablePods"] == 1
    agrees(site, effect, "job-name=job")


def test_a_drain_ends_a_job_without_retries_and_a_bare_pod_and_moves_a_replica(world, planner):
    def submit():
        world.pod("bare", pod=pod(1))
        world.deployment(replicas=1, pod=pod(1))
        return world.job("fragile", pod=pod(1), backoffLimit=0)

    site, job = site_with_work_in_r1(world, submit, pods=3)
    found = plan_and_drain(site, planner, "--force")
    assert "fails for good" in found["evicts"]["job/fragile"]["reason"]
    assert "Nothing makes it again" in found["evicts"]["pod/bare"]["reason"]
    assert "deployment/web" in found["evicts"] and list(found["starts"]) == ["deployment/web"]
    assert any("needs --force" in warning for warning in found["warnings"])
    eventually(lambda: world.has(job, "Failed"))
    eventually(lambda: [name.split("-")[0] for name in site.node_by_pod()] == ["web"])


@pytest.mark.parametrize(
    "spec",
    [
        {"unschedulable": True},
        {"taints": [TAINT | {"effect": "NoSchedule"}]},
        {"taints": [TAINT | {"key": "tolerated"}]},
    ],
    ids=["cordon", "NoSchedule", "tolerated NoExecute"],
)
def test_pods_run_on(world, planner, tmp_path, taint_evictions, spec):
    tolerant = pod(in_one_rack=True, tolerations=[{"key": "tolerated", "operator": "Exists"}])
    site, job = site_with_work_in_r1(world, lambda: world.job(pods=2, pod=tolerant), pods=2)
    file, before = node_file(site, tmp_path, "a", "b", **spec), uids(world.running())
    found = planned(world, planner, "-f", file)
    assert not found["evicts"] and "1 running job is on nodes" in found["warnings"][0]
    world.cluster.kubectl("apply", "-f", file)
    consistently(lambda: uids(world.running()) == before, 4)
    assert not world.has(world.workload_of(job), "Evicted")


@pytest.mark.parametrize(
    ("topology", "nodes", "seconds"),
    [(True, "ab", None), (True, "a", None), (True, "a", 2), (False, "ab", None)],
)
def test_a_no_execute_taint(world, planner, tmp_path, taint_evictions, topology, nodes, seconds):
    tolerations = [TAINT | {"operator": "Exists", "tolerationSeconds": seconds}] if seconds else []
    work = pod(in_one_rack=len(nodes) > 1 and topology, tolerations=tolerations)
    site, _ = site_with_work_in_r1(world, lambda: world.job(pods=2, pod=work), 2, topology)
    file = node_file(site, tmp_path, *nodes, taints=[TAINT])
    [effect] = planned(world, planner, "-f", file)["evicts"].values()
    assert effect["lostPods"] == len(nodes) and effect["startsAgain"]
    assert ("after 2s" in effect["reason"]) == bool(seconds)
    world.cluster.kubectl("apply", "-f", file)
    agrees(site, effect)


@pytest.mark.parametrize(
    ("cpu", "taints", "tolerations", "cause"),
    [
        (3, [], [], "the largest usable node"),
        (2, [TAINT], [], "is tainted maintenance:NoExecute"),
        (2, [TAINT], [{"key": "maintenance", "operator": "Exists"}], None),
        (2, [TAINT | {"effect": "PreferNoSchedule"}], [], None),
    ],
    ids=["too large", "tainted", "the flavor tolerates it", "only a preference"],
)
def test_without_a_topology_a_job_is_admitted_whether_or_not_a_node_can_run_it(
    world, planner, tmp_path, cpu, taints, tolerations, cause
):
    site = Site(world, {"b/r1/a": 2}, flavor={"topologyName": None, "tolerations": tolerations})
    world.kube.patch(site.node("a"), {"spec": {"taints": taints}})
    spec = {"template": pod(cpu, restartPolicy="Never")}
    job = world.build("Job", "new", {QUEUE: "main"}, api="batch/v1", **spec)
    effect = planned(world, planner, "-f", saved(tmp_path / "job.json", job))["starts"]["job/new"]
    world.admitted(world.workload_of(world.create(job)))
    if cause:
        assert effect["unschedulablePods"] == 1 and cause in effect["reason"]
        eventually(
            lambda: [condition(p, "PodScheduled").get("status") for p in world.pods()] == ["False"]
        )
    else:
        assert "unschedulablePods" not in effect
        world.runs(1)
