"""Listing a cluster's objects for `plan` and `snapshot`."""

import json

import pytest

from pykueue.cli.connection import ClusterError
from pykueue.cli.offline import capture
from tests import builders as b
from tests.controllers.provisioning.harness import check


class Listings:
    def __init__(self, paths):
        self._paths = paths

    def list(self, path, params=None):
        found = self._paths.get(path, [])
        if isinstance(found, int):
            raise ClusterError(f"no {path}", found)
        return found


def config_map(name, year, framework):
    header = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    text = json.dumps(header | {"integrations": {"frameworks": [framework]}})
    obj = b.obj("v1", "ConfigMap", name, data={"controller_manager_config.yaml": text})
    obj["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    return obj


MAPS = [config_map("config-new", 2031, "pod"), config_map("config-used", 2030, "batch/job")]
POD = {
    "containers": [{"args": ["--feature-gates=PartialAdmission=false"]}],
    "volumes": [{"configMap": {"name": "config-used"}}, {"emptyDir": {}}],
}
MANAGER = b.obj("apps/v1", "Deployment", "manager", "ops", spec={"template": {"spec": POD}})


def test_the_settings_are_those_that_the_manager_runs_with():
    paths = {"/apis/apps/v1/deployments": [MANAGER], "/api/v1/namespaces/ops/configmaps": MAPS}
    settings = capture(Listings(paths), None).settings()
    assert (settings.namespace, settings.frameworks) == ("ops", ("batch/job",))
    assert not settings.enabled("PartialAdmission")


def test_without_its_deployment_the_newest_configuration_counts():
    paths = {"/api/v1/namespaces/kueue-system/configmaps": MAPS}
    assert capture(Listings(paths), None).settings().frameworks == ("pod",)


def test_an_older_kueue_is_read_as_v1beta1(capsys):
    flavors = "/apis/kueue.x-k8s.io/{}/resourceflavors".format
    state = capture(Listings({flavors("v1beta2"): 404, flavors("v1beta1"): [b.flavor()]}), None)
    assert [item.obj for item in state.items] == [b.flavor()]
    assert "defaults are assumed" in capsys.readouterr().err


def test_a_partial_view_is_refused():
    with pytest.raises(ClusterError, match=r"in all namespaces: cronjobs\.batch, pods\.") as error:
        capture(Listings({"/api/v1/pods": 403, "/apis/batch/v1/cronjobs": 403}), None)
    assert "--clusterrole=kueue-planner-role" in error.value.message


def test_a_job_with_a_field_of_the_wrong_type_is_named_and_left_out(capsys):
    jobs = [b.pytorchjob("odd", pods="2"), b.pytorchjob("fine")]
    workload = b.workload()
    workload["spec"]["podSets"][0]["template"]["spec"]["nodeSelector"] = ["a"]
    paths = {
        "/apis/kubeflow.org/v1/pytorchjobs": jobs,
        "/apis/kueue.x-k8s.io/v1beta2/workloads": [workload],
    }
    state = capture(Listings(paths), None)
    assert [item.obj["metadata"]["name"] for item in state.items] == ["fine", "w"]
    warnings = capsys.readouterr().err
    assert "PyTorchJob team/odd: spec.pytorchReplicaSpecs.Worker.replicas: must be" in warnings
    assert "Workload team/w: spec.podSets[0].template.spec.nodeSelector: must be" in warnings


def test_a_role_that_may_not_list_cronjobs_is_enough(capsys):
    paths = {"/apis/batch/v1/cronjobs": 403, "/api/v1/namespaces": [b.namespace()]}
    assert len(capture(Listings(paths), None).items) == 1
    assert "CronJobs are left out" in capsys.readouterr().err


def test_kinds_that_are_not_served_or_forbidden_are_noted_only_where_they_matter():
    paths = {
        "/apis/autoscaling.x-k8s.io/v1/provisioningrequests": 403,
        "/api/v1/podtemplates": 403,
        "/apis/resource.k8s.io/v1/deviceclasses": 404,
        "/apis/resource.k8s.io/v1/resourceslices": 403,
    }
    state = capture(Listings(paths), None)
    assert state.notes() == []
    assert state.to_snapshot(0)["leftOut"] == {
        "deviceclasses.resource.k8s.io": "NotServed",
        "podtemplates": "Forbidden",
        "provisioningrequests.autoscaling.x-k8s.io": "Forbidden",
        "resourceslices.resource.k8s.io": "Forbidden",
    }
    paths["/apis/kueue.x-k8s.io/v1beta2/admissionchecks"] = [check()]
    [note] = capture(Listings(paths), None).notes()
    assert note.startswith("provisioningrequests.autoscaling.x-k8s.io, podtemplates are left out")
