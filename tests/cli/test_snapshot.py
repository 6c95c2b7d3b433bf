"""Where a snapshot goes, and who can read it there."""

import json
import os
import pty
import stat
import subprocess
import sys

import pytest
from click.testing import CliRunner

from pykueue.api import json_text
from pykueue.cli.main import main
from pykueue.cli.output import print_data
from pykueue.planning.cluster_files import ClusterFiles
from tests import builders as b

# The command as a process of its own, on a cluster that holds nothing.
PROGRAM = """
from pykueue.cli import main, offline
offline.capture = lambda *_: offline.ClusterFiles()
main.main()
"""


def process(*words, **streams):
    streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE} | streams
    return subprocess.run([sys.executable, "-c", PROGRAM, "snapshot", *words], umask=0, **streams)


@pytest.fixture
def snapshot(monkeypatch):
    def run(*words, meanwhile=lambda: None):
        monkeypatch.setattr("pykueue.cli.offline.capture", lambda *_: meanwhile() or ClusterFiles())
        return CliRunner().invoke(
            main, ["snapshot", *map(str, words)], "y\n", catch_exceptions=False
        )

    return run


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old.json"
    path.write_text("old")
    path.chmod(0o666)
    return path


def is_private_snapshot(path):
    mode = stat.S_IMODE(path.stat().st_mode)
    return mode == 0o600 and json.loads(path.read_bytes())["kind"] == "Snapshot"


def test_a_new_file_is_its_owners_whatever_the_umask(tmp_path):
    assert process(tmp_path / "new.json").returncode == 0
    [path] = tmp_path.iterdir()
    assert is_private_snapshot(path)


def test_without_a_terminal_a_file_is_not_replaced(snapshot, old):
    done = snapshot(old, meanwhile=lambda: pytest.fail("the cluster was read first"))
    assert (done.exit_code, "--force" in done.stderr, old.read_text()) == (1, True, "old")


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"n\n", 1), (b"\n", 1)])
def test_on_a_terminal_it_asks(old, answer, code):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    assert process(old, stdin=terminal, stderr=terminal).returncode == code
    os.close(keyboard)
    os.close(terminal)
    assert old.read_text() == "old" if code else is_private_snapshot(old)


def test_whoever_had_the_replaced_file_open_gets_nothing(snapshot, old):
    with old.open() as reader:
        assert snapshot(old, "--force").exit_code == 0
        assert reader.read() == "old" and is_private_snapshot(old)


def test_a_file_that_appears_meanwhile_stays(snapshot, tmp_path):
    path = tmp_path / "new.json"
    done = snapshot(path, meanwhile=lambda: path.write_text("other") and None)
    assert (done.exit_code, path.read_text(), list(tmp_path.iterdir())) == (1, "other", [path])


def test_a_full_disk_leaves_the_old_file_and_no_other(snapshot, old, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert "No space left" in snapshot(old, "--force").stderr
    assert (old.read_text(), list(old.parent.iterdir())) == ("old", [old])


@pytest.mark.parametrize("name", ["old.json", "absent.json"])
def test_a_link_is_followed_only_with_consent(snapshot, old, name):
    link, target = old.with_name("link"), old.with_name(name)
    link.symlink_to(name)
    assert f"is a link to {target}" in snapshot(link).stderr
    assert old.read_text() == "old" and sorted(old.parent.iterdir()) == [link, old]
    assert snapshot(link, "--force").exit_code == 0
    assert link.is_symlink() and is_private_snapshot(target)


def test_a_named_pipe_is_written_to(snapshot, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert snapshot(pipe).exit_code == 0
        assert json.load(reader)["kind"] == "Snapshot" and pipe.is_fifo()


@pytest.mark.parametrize("words", [[], ["/dev/stdout"]])
def test_standard_output(old, words):
    assert json.loads(process(*words, stdout=subprocess.PIPE).stdout)["kind"] == "Snapshot"
    with old.open("w") as redirection:
        assert process(*words, stdout=redirection).returncode == 0
    assert is_private_snapshot(old)


def test_a_log_that_it_is_appended_to_keeps_its_mode(old):
    with old.open("a") as log:
        assert b"others may read" in process(stdout=log).stderr
    assert stat.S_IMODE(old.stat().st_mode) == 0o666


def deep_objects():
    """As JSON, with 10,000 levels wherever an API server stores them."""
    deep = {"managedFields": [{"fieldsV1": "DEEP"}], "uid": "1"}
    last_applied = {"kubectl.kubernetes.io/last-applied-configuration": '{"spec":' + "[" * 5000}
    job = b.pytorchjob("deep", annotations=last_applied, other="DEEP") | {"status": {"a": "DEEP"}}
    job["metadata"] |= deep
    workload = b.workload("deep", queue="elsewhere")
    workload["metadata"] |= deep | {"uid": "2"}
    workload["spec"]["podSets"][0]["template"]["spec"]["affinity"] = {"other": "DEEP"}
    objects = [b.flavor(), b.cluster_queue(), b.local_queue(), job, workload, b.job("plain")]
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return text.replace('"DEEP"', '{"a":' * 9990 + "1" + "}" * 9990).encode()


@pytest.mark.parametrize("form", ["dump", "snapshot"])
def test_a_deep_object_breaks_no_command(tmp_path, monkeypatch, form):
    def run(*words, given=None):
        return CliRunner().invoke(main, words, given, catch_exceptions=False)

    path = tmp_path / "cluster.json"
    if form == "dump":
        path.write_bytes(deep_objects())
    else:
        listed = json_text.decode(deep_objects())["items"]
        monkeypatch.setattr(
            "pykueue.cli.connection.Connection.list",
            lambda _, path, params=None: [o for o in listed if f"/{o['kind'].lower()}s" in path],
        )
        assert run("snapshot", str(path)).exit_code == 0
    assert run("why", "job/plain", "pytorchjob/deep", f"--from={path}").exit_code == 0
    assert json.loads(run("top", "-ojson", f"--from={path}").stdout)["items"][0]["admitted"] == 2
    planned = run("plan", "-f-", f"--from={path}", given=json.dumps(b.job("new")))
    assert planned.stdout.startswith("Would start (1):\n  job/new")
    assert run("plan", f"-f{path}", f"--from={path}").exit_code == 0


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_a_deep_object_is_printed_whole(output, capsys):
    print_data(json_text.decode(deep := b"[" * 10_000 + b"]" * 10_000), output)
    assert capsys.readouterr().out == deep.decode() + "\n"
