"""Which domain each gated pod gets, when it stays gated, and when a stuck pod is failed."""

import pytest

from pykueue.api import names
from pykueue.api.kinds import NODE, POD, WORKLOAD
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.meta import Condition
from pykueue.api.settings import Settings
from pykueue.api.topology_assignment import Placement, encode
from pykueue.engine.store import Store
from pykueue.integrations.topology.requests import INDEX_OFFSET
from pykueue.integrations.topology.ungater import Ungater
from tests.scheduling.topology.site import (
    HOST,
    admitted,
    claim_objects,
    mounting,
    node,
    owned_by,
    pod,
    pod_set,
    stateful_set_objects,
    taint,
    workload,
)

KEY = ("ns", "job")
GATED = {"schedulingGates": [{"name": names.TOPOLOGY_GATE}], "selector": {}, "phase": "Pending"}


def assignment(name, hosts):
    """`hosts` has a letter for each rank."""
    domains = tuple(((host,), hosts.count(host)) for host in dict.fromkeys(hosts))
    return PodSetAssignment(name, len(hosts), {}, {}, encode(Placement((HOST,), domains)))


class Scene:
    """A store with the nodes x, y and z, and one admitted Workload.

    `hosts` has a letter for the node of each rank.
    """

    def __init__(self, hosts="zzyx", owner=None, **request):
        self.ungater, self.busy, self.woken = (
            Ungater(Settings(frameworks=("statefulset",))),
            set(),
            [],
        )
        self.store = Store(
            self.ungater.kinds,
            self._changed,
            lambda _, key: key[1] in self.busy,
            writes_in_flight=lambda: [
                (POD, each.meta.key) for each in self.store.all(POD) if each.meta.name in self.busy
            ],
        )
        self.owner = owner
        for host in "xyz":
            self.put(NODE, node(f"b1/r1/{host}", 9))
        self.admit({"main": hosts}, **request)

    def _changed(self, kind, old, new):
        self.woken += self.ungater.affected(kind, old, new, self.store)

    def put(self, kind, body):
        self.store.put(kind, kind.parse(body))

    def admit(self, hosts_by_set, fields=None, **request):
        request = {"podIndexLabel": "index"} | request
        sets = [pod_set(len(hosts), name=name, **request) for name, hosts in hosts_by_set.items()]
        record = workload("job", *sets, owner=self.owner)
        placed = [assignment(name, hosts) for name, hosts in hosts_by_set.items()]
        self.store.put(WORKLOAD, admitted(record, placed)._replace(**fields or {}))

    def pod(self, name, index=None, on=None, labels=None, annotations=None, **fields):
        labels = ({} if index is None else {"index": str(index)}) | (labels or {})
        meta = {"annotations": annotations or {}} | (
            owned_by(self.owner, "job") if self.owner else {}
        )
        fields = fields if on else GATED | fields
        self.put(POD, pod(name, on, of="job", labels=labels, meta=meta, **fields))

    def plan(self, now=0):
        return self.ungater.reconcile(KEY, self.store, now)

    def ungated(self, now=0):
        """Return the host to which a reconcile would pin each pod, by the pod's name."""
        return {w.key[1]: w.body["spec"]["nodeSelector"][HOST] for w in self.plan(now).writes}


RANKS = {
    "by rank": ({"p": 3, "q": 2, "r": 1, "s": 0}, {"p": "x", "q": "y", "r": "z", "s": "z"}),
    "before the lower ranks exist": ({"p": 3}, {"p": "x"}),
    "without ranks": (dict.fromkeys("pqr"), {"p": "z", "q": "z", "r": "y"}),
    "odd ranks take what is left": (
        {"p": 7, "q": 0, "r": "-1", "s": 1},
        {"q": "z", "s": "z", "p": "y", "r": "x"},
    ),
    "a rank twice": ({"p": 3, "q": 3}, {"p": "x", "q": "z"}),
    "no more than the slots": (dict.fromkeys("pqrst"), dict(zip("pqrs", "zzyx", strict=True))),
}


@pytest.mark.parametrize(("ranks", "expected"), RANKS.values(), ids=RANKS)
def test_pods_are_ungated_by_rank(ranks, expected):
    scene = Scene()
    for name, index in ranks.items():
        scene.pod(name, index)
    assert scene.ungated() == expected


def as_later_slice(scene, pods):
    """Have the Workload that the pods name replaced by a slice with its slots, and this count."""
    first = scene.store.get(WORKLOAD, KEY)
    annotations = {names.ELASTIC_JOB_ANNOTATION: "true", names.FIRST_SLICE_ANNOTATION: "job"}
    meta = first.meta._replace(name="later", uid="later", annotations=annotations)
    sets = workload("later", pod_set(pods, podIndexLabel="index")).pod_sets
    scene.store.put(WORKLOAD, first._replace(meta=meta, pod_sets=sets))
    finished = {"Finished": Condition("Finished", "True", "WorkloadSliceReplaced", "", 0)}
    meta = first.meta._replace(resource_version=first.meta.resource_version + 1)
    scene.store.put(WORKLOAD, first._replace(meta=meta, conditions=finished))


def test_the_current_slice_pins_the_pods_that_are_past_the_elastic_gate():
    scene = Scene("zy")
    as_later_slice(scene, 2)
    both = [{"name": names.ELASTIC_GATE}, {"name": names.TOPOLOGY_GATE}]
    scene.pod("waits", 0, schedulingGates=both)
    scene.woken.clear()
    scene.pod("next", 1)
    assert (scene.woken, scene.ungated()) == ([KEY], {"next": "y"})


def test_no_pod_is_pinned_while_a_slice_has_slots_to_give_up():
    scene = Scene("zy")
    as_later_slice(scene, 1)
    scene.pod("next", 1)
    assert scene.ungated() == {}


def test_an_offset_or_a_leader_shifts_the_ranks():
    scene = Scene("zy")
    scene.pod("p", 1, annotations={INDEX_OFFSET: "1"})
    assert scene.ungated() == {"p": "z"}
    scene.admit({"leader": "x", "main": "zy"}, podSetGroupName="team")
    scene.pod("p", 1)
    scene.pod("leader", 0, labels={names.POD_SET_LABEL: "leader"})
    assert scene.ungated() == {"leader": "x", "p": "z"}


def test_subgroups_follow_one_another():
    scene = Scene(subGroupIndexLabel="job", subGroupCount=2)
    scene.pod("p", 0, labels={"job": "1"})
    assert scene.ungated() == {"p": "y"}


def test_a_slot_is_taken_until_its_pod_has_ended_or_is_lost():
    scene = Scene("zy")
    scene.pod("running", 0, "z")
    scene.pod("stopping", 1, "y", deleted_at=100)
    scene.pod("next", 0)
    assert (scene.ungated(), scene.plan().wake_at) == ({}, 130)
    assert scene.ungated(130) == {"next": "y"}
    scene.pod("running", 0, "z", phase="Failed")
    assert scene.ungated() == {"next": "z"}


def test_a_pod_keeps_the_node_that_its_own_selector_names():
    scene = Scene()
    scene.pod("p", 0, selector={HOST: "x"})
    assert scene.ungated() == {"p": "x"}


@pytest.mark.parametrize(("made_at", "failed"), [(0, ["p"]), (1, [])])
@pytest.mark.parametrize("volumes", [{}, {0: (HOST, "z")}])
def test_a_restored_pod_that_is_pinned_to_an_earlier_slot_is_failed(volumes, made_at, failed):
    scene = Scene("z", "StatefulSet")
    for kind, body in stateful_set_objects("job", volumes):
        scene.put(kind, body)
    scene.pod("p", 0, selector={HOST: "x"})
    pinned = scene.store.get(POD, ("ns", "p"))
    meta = pinned.meta._replace(
        created_at=made_at, resource_version=pinned.meta.resource_version + 1
    )
    scene.store.put(POD, pinned._replace(meta=meta))
    assert [(w.key[1], w.body["status"]["phase"]) for w in scene.plan().writes] == [
        (name, "Failed") for name in failed
    ]


BLOCKERS = {
    "a write to a sibling": lambda scene: scene.busy.add("q"),
    "a write to the Workload": lambda scene: scene.busy.add("job"),
    "deactivation": lambda scene: scene.admit({"main": "zz"}, {"active": False}),
    "an unhealthy node": lambda scene: scene.admit({"main": "zz"}, {"unhealthy_nodes": ("z",)}),
    "a node that is not ready": lambda scene: scene.put(NODE, node("b1/r1/z", 9, ready=False)),
    "a taint": lambda scene: scene.put(NODE, node("b1/r1/z", 9, taints=taint())),
}


@pytest.mark.parametrize("block", BLOCKERS.values(), ids=BLOCKERS)
def test_pods_stay_gated(block):
    scene = Scene("zz")
    scene.pod("p", 0)
    scene.pod("q", 1)
    assert len(scene.ungated()) == 2
    block(scene)
    assert scene.ungated() == {}


def test_a_node_that_recovers_wakes_waiting_pods_and_a_heartbeat_does_not():
    scene = Scene()
    scene.pod("p", 0)
    scene.put(NODE, node("b1/r1/z", 9, ready=False))
    scene.woken.clear()
    scene.put(NODE, node("b1/r1/z", 9, ready=False))
    assert scene.woken == []
    scene.put(NODE, node("b1/r1/z", 9))
    assert scene.woken == [KEY]


VOLUMES = {
    "a volume overrides the rank": ({0: (HOST, "x")}, {0: "x", 1: "y", 2: "z"}),
    "its slot is kept for a pod still to come": ({1: (HOST, "z")}, {0: "y"}),
    "ranks apply where volumes allow": (dict.fromkeys((0, 2), ("rack", "r1")), {2: "x"}),
    "no slot reaches the volume": ({0: (HOST, "gone")}, {0: None, 1: "y"}),
    "a pod beyond the assignment waits": ({}, {3: None}),
}


@pytest.mark.parametrize(("volumes", "expected"), VOLUMES.values(), ids=VOLUMES)
def test_a_stateful_sets_pod_goes_only_where_it_reaches_its_volume(volumes, expected):
    scene = Scene("zyx", "StatefulSet")
    for kind, body in stateful_set_objects("job", volumes):
        scene.put(kind, body)
    for index in expected:
        scene.pod(str(index), index)
    assert scene.ungated() == {str(index): host for index, host in expected.items() if host}


STUCK = {
    "its node is fine": ("z", lambda scene: None, False, False),
    "its node was replaced": ("x", lambda scene: None, True, False),
    "its node is tainted": ("z", BLOCKERS["a taint"], True, False),
    "its node is gone": (
        "z",
        lambda scene: scene.store.remove(NODE, ("", "z"), "uid-z"),
        True,
        True,
    ),
}


@pytest.mark.parametrize(("host", "event", "fails", "reads"), STUCK.values(), ids=STUCK)
def test_an_ungated_pod_that_cannot_reach_its_node_is_failed(host, event, fails, reads):
    scene = Scene("z")
    scene.pod("p", 0, schedulingGates=[], selector={HOST: host})
    event(scene)
    plan = scene.plan()
    assert [write.body["status"]["phase"] for write in plan.writes] == ["Failed"] * fails
    assert [read.selector for read in plan.read_first] == [f"{HOST}=z"] * reads


def with_claims(hosts, **nodes):
    scene = Scene(hosts)
    for name, host in nodes.items():
        for kind, body in claim_objects(name, HOST, host):
            scene.put(kind, body)
    return scene


@pytest.mark.parametrize("ranks", [(0, 1, 2), (None, None, None), (0, 0, 0)])
def test_each_pod_is_ungated_onto_the_node_of_its_own_volume(ranks):
    scene = with_claims("xyz", first="z", second="x")
    for name, rank, claims in zip("pqr", ranks, ([], ["first"], ["second"]), strict=True):
        scene.pod(name, rank, **mounting(*claims))
    assert scene.ungated() == {"p": "y", "q": "z", "r": "x"}


def test_a_slot_is_kept_for_a_member_that_has_not_passed_its_first_gate():
    scene = with_claims("xy", data="x")
    scene.pod("p", 0)
    gates = [{"name": names.ADMISSION_GATE}, {"name": names.TOPOLOGY_GATE}]
    labels = {names.POD_GROUP_NAME: "job"}
    scene.put(POD, pod("q", None, labels=labels, schedulingGates=gates, **mounting("data")))
    assert scene.ungated() == {"p": "y"}


def test_a_pod_stays_gated_while_no_slot_can_reach_its_volume():
    scene = with_claims("x", data="z")
    scene.pod("p", 0, **mounting("data"))
    assert scene.ungated() == {}


def test_a_pod_is_not_failed_while_its_node_is_given_time_to_recover():
    scene = Scene("x")
    scene.pod("p", 0, schedulingGates=None, selector={HOST: "x"})
    scene.put(NODE, node("b1/r1/x", 9, ready=False))
    assert len(scene.plan().writes) == 1
    scene.ungater = Ungater(Settings(disabled_gates=frozenset(["TASReplaceNodeOnPodTermination"])))
    assert not scene.plan().writes


@pytest.mark.parametrize(("rack", "failed"), [("r1", 0), ("r2", 1)])
def test_a_pod_is_failed_if_the_slot_in_its_rack_has_followed_a_volume(rack, failed):
    scene = Scene("x")
    placed = PodSetAssignment("main", 1, {}, {}, encode(Placement(("rack",), ((("r1",), 1),))))
    scene.store.put(WORKLOAD, admitted(workload("job", pod_set(1)), [placed]))
    scene.pod("p", 0, schedulingGates=None, selector={"rack": rack}, **mounting("data"))
    assert len(scene.plan().writes) == failed
