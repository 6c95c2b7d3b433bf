"""Real Helm on a real API server, with the manager's own certificates."""

import pytest

from e2e.install.site import NAMESPACE, WEBHOOKS, LiveWork, manual, open_crd
from e2e.support.operations import pending, pending_path
from e2e.support.waiting import eventually
from e2e.support.world import World
from pykueue.manager.fail_closed import FAIL_CLOSED_HOOK
from pykueue.sandbox.client import ref

INSTALL = manual("install.md", "With Helm").strip()
SECRET = ref("Secret", "kueue-webhook-server-cert", NAMESPACE)
RESTRICTED = {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}, "name": NAMESPACE}


def every_caller_trusts_the_manager(work):
    world = work.world
    return (
        world.manager.ready()
        and world.kube.get(work.waiting, api="kueue.x-k8s.io/v1beta1")
        and pending(world, pending_path(world, "main"))
    )


@pytest.mark.timeout(600)
def test_install_upgrade_and_uninstall_under_live_work(site):
    site.kube.create(ref("Namespace", NAMESPACE) | {"metadata": RESTRICTED})
    site.shell(INSTALL)
    site.start_manager()
    work = LiveWork(site)
    eventually(lambda: site.kube.list("Pod", NAMESPACE))  # Pod Security lets them be made
    eventually(lambda: every_caller_trusts_the_manager(work), 60)
    certificates, hooks = site.kube.get(SECRET)["data"], site.hook_names()
    assert "queued-by-policy.kueue.x-k8s.io" in hooks

    site.stop_manager()
    site.shell(f"{INSTALL} --set podDisruptionBudget=true,config.clientConnection.qps=100")
    assert (site.kube.get(SECRET)["data"], site.hook_names()) == (certificates, hooks)
    site.start_manager()
    work.is_undisturbed()

    site.stop_manager()
    site.shell(f"helm uninstall pykueue --namespace {NAMESPACE}")
    work.is_undisturbed()
    site.shell(INSTALL)
    site.start_manager()
    work.is_undisturbed()
    work.moves_on()

    site.stop_manager()
    site.shell(manual("install.md", "Uninstall"))
    left = site.shell("kubectl get crd,clusterrole,apiservice,mutatingwebhookconfiguration -o name")
    assert "kueue" not in left
    assert not [
        pod for pod in work.world.pods() if "kueue" in str(pod["metadata"].get("finalizers"))
    ]
    assert len(work.world.running()) == 4


def test_a_first_installation_says_what_to_do_next_and_nothing_warns(site):
    output = site.shell(f"{INSTALL} 2>&1")
    assert "symbolic link" not in output
    site.start_manager()
    notes = output.partition("NOTES:")[2].splitlines()
    [apply] = [line for line in notes if "kubectl apply" in line]
    eventually(lambda: site.shell(f"{apply} --warnings-as-errors"), 60)

    with pytest.raises(AssertionError, match="'timout' not allowed"):
        site.shell(f"{INSTALL} --set config.waitForPodsReady.timout=10m")


def test_keys_are_replaced_without_a_restart(site):
    site.shell(INSTALL)
    site.start_manager()
    work = LiveWork(site)
    before = site.kube.get(SECRET)["data"]
    site.shell(manual("operations.md", "Certificates"))
    after = eventually(lambda: site.kube.get(SECRET).get("data"))
    assert not set(before.values()) & set(after.values())

    def bundles():
        return {hook["clientConfig"]["caBundle"] for hook in site.kube.get(WEBHOOKS)["webhooks"]}

    eventually(lambda: bundles() == {after["ca.crt"]})
    site.cluster.restart_api()  # no connection of before is left
    eventually(lambda: every_caller_trusts_the_manager(work), 60)
    work.moves_on()


def test_rules_that_a_platform_adds_outlast_the_managers_edits_and_an_upgrade(site):
    theirs = {"key": "control-plane", "operator": "NotIn", "values": ["true"]}
    fields = ("namespaceSelector", "objectSelector")

    def add_theirs(configuration):
        for hook in configuration["webhooks"]:
            for field in fields:
                hook[field].setdefault("matchExpressions", []).insert(0, theirs)

    def closed_hook_selects(namespace):
        (hook,) = (h for h in site.kube.get(WEBHOOKS)["webhooks"] if h["name"] == FAIL_CLOSED_HOOK)
        ours = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": [namespace]}
        return [hook[field].get("matchExpressions") for field in fields] == [
            [theirs, ours],
            [theirs],
        ]

    site.shell(INSTALL)
    site.start_manager()
    eventually(lambda: FAIL_CLOSED_HOOK in site.hook_names())
    site.kube.update(WEBHOOKS, add_theirs)
    world = World(site.cluster, site.manager)
    world.queue("default")
    eventually(lambda: closed_hook_selects(world.namespace))
    site.shell(f"{INSTALL} --force-conflicts")
    assert closed_hook_selects(world.namespace)


def test_the_prometheus_operator_is_told_of_each_new_authority(site):
    """It reads a ServiceMonitor's Secrets again only when the monitor's spec or labels change."""
    site.cluster.create_all([open_crd("ServiceMonitor", "monitoring.coreos.com")])
    site.shell(f"{INSTALL} --set monitoring.serviceMonitor=true")
    name = "kueue-controller-manager-metrics-monitor"
    monitor = ref("ServiceMonitor", name, NAMESPACE, "monitoring.coreos.com/v1")

    def labels():
        return site.kube.get(monitor)["metadata"]["labels"]

    installed = labels()
    site.start_manager()
    first = labels()
    assert installed.items() < first.items()
    assert "ca.crt" in site.kube.get(SECRET)["data"]
    site.shell(f"{INSTALL} --set monitoring.serviceMonitor=true")
    assert labels() == first
    site.shell(manual("operations.md", "Certificates"))
    eventually(lambda: labels() != first)


def test_the_lease_may_be_in_another_namespace(site):
    site.shell(f"{INSTALL} --set config.leaderElection.resourceNamespace=kube-public")
    site.start_manager(leaderElection={"leaderElect": True, "resourceNamespace": "kube-public"})
    eventually(lambda: site.kube.list("Lease", "kube-public"))
