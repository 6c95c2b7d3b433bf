"""Whatever a file contains, the terminal gets only lines that the command made."""

import json
import re

import pytest
from click.testing import CliRunner

from pykueue.api.objects import merged
from pykueue.cli.main import main
from tests import builders as b

HOSTILE = "x\x1b]0;t\x07\x9b2J\u202e[red]:fire:\r\u2028\x85\nRUNNING"
SHOWN = r"x\x1b]0;t\x07\x9b2J\u202e[red]:fire:\r\u2028\x85\nRUNNING"
OWN_COLOURS = re.compile(r"\x1b\[[\d;]*m")


def stored(*objects):
    return [merged(obj, {"metadata": {"uid": str(n)}}) for n, obj in enumerate(objects, 1)]


FINISHED = {"type": "Finished", "status": "True", "reason": "Failed", "message": HOSTILE}
NODE_STATUS = {"allocatable": {"cpu": 8}, "conditions": [{"type": "Ready", "status": "True"}]}
CLUSTER = stored(
    b.flavor(HOSTILE, topologyName="racks", nodeLabels={"rack": HOSTILE}),
    b.obj(b.KUEUE, "Topology", "racks", spec={"levels": [{"nodeLabel": "rack"}]}),
    b.obj("v1", "Node", "n", labels={"rack": HOSTILE}, status=NODE_STATUS),
    b.cluster_queue(HOSTILE, quotas={HOSTILE: {"cpu": 4, HOSTILE: 1}}, cohortName=HOSTILE),
    b.local_queue(target=HOSTILE),
    b.workload("failed") | {"status": {"conditions": [FINISHED]}},
    b.workload(HOSTILE, count=9),
)
CASES = {
    "top": ("top", []),
    "top by topology": ("top --topology", []),
    "a failure message": ("why workload/failed", []),
    "what waits": ("why -A", []),
    "the jobs": ("jobs -A", []),
    "a queue in an error": (f"top x{HOSTILE}", []),
    "a plan": ("plan -f change", [b.job()]),
    "a warning": ("plan -f change", [b.obj("example.com/v1", HOSTILE, "any")]),
    "a kind in an error": ("plan -f change", [b.obj("v1", HOSTILE, "any")]),
    "a field in an error": ("plan -f change", [b.cluster_queue(**{HOSTILE: 1})]),
    "a name in an error": (f"why job/{HOSTILE}", []),
    "a declaration": ("job-kinds change", [{"apiVersion": "pykueue/v1", "kind": HOSTILE}]),
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(command, change):
        (tmp_path / "cluster").write_text("".join(map(json.dumps, CLUSTER)))
        (tmp_path / "change").write_text("".join(map(json.dumps, change)))
        words = command.split(" ") + ["--from=cluster"] * (not command.startswith("job-kinds"))
        terminal = {"TTY_COMPATIBLE": "1"}
        done = CliRunner().invoke(main, words, env=terminal, color=True, catch_exceptions=False)
        return OWN_COLOURS.sub("", done.output).split("\n")

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize(("command", "change"), CASES.values(), ids=CASES)
def test_text(run, command, change):
    lines = run(command, change)
    assert all(line.isprintable() and not line.lstrip().startswith("RUNNING") for line in lines)
    assert any(SHOWN in line for line in lines)


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_data(run, output):
    lines = run(f"top -o {output}", [])
    assert all(map(str.isprintable, lines)) and any("RUNNING" in line for line in lines)
