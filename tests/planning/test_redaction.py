"""What a snapshot keeps, and that it is enough."""

import json

import pytest

from pykueue.api.objects import clone
from pykueue.core.owner import Because
from pykueue.explain import answer_why
from pykueue.explain.top.overview import OVERVIEWS
from pykueue.integrations import deactivation
from pykueue.integrations.kinds.kind import Role
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.core_schemas import LAST_APPLIED
from pykueue.planning.object_pruner import ObjectPruner
from pykueue.planning.redaction import WITHHELD
from tests import builders as b
from tests.integrations.kinds.test_declared import SweepAdapter
from tests.planning import sample_objects
from tests.planning.helpers import state_of
from tests.planning.sample_objects import (
    FAILURE,
    SWEEP,
    busy,
    busy_cluster,
    from_kueue,
    parent_of,
    paths_in,
)

MARK = "hunter2"
UNKNOWN = dict.fromkeys(("note", "path", "userName", "accessMode", "message"), MARK)

# Maps of labels, of which any key is kept, and rules of placement, which have only labels.
LABELS = """affinity clusterSelector flavors labels matchLabels nodeAffinity nodeLabels nodeSelector
    selector taints tolerations topologyAssignment topologyRequest topologySpreadConstraints"""
NAMES = """claimName claims clusterQueue cohortName controllerName coveredResources finalizers
    generateName groupName image namespace nodeLabel nodeName ownerReferences ports
    priorityClassName priorityClassRef queueName resourceClaims runtimeClassName topologyName uid
    storageClassName updateRevision volumeName"""
NAMED = """admissionChecks containers flavorsReservation flavorsUsage initContainers metadata
    podSetAssignments podSets podSetUpdates replicatedJobs resourceRequests resources
    schedulingGates trials volumes"""
CHOICES = """completionMode evictions flavorFungibility phase preemption queueingStrategy
    restartPolicy state stopPolicy submissionMode type"""


def marked(obj):
    """Return a copy with the mark in every text, and with unknown fields in every object."""
    obj = clone(obj)
    for path in [(), *paths_in(obj)]:
        value = parent_of(obj, path)[path[-1]] if path else obj
        if isinstance(value, dict):
            value.update(UNKNOWN | value)
        elif isinstance(value, str) and path[-1] == LAST_APPLIED:
            parent_of(obj, path)[path[-1]] = json.dumps(marked(json.loads(value)))
        elif isinstance(value, str) and not is_structure(obj, path):
            parent_of(obj, path)[path[-1]] = MARK
    return obj


def is_structure(obj, path):
    points_to_pods = obj["kind"] == "AppWrapper" and path[-1] == "path" and "podSets" in path
    return points_to_pods or path in (("apiVersion",), ("kind",))


def marks_in(obj):
    for path in paths_in(obj):
        value = parent_of(obj, path)[path[-1]]
        if path[-1] == LAST_APPLIED:
            yield from marks_in(json.loads(value))
        elif isinstance(value, str) and MARK in value:
            yield obj, [step for step in path if isinstance(step, str)]


def may_stay(obj, path):
    """Return whether the text at a path is a name, a label or a state, which a snapshot keeps."""
    parent, field = ["", *path][-2:]
    if parent == "annotations":
        return field.startswith(("kueue", "pykueue", "leaderworkerset", "ray", "workload.code"))
    if (parent, field) == ("conditions", "reason"):
        return obj["apiVersion"] == b.KUEUE
    if (parent, field) == ("template", "kind"):
        return obj["kind"] == "AppWrapper"
    if (obj["kind"], parent) == ("AdmissionCheck", "parameters"):
        return field in ("apiGroup", "kind", "name")
    if field == "name" and parent in NAMED.split():
        return True
    whole = {*LABELS.split(), *NAMES.split(), *CHOICES.split()}
    return bool(whole & set(path)) or (parent, field) == ("conditions", "status")


def test_of_all_text_only_names_labels_and_states_are_kept():
    objects = [marked(each) for each in busy()[1:] + from_kueue()]
    items = state_of(SWEEP, *objects).to_snapshot(0)["items"]
    kept = [found for each in items for found in marks_in(each)]
    assert len(items) == len(objects) + 1 and len(kept) > 1000
    assert {(obj["kind"], *path) for obj, path in kept if not may_stay(obj, path)} == set()
    assert b.PREFIX + "x" not in json.dumps(items)


def test_no_failure_message_is_kept_wherever_the_manager_has_copied_it():
    assert json.dumps(busy()).count(FAILURE) > 10
    assert MARK not in json.dumps(state_of(*busy()).to_snapshot(0))


def test_of_volumes_only_claims_and_the_nodes_that_reach_them_are_kept():
    volumes = [{"name": "a", "csi": {"driver": "d"}}, sample_objects.with_every_field("Volume")]
    pod = b.obj("v1", "Pod", "p", spec={"volumes": volumes})
    pod, volume, claim = state_of(pod, *sample_objects.volume_objects()).to_snapshot(0)["items"]
    assert pod["spec"] == {"volumes": [{"name": "x", "persistentVolumeClaim": {"claimName": "x"}}]}
    assert (list(volume["spec"]), claim["spec"]) == (
        ["nodeAffinity"],
        {"volumeName": "disk", "storageClassName": "x"},
    )


class Adapter(SweepAdapter):
    def roles(self, job):
        return [Role(r["title"], r["size"], r["pod"], "spec.roles") for r in job["spec"]["roles"]]

    def ending(self, job):
        status = job["status"]
        return Because("Failed", status["error"]) if status["error"] else None


def test_of_a_kind_with_a_python_adapter_only_the_text_that_decides_is_kept(monkeypatch):
    monkeypatch.setattr("pykueue.planning.object_pruner.installed_kinds", lambda: [Adapter()])
    role = {"title": "fit", "size": 2, "pod": b.template(), "held": True}
    spec = {"mode": "Idle", "roles": [role | UNKNOWN | {"env": [{"name": MARK}]}], "args": [MARK]}
    job = b.obj("example.com/v1", "Sweep", "r", spec=spec, status={"error": MARK, "phase": MARK})
    [kept] = state_of(job).to_snapshot(0)["items"]
    assert kept == job | {"spec": {"mode": "Idle", "roles": [role]}, "status": {"error": "-"}}
    assert state_of(kept).to_snapshot(0)["items"] == [kept]


def test_the_deactivation_of_each_group_is_kept():
    notes = {deactivation.annotation_key(group): "llm/1" for group in (0, 12)}
    serving_object = b.obj(
        "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm", annotations=notes
    )
    assert state_of(serving_object).to_snapshot(0)["items"] == [serving_object]


def answers(cluster):
    engine = cluster.engine
    found = {
        (kind.name, record.meta.name): answer_why(
            engine.explain_sources, kind, record.meta.key, cluster.now, bool
        )
        for kind in engine.reviewed_kinds
        for record in engine.store.all(kind)
    }
    return found, [list(rows(engine.explain_sources)) for rows in OVERVIEWS.values()]


def from_snapshot(objects):
    state = state_of(*objects)
    return ClusterCopy(state_of(state.to_snapshot(state.start_time(0))), 0)


@pytest.mark.parametrize("objects", [busy, from_kueue])
def test_a_snapshot_gives_the_answers_of_the_whole_objects(objects, monkeypatch):
    copy = from_snapshot(objects())
    monkeypatch.setattr(ObjectPruner, "prune", lambda _, obj: (obj, []))
    (whole, tables), (found, same_tables) = map(
        answers, (ClusterCopy(state_of(*objects()), 0), copy)
    )
    assert {name: why.verdict for name, why in found.items()} == {
        name: why.verdict for name, why in whole.items()
    }
    reworded = {name for name in whole if found[name] != whole[name]}
    assert all(WITHHELD in str(found[n]) or FAILURE in str(whole[n]) for n in reworded)
    assert tables == same_tables and not copy.observer.warnings


def test_a_snapshot_gives_the_verdicts_of_the_cluster_and_says_what_it_lacks():
    live, found = answers(busy_cluster())[0], answers(from_snapshot(busy()))[0]
    assert {why.verdict for why in live.values()} >= {"RUNNING", "FINISHED", "PAUSED", "NEVER"}
    assert [name for name in live if found[name].verdict != live[name].verdict] == []
    assert found["Job", "failed"].headline == f"Failed: {WITHHELD}."
    assert "preempted by job/urgent" in str(found["Job", "victim"])
