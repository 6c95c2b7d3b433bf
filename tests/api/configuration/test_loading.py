import json
from dataclasses import replace
from fractions import Fraction

import pytest

from pykueue.api.configuration import ConfigurationError, load_configuration
from pykueue.api.configuration.process import split_address
from pykueue.api.settings import (
    DEFAULT_PODS_READY,
    AdmissionFairSharingSettings,
    PodsReadySettings,
    Settings,
    Transformation,
)
from pykueue.api.times import parse_duration

SPARK = "sparkoperator.k8s.io/sparkapplication"
OLD = {"apiVersion": "config.kueue.x-k8s.io/v1beta1"}
BOTH = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")


@pytest.fixture
def load(tmp_path):
    """Give a function that writes fields to a file, and loads it as the Configuration.

    The key "flag" is the value of --feature-gates, and "pod" the namespace of the manager's pod.
    """

    def load(fields):
        fields = dict(fields)
        gates, namespace = fields.pop("flag", ""), fields.pop("pod", None)
        head = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
        path = tmp_path / "config.yaml"
        path.write_text(json.dumps(head | fields))
        return load_configuration(path, gates, namespace)

    return load


def nested(path, value):
    for step in reversed(path.split(".")):
        value = {step: value}
    return value


def test_without_a_file_everything_is_at_its_default():
    config = load_configuration(None)
    assert config.settings() == Settings()
    assert config.warnings() == []
    assert (config.webhook.port, config.metrics.bind_address) == (9443, ":8443")
    assert config.leader_election.resource_namespace == "kueue-system"
    assert config.controller.cache_sync_timeout == 120
    assert config.metrics.local_queue_metrics.enable


SETTINGS = {
    "nulls and blanks are defaults": (
        {"waitForPodsReady": None, "namespace": "", "integrations": {"frameworks": []}},
        {},
    ),
    "a zero timeout is the default": ({"waitForPodsReady": {"timeout": "0s"}}, {}),
    "recovery follows the timeout": (
        {"waitForPodsReady": {"timeout": "1m30s"}},
        {"pods_ready": PodsReadySettings(90, 90)},
    ),
    "no recovery limit": (
        {"waitForPodsReady": {"recoveryTimeout": "0s"}},
        {"pods_ready": PodsReadySettings(recovery_timeout=None, timeout_is_default=True)},
    ),
    "a timeout that is written out is not the default one": (
        {"waitForPodsReady": {"timeout": "30m"}},
        {"pods_ready": PodsReadySettings()},
    ),
    "blocking needs timeouts that spare nothing": (
        {"waitForPodsReady": {"blockAdmission": True}},
        {"pods_ready": PodsReadySettings(block_admission=True)},
    ),
    "backoff": (
        nested(
            "waitForPodsReady.requeuingStrategy",
            {"timestamp": "Creation", "backoffLimitCount": 0, "backoffBaseSeconds": 1},
        ),
        {
            "pods_ready": replace(
                DEFAULT_PODS_READY, requeue_by="Creation", backoff_limit=0, backoff_base=1
            )
        },
    ),
    "readiness turned off": ({"flag": "DisableWaitForPodsReady=true"}, {"pods_ready": None}),
    "serving kinds bring pods": (
        nested("integrations.frameworks", ["statefulset"]),
        {"frameworks": ("statefulset", "pod")},
    ),
    "a TrainJob brings its JobSet": (
        nested("integrations.frameworks", ["trainer.kubeflow.org/trainjob"]),
        {"frameworks": ("trainer.kubeflow.org/trainjob", "jobset.x-k8s.io/jobset")},
    ),
    "a RayService brings its clusters": (
        nested("integrations.frameworks", ["ray.io/rayservice"]),
        {"frameworks": ("ray.io/rayservice", "ray.io/raycluster")},
    ),
    "Spark without its gate": (nested("integrations.frameworks", [SPARK]), {"frameworks": ()}),
    "a selector": (
        nested("managedJobsNamespaceSelector.matchLabels", {"queued": "yes"}),
        {"managed_namespaces": {"matchLabels": {"queued": "yes"}}},
    ),
    "usage": (
        {"admissionFairSharing": {"usageHalfLifeTime": "1h", "resourceWeights": {"cpu": 2}}},
        {"admission_fair_sharing": AdmissionFairSharingSettings(3600, 300, {"cpu": 2})},
    ),
    "usage behind its gate": (
        {"admissionFairSharing": {}, "featureGates": {"AdmissionFairSharing": False}},
        {"disabled_gates": {"AdmissionFairSharing"}},
    ),
    "transformations": (
        nested(
            "resources.transformations",
            [{"input": "a/gpu", "strategy": "Replace", "outputs": {"x": "500m", "y": 0.1}}],
        ),
        {
            "transformations": (
                Transformation("a/gpu", {"x": Fraction(1, 2), "y": Fraction(1, 10)}, True),
            )
        },
    ),
    "undeclared": (
        nested("resources.quotaCheckStrategy", "IgnoreUndeclared"),
        {"ignore_undeclared_resources": True},
    ),
    "undeclared behind its gate": (
        {
            "resources": {"quotaCheckStrategy": "IgnoreUndeclared"},
            "featureGates": {"QuotaCheckStrategy": False},
        },
        {"disabled_gates": {"QuotaCheckStrategy"}},
    ),
    "no retention is not forever": (
        nested("objectRetentionPolicies.workloads.afterFinished", "0s"),
        {"retain_finished": 0},
    ),
    "gates by flag": (
        {"flag": " PartialAdmission = false,ReclaimablePods=1,"},
        {"disabled_gates": {"PartialAdmission"}},
    ),
    "v1beta1 enabled": (
        OLD | {"waitForPodsReady": {"enable": True}, "fairSharing": {"enable": True}},
        {"pods_ready": PodsReadySettings(300, 300, block_admission=True), "fair_sharing": BOTH},
    ),
    "v1beta1 not enabled": (
        OLD
        | {"waitForPodsReady": {"timeout": "1s"}, "fairSharing": {"preemptionStrategies": BOTH}},
        {"pods_ready": None},
    ),
    "v1beta1 turned off": (
        OLD | {"waitForPodsReady": {"enable": False}, "flag": "PartialAdmission=true"},
        {"pods_ready": None},
    ),
    "v1beta1 without a word on it": (OLD, {}),
}


@pytest.mark.parametrize(("fields", "expected"), SETTINGS.values(), ids=SETTINGS)
def test_settings(load, fields, expected):
    assert load(fields).settings() == Settings(**expected)


def test_the_pods_namespace_is_the_default_and_contains_the_lease(load):
    assert load({"pod": "ops"}).settings().managed_namespaces["matchExpressions"][0]["values"] == [
        "kube-system",
        "ops",
    ]
    config = load({"pod": "ops", "namespace": "other"})
    assert (config.namespace, config.leader_election.resource_namespace) == ("other", "ops")


def test_a_local_queue_metrics_block_is_off_unless_enabled(load):
    assert not load(nested("metrics.localQueueMetrics", {})).metrics.local_queue_metrics.enable


def test_tls_options_are_dropped_with_their_gate(load):
    tls = nested("tls.minVersion", "VersionTLS13")
    assert load(tls).tls.min_version == "VersionTLS13"
    assert load(tls | {"flag": "TLSOptions=false"}).tls.min_version == "VersionTLS12"


BAD_VALUES = [
    ("manageJobsWithoutQueueName", "true", "boolean"),
    ("manageJobsWithoutQueuename", None, "Did you mean manageJobsWithoutQueueName?"),
    ("waitForPodsReady.patience", 3, "recoveryTimeout"),
    ("waitForPodsReady.enable", True, "on when it is present"),
    ("waitForPodsReady", [], "dictionary"),
    ("waitForPodsReady.timeout", "-5s", "negative"),
    ("waitForPodsReady.timeout", 300, "not a duration"),
    ("waitForPodsReady.requeuingStrategy.backoffLimitCount", -1, "greater than or equal to 0"),
    ("admissionFairSharing.usageHalfLifeTime", "7d", "largest unit is h"),
    ("admissionFairSharing.resourceWeights.cpu", -1, "greater than or equal to 0"),
    ("fairSharing.preemptionStrategies", [], "both in that order"),
    ("fairSharing.preemptionStrategies", BOTH[::-1], "both in that order"),
    ("integrations.frameworks", ["example.com/x"], "'example.com/x' is not one of batch/job"),
    ("integrations.frameworks", ["pod", "pod"], "[1]: 'pod' is listed twice"),
    ("integrations.externalFrameworks", ["Foo"], "Kind.version.group"),
    ("integrations.externalFrameworks", ["Job.v1.batch"], "also in frameworks"),
    ("managedJobsNamespaceSelector", {}, "kube-system"),
    ("managedJobsNamespaceSelector.matchExpressions", [{"key": "a", "operator": "In"}], "values"),
    ("resources.transformations", [{"input": "a"}, {"input": "a"}], "[1].input"),
    ("resources.transformations", [{"input": "a", "output": {}}], "Did you mean outputs?"),
    ("resources.transformations", [{"input": "a", "outputs": {"b": "1GB"}}], "not a quantity"),
    ("resources.deviceClassMappings", [{"name": "gpu"}], "deviceClassNames: is required"),
    ("leaderElection.leaseDuration", "5s", "longer than renewDeadline"),
    ("leaderElection.renewDeadline", "2s", "times retryPeriod"),
    ("leaderElection.resourceLock", "configmaps", "leases"),
    ("webhook.port", 70000, "65535"),
    ("metrics.bindAddress", "8443", "HOST:PORT"),
    ("health.livenessEndpointName", "alive", "URL path"),
    ("visibilityServer.bindAddress", "localhost", "IP address"),
    ("tls.minVersion", "VersionTLS11", "VersionTLS12"),
    ("tls.cipherSuites", ["ROT13"], "no cipher suite"),
    ("internalCertManagement.webhookServiceName", "1st", "start with a letter"),
    ("multiKueue.incrementalDispatcherConfig", {}, "dispatcherName"),
    ("featureGates", {"PartialAdmision": True}, "Did you mean PartialAdmission?"),
    ("featureGates", {"HierarchicalCohorts": False}, "locked to true"),
    ("featureGates", {"TopologyAwareScheduling": False}, "TASProfileMixed"),
]


@pytest.mark.parametrize(("field", "value", "cause"), BAD_VALUES)
def test_a_bad_value_is_named_with_its_cause(load, field, value, cause):
    with pytest.raises(ConfigurationError) as error:
        load(nested(field, value))
    assert f"\n  {field}" in str(error.value)
    assert cause in str(error.value)


REFUSALS = {
    "another kind": ({"kind": "ConfigMap"}, "holds kind 'ConfigMap'"),
    "another version": ({"apiVersion": "config.kueue.x-k8s.io/v1"}, "v1beta2 or v1beta1"),
    "gates twice": ({"featureGates": {}, "flag": "MultiKueue=false"}, "--feature-gates"),
    "unknown flag gate": ({"flag": "Teleport=true"}, "--feature-gates: 'Teleport'"),
    "gate without a value": ({"flag": "MultiKueue"}, "NAME=true"),
    "newer field": (OLD | {"visibilityServer": {}}, "visibilityServer: unknown in v1beta1"),
    "typo in a dropped block": (OLD | nested("waitForPodsReady.timout", "1s"), "mean timeout"),
    "every fault at once": ({"webhook": {"port": 0}, "x": 1}, r"(?s)webhook\.port.*\n  x: "),
    "terminal codes stay text": ({"\x1b[2J": 1}, r"'\\x1b\[2J'"),
    "prefixes and undeclared": (
        {"resources": {"quotaCheckStrategy": "IgnoreUndeclared", "excludeResourcePrefixes": ["a"]}},
        "resources.quotaCheckStrategy",
    ),
    "too large": ({"pprofBindAddress": "x" * 2**20}, "larger than 1 MiB"),
}


@pytest.mark.parametrize(("fields", "message"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(load, fields, message):
    with pytest.raises(ConfigurationError, match=message):
        load(fields)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigurationError, match=r"cannot read .*absent.yaml: No such file"):
        load_configuration(tmp_path / "absent.yaml")


WARNINGS = {
    "multiKueue": {"multiKueue": {"gcInterval": "2m"}},
    "metrics.customLabels": nested("metrics.customLabels", [{"name": "team"}]),
    "pprofBindAddress": {"pprofBindAddress": ":8083"},
    "controller.groupKindConcurrency": nested("controller.groupKindConcurrency", {"Pod": 5}),
    "tls": {"tls": {}, "flag": "TLSOptions=false"},
    "waitForPodsReady": OLD | nested("waitForPodsReady.timeout", "5m"),
    f"the framework {SPARK}": nested("integrations.frameworks", [SPARK]),
    "queueVisibility": OLD | {"queueVisibility": {}},
    "integrations.podOptions": OLD | nested("integrations.podOptions", {}),
    "feature gate PriorityBoost=true": {"flag": "PriorityBoost=true,MultiKueue=false"},
    "feature gate MultiKueue=true": {"flag": "MultiKueue=true,PartialAdmission=true"},
    "feature gate VectorizedResourceRequests=false": {"flag": "VectorizedResourceRequests=false"},
}


@pytest.mark.parametrize(("name", "fields"), WARNINGS.items(), ids=WARNINGS)
def test_what_has_no_effect_is_named(load, name, fields):
    [warning] = load(fields).warnings()
    assert warning.startswith(f"{name} has no effect")


def test_topology_can_be_turned_off_with_all_that_builds_on_it(load):
    off = """TopologyAwareScheduling TASProfileMixed TASMultiLayerTopology TASFailedNodeReplacement
        TASFailedNodeReplacementFailFast TASReplaceNodeOnNodeTaints TASReplaceNodeOnPodTermination
        TASHandleOverlappingFlavors TASRecomputeAssignmentWithinSchedulingCycle"""
    config = load({"featureGates": dict.fromkeys(off.split(), False)})
    assert not config.settings().enabled("TopologyAwareScheduling")
    assert config.warnings() == []


@pytest.mark.parametrize(
    ("text", "seconds"), [("0", 0), ("-0s", 0), ("1h30m", 5400), ("1.5h", 5400), ("250ms", 0.25)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("address", "parts"),
    [("0", None), (":80", ("", 80)), ("[::1]:80", ("::1", 80)), ("localhost:0", ("localhost", 0))],
)
def test_addresses(address, parts):
    assert split_address(address) == parts
