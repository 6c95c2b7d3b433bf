"""The YAML in README.md and docs/ is accepted by pykueue's own validation.

`pykueue plan` does the checking, since it puts each object through the CRD's schema and the
webhooks, and reads a Configuration as the manager does.
"""

import json
import re
import textwrap
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from pykueue.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CONFIGURATION = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
HELM_SCHEMA = json.loads((ROOT / "config/helm/values.schema.json").read_text("utf-8"))
CONFIGURATION_FIELDS = HELM_SCHEMA["properties"]["config"]["properties"].keys()
# `plan` needs at least one object to start from, and one to apply.
NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "example"}}


def yaml_blocks(page):
    found = re.findall(r"(?ms)^( *)```yaml\n(.*?)^\1```$", page.read_text("utf-8"))
    return [textwrap.dedent(text) for _, text in found]


def whole_objects(block):
    """The objects of a block. An excerpt of a Configuration is completed, and any other skipped."""
    for document in yaml.safe_load_all(block):
        if isinstance(document, dict) and {"apiVersion", "kind"} <= document.keys():
            yield document
        elif isinstance(document, dict) and document.keys() <= CONFIGURATION_FIELDS:
            yield CONFIGURATION | document


def complaint(block, folder):
    """What `plan` finds wrong with the objects of a block, or an empty string."""
    settings, objects = [NAMESPACE], [NAMESPACE]
    for obj in whole_objects(block):
        (settings if obj["kind"] in ("Configuration", "JobKind") else objects).append(obj)
    (folder / "settings.yaml").write_text(yaml.safe_dump_all(settings))
    arguments = ["plan", "--from", str(folder / "settings.yaml"), "-f", "-"]
    result = CliRunner().invoke(
        main, arguments, yaml.safe_dump_all(objects), catch_exceptions=False
    )
    # A misspelt field of a pod is only a warning to `plan`.
    return result.output if result.exit_code or "unknown field" in result.output else ""


EXAMPLES = {
    f"{page.name}-{number}": block
    for page in PAGES
    for number, block in enumerate(yaml_blocks(page), start=1)
    if any(whole_objects(block))
}


@pytest.mark.parametrize("block", EXAMPLES.values(), ids=EXAMPLES)
def test_an_example_is_valid(block, tmp_path):
    assert complaint(block, tmp_path) == ""


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [
        ("nominalQuota: 8", "nominalQuotas: 8", "nominalQuotas"),
        ("coveredResources: [nvidia.com/gpu]", "coveredResources: [cpu]", "resourceGroups"),
        ("restartPolicy: Never", "restartPolicies: Never", "restartPolicies"),
        ("timeout: 30s", "timeout: soon", "waitForPodsReady.timeout"),
    ],
    ids=["schema", "webhook", "pod", "Configuration"],
)
def test_a_mistake_in_an_example_is_caught(right, wrong, named, tmp_path):
    block = next(block for block in EXAMPLES.values() if right in block)
    assert named in complaint(block.replace(right, wrong), tmp_path)
