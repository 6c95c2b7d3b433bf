"""A placement is one that kube-scheduler accepts, so the pods land and run."""

import pytest

from e2e.support.basics import reaches
from e2e.support.serving import member
from e2e.support.topology import BLOCK, LEVELS, RACK, REQUIRED, Site, gates, server
from e2e.support.waiting import eventually
from e2e.support.world import condition, template
from pykueue.sandbox.client import ref
from pykueue.sandbox.nodes import HOSTNAME

pytestmark = pytest.mark.beyond

ZONE = "topology.kubernetes.io/zone"
BY_RACK = (BLOCK, RACK)
SIZE = {"storage": "1Gi"}
PAIR = {"b1/r1/a": 4, "b1/r1/b": 8}
both_depths = pytest.mark.parametrize("levels", [LEVELS, BY_RACK], ids=["nodes", "racks"])


def claim(world, name, mode="ReadWriteOnce"):
    """Returns the volumes of a pod that mounts it."""
    spec = {"accessModes": [mode], "resources": {"requests": SIZE}}
    world.make("PersistentVolumeClaim", name, api="v1", **spec)
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def bind(world, name, node=None, mode="ReadWriteOnce", labels=None):
    """Give a claim a volume, as a provisioner would."""
    claimed = ref("PersistentVolumeClaim", name, world.namespace, "v1")
    spec = {"accessModes": [mode], "capacity": SIZE, "claimRef": claimed["metadata"]}
    if node:
        rule = {"key": HOSTNAME, "operator": "In", "values": [world.name(node)]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}
    source = {"csi": {"driver": "example.com", "volumeHandle": world.name(name)}}
    world.make("PersistentVolume", name, api="v1", labels=labels or {}, **spec | source)
    world.kube.patch(claimed, {"spec": {"volumeName": world.name(name)}})
    eventually(lambda: world.status(claimed).get("phase") == "Bound")


def bound_claim(world, name, node=None, mode="ReadWriteOnce", labels=None):
    volumes = claim(world, name, mode)
    bind(world, name, node, mode, labels)
    return volumes


def listening(pod, **port):
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 8080} | port]
    return pod


def apart(labels, key=HOSTNAME):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def waits_with(world, job, words):
    workload = reaches(world, world.workload_of(job), "QuotaReserved", False)
    assert words in condition(world.kube.get(workload), "QuotaReserved")["message"]


def test_a_job_is_placed_on_the_node_of_its_bound_volume(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 2})
    job = world.job(pod=template(volumes=bound_claim(world, "checkpoints", "b")))
    assert site.assigned(world.workload_of(job)) == {"b": 1}
    eventually(lambda: site.pods_by_node() == {"b": 1})


@both_depths
def test_a_job_waits_for_its_claim_and_goes_to_the_zone_of_the_volume(world, levels):
    nodes = {"b1/r1/a": server(1, {ZONE: "east"}), "b1/r2/b": server(2, {ZONE: "west"})}
    site = Site(world, nodes, levels)
    volumes = claim(world, "data")
    site.let_manager_catch_up()
    job = world.pytorchjob(pod=template(volumes=volumes))
    waits_with(world, job, "claim data is not bound")
    bind(world, "data", labels={ZONE: "west"})
    eventually(lambda: site.pods_by_node() == {"b": 1})


@both_depths
def test_a_job_follows_a_claim_that_is_made_after_its_admission(world, levels):
    site = Site(world, {"b1/r1/a": 4, "b1/r2/b": 8}, levels)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "late"}}]
    world.job(pod=template(volumes=volumes))
    eventually(lambda: [pod for pod in world.pods() if not gates(pod)])
    bound_claim(world, "late", "b")
    eventually(lambda: site.pods_by_node() == {"b": 1})


def test_each_member_of_a_pod_group_runs_by_its_own_volume(world):
    site = Site(world, {"b1/r1/a": 4, "b1/r1/b": 1, "b1/r2/c": 1})
    volumes = {"one": bound_claim(world, "one", "c"), "two": bound_claim(world, "two", "b")}
    for name, its in volumes.items():
        member(world, name, 2, volumes=its)
    eventually(lambda: site.node_by_pod() == {"one": "c", "two": "b"})


@pytest.mark.parametrize("kind", ["deployment", "leaderworkerset"])
def test_a_serving_object_runs_by_its_volume(world, kind):
    site = Site(world, PAIR)
    pod = template(volumes=bound_claim(world, "model", "b"))
    getattr(world, kind)(**{"pod" if kind == "deployment" else "worker": pod})
    eventually(lambda: site.pods_by_node() == {"b": 2})


def test_jobs_take_turns_at_a_claim_for_one_pod(world):
    site = Site(world, PAIR)
    pod = template(volumes=bound_claim(world, "data", "b", "ReadWriteOncePod"))
    world.job("first", pod=pod)
    [running] = world.runs(1)
    waits_with(world, world.job("second", pod=pod), "ReadWriteOncePod")
    world.end_pod(running)
    eventually(lambda: site.pods_by_node("job-name=second") == {"b": 1})


def test_pods_keep_clear_of_host_ports_that_others_have(world):
    site = Site(world, PAIR | {"b1/r1/c": 8, "b1/r1/d": 8})
    daemon = world.pod("daemon", None, listening(template(nodeName=world.name("a")), hostPort=8080))
    world.runs(1)
    site.let_manager_catch_up()
    world.job("pair", pods=2, pod=listening(template(hostNetwork=True)))
    world.job("single", pod=listening(template(), hostPort=8080))
    eventually(lambda: site.pods_by_node() == dict.fromkeys("abcd", 1))
    waits_with(world, world.job("last", pod=listening(template(), hostPort=8080)), "port 8080/TCP")
    world.kube.delete(daemon)
    eventually(lambda: site.pods_by_node("job-name=last") == {"a": 1})


def test_the_pods_of_a_job_avoid_each_other_by_the_label_that_it_gives_them(world):
    site = Site(world, PAIR | {"b1/r2/c": 8})
    world.job("racks", pods=2, pod=template(affinity=apart({"job-name": "racks"}, RACK)))
    eventually(lambda: site.pods_by_node() == {"a": 1, "c": 1})
    pod = template(annotations={REQUIRED: RACK}, affinity=apart({"job-name": "nodes"}))
    waits_with(world, world.job("nodes", pods=3, pod=pod), "allows to fit only 2 out of 3")
    site.add("b1/r1/d", 1)
    eventually(lambda: site.pods_by_node("job-name=nodes") == {"a": 1, "b": 1, "d": 1})


def test_the_roles_of_a_job_avoid_each_other(world):
    site = Site(world, PAIR | {"b1/r2/c": 8})
    pod = template(affinity=apart({"training.kubeflow.org/job-name": "train"}))
    world.pytorchjob(workers=2, master=True, pod=pod)
    eventually(lambda: site.pods_by_node() == dict.fromkeys("abc", 1))


@pytest.mark.parametrize("kind", ["deployment", "statefulset", "group"])
def test_gated_pods_avoid_each_other(world, kind):
    site = Site(world, PAIR)
    if kind == "group":
        for name in ("one", "two"):
            member(world, name, 2, affinity=apart({"kueue.x-k8s.io/pod-group-name": "team"}))
    else:
        getattr(world, kind)(pod=template(affinity=apart({"app": "web"})))
    eventually(lambda: site.pods_by_node() == {"a": 1, "b": 1})


def test_pods_that_seek_each_other_or_spread_all_run(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r2/b": 1, "b1/r2/c": 1, "b1/r3/d": 4})
    [terms] = apart({"job-name": "close"}, RACK).values()
    world.job("close", pods=2, pod=template(affinity={"podAffinity": terms}))
    eventually(lambda: site.pods_by_node() == {"b": 1, "c": 1})
    rule = {"topologyKey": RACK, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rule["labelSelector"] = {"matchLabels": {"job-name": "wide"}}
    world.job("wide", pods=4, pod=template(topologySpreadConstraints=[rule]))
    world.runs(4, "job-name=wide")


def test_a_rack_fits_only_what_its_single_nodes_fit(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r2/c": 3}, BY_RACK)
    large = template({"cpu": 2}, {REQUIRED: RACK})
    world.job("first", pod=large)
    eventually(lambda: site.pods_by_node() == {"c": 1})
    waits_with(world, world.job("second", pod=large), "doesn't allow to fit any of 1 pod(s)")
    site.add("b1/r1/d", 2)
    eventually(lambda: site.pods_by_node() == {"c": 1, "d": 1})
