"""An empty cluster on which the commands of the manual are run as they stand."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml

from e2e.support.basics import uids
from e2e.support.waiting import consistently, eventually
from e2e.support.world import World
from pykueue.sandbox import bundle, tools
from pykueue.sandbox.client import ref
from pykueue.sandbox.manager import COMMAND, ManagerProcess
from pykueue.sandbox.nodes import node

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
NAMESPACE = "kueue-system"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
WEBHOOKS = ref("MutatingWebhookConfiguration", "kueue-mutating-webhook-configuration")
HELM = """#!/bin/sh
case $1 in install|upgrade|template) exec {0} "$@" --post-renderer loopback ;; esac
exec {0} "$@"
"""


def helm_program(version=4):
    return tools.program("helm", f"kubernetes-helm={version}")


def parsed(text):
    return list(filter(None, yaml.load_all(text, yaml.CSafeLoader)))


def render_chart(values=None, chart=ROOT / "config/helm", helm=4, namespace=NAMESPACE):
    command = [helm_program(helm), "template", "x", chart, f"--namespace={namespace}", "-f-"]
    return subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)


def rendered(values=None, **options):
    """The chart's objects, by kind and name."""
    done = render_chart(values, **options)
    assert done.returncode == 0, done.stderr
    return {(doc["kind"], doc["metadata"]["name"]): doc for doc in parsed(done.stdout)}


def configuration_in(objects):
    return yaml.safe_load(*objects["ConfigMap", "kueue-manager-config"]["data"].values())


def open_crd(kind, group):
    """A namespaced kind of version v1 that may contain anything."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    return ref("CustomResourceDefinition", f"{plural}.{group}") | {"spec": spec}


def manual(page, heading):
    """The first shell block under a heading."""
    text = (ROOT / "docs" / page).read_text()
    return re.search(rf"(?s)## {heading}\n.*?```sh\n(.*?)```", text)[1]


class Site:
    """A local process stands in for the Deployment's pod, on its ConfigMap and ServiceAccount."""

    def __init__(self, cluster):
        self.cluster, self.kube, self.folder = cluster, cluster.kube, cluster.folder / "checkout"
        self.manager = ManagerProcess(cluster)
        self.manager.namespace = NAMESPACE
        (self.folder / "bin").mkdir(parents=True)
        (self.folder / "config").symlink_to(ROOT / "config")
        (self.folder / "bin/helm").write_text(HELM.format(helm_program()))
        (self.folder / "bin/helm").chmod(0o755)
        roomy = node("roomy", {}, {"cpu": "100", "memory": "100Gi", "pods": "100"})
        cluster.create_all([*bundle.render(cluster, bundle.SIMULATED_CRDS), roomy])

    def shell(self, commands):
        env = self.cluster.environment() | {
            f"HELM_{use}_HOME": str(self.folder / "helm") for use in ("CACHE", "CONFIG", "DATA")
        }
        env |= {"PATH": f"{self.folder / 'bin'}{os.pathsep}{env['PATH']}", "IMAGE": "pykueue"}
        env |= {"HELM_PLUGINS": str(HERE), "LOOPBACK_PYTHON": sys.executable}
        env |= {"LOOPBACK_PORTS": json.dumps(self.manager.ports)}
        done = subprocess.run(
            ["bash", "-euc", commands], cwd=self.folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{commands}\n{done.stdout[-2000:]}{done.stderr}"
        return done.stdout

    def start_manager(self, command=COMMAND, **config):
        """As installed: it makes its own certificates and takes the Lease."""
        manager = self.manager
        pod = self.kube.get(ref("Deployment", "kueue-controller-manager", NAMESPACE))
        pod = pod["spec"]["template"]["spec"]
        text, *declared = (
            self.kube.get(ref("ConfigMap", volume["configMap"]["name"], NAMESPACE))[
                "data"
            ].popitem()[1]
            for volume in pod["volumes"]
            if "configMap" in volume
        )
        if declared:
            (self.folder / "mounted.yaml").write_text(*declared)
            command = [*command, f"--job-kinds={self.folder / 'mounted.yaml'}"]
        account = ref("ServiceAccount", pod["serviceAccountName"], NAMESPACE)
        manager.kubeconfig = self.cluster.write_kubeconfig("pod", self.cluster.token_for(account))
        manager.command, manager.base_config = command, yaml.safe_load(text)
        manager.config = {"internalCertManagement": None, "leaderElection": None} | config
        manager.start()

    def hook_names(self):
        return {hook["name"] for hook in self.kube.get(WEBHOOKS)["webhooks"]}

    def stop_manager(self):
        assert self.manager.stop(signal.SIGTERM) == 0


class LiveWork:
    """Running, waiting, deactivated and finished work, in a queue that is full."""

    def __init__(self, site):
        site.cluster.start_controllers()
        self.world = world = World(site.cluster, site.manager)
        world.queue(cpu=4)
        finished = world.workload_of(world.job("finished"))
        world.end_pod(world.runs(1)[0])
        eventually(lambda: world.has(finished, "Finished"))
        self.running = world.workload_of(world.job("running"))
        world.statefulset(replicas=2)
        world.pod("alone")
        world.runs(4)
        world.set_active(world.workload_of(world.job("deactivated")), False)
        self._numbers = itertools.count()
        self._queue_one_more()

    def is_undisturbed(self):
        consistently(lambda: self._state() == self.before, 3)
        assert uids(self.world.running()) == self.pods

    def moves_on(self):
        """An eviction frees quota, and what waited gets it."""
        self.world.set_active(self.running, False)
        self.running = self.world.admitted(self.waiting)
        self.world.runs(1, f"job-name={self.running['metadata']['ownerReferences'][0]['name']}")
        self._queue_one_more()

    def _queue_one_more(self):
        self.waiting = self.world.workload_of(self.world.job(f"waiting{next(self._numbers)}"))
        eventually(lambda: self.world.status(self.waiting).get("conditions"))
        self.pods, self.before = uids(self.world.runs(4)), self._state()

    def _state(self):
        return {
            wl["metadata"]["uid"]: (wl["spec"], wl.get("status", {}).get("admission"))
            for wl in self.world.workloads()
        }
