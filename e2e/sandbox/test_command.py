"""`pykueue sandbox` as a user runs it. However it ends, no process and no file stays."""

import json
import os
import shlex
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

from e2e.support.waiting import eventually
from pykueue.sandbox import tools
from pykueue.sandbox.bundle import ROOT, SAMPLES
from pykueue.sandbox.manager import CONFIGURATION_VERSION
from pykueue.sandbox.process import python_module


def heed_signals():
    """As in a terminal, even if the tests run in the background or under nohup."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Run:
    def __init__(self, folder, *args, **env):
        self.scratch = folder / "scratch"
        self.scratch.mkdir()
        self.process = subprocess.Popen(
            [*python_module("pykueue"), "sandbox", *args],
            cwd=folder,
            env=os.environ | {"TMPDIR": str(self.scratch)} | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=heed_signals,
        )

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def kubeconfig(self):
        """Wait for the line that says it is ready."""
        for line in self.process.stdout:
            if line.startswith("export KUBECONFIG="):
                return Path(shlex.split(line)[1].partition("=")[2])
        raise AssertionError(self.process.stderr.read())

    def ends(self, code, children=()):
        out, err = self.process.communicate(timeout=240)
        assert self.process.returncode == code, out + err
        assert "Traceback" not in err
        eventually(lambda: not any(map(alive, children)) and not any(self.scratch.iterdir()))
        return out, err


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def sandbox(tmp_path):
    runs = []

    def start(*args, **env):
        runs.append(Run(tmp_path, *args, **env))
        return runs[-1]

    yield start
    for run in runs:
        run.process.kill()


@pytest.mark.smoke
def test_the_demo_tells_its_stories(sandbox):
    out, err = sandbox(str(SAMPLES / "demo.sh")).ends(0)
    assert "Real:" in err and "Simulated:" in err
    assert "Replayed 2,000 jobs" in out
    assert "SchedulingGated" in out and "That is the tour" in out


def test_it_listens_only_on_loopback_whatever_the_configuration_says(sandbox, tmp_path):
    config = {"apiVersion": CONFIGURATION_VERSION, "kind": "Configuration"}
    config |= {"health": {"healthProbeBindAddress": ":8081"}, "metrics": {"bindAddress": ":8443"}}
    config |= {"leaderElection": {"leaderElect": True}, "manageJobsWithoutQueueName": True}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    run = sandbox("--config", "config.yaml")
    kubectl = [tools.control_plane()["kubectl"], f"--kubeconfig={run.kubeconfig()}"]
    kubectl += [f"--cache-dir={tmp_path}", "create", "job", "unlabelled", "--image=sleep:1"]
    done = subprocess.run([*kubectl, "-o=jsonpath={.spec.suspend}"], capture_output=True, text=True)
    warning = "Warning: job/unlabelled can never start as things stand: it names no queue.\n"
    assert (done.stdout, done.stderr) == ("true", warning)
    children = run.children()
    sockets = [c for child in children for c in child.net_connections("tcp")]
    assert {c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    run.process.send_signal(signal.SIGINT)
    run.ends(0, children)


def test_a_snapshot_has_the_configuration_that_the_manager_runs_with(sandbox, tmp_path):
    config = {"apiVersion": CONFIGURATION_VERSION, "kind": "Configuration"}
    (tmp_path / "config.yaml").write_text(json.dumps(config | {"manageJobsWithoutQueueName": True}))
    out, _ = sandbox("--config", "config.yaml", "pykueue", "snapshot").ends(0)
    [saved] = (each for each in json.loads(out)["items"] if each["kind"] == "Configuration")
    assert saved["manageJobsWithoutQueueName"] is True


@pytest.mark.parametrize(
    ("name", "code"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129), ("SIGKILL", -9)]
)
def test_a_signal_while_it_starts_leaves_nothing(sandbox, name, code):
    run = sandbox()
    eventually(lambda: any(child.name() == "kube-apiserver" for child in run.children()), 240)
    children = run.children()
    run.process.send_signal(signal.Signals[name])
    run.ends(code, children)


def test_a_part_that_dies_is_named_and_takes_the_rest_along(sandbox):
    run = sandbox()
    run.kubeconfig()
    children = run.children()
    next(child for child in children if child.name() == "kube-scheduler").kill()
    assert "kube-scheduler exited with -9" in run.ends(1, children)[1]


def test_a_wheel_carries_all_that_it_needs_and_a_command_sets_the_exit_code(sandbox, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    script = "kubectl get nodes -l cloud.provider.com/topology-rack=r3 -o name; exit 7"
    out, err = sandbox("sh", "-c", script, PYTHONPATH=str(site)).ends(7)
    assert out.split() == [f"node/gpu-b2-r3-n{position}" for position in (1, 2, 3, 4)]
    assert str(site / "pykueue/sandbox/files/config/samples") in err
