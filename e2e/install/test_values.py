"""The chart takes the Configurations and job kinds that the manager takes, and refuses the rest."""

import re

import pytest
import yaml

from e2e.install.site import NAMESPACE, ROOT, configuration_in, render_chart, rendered
from pykueue.api import feature_gates
from pykueue.api.configuration import ConfigurationError
from pykueue.api.configuration.loading import parse_configuration
from pykueue.api.job_kinds import parse_declarations
from pykueue.api.objects import merged

NAME = "kubernetes.io/metadata.name"
SELECTOR = "managedJobsNamespaceSelector"
SWEEP = yaml.safe_load((ROOT / "config/samples/job-kind.yaml").read_text())
MAPPINGS = "resources: {deviceClassMappings: [%s]}"
WITHOUT_CRDS = {"crds": {"install": False}}

ACCEPTED = {
    "the header": "{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration}",
    "nulls and blanks": """
        waitForPodsReady: {timeout: null, requeuingStrategy: {timestamp: ""}}
        leaderElection: {resourceName: "", leaseDuration: "0", leaderElect: null}
        fairSharing: null
        featureGates: null
        resources: {transformations: null, quotaCheckStrategy: null}
    """,
    "durations": """
        waitForPodsReady: {timeout: 1h30m, recoveryTimeout: 0s}
        objectRetentionPolicies: {workloads: {afterFinished: .5h, afterDeactivatedByKueue: +1µs}}
        leaderElection: {leaseDuration: 1m, renewDeadline: 1201ms, retryPeriod: 1s}
    """,
    "large and fractional numbers": """
        controller: {cacheSyncTimeout: 120000000000, groupKindConcurrency: {Job.batch: 5}}
        waitForPodsReady: {requeuingStrategy: {backoffMaxSeconds: 2147483647}}
        clientConnection: {qps: -0.5, burst: 1000000}
    """,
    "sharing and resources": """
        fairSharing: {preemptionStrategies: [LessThanInitialShare]}
        admissionFairSharing: {usageHalfLifeTime: 1h, resourceWeights: {cpu: 0.5}}
        resources:
          quotaCheckStrategy: IgnoreUndeclared
          transformations: [{input: a.io/b, outputs: {a.io/c: 5Gi, cpu: 0.5, a.io/d: 2}}]
    """,
    "devices": (ROOT / "config/samples/devices-config.yaml").read_text(),
    "what has no effect": """
        pprofBindAddress: ":8083"
        multiKueue: {gcInterval: 1m, externalFrameworks: [{name: Foo.v1.example.com}]}
        metrics: {customLabels: [{name: team}]}
    """,
    "tls": "tls: {cipherSuites: [TLS_RSA_WITH_AES_128_CBC_SHA], curvePreferences: [23, 29]}",
    "Spark with its gate": """
        featureGates: {SparkApplicationIntegration: true}
        integrations: {frameworks: [sparkoperator.k8s.io/sparkapplication]}
    """,
    "every gate at its default": yaml.dump({"featureGates": feature_gates.DEFAULTS}),
    "namespaces by label": f"{SELECTOR}: {{matchLabels: {{queued: 'true'}}}}",
    "namespaces by name": f"""
        {SELECTOR}:
          matchExpressions:
            - {{key: team, operator: DoesNotExist}}
            - {{key: {NAME}, operator: NotIn, values: [kube-system, {NAMESPACE}]}}
    """,
}

# Each Configuration, and the name that Helm's message must have.
REFUSED = {
    "waitForPodsReady: {enable: true}": "enable",
    "fairSharing: {enable: true}": "enable",
    "integrations: {podOptions: {}}": "podOptions",
    "queueVisibility: {}": "queueVisibility",
    "waitForPodsReady: {requeuingStrategy: {backofLimitCount: 1}}": "backofLimitCount",
    "resources: {transformations: [{input: a, output: {}}]}": "output",
    "waitForPodsReady: {blockAdmission: 'true'}": "blockAdmission",
    "waitForPodsReady: {timeout: 300}": "timeout",
    "waitForPodsReady: {timeout: 1d}": "timeout",
    "waitForPodsReady: {timeout: -5m}": "timeout",
    "waitForPodsReady: {requeuingStrategy: {timestamp: eviction}}": "timestamp",
    "clientConnection: {burst: -1}": "burst",
    "clientConnection: {burst: 1.5}": "burst",
    "featureGates: {PartialAdmision: false}": "PartialAdmision",
    "featureGates: {HierarchicalCohorts: false}": "HierarchicalCohorts",
    "featureGates: {TopologyAwareScheduling: false}": "TASProfileMixed",
    "featureGates: {UnadmittedWorkloadsExplicitStatus: true}": "UnadmittedWorkloads",
    "integrations: {frameworks: [batch/jobs]}": "frameworks",
    "integrations: {frameworks: [pod, pod]}": "frameworks",
    "integrations: {externalFrameworks: [Foo]}": "externalFrameworks",
    "fairSharing: {}": "preemptionStrategies",
    "resources: {transformations: [{input: a, outputs: {b: 5GB}}]}": "outputs",
    "resources: {transformations: [{input: a}, {input: a}]}": "transformations",
    "resources: {quotaCheckStrategy: IgnoreUndeclared, excludeResourcePrefixes: [a]}": "quotaCheck",
    MAPPINGS % "{name: gpu}": "deviceClassNames",
    MAPPINGS % "{name: gpu, deviceClassNames: []}": "deviceClassNames",
    MAPPINGS % "{name: gpu, deviceClassName: a}": "deviceClassName",
    MAPPINGS % "{name: my gpu, deviceClassNames: [a]}": "name",
    MAPPINGS % "{name: gpu, deviceClassNames: [a], sources: [{counter: {name: m}}]}": "driver",
    MAPPINGS % "{name: gpu, deviceClassNames: [a]}, {name: gpu, deviceClassNames: [b]}": "gpu",
    MAPPINGS % "{name: gpu, deviceClassNames: [a.io]}, {name: b, deviceClassNames: [a.io]}": "a.io",
    "featureGates: {KueueDRAIntegration: false}": "KueueDRAIntegrationExtendedResource",
    "tls: {minVersion: VersionTLS13, cipherSuites: [TLS_AES_128_GCM_SHA256]}": "cipherSuites",
    "leaderElection: {leaseDuration: 10s}": "leaseDuration",
    "leaderElection: {retryPeriod: 9s}": "retryPeriod",
    f"{SELECTOR}: {{}}": "kube-system",
    f"{SELECTOR}: {{matchLabels: {{{NAME}: kube-system}}}}": "kube-system",
    f"{SELECTOR}: {{matchExpressions: [{{key: a, operator: In}}]}}": "'values'",
    f"{SELECTOR}: {{matchExpressions: [{{key: a, operator: Is}}]}}": "operator",
    f"{SELECTOR}: {{matchExpressions: [{{key: {NAME}, operator: Exists}}]}}": "kube-system",
    f"{SELECTOR}: {{matchLabels: {{{NAME}: {NAMESPACE}}}}}": NAMESPACE,
}
REFUSED_IN_A_KIND = {
    "suspend: paused": "suspend",
    "job: {kind: sweep}": "job/kind",
    "status: {ready: {conditon: Ready}}": "conditon",
    "status: {failed: [{field: phase}]}": "0/field",
    "podSets: [{name: a, template: spec.a, count: 3}]": "count",
}


@pytest.fixture(params=[pytest.param(4, marks=pytest.mark.smoke), 3], ids="Helm {}".format)
def helm(request):
    return request.param


@pytest.mark.parametrize("text", ACCEPTED.values(), ids=ACCEPTED)
def test_a_configuration_reaches_the_manager_as_it_was_given(helm, text):
    config = yaml.safe_load(text) | {"integrations": {"frameworks": ["batch/job"]}}
    mounted = configuration_in(rendered(WITHOUT_CRDS | {"config": config}, helm=helm))
    assert parse_configuration(mounted, "").model_dump() == (
        parse_configuration(config, "").model_dump()
    )


@pytest.mark.parametrize(("text", "culprit"), REFUSED.items())
def test_a_configuration_that_the_manager_refuses_is_refused_by_name(helm, text, culprit):
    config = yaml.safe_load(text)
    with pytest.raises(ConfigurationError):
        parse_configuration(config, "")
    assert culprit in render_chart(WITHOUT_CRDS | {"config": config}, helm=helm).stderr


def test_a_v1beta1_configuration_is_not_taken_for_v1beta2(helm):
    config = {"apiVersion": "config.kueue.x-k8s.io/v1beta1", "waitForPodsReady": {"timeout": "1m"}}
    assert "apiVersion" in render_chart({"config": config}, helm=helm).stderr


def test_the_manuals_rewrites_of_v1beta1_keep_its_meaning():
    table = (ROOT / "docs/install.md").read_text().partition("| In `v1beta1` |")[2]
    rows = re.findall(r"(?m)^\| `(.*?)` \| (?:`(.*?)`)?", table)
    assert rows
    for old, new in rows:
        before = yaml.safe_load(old) | {"apiVersion": "config.kueue.x-k8s.io/v1beta1"}
        config = (yaml.safe_load(new) or {}) | {"integrations": {"frameworks": ["batch/job"]}}
        after = configuration_in(rendered(WITHOUT_CRDS | {"config": config}))
        assert (
            parse_configuration(after, "").settings() == parse_configuration(before, "").settings()
        )


@pytest.mark.parametrize(("text", "culprit"), REFUSED_IN_A_KIND.items())
def test_a_job_kind_that_the_manager_refuses_is_refused_by_name(helm, text, culprit):
    kind = merged(SWEEP, yaml.safe_load(text))
    with pytest.raises(ConfigurationError):
        parse_declarations([kind], "")
    assert culprit in render_chart({"jobKinds": [kind]}, helm=helm).stderr


def test_the_manager_listens_on_the_ports_that_the_pod_declares(helm):
    ports = {"webhook": 10001, "metrics": 10002, "visibility": 10003, "health": 10004}
    metrics = {"enableClusterQueueResources": True}
    objects = rendered(WITHOUT_CRDS | {"ports": ports, "config": {"metrics": metrics}}, helm=helm)
    config = parse_configuration(configuration_in(objects), "")
    pod = objects["Deployment", "kueue-controller-manager"]["spec"]["template"]["spec"]
    assert [port["containerPort"] for port in pod["containers"][0]["ports"]] == [*ports.values()]
    assert (config.webhook.port, config.visibility_server.bind_port) == (10001, 10003)
    assert (config.metrics.bind_address, config.health.health_probe_bind_address) == (
        ":10002",
        ":10004",
    )
    assert config.metrics.enable_cluster_queue_resources
