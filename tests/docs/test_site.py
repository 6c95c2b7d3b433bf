"""Links from the manual to other files of the repository work in the site that MkDocs builds."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FILES = {
    "mkdocs.yml": f"INHERIT: {ROOT / 'mkdocs.yml'}\nnav: [index.md]\n",
    "CHANGELOG.md": "# Changelog\n\nSee [the start](docs/index.md#start).\n",
    "config/values.yaml": "replicas: 2\n",
}


def build(folder, text):
    """Build a site whose only page has this text, with the project's own settings."""
    for name, content in (FILES | {"docs/index.md": f"# Start\n\n{text}\n"}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    shutil.copy(ROOT / "docs/repository_links.py", folder / "docs")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_linked_file_or_folder_becomes_a_page_and_code_is_left_alone(tmp_path):
    text = "[a](../config/values.yaml) [b](../config) [c](../CHANGELOG.md) `[d](../config)`"
    done = build(tmp_path, text)
    assert done.returncode == 0, done.stderr

    def page(path):
        return (tmp_path / "site" / path / "index.html").read_text("utf-8")

    assert '<a href="repository/config/values.yaml/">a</a>' in page("")
    assert "<code>[d](../config)</code>" in page("")
    assert "replicas" in page("repository/config/values.yaml")
    assert "values.yaml" in page("repository/config")
    assert '<a href="../../#start">the start</a>' in page("repository/CHANGELOG")


@pytest.mark.parametrize("target", ["../config/missing.yaml", "../CHANGELOG.md#missing"])
def test_a_broken_link_fails_the_build(tmp_path, target):
    done = build(tmp_path, f"[a]({target})")
    assert done.returncode != 0
    assert "missing" in done.stderr
