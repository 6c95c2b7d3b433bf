"""pyproject.toml states the version. `make generate` copies it, and nothing else repeats it."""

import os
import re
import subprocess
import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]


def test_the_chart_has_the_version():
    chart = yaml.safe_load((ROOT / "config/helm/Chart.yaml").read_text("utf-8"))
    assert (chart["version"], chart["appVersion"]) == (VERSION, VERSION), "run `make generate`"


def test_the_kustomize_image_has_the_version():
    manifests = (ROOT / "config/default/manager.yaml").read_text("utf-8")
    assert re.findall(r'image: "(.*)"', manifests) == [f"pykueue:{VERSION}"], "run `make generate`"


def test_the_manual_builds_an_image_with_the_version():
    page = (ROOT / "docs/install.md").read_text("utf-8")
    commands = re.search(r"(?s)## Build the image\n.*?```sh\n(.*?)```", page)[1]
    script = f'docker() {{ echo "$@"; }}\n{commands}'
    printed = subprocess.check_output(
        ["bash", "-euc", script], cwd=ROOT, env={"PATH": os.environ["PATH"]}, text=True
    )
    image = f"registry.example.com/pykueue:{VERSION}"
    assert printed.splitlines() == [f"build --tag {image} .", f"push {image}"]


def test_no_page_or_test_repeats_the_version():
    patterns = "README.md", "SECURITY.md", "docs/*.md", "tests/**/*.py", "e2e/**/*.py"
    # The version must stand alone, and not be a part of an address or of a longer version.
    repeated = re.compile(rf"(?<![\d.]){re.escape(VERSION)}(?!\.?\d)")
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    assert [file for file in files if repeated.search(file.read_text("utf-8"))] == []
