"""The list of commands, which must not import any of them."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from pykueue.cli.main import COMMANDS, main


def test_help_lists_every_command_and_imports_none():
    argv = [sys.executable, "-X", "importtime", "-m", "pykueue", "--help"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert all(summary in done.stdout for summary in COMMANDS.values())
    assert "pykueue.cli.main" in done.stderr
    assert "pykueue.api" not in done.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_loads(name):
    result = CliRunner().invoke(main, [name, "--help"], prog_name="pykueue")
    assert result.output.startswith(f"Usage: pykueue {name} ")


def test_an_unknown_command_is_named():
    result = CliRunner().invoke(main, ["main"])
    assert result.exit_code == 2
    assert "No such command 'main'" in result.output
