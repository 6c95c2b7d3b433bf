"""The chart and the kustomize folders give the same objects, and the API server takes both."""

import json
import re
import runpy
import subprocess

import pytest
import yaml

from e2e.install.loopback.rewire import rewired
from e2e.install.site import NAMESPACE, ROOT, configuration_in, helm_program, parsed, rendered
from pykueue.api.configuration import load_configuration
from pykueue.api.configuration.loading import parse_configuration
from pykueue.sandbox import tools
from pykueue.sandbox.client import RequestError, ref

FOLDERS = {
    "default": "",
    "overlays/cert-manager": "certManager.enabled=true",
    "overlays/prometheus": ",".join(
        f"monitoring.{part}=true" for part in ("serviceMonitor", "alerts", "dashboard")
    ),
    "overlays/two-replicas": "podDisruptionBudget=true",
}


def helm_template(values, namespace=NAMESPACE):
    command = [helm_program(), "template", "x", ROOT / "config/helm", f"--namespace={namespace}"]
    return subprocess.run([*command, f"--set={values}"], capture_output=True, text=True)


def kustomized(folder):
    command = [tools.control_plane()["kubectl"], "kustomize", ROOT / "config" / folder]
    return subprocess.check_output(command, text=True)


def comparable(text):
    """Each tool has its own way to restart pods for a new Configuration, and Helm no Namespace."""
    objects = {}
    for doc in parsed(re.sub(r"(kueue-manager-config)-\w{10}", r"\1", text)):
        if doc["kind"] == "Deployment":
            doc["spec"]["template"]["metadata"].pop("annotations", None)
        if doc["metadata"]["name"] == "kueue-manager-config":
            doc = doc | {"data": parsed(*doc["data"].values())}
            doc["metadata"].pop("labels", None)
        objects[doc["kind"], doc["metadata"]["name"]] = doc
    objects.pop(("Namespace", NAMESPACE), None)
    return objects


@pytest.mark.smoke
@pytest.mark.parametrize(("folder", "values"), FOLDERS.items())
def test_the_chart_and_kustomize_agree(folder, values):
    """Kustomize's roles and webhooks also cover Spark, which its Configuration leaves off."""
    with_spark = runpy.run_path(str(ROOT / "config/render.py"))["WITH_EVERY_KIND"]
    configuration = "ConfigMap", "kueue-manager-config"
    expected = comparable(helm_template(f"{with_spark},{values}").stdout)
    expected[configuration] = comparable(helm_template(values).stdout)[configuration]
    assert expected == comparable(kustomized(folder))


@pytest.mark.smoke
def test_the_generated_resources_are_current():
    script = runpy.run_path(str(ROOT / "config/render.py"))
    files = {ROOT / "config" / file: text for file, text in script["generated_files"]()}
    stale = [path for path, text in files.items() if path.read_text("utf-8") != text]
    assert not stale, "run `make generate`"
    assert set((ROOT / "config/helm/definitions").iterdir()) <= files.keys()


REFUSED = {
    "replica=2": "replica",
    "replicas=two": "replicas",
    "image.pullPolicy=Sometimes": "pullPolicy",
    "config.waitForPodReady.timeout=1m": "waitForPodReady",
    "config.waitForPodsReady.timout=10m": "timout",
    "config.webhook.port=1": "webhook",
    "config.metrics.bindAddress=:1": "bindAddress",
    "ports.webhook=443": "webhook",
    "ports.webhook=8443": "ports",
}


@pytest.mark.parametrize(("values", "culprit"), REFUSED.items())
def test_a_wrong_value_is_refused_by_name(values, culprit):
    done = helm_template(values)
    assert done.returncode
    assert culprit in done.stderr.partition("Error:")[2]


@pytest.mark.parametrize(
    ("values", "absent"),
    [
        ("crds.install=false", "kind: CustomResourceDefinition"),
        ("visibility.apiServices=false", "kind: APIService"),
        ("config.featureGates.VisibilityOnDemand=false", "kind: APIService"),
        ("config.integrations.frameworks={batch/job}", "statefulsets"),
        ("visibility.apiServices=false", "namespace: kube-system"),
        ("config.featureGates.VisibilityOnDemand=false", "namespace: kube-system"),
    ],
)
def test_what_is_turned_off_is_left_out(values, absent):
    assert absent in helm_template("crds.install=true").stdout
    done = helm_template(values)
    assert done.returncode == 0
    assert absent not in done.stdout


@pytest.mark.parametrize("apis", [True, False])
@pytest.mark.parametrize("gates", [{}, {"VisibilityOnDemand": True}, {"PartialAdmission": False}])
def test_the_visibility_server_runs_just_when_it_has_its_role(apis, gates):
    objects = rendered({"visibility": {"apiServices": apis}, "config": {"featureGates": gates}})
    runs = parse_configuration(configuration_in(objects), "").enabled("VisibilityOnDemand")
    assert runs == gates.get("VisibilityOnDemand", apis)
    assert runs == (("RoleBinding", "kueue-visibility-server-auth-reader") in objects)


def test_the_user_is_left_to_the_image_or_the_platform_unless_one_is_asked_for():
    """OpenShift refuses a pod that names a user or group outside its namespace's range."""
    assert not re.search("runAsUser|runAsGroup|fsGroup", kustomized("default"))
    assert "runAsUser: 1234\n" in helm_template("runAsUser=1234").stdout


@pytest.mark.parametrize(
    ("dashboard", "metrics", "expected"),
    [
        (False, None, False),
        (True, None, True),
        (True, {"localQueueMetrics": {"enable": False}}, True),
        (True, {"enableClusterQueueResources": False}, False),
    ],
)
def test_the_dashboard_brings_its_metrics_unless_they_are_turned_off(dashboard, metrics, expected):
    objects = rendered({"monitoring": {"dashboard": dashboard}, "config": {"metrics": metrics}})
    config = parse_configuration(configuration_in(objects), "")
    assert config.metrics.enable_cluster_queue_resources == expected


def test_without_leader_election_one_pod_runs_at_a_time():
    objects = rendered({"config": {"leaderElection": {"leaderElect": False}}})
    spec = objects["Deployment", "kueue-controller-manager"]["spec"]
    assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})


def test_a_serving_kind_brings_the_pod_webhooks_with_it():
    assert "mpod.kb.io" in helm_template("config.integrations.frameworks={statefulset}").stdout


def test_a_rayservice_brings_the_rights_and_the_webhooks_for_its_clusters():
    text = helm_template("config.integrations.frameworks={ray.io/rayservice}").stdout
    assert "mraycluster.kb.io" in text and "rayclusters/finalizers" in text


def test_another_namespace_is_used_throughout(tmp_path):
    text = helm_template("certManager.enabled=true", namespace="queueing").stdout
    assert NAMESPACE not in text
    (config,) = (doc["data"].values() for doc in parsed(text) if doc["kind"] == "ConfigMap")
    (tmp_path / "config.yaml").write_text(*config)
    assert load_configuration(tmp_path / "config.yaml").warnings() == []


def test_kustomize_installs_a_manager_that_passes_restricted_pod_security(site):
    docs = rewired(parsed(kustomized("overlays/two-replicas")), site.manager.ports)
    site.cluster.kubectl("apply", "--server-side", "-f-", stdin=yaml.dump_all(docs))
    site.cluster.kubectl("label", "ns", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
    site.start_manager()
    (spec,) = (doc["spec"]["template"]["spec"] for doc in docs if doc["kind"] == "Deployment")
    pod = ref("Pod", "manager", NAMESPACE) | {"spec": spec}
    assert site.kube.create(pod, dryRun="All")
    lax = json.loads(json.dumps(pod).replace('"runAsNonRoot": true', '"runAsNonRoot": false'))
    with pytest.raises(RequestError, match="restricted"):
        site.kube.create(lax, dryRun="All")
