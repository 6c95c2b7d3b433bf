"""The installed command, run as someone with the rights of one role."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from e2e.support.operations import account, client
from e2e.support.waiting import eventually

PROGRAM = Path(sys.executable).with_name("pykueue")


class Person:
    """Someone who runs the command, with a kubeconfig that names the scenario's namespace."""

    def __init__(self, world, name, role, everywhere=False):
        self._world, self.name = world, name
        token = account(world, name, role, everywhere)
        self.kube = client(world, token)
        self.kubeconfig = world.cluster.write_kubeconfig(world.name(name), token)
        config = json.loads(self.kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = world.namespace
        self.kubeconfig.write_text(json.dumps(config))

    def command(self, *words):
        return [PROGRAM, *words, f"--kubeconfig={self.kubeconfig}"]

    def run(self, *words):
        return subprocess.run(self.command(*words), capture_output=True, text=True, timeout=90)

    def sees(self, words, code, *phrases):
        """Wait until the command exits with this code and prints all the phrases."""

        def check():
            done = self.run(*words.split())
            text = done.stdout + done.stderr
            assert done.returncode == code and all(each in text for each in phrases), done
            return text

        return eventually(check, 45)


@pytest.fixture
def person(world):
    return lambda *args, **options: Person(world, *args, **options)


@pytest.fixture
def user(person):
    return person("user", "kueue-batch-user-role")


@pytest.fixture
def admin(person):
    return person("admin", "kueue-batch-admin-role", everywhere=True)


@pytest.fixture
def planner(person):
    return person("planner", "kueue-planner-role", everywhere=True)
