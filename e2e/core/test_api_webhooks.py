"""What our webhooks do that Kueue leaves to its CRDs, or does not do."""

import json

import pytest

from e2e.support.basics import refused
from e2e.support.world import KUEUE_V1BETA1, template
from pykueue.sandbox.client import KUEUE

pytestmark = pytest.mark.beyond

LAYERS = {"podsetSliceRequiredTopologyConstraints": [{"topology": "rack", "size": 1}]}


def kubectl_apply(world, tmp_path, obj, *flags):
    path = tmp_path / "object.json"
    path.write_text(json.dumps(obj))
    world.cluster.kubectl("apply", "-f", str(path), *flags)


def test_edits_through_v1beta1_keep_the_fields_that_it_lacks(world, tmp_path):
    pod_sets = [{"name": "main", "template": template(), "topologyRequest": LAYERS}]
    workload = world.workload("w", podSets=pod_sets, preemptionGates=[{"name": "gate"}])
    older = workload | {"apiVersion": KUEUE_V1BETA1}
    world.kube.update(older, lambda obj: obj["spec"].update(priority=1))
    world.kube.patch(older, {"spec": {"active": False}})
    world.kube.patch(older, {"status": {"requeueState": {"count": 1}}}, "status")
    for seconds in (5, 6):
        applied = world.build(
            "Workload", "w", api=KUEUE_V1BETA1, maximumExecutionTimeSeconds=seconds
        )
        kubectl_apply(world, tmp_path, applied, "--server-side")
    stored = world.kube.get(workload, KUEUE)
    edits = {"priority": 1, "active": False, "maximumExecutionTimeSeconds": 6}
    assert stored["spec"] == workload["spec"] | edits
    assert "annotations" not in stored["metadata"]


@pytest.mark.parametrize("api", [KUEUE, KUEUE_V1BETA1])
def test_a_pod_template_of_the_wrong_types_is_refused_by_field(world, api):
    bad = [{"name": "main", "count": 1, "template": template(nodeSelector={"spot": True})}]
    with refused("template.spec.nodeSelector[spot]"):
        world.workload("bad", api=api, podSets=bad)
    workload = world.workload("good", api=api)
    with refused("template.spec.nodeSelector[spot]"):
        world.kube.patch(workload, {"spec": {"podSets": bad}})


def test_a_typo_in_a_pod_template_comes_back_as_a_warning(world):
    pod_sets = [{"template": template(nodeSelecter={"pool": "a"})}]
    path = world.kube.collection("Workload", world.namespace, KUEUE)
    response = world.kube.http.post(path, json=world.build("Workload", "w", podSets=pod_sets))
    assert response.is_success
    assert "Did you mean nodeSelector?" in response.headers["Warning"]
