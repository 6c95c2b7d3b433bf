"""`pykueue sandbox`."""

import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import NoReturn

import click

from pykueue.cli.output import CommandError

try:
    from pykueue.sandbox import bundle, devices, nodes
    from pykueue.sandbox.client import DRA
    from pykueue.sandbox.errors import SandboxError
    from pykueue.sandbox.manager import ManagerProcess
    from pykueue.sandbox.session import read_config, running_sandbox
except ModuleNotFoundError as error:
    raise click.ClickException(
        f"The sandbox needs {error.name}. Install pykueue with its extra: pykueue[sandbox]."
    ) from None

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_OWN_PROGRAMS = ("kubectl", "pykueue")  # which the sandbox puts on the PATH of a COMMAND


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A Kueue Configuration for the manager. Its addresses and certificates are replaced.",
)
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def sandbox(config: Path | None, command: Sequence[str]) -> None:
    """Run a local Kubernetes control plane with pykueue on it, until Ctrl-C.

    Nodes and pods are simulated, so it needs no Docker and no root, and it leaves nothing behind.
    With a COMMAND, run that with KUBECONFIG set and kubectl on the PATH, and end when it does.
    """
    if command and command[0] not in _OWN_PROGRAMS and not shutil.which(command[0]):
        raise click.UsageError(f"{command[0]!r} is not a program that can be run.")
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    try:
        with running_sandbox(read_config(config) if config else {}, _say) as manager:
            _say(_description(manager))
            if command:
                _run(manager, command)
            _serve(manager)
    except (SandboxError, OSError) as error:
        raise CommandError(*str(error).split("\n")) from None


def _stop(number: int, _: FrameType | None) -> NoReturn:
    """Turn a signal into an exit, so that the sandbox is cleaned up."""
    raise SystemExit(128 + number)


def _say(text: str) -> None:
    """Print to standard error. Standard output is kept for the `export` lines and the COMMAND."""
    click.echo(text, err=True)


def _description(manager: ManagerProcess) -> str:
    version = ".".join(map(str, manager.cluster.version()))
    racks = nodes.BLOCKS * nodes.RACKS_IN_BLOCK
    classes = f"The simulated DeviceClasses {devices.GPUS} and {devices.PARTITIONS}"
    if not manager.cluster.kube.serves(DRA):
        classes = "None. Dynamic resource allocation needs Kubernetes 1.34"
    return f"""
Real:       Kubernetes {version} (etcd, API server, controller manager, scheduler) and pykueue.
Simulated:  The nodes, their kubelets, the cluster autoscaler, and the operators of TrainJob,
            JobSet, PyTorchJob and LeaderWorkerSet. Pods are scheduled and report Running, but no
            container runs.
Nodes:      {racks * nodes.NODES_IN_RACK} with {nodes.GPUS_IN_NODE} GPUs each, \
in {racks} racks and {nodes.BLOCKS} blocks, and {nodes.CPU_NODES} without GPUs.
Devices:    {classes}.
Samples:    {bundle.SAMPLES}
Logs:       {manager.cluster.workspace.logs}
"""


def _run(manager: ManagerProcess, command: Sequence[str]) -> NoReturn:
    """Run the COMMAND against the sandbox, and exit with the COMMAND's code."""
    code = subprocess.call(command, env=manager.cluster.environment())
    manager.require_running()
    raise SystemExit(code if code >= 0 else 128 - code)


def _serve(manager: ManagerProcess) -> NoReturn:
    """Print how to reach the sandbox, and wait for a signal or for the manager to fail."""
    cluster = manager.cluster
    _say("Ready. Ctrl-C removes it all. In another terminal:\n")
    if not shutil.which("kubectl"):
        click.echo(f'export PATH={shlex.quote(str(cluster.programs["kubectl"].parent))}:"$PATH"')
    click.echo(f"export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}")
    try:
        while True:
            manager.require_running()
            time.sleep(1)
    except SystemExit:
        raise SystemExit(0) from None  # a signal is the ordinary way to end
