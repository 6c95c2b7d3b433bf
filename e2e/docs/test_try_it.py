"""The sections "Try it in the sandbox", followed in a checkout as a reader would follow them."""

import re

import pytest
import yaml

from e2e.docs.reader import blocks
from pykueue.sandbox.bundle import ROOT

PAGES = [
    "autoscaling.md",
    pytest.param("devices.md", marks=pytest.mark.kubernetes("1.34", "resource.k8s.io/v1")),
]


def parts(name):
    """Return a page's section for the sandbox, and the samples that the page quotes, by path."""
    page = (ROOT / "docs" / name).read_text("utf-8")
    [section] = re.findall(r"(?ms)^## Try it in the sandbox$.*?(?=^## |\Z)", page)
    named = ((re.match(r"# (config/samples/\S+)\n", text), text) for _, text in blocks(page))
    return section, {found[1]: text for found, text in named if found}


@pytest.mark.parametrize("name", PAGES)
def test_every_command_prints_what_the_page_shows(reader, name):
    section, quoted = parts(name)
    assert quoted
    for path, text in quoted.items():
        assert f"-f {path}" in section
        assert list(yaml.safe_load_all(text)) == list(yaml.safe_load_all((ROOT / path).read_text()))
    (reader.folder / "config").symlink_to(ROOT / "config")
    assert reader.follow(section, patience=90) == re.findall(r"(?m)^\$ (.*)", section) != []
    assert reader.press_ctrl_c() == 0
