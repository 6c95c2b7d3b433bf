"""Choose the controller to run: pykueue, unless the environment names another, such as Kueue."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from pykueue.api.objects import Obj
from pykueue.sandbox.bundle import DEFAULT_MANIFESTS
from pykueue.sandbox.manager import COMMAND


def manager_for(role: str) -> tuple[Sequence[str], Path]:
    """Return the command in <role>_COMMAND, and the folder or file in <role>_MANIFESTS."""
    command = shlex.split(os.environ.get(f"{role}_COMMAND", "")) or COMMAND
    return command, Path(os.environ.get(f"{role}_MANIFESTS") or DEFAULT_MANIFESTS)


def base_config_for(command: Sequence[str]) -> Obj:
    """Return the fields that a command needs. Outside a pod, Kueue cannot find its namespace."""
    if command == COMMAND:
        return {}
    return {"leaderElection": {"leaderElect": True, "resourceNamespace": "kueue-system"}}
