"""The manual's steps from Kueue to pykueue and back.

With PEER_COMMAND and PEER_MANIFESTS set they run on Kueue itself. Otherwise pykueue plays its
part, under Kueue's label and with a webhook for a kind that only Kueue has.
"""

import base64
import json
from datetime import UTC, datetime

import pytest
import yaml

from e2e.install.loopback.rewire import hooks_of, rewired
from e2e.install.site import NAMESPACE, WEBHOOKS, LiveWork, manual
from e2e.support.basics import MAX_TIME, relabel, uids
from e2e.support.manager_choice import manager_for
from e2e.support.operations import client, down
from e2e.support.waiting import eventually
from e2e.support.world import World, condition
from pykueue.manager.certificates.issuing import renewed
from pykueue.sandbox.bundle import render
from pykueue.sandbox.client import now, ref

# Outside a pod Kueue must be told where its Lease is, and cannot mount a Secret.
OUTSIDE_A_POD = {
    "leaderElection": {"leaderElect": True, "resourceNamespace": NAMESPACE},
    "internalCertManagement": {"enable": False},
    "metrics": {"bindAddress": "0"},
    "featureGates": {"VisibilityOnDemand": False},
}


def kueue_manifests(site):
    docs = render(site.cluster, manager_for("PEER")[1])
    docs = json.loads(json.dumps(docs).replace('name": "pykueue"', 'name": "kueue"'))
    files = renewed({}, [f"kueue-webhook-service.{NAMESPACE}.svc"], datetime.now(UTC))
    for name, content in files.items():
        (site.folder / name).write_bytes(content)
    for doc in docs:
        for hook in hooks_of(doc):
            hook["clientConfig"]["caBundle"] = base64.b64encode(files["ca.crt"]).decode()
        doc["metadata"].setdefault("labels", {})["app.kubernetes.io/name"] = "kueue"
        if doc["kind"] == WEBHOOKS["kind"]:
            rule = doc["webhooks"][0]["rules"][0] | {"resources": ["others"]}
            doc["webhooks"].append(doc["webhooks"][0] | {"name": "mother.kb.io", "rules": [rule]})
    return rewired([doc for doc in docs if doc["kind"] != "APIService"], site.manager.ports)


def start_kueue(site):
    eventually(lambda: site.kube.list("Workload") is not None)  # Kueue exits without its CRDs
    files = {"webhook": {"certDir": str(site.folder)}}
    site.start_manager(manager_for("PEER")[0], **OUTSIDE_A_POD, **files)


@pytest.mark.timeout(600)
def test_a_busy_cluster_is_taken_over_and_given_back(site):
    manifests = kueue_manifests(site)
    (site.folder / "manifests.yaml").write_text(yaml.dump_all(manifests, Dumper=yaml.CSafeDumper))
    site.shell("kubectl apply --server-side -f manifests.yaml")
    start_kueue(site)
    work = LiveWork(site)

    take_over = manual("install.md", "Take over from Kueue")
    (site.folder / "values.yaml").write_text("config: {waitForPodsReady: {enable: true}}")
    assert "'enable'" in site.shell(f"set +e; exec 2>&1\n{take_over}true")  # as in a terminal
    assert site.kube.find(ref("Deployment", "kueue-controller-manager", NAMESPACE))

    (site.folder / "values.yaml").write_text("config: {clientConnection: {qps: 200}}")
    site.stop_manager()
    site.shell(take_over)
    site.start_manager()
    work.is_undisturbed()
    assert "mother.kb.io" not in site.hook_names()
    work.moves_on()

    site.stop_manager()
    site.shell(manual("install.md", "Go back to Kueue"))
    (wanted,) = (doc["webhooks"] for doc in manifests if doc["kind"] == WEBHOOKS["kind"])
    assert site.hook_names() == {hook["name"] for hook in wanted}
    start_kueue(site)
    work.is_undisturbed()
    work.moves_on()


def test_jobs_are_handed_to_kueue_with_the_limits_of_their_labels(site):
    site.shell(manual("install.md", "With Helm"))
    site.start_manager()
    site.cluster.start_controllers()
    world = World(site.cluster, site.manager)
    queue = world.queue()
    job = world.job(labels={MAX_TIME: "600"})
    unlimited = world.job("unlimited")
    world.runs(2)
    world.kube.patch(queue, {"metadata": {"annotations": {"pykueue/default-time-limit": "1000h"}}})
    defaulted, longer = world.job("defaulted"), world.job("longer")
    pods, before = uids(world.runs(4)), world.admitted(world.workload_of(job))
    waiting = world.job("waiting")
    assert world.workload_of(waiting)["spec"]["maximumExecutionTimeSeconds"] == 3_600_000
    for each, limit in ((job, "900"), (longer, "4000000")):
        relabel(world, each, {MAX_TIME: limit})
    eventually(lambda: all("UpdatedWorkload" in world.event_reasons(j) for j in (job, longer)))

    site.stop_manager()
    site.shell(manual("lifecycle.md", "Handing time limits to Kueue"))
    after = world.workload_of(job)
    assert after["spec"] == before["spec"] | {"maximumExecutionTimeSeconds": 900}
    assert condition(after, "Admitted") == condition(before, "Admitted")
    assert uids(world.running()) == pods
    others = [world.workload_of(each) for each in (unlimited, defaulted, longer, waiting)]
    limits = [each["spec"].get("maximumExecutionTimeSeconds") for each in others]
    assert limits == [None, None, 4_000_000, None]
    assert [world.has(each, "Admitted") for each in others] == [True, True, True, False]


def test_kueue_can_clear_our_admission_by_leaving_it_out_of_an_apply(world):
    world.queue()
    workload = world.workload_of(world.job())
    world.admitted(workload)
    world.runs(1)
    eventually(lambda: world.has(workload, "PodsReady"))
    account = ref("ServiceAccount", "kueue-controller-manager", NAMESPACE)
    kueue = client(world, world.cluster.token_for(account))
    with down(world.manager):
        body = ref("Workload", workload["metadata"]["name"], world.namespace)
        waiting = {
            "status": "False",
            "reason": "Pending",
            "message": "",
            "lastTransitionTime": now(),
        }
        body["status"] = {"conditions": [waiting | {"type": "QuotaReserved"}]}
        status = kueue.request(
            "PATCH",
            kueue.path(workload, "status"),
            params={"fieldManager": "kueue-admission", "force": "true"},
            headers={"Content-Type": "application/apply-patch+yaml"},
            content=json.dumps(body),
        )["status"]
    assert "admission" not in status
    assert "Admitted" not in {condition["type"] for condition in status["conditions"]}


def test_objects_still_stored_as_v1beta1_are_loaded_through_our_own_conversion(site):
    def store_as(version):
        def choose(crd):
            for each in crd["spec"]["versions"]:
                each["storage"] = each["name"] == version

        for plural in ("clusterqueues", "localqueues", "workloads"):
            site.kube.update(ref("CustomResourceDefinition", f"{plural}.kueue.x-k8s.io"), choose)

    site.shell(manual("install.md", "With Helm"))
    store_as("v1beta1")
    site.start_manager()
    world = World(site.cluster, site.manager)
    world.queue(cpu=1)
    first, second = world.admitted(world.workload("first")), world.workload("second")
    site.stop_manager()
    store_as("v1beta2")
    site.cluster.restart_api()  # its caches too must now be filled through the webhook
    site.start_manager()
    eventually(lambda: world.has(first, "Admitted"))
    world.stays_pending(second)
    world.finish(first)
    eventually(lambda: world.has(second, "Admitted"), 90)
