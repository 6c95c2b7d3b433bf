"""Finds the programs that the sandbox and its tests run, or installs them from conda-forge."""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from pykueue.sandbox.errors import SandboxError

DEFAULT_KUBERNETES = "1.34.3"
VERSION_VARIABLE = "PYKUEUE_KUBERNETES_VERSION"
CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


def control_plane() -> dict[str, Path]:
    """Return the path of each program of the control plane.

    The user's own programs are used if no version is asked for and all of them are found. Otherwise
    all come from conda-forge, since a mixture could break the version skew rules.
    """
    version = os.environ.get(VERSION_VARIABLE)
    if not version:
        assets = os.environ.get("KUBEBUILDER_ASSETS")
        search = os.pathsep.join(filter(None, [assets, os.environ.get("PATH")]))
        found = {name: shutil.which(name, path=search) for name in CONTROL_PLANE}
        if all(found.values()):
            return {name: Path(path).absolute() for name, path in found.items() if path}
        if assets:
            missing = ", ".join(name for name, path in found.items() if not path)
            _say(f"KUBEBUILDER_ASSETS and the PATH lack {missing}; using conda-forge's programs.")
        version = DEFAULT_KUBERNETES
    version = version.removeprefix("v")
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", version):
        raise SandboxError(
            f"{VERSION_VARIABLE} is {version!r}. Give a version like 1.33 or 1.33.4."
        )
    packages = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd>=3.4.16"]
    folder = install(f"kubernetes-{version}", packages)
    return {name: folder / name for name in CONTROL_PLANE}


def program(name: str, package: str | None = None) -> Path:
    """Install a conda-forge package if need be, and return the path of one of its programs.

    An example is `program("helm", "kubernetes-helm=3")`.
    """
    package = package or name
    return install(re.sub(r"[^\w.]+", "-", package), [package]) / name


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "pykueue"


def install(name: str, packages: Sequence[str]) -> Path:
    """Return the `bin` folder of a cached environment with these packages.

    A file lock makes sure that it is installed once, however many processes ask at the same time.
    """
    prefix = cache_folder() / name
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted attempt left
                _say(f"Installing {', '.join(packages)} from conda-forge into {prefix} (once).")
                asyncio.run(_download(packages, prefix))
                complete.touch()
    return prefix / "bin"


async def _download(packages: Sequence[str], prefix: Path) -> None:
    import rattler

    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=prefix.parent / "repodata", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages")
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(
            f"Could not install {', '.join(packages)} from conda-forge: {str(error).strip()}\n"
            "Check the network and the versions. The control plane can also come from the PATH or "
            f"from KUBEBUILDER_ASSETS; it needs {', '.join(CONTROL_PLANE)}."
        ) from error


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
