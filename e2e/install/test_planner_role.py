"""The planner's role alone reads the installed Configuration and the declared kinds."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml

from e2e.install.loopback.rewire import rewired
from e2e.install.site import ROOT, parsed
from e2e.install.test_job_kinds import CRD, INSTALL, SAMPLE, VALUES, printed
from e2e.support.operations import account
from e2e.support.plans import saved
from e2e.support.waiting import eventually
from e2e.support.world import QUEUE, World, template


def with_helm(site):
    (site.folder / "values.yaml").write_text(VALUES)
    site.shell(f"{INSTALL} --values values.yaml")


def with_kustomize(site):
    """Kustomize gives each ConfigMap a name with a hash, which the role must follow."""
    folder = site.folder / "own"
    for part in ("config", "crds"):
        shutil.copytree(ROOT / part, folder / part)
    shutil.copy(SAMPLE, folder / "job-kinds.yaml")
    generated = {
        "name": "kueue-job-kinds",
        "namespace": "kueue-system",
        "files": ["job-kinds.yaml"],
    }
    kustomization = {
        "resources": ["config/default"],
        "components": ["config/components/job-kinds"],
        "configMapGenerator": [generated],
    }
    (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
    for manager, objects in (
        ("kustomize", parsed(site.shell("kubectl kustomize own"))),
        ("job-kinds", printed()),
    ):
        text = yaml.dump_all(rewired(objects, site.manager.ports))
        site.cluster.kubectl(
            "apply", "--server-side", f"--field-manager={manager}", "-f-", stdin=text
        )


@pytest.mark.parametrize("install", [with_helm, with_kustomize])
def test_plan_and_snapshot_need_no_other_role(site, install, tmp_path):
    site.cluster.create_all([CRD])
    install(site)
    site.start_manager()
    site.cluster.start_controllers()
    world = World(site.cluster, site.manager)
    world.queue(cpu=1)
    token = account(world, "planner", "kueue-planner-role", everywhere=True)
    kubeconfig = site.cluster.write_kubeconfig("planner", token)

    def run(*words):
        command = [sys.executable, "-m", "pykueue", *words, f"--kubeconfig={kubeconfig}"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    kinds = {each["kind"] for each in eventually(lambda: run("snapshot"))["items"]}
    assert {"Configuration", "JobKind", "Node", "ClusterQueue"} <= kinds
    sweep = world.build(
        "Sweep", "new", {QUEUE: "main"}, api="example.com/v1", driver=template(), trials=[]
    )
    found = run("plan", "-f", saved(tmp_path / "sweep.json", sweep), "-o", "json")
    assert [each["object"] for each in found["starts"]] == ["sweep/new"]
