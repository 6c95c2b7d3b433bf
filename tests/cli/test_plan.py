"""`pykueue plan` on files."""

import json

import pytest
import yaml
from click.testing import CliRunner

from pykueue.cli.main import main
from pykueue.sandbox.nodes import node
from tests import builders as b

CLUSTER = [b.flavor(), b.cluster_queue(), b.local_queue(), b.job("a", pods=3), b.job("b", pods=3)]
MORE = b.cluster_queue(cpu=6)


@pytest.fixture
def plan(tmp_path):
    folder = tmp_path / "cluster"
    folder.mkdir()
    (folder / "all.yaml").write_text(yaml.safe_dump_all(CLUSTER))
    (folder / "README.md").write_text("Not: a: manifest")

    def run(data, *flags):
        return CliRunner().invoke(main, ["plan", "--from", str(folder), "-f", "-", *flags], data)

    return run


SAVED = {
    "clean": yaml.safe_dump(MORE).encode(),
    "from Windows": f"# a\n---\n{yaml.safe_dump(MORE)}---\n".replace("\n", "\r\n").encode(
        "utf-8-sig"
    ),
    "a List": json.dumps({"apiVersion": "v1", "kind": "List", "items": [MORE]}).encode(),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_text(plan, data):
    expected = f"Would start (1):\n  job/b -n {b.NAMESPACE} in main: 3 pods on default\n"
    assert plan(data).output == expected


def test_json_has_every_list(plan):
    found = json.loads(plan(json.dumps(b.cluster_queue(cpu=2)), "-o", "json").stdout)
    assert [each["object"] for each in found["strands"]] == ["job/b"]
    assert found["starts"] == found["evicts"] == found["borrows"] == []


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        ("# nothing", [], "holds no objects"),
        ("a: [", [], "standard input, line"),
        (SAVED["clean"], ["-f", "absent.yaml"], "cannot read absent.yaml"),
        ("{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration}", [], "--config"),
    ],
)
def test_bad_input(plan, data, flags, message):
    result = plan(data, *flags)
    assert result.exit_code in (1, 2) and message in result.stderr


def test_a_job_that_no_node_can_run_is_not_said_to_start(plan):
    small = node("n0", {}, {"cpu": "4"})
    output = plan(yaml.safe_dump_all([small, MORE])).output
    assert output.startswith("Would get quota, but no nodes (1):\n  job/b ")
    assert "Would start" not in output


def test_a_drain_needs_no_file_but_a_plan_needs_one_of_the_two(tmp_path):
    file = tmp_path / "cluster.yaml"
    file.write_text(yaml.safe_dump_all([*CLUSTER, node("n0", {"rack": "r0"}, {"cpu": "4"})]))
    command = ["plan", "--from", str(file)]
    output = CliRunner().invoke(main, [*command, "--drain", "rack=r0"]).output
    assert output.startswith("Would drain 1 node (n0).\nWould be evicted (1):\n  job/a ")
    assert CliRunner().invoke(main, [*command, "--drain", "rack=r1"]).exit_code == 1
    assert CliRunner().invoke(main, command).exit_code == 2
