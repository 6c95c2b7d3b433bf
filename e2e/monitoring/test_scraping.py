"""A real Prometheus scrapes the manager as the ServiceMonitor says, and answers every query."""

import re

import pytest

from e2e.monitoring.prometheus import ALERTS, DASHBOARD, JOB, SELECTOR, Prometheus
from e2e.support.basics import scripted
from e2e.support.operations import down
from e2e.support.waiting import eventually
from pykueue.manager.app import METRICS_CERTIFICATES
from pykueue.manager.installation import Installation
from pykueue.sandbox.bundle import ROOT, render

CONFIG = {
    "metrics": {"enableClusterQueueResources": True},
    "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]},
    "waitForPodsReady": {"timeout": "15s"},
}
VARIABLES = {"$cluster_queue": ".*", "$resource": ".*", "$__rate_interval": "5m"}


def scrape_config(world):
    """What the Prometheus Operator makes of the ServiceMonitor, but for the sandbox's address."""
    docs = render(world.cluster, ROOT / "config/overlays/prometheus")
    named = {(doc["kind"], doc["metadata"]["name"]): doc for doc in docs}
    (monitor,) = (doc["spec"] for doc in docs if doc["kind"] == "ServiceMonitor")
    (endpoint,) = monitor["endpoints"]
    service, tls = named["Service", JOB], endpoint["tlsConfig"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert endpoint["port"] in [port["name"] for port in service["spec"]["ports"]]
    assert tls["serverName"] in Installation("kueue-system", "kueue-webhook-service").hosts
    assert ("Secret", tls["ca"]["secret"]["name"]) in named

    secret = named["Secret", endpoint["authorization"]["credentials"]["name"]]
    name = secret["metadata"]["annotations"]["kubernetes.io/service-account.name"]
    account = world.create(named["ServiceAccount", name])
    for obj in (secret, named["ClusterRoleBinding", name]):
        world.create(obj)
    target = f"127.0.0.1:{world.manager.ports['metrics']}"
    return {
        "job_name": JOB,
        "scheme": endpoint["scheme"],
        "metrics_path": endpoint["path"],
        "honor_labels": endpoint["honorLabels"],
        "metric_relabel_configs": [
            {re.sub("([A-Z])", r"_\1", field).lower(): value for field, value in rule.items()}
            for rule in endpoint["metricRelabelings"]
        ],
        "authorization": {"credentials": world.cluster.token_for(account)},
        "tls_config": {
            "ca_file": str(world.cluster.authority.file),
            # A certificate at Kueue's fixed path is served in place of the sandbox's.
            "insecure_skip_verify": (METRICS_CERTIFICATES / "tls.crt").exists(),
        },
        "static_configs": [{"targets": [target], "labels": {"namespace": "kueue-system"}}],
    }


def make_things_happen(world):
    world.queue(cpu=2, cohort="team", preemption={"withinClusterQueue": "LowerPriority"})
    world.job("unready", pod=scripted(ready="false"))
    victim = world.admitted(world.workload("victim", priority=-1))
    world.workload("urgent", priority=10)
    world.release(victim)
    world.queue("side")
    world.job(queue="side")
    reserving = world.queue("reserving")
    world.kube.patch(reserving, {"metadata": {"annotations": {"pykueue/reserve-after": "1s"}}})
    world.admitted(world.workload("long", queue="reserving", maximumExecutionTimeSeconds=3600))
    world.workload("wide", queue="reserving", cpu=4)
    world.queue("starved", cpu=0)
    world.workload("large", queue="starved")
    world.queue("inactive", quotas={"missing": {"cpu": 1}}, active=False)
    world.workload("stuck", queue="inactive")
    world.queue("gpus", quotas={"default": {"nvidia.com/gpu": 1}})
    world.workload("brief", queue="side", maximumExecutionTimeSeconds=1)


def dashboard_queries():
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", ()):
            yield re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"]), target


def raised(prometheus, alert):
    return {
        each.get("cluster_queue") for each in prometheus.query(f'ALERTS{{alertname="{alert}"}}')
    }


@pytest.mark.config(**CONFIG)
def test_every_query_finds_its_series(world):
    with Prometheus(world.cluster.workspace, scrape_config(world)) as prometheus:
        eventually(prometheus.scrapes_its_target, 60)
        make_things_happen(world)
        for expression in ALERTS.values():
            for selector in SELECTOR.finditer(expression):
                eventually(lambda text=selector[0]: prometheus.query(text), 90)
        for expression, target in dashboard_queries():
            series, *_ = eventually(lambda text=expression: prometheus.query(text), 60)
            legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
            assert legend - {"underlying_cause"} <= series.keys(), expression
        for variable in DASHBOARD["templating"]["list"][1:]:
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            assert prometheus.api(f"label/{label}/values", **{"match[]": selector})

        local = f'namespace="{world.namespace}", exported_namespace="{world.namespace}"'
        assert prometheus.query(f"kueue_local_queue_status{{{local}}}")
        eventually(lambda: world.name("inactive") in raised(prometheus, "ClusterQueueInactive"))
        eventually(lambda: world.name("starved") in raised(prometheus, "ClusterQueueStarved"))
        eventually(lambda: not raised(prometheus, "PykueueDown"))
        rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
        assert {rule["name"]: rule["health"] for rule in rules} == dict.fromkeys(ALERTS, "ok")
        with down(world.manager):
            eventually(lambda: raised(prometheus, "PykueueDown"))
