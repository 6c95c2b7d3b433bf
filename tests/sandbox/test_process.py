import errno
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from pykueue.sandbox.errors import SandboxError
from pykueue.sandbox.process import LOOPBACK, Workspace, free_port
from pykueue.sandbox.waiting import wait_until

OWNER = """
import sys
from pykueue.sandbox.process import Workspace
workspace = Workspace()
print(workspace.run("server", ["sleep", "300"]).pid, workspace.folder, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(logs=tmp_path)
    yield workspace
    workspace.close()


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_closing_ends_even_a_frozen_process_and_removes_the_folder():
    workspace = Workspace()
    server = workspace.run("server", ["sleep", "300"])
    server.send(signal.SIGSTOP)
    workspace.close()
    assert has_ended(server.pid)
    assert not workspace.folder.exists()


def test_nothing_outlives_an_owner_that_is_killed():
    argv = [sys.executable, "-c", OWNER]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        pid, folder = owner.stdout.readline().strip().split(" ", 1)
        assert not has_ended(int(pid)) and Path(folder).exists()
        owner.kill()
    wait_until(lambda: has_ended(int(pid)) and not Path(folder).exists(), "the cleanup")


def test_an_exit_is_reported_with_the_end_of_the_log(workspace):
    server = workspace.run("etcd", ["sh", "-c", "echo disk full >&2; exit 3"])
    wait_until(lambda: not server.running, "the exit")
    with pytest.raises(SandboxError, match=r"etcd exited with 3. Its log ends:\ndisk full"):
        server.require_running()


def test_a_wait_that_fails_shows_the_log(workspace):
    server = workspace.run("etcd", ["sh", "-c", "echo no leader; exec sleep 300"])
    wait_until(server.tail, "its first line")
    with pytest.raises(SandboxError, match=r"waiting for a leader .* ends:\nno leader"):
        wait_until(lambda: False, "a leader", server, timeout=0)


def test_proxies_and_an_enclosing_cluster_are_not_passed_on(workspace, monkeypatch):
    for variable in ("https_proxy", "KUBERNETES_SERVICE_HOST", "ETCD_DATA_DIR"):
        monkeypatch.setenv(variable, "hidden")
    monkeypatch.setenv("INHERITED", "shown")
    script = "echo $https_proxy $KUBERNETES_SERVICE_HOST $ETCD_DATA_DIR $INHERITED $OWN"
    server = workspace.run("env", ["sh", "-c", script], {"OWN": "added"})
    wait_until(lambda: not server.running, "the exit")
    assert server.tail() == "shown added\n"


def test_a_port_can_be_served_but_not_reserved_again():
    address = LOOPBACK, free_port()
    socket.create_server(address).close()
    with socket.socket(type=socket.SOCK_DGRAM) as rival, pytest.raises(OSError) as caught:
        rival.bind(address)
    assert caught.value.errno == errno.EADDRINUSE
