"""etcd is restored from a backup under a manager that keeps running."""

import base64
import shutil
import signal

import httpx
import pytest

from e2e.support.operations import reserving
from e2e.support.waiting import consistently, eventually
from pykueue.sandbox.client import answers
from pykueue.sandbox.simulated.lws_webhook import POD_WEBHOOK

KEY = base64.b64encode(b"/bump").decode()
unelected = pytest.mark.config(leaderElection={"leaderElect": False})


def etcd_flag(world, flag):
    argv = world.cluster.processes["etcd"].argv
    return next(arg.split("=", 1)[1] for arg in argv if arg.startswith(f"--{flag}="))


def etcd(world, call, **body):
    """The revision afterwards, or 0 if it fails."""
    url = f"{etcd_flag(world, 'listen-client-urls')}/v3/kv/{call}"
    try:
        answer = httpx.post(url, json=body, trust_env=False)
    except httpx.TransportError:
        return 0
    return int(answer.json()["header"]["revision"]) if answer.is_success else 0


def back_up(world, folder):
    process = world.cluster.processes["etcd"]
    process.send(signal.SIGSTOP)
    shutil.copytree(etcd_flag(world, "data-dir"), folder)
    process.send(signal.SIGCONT)


def restore(world, folder, bump):
    """etcd's manual advises to bump the revision past the old one and compact. Not all do."""
    processes, reached = world.cluster.processes, etcd(world, "range", key=KEY)
    for process in reversed(processes.values()):
        process.stop()
    shutil.rmtree(etcd_flag(world, "data-dir"))
    shutil.copytree(folder, etcd_flag(world, "data-dir"))
    processes["etcd"].start()
    revision = eventually(lambda: etcd(world, "put", key=KEY), 60)
    while bump and revision < reached + 20:
        revision = etcd(world, "put", key=KEY)
    assert not bump or etcd(world, "compaction", revision=revision)
    processes["kube-apiserver"].start()
    eventually(lambda: answers(world.kube.http, "/readyz"), 120)
    world.kube.delete(POD_WEBHOOK)  # the simulators make it when they start
    for name in processes.keys() - {"etcd", "kube-apiserver"}:
        processes[name].start()


@pytest.mark.parametrize(
    "bump",
    [
        pytest.param(True, id="bumped"),
        pytest.param(False, id="not bumped", marks=pytest.mark.beyond),
        pytest.param(True, id="bumped, with no Lease", marks=unelected),
        pytest.param(False, id="not bumped, with no Lease", marks=[unelected, pytest.mark.beyond]),
    ],
)
def test_quota_is_respected_and_the_queue_moves_after_etcd_is_restored(world, tmp_path, bump):
    for name in ("deleted", "finished", "control"):
        world.queue(name, cpu=1)
    back = world.admitted(world.workload("back", "deleted"))
    first = world.admitted(world.workload("first", "finished"))
    second = world.workload("second", "finished")
    back_up(world, tmp_path / "backup")
    for _ in range(300):
        etcd(world, "put", key=KEY)  # so that the restored revision does not catch up by itself
    world.kube.delete(back)
    world.finish(first)
    world.admitted(second)

    restore(world, tmp_path / "backup", bump)
    control = eventually(lambda: world.workload("control", "control"), 60)
    eventually(lambda: world.has(control, "Admitted"), 90)
    assert reserving(world) == {"back", "first", "control"}
    world.workload("newcomer", "deleted")
    world.finish(first)
    eventually(lambda: reserving(world) == {"back", "second", "control"})
    consistently(lambda: reserving(world) == {"back", "second", "control"}, 3)
