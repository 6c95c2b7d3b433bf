"""The sample declaration, through the chart and through the command for kustomize."""

import json
import re
import subprocess
import sys

import yaml

from e2e.install.loopback.rewire import rewired
from e2e.install.site import NAMESPACE, ROOT, WEBHOOKS, helm_program, manual, open_crd, parsed
from e2e.support.waiting import eventually
from e2e.support.world import QUEUE, World, template

SAMPLE = ROOT / "config/samples/job-kind.yaml"
VALUES = json.dumps({"jobKinds": parsed(SAMPLE.read_text())})
INSTALL = manual("install.md", "With Helm").strip()
CRD = open_crd("Sweep", "example.com")


def printed():
    command = [sys.executable, "-m", "pykueue", "job-kinds", SAMPLE]
    return parsed(subprocess.check_output(command, text=True))


def for_sweeps(docs):
    """Each RBAC rule about them, and each webhook with only its rules about them."""
    found = []
    for doc in docs:
        found += [rule for rule in doc.get("rules", []) if "sweeps" in str(rule)]
        for hook in doc.get("webhooks", []):
            if rules := [rule for rule in hook["rules"] if "sweeps" in str(rule)]:
                name, conditions = hook["name"].removeprefix("declared."), hook["matchConditions"]
                found.append(
                    hook | {"name": name, "rules": rules, "matchConditions": conditions[:2]}
                )
    return sorted(json.dumps(each, sort_keys=True) for each in found)


def a_sweep_is_queued_and_started(site):
    world = World(site.cluster, site.manager)
    world.queue(cpu=1)

    def sweep(name):
        labels = {QUEUE: "main"}
        return world.build(
            "Sweep", name, labels, api="example.com/v1", driver=template(), trials=[]
        )

    eventually(lambda: site.kube.create(sweep("trial"), dryRun="All")["spec"].get("paused"))
    first = world.create(sweep("first"))
    eventually(lambda: not site.kube.get(first)["spec"].get("paused"))
    second = world.create(sweep("second"))
    world.stays_pending(world.workload_of(second))
    assert site.kube.get(second)["spec"]["paused"]
    eventually(lambda: "sweeps" in str(site.kube.get(WEBHOOKS)["webhooks"][-1]["rules"]))


def test_the_chart_and_the_command_give_the_same_rules():
    command = [helm_program(), "template", "x", ROOT / "config/helm", "-n", NAMESPACE, "-f-"]
    chart = parsed(subprocess.check_output(command, input=VALUES, text=True))
    assert len(for_sweeps(chart)) == 9
    assert for_sweeps(printed()) == for_sweeps(chart)


def test_a_kind_in_the_charts_values_is_managed(site):
    site.cluster.create_all([CRD])
    (site.folder / "values.yaml").write_text(VALUES)
    site.shell(f"{INSTALL} --values values.yaml")
    site.start_manager()
    a_sweep_is_queued_and_started(site)


def test_lacking_rights_are_named_and_what_the_command_prints_gives_them(site):
    site.cluster.create_all([CRD])
    site.shell(INSTALL)
    site.start_manager([*site.manager.command, f"--job-kinds={SAMPLE}"])
    complaint = eventually(lambda: re.search(".*Rights are lacking.*", site.manager.process.tail()))
    assert "update sweeps.example.com/finalizers" in json.loads(complaint[0])["rights"]
    other = World(site.cluster, site.manager)
    other.queue()
    other.admitted(other.workload("meanwhile"))

    additions = yaml.dump_all(rewired(printed(), site.manager.ports))
    apply = manual("install.md", "Job kinds that you declare").partition("| kubectl")[2].split()
    site.cluster.kubectl(*apply, stdin=additions)
    a_sweep_is_queued_and_started(site)
