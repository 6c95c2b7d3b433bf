"""Which pods `remove_gate` lets through: only the Workload's own, and only into free slots."""

from typing import NamedTuple

import pytest

from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.names import ADMISSION_GATE, TOPOLOGY_GATE
from pykueue.api.objects import merged
from pykueue.engine.store import Store
from pykueue.integrations.gates import PodToUngate, remove_gate
from tests import builders
from tests.builders import NAMESPACE, PREFIX

BOTH = (ADMISSION_GATE, TOPOLOGY_GATE)
ADMITTED = {
    "conditions": [{"type": "Admitted", "status": "True"}],
    "admission": {"clusterQueue": "main", "podSetAssignments": [{"name": "main", "count": 2}]},
}


def owner(kind, uid):
    return {"apiVersion": "v1", "kind": kind, "name": "x", "uid": uid, "controller": kind != "Pod"}


def pod(name, gates=BOTH, owners=(), phase="Pending", **metadata):
    injected = {"labels": {PREFIX + "podset": "main"}, "annotations": {PREFIX + "workload": "w"}}
    identity = {"name": name, "uid": name, "namespace": NAMESPACE, "ownerReferences": owners}
    spec = {"schedulingGates": [{"name": gate} for gate in gates], "nodeName": "node"}
    body = {"metadata": identity | injected | metadata, "spec": spec, "status": {"phase": phase}}
    return POD.parse(body)


class Case(NamedTuple):
    pods: list
    opened: str
    gate: str = ADMISSION_GATE
    owners: tuple = tuple(owner("Pod", uid) for uid in "abc")
    change: dict | None = None
    busy: str = ""


THREE = [pod(name) for name in "abc"]
DYING = {"deletionTimestamp": "2030-01-01T00:00:00Z"}
JOB = (owner("Job", "job"),)
PLACED = (TOPOLOGY_GATE,)
CASES = {
    "as many as there are slots": Case(THREE, "ab"),
    "a running pod takes one": Case([*THREE, pod("z", ())], "a"),
    "so does a terminating one": Case([*THREE, pod("z", (), **DYING)], "a"),
    "but not one that has ended": Case([*THREE, pod("z", (), phase="Failed")], "ab"),
    "a write in flight takes one": Case(THREE, "a", busy="c"),
    "a deleted pod stays gated": Case([pod("a", **DYING)], ""),
    "not while the Workload is written": Case(THREE, "", busy="w"),
    "not when deactivated": Case(THREE, "", change={"spec": {"active": False}}),
    "not before admission": Case(THREE, "", change={"status": {"conditions": []}}),
    "only pods that own the Workload": Case([pod("z"), pod("a")], "a"),
    "topology comes second": Case([pod("a"), pod("b", PLACED)], "b", TOPOLOGY_GATE),
    "only this job's pods": Case(
        [pod("a", PLACED, [owner("Job", "earlier")]), pod("b", PLACED), pod("c", PLACED, JOB)],
        "c",
        TOPOLOGY_GATE,
        JOB,
    ),
    "any pod of a bare Workload": Case([pod("z", PLACED)], "z", TOPOLOGY_GATE, ()),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_which_pods_pass(case):
    body = builders.workload(count=2) | {"status": ADMITTED}
    body = merged(merged(body, {"metadata": {"ownerReferences": case.owners}}), case.change or {})
    store = Store(
        [POD],
        lambda *_: None,
        lambda _, key: key[1] == case.busy,
        writes_in_flight=lambda: [(POD, (NAMESPACE, case.busy))],
    )
    for each in case.pods:
        store.put(POD, each)
    candidates = [PodToUngate(each, {}) for each in case.pods]
    writes = remove_gate(case.gate, WORKLOAD.parse(body), "main", candidates, store, 0)
    assert "".join(write.key[1] for write in writes) == case.opened
