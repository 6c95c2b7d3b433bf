"""The Dockerfile's install steps, run in a clean folder, since there may be no container engine."""

import os
import shutil
import subprocess
import sys

import pytest

from e2e.install.site import ROOT

DOCKERFILE = (ROOT / "Dockerfile").read_text()
_, BUILD, FINAL = (stage.splitlines()[1:] for stage in DOCKERFILE.split("\nFROM "))


def steps(stage):
    return [tuple(line.split(" ", 1)) for line in stage if line and not line.startswith("#")]


def build(folder):
    """The folder that the image would take over."""
    work, target = folder / "build", folder / "opt"
    work.mkdir()
    subprocess.run([sys.executable, "-m", "venv", folder / "base"], check=True)
    env = os.environ | {"PATH": f"{folder / 'base/bin'}:{os.defpath}", "UV_PYTHON": sys.executable}
    env.pop("VIRTUAL_ENV", None)
    allowed = (ROOT / ".dockerignore").read_text().split()
    for instruction, arguments in steps(BUILD):
        if instruction == "ENV":
            env |= (
                each.split("=") for each in arguments.replace("/opt/pykueue", str(target)).split()
            )
        elif instruction == "COPY":
            for source in arguments.split()[:-1]:
                assert f"!{source}" in allowed
                copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                copy(ROOT / source, work / source)
        elif instruction == "RUN":
            subprocess.run(arguments, shell=True, check=True, cwd=work, env=env)
    shutil.rmtree(work)
    return target


@pytest.mark.timeout(600)
def test_the_image_holds_a_manager_that_runs_and_nothing_of_the_sandbox(site, tmp_path):
    target = build(tmp_path)
    installed = {path.name.split("-")[0] for path in target.glob("lib/*/site-packages/*.dist-info")}
    assert {"pykueue", "kopf"} <= installed
    assert not installed & {"httpx", "py_rattler", "pytest"}
    files = set(target.rglob("*"))
    site.shell("helm install pykueue config/helm --namespace kueue-system --create-namespace")
    site.start_manager([str(target / "bin/pykueue"), "manager"])
    site.stop_manager()
    assert set(target.rglob("*")) == files  # so the filesystem can be read-only


def test_the_image_runs_as_a_user_that_kubernetes_can_tell_is_not_root():
    assert int(dict(steps(FINAL))["USER"].partition(":")[0]) > 0
