"""`pykueue top` from manifests to text, through the real engine."""

import pytest

from pykueue.api.objects import merged
from tests import builders as b
from tests.cli.gpu_cluster import (
    GPU,
    items,
    job,
    node,
    queue,
    racked_flavor,
    run,
    squeezed,
    template,
)

LAB = [
    b.flavor(),
    *queue("vision", 8, {"cpu": 8}, cohortName="lab"),
    *queue("speech", 8, {"cpu": 8}, cohortName="lab"),
    *queue("alone", 1),
    job("train", 8, "vision", pods=2),
    job("huge", 17, "vision"),
    job("next", 2, "vision", pods=3),
    job("last", 1, "vision"),
]
MAINTENANCE = {"key": "maintenance", "effect": "NoSchedule"}


def racks(*nodes_and_jobs):
    return *racked_flavor(), *queue(gpus=24), node("n0", "r0"), *nodes_and_jobs


def bound_pod(name, on, gpus):
    pod = b.obj("v1", "Pod", name, "elsewhere", spec=template(gpus, nodeName=on)["spec"])
    return merged(pod, {"metadata": {"uid": name}, "status": {"phase": "Running"}})


def test_a_line_can_be_read_alone_and_says_what_waits_in_gpus():
    header, *lines = squeezed("top", *LAB)
    assert header.endswith("WAITING OLDEST WANTED NEVER")
    assert f"vision default {GPU} 8 16 8 16 ######++++++ 2 0s 7 1" in lines
    assert f"lab/ default {GPU} 16 16 0 16 ############ 2 0s 7 1" in lines


def test_work_that_can_never_start_is_not_in_line():
    (row,) = items("top", b.flavor(), *queue(), job("huge", 9), job("vast", 99))
    assert (row["waiting"], row["never"], row["wanted"]) == (0, 2, {})
    assert "waitingSince" not in row


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("vision -r gpu", ["lab/ gpu", "vision gpu"]),
        ("lab --resource cpu", ["lab/ cpu", "speech cpu", "vision cpu"]),
        (f"lab/ alone -r {GPU}", ["alone gpu", "lab/ gpu", "speech gpu", "vision gpu"]),
        ("speech -r cpu,gpu", ["lab/ cpu", "lab/ gpu", "speech cpu", "speech gpu"]),
    ],
)
def test_queues_and_resources_narrow_it(words, shown):
    cells = [line.split() for line in squeezed(f"top {words}", *LAB)[1:]]
    assert [f"{each[0]} {each[2].rpartition('/')[2]}" for each in cells] == shown


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("vison", "no ClusterQueue or cohort vison in this cluster. Did you mean vision?"),
        ("--topology x", "There are alone, lab, speech, vision."),
        ("-r memory", f"No queue here has quota for memory. There are cpu, {GPU}."),
    ],
)
def test_an_unknown_name_is_an_error(words, said):
    done = run(f"top {words}", *LAB)
    assert (done.exit_code, said in done.stderr) == (1, True), done.output


def test_a_queue_narrows_the_topology_to_its_flavors():
    objects = *racks(), b.flavor("plain"), b.cluster_queue("flat", quotas={"plain": {"cpu": 1}})
    assert (
        len(items("top --topology main", *objects)),
        items("top --topology flat", *objects),
    ) == (3, [])


def test_fair_sharing_shows_the_shares():
    fair = {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}
    config = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    objects = config | {"fairSharing": fair}, *LAB
    header, *_, vision = squeezed("top", *objects)
    assert (header.split()[-1], vision.split()[-1]) == ("SHARE", "500")  # it borrows 8 of 16
    assert {row["name"]: row["weightedShare"] for row in items("top lab", *objects)} == {
        "lab": 0,
        "speech": 0,
        "vision": 500,
    }
    assert "SHARE" not in run("top", *LAB).stdout


def test_pods_outside_any_queue_have_a_line():
    objects = racks(bound_pod("rogue", "n0", 3), job("queued", 2))
    assert squeezed("top", *objects)[-1] == f"(no queue) default {GPU} - 3"
    flavor, *_ = items("top --topology", *objects)
    assert flavor["resources"] == [{"resource": GPU, "capacity": "8", "free": "3", "unqueued": "3"}]


@pytest.mark.parametrize(
    ("state", "words", "free", "bar"),
    [
        ({"unschedulable": True}, "cordoned", 0, "x"),
        ({"ready": False}, "not ready", 0, "x"),
        (
            {"taints": [MAINTENANCE | {"effect": "NoExecute"}]},
            "tainted maintenance:NoExecute",
            0,
            "x",
        ),
        ({"taints": [MAINTENANCE]}, "tainted maintenance:NoSchedule", 8, "."),
    ],
)
def test_a_closed_and_empty_rack_is_not_drawn_as_full(state, words, free, bar):
    objects = racks(node("n1", "r1", **state))
    _, _, sound, closed = squeezed("top --topology", *objects)
    assert closed == f"rack r1 1 {GPU} 8 {free} {bar * 12} {free} 1 {words}: empty"
    assert sound.endswith("............ 8")
    rows = {"/".join(row["path"]): row for row in items("top --topology", *objects)}
    for path in "", "r1", "r1/n1":
        assert (rows[path]["closedNodes"], rows[path]["stillRunning"]) == ({words: 1}, 0)
        amounts = rows[path]["resources"][0]
        assert (amounts["stillUsed"], amounts["unusable"]) == ("0", str(8 - free))
    assert "closedNodes" not in rows["r0"]


def test_a_closed_rack_with_a_pod_is_not_empty():
    objects = racks(node("n1", "r1", unschedulable=True), bound_pod("rogue", "n1", 2))
    assert squeezed("top --topology", *objects)[-1].endswith(
        "###xxxxxxxxx 0 2 1 cordoned: 2 in use by other pods"
    )


def test_the_taint_of_a_pool_of_gpus_closes_no_node():
    objects = racks(node("n1", "r1", taints=[{"key": GPU, "effect": "NoSchedule"}]))
    assert "CLOSED" not in run("top --topology", *objects).stdout
