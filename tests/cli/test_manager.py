"""`pykueue manager`, run as a process since it takes over logging, signals and the collector."""

import json
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from pykueue.cli.job_kinds import job_kinds
from tests.manager.fake_api import kubeconfig

HEAD = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"


def last_words(*flags):
    command = [sys.executable, "-m", "pykueue", "manager", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    return json.loads(done.stderr.splitlines()[-1])["error"]


def test_a_wrong_declaration_stops_the_start_and_names_the_field(tmp_path):
    (tmp_path / "kinds").write_text("apiVersion: pykueue/v1\nkind: JobKind\nsuspend: paused")
    assert "suspend" in last_words(f"--job-kinds={tmp_path / 'kinds'}", "--zap-log-level=2")


def test_a_port_that_is_taken_is_named_with_its_setting(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        (tmp_path / "config").write_text(f"{HEAD}health: {{healthProbeBindAddress: '{address}'}}")
        (tmp_path / "kube").write_text(kubeconfig(f"http://{address}", token="t"))
        error = last_words(f"--config={tmp_path / 'config'}", f"--kubeconfig={tmp_path / 'kube'}")
    assert address in error
    assert "health.healthProbeBindAddress" in error


@pytest.mark.parametrize("flag", ["--as=bob\n", "--as-group=bob\n", "--as-uid=bob\n"])
def test_the_flags_of_impersonation_reach_the_credentials(tmp_path, flag):
    (tmp_path / "kube").write_text(kubeconfig("http://127.0.0.1:1", **{"as": "ann"}))
    assert "Cannot impersonate 'bob" in last_words(f"--kubeconfig={tmp_path / 'kube'}", flag)


def test_a_file_without_declarations_prints_no_manifests(tmp_path):
    (tmp_path / "kinds").write_text("# nothing yet\n")
    result = CliRunner().invoke(job_kinds, [str(tmp_path / "kinds")])
    assert result.exit_code == 1
    assert not result.stdout
