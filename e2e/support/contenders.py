"""Which controller runs: pykueue, unless the environment names another, such as Kueue."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from pykueue.sandbox.bundle import DEFAULT_MANIFESTS
from pykueue.sandbox.manager import COMMAND


def contender(role: str) -> tuple[Sequence[str], Path]:
    """The command in <role>_COMMAND, and the kustomize folder or YAML file in <role>_MANIFESTS."""
    command = shlex.split(os.environ.get(f"{role}_COMMAND", "")) or COMMAND
    return command, Path(os.environ.get(f"{role}_MANIFESTS") or DEFAULT_MANIFESTS)
