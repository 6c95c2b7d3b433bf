"""`why` and `top` on files, with the real engine and no cluster."""

import json

import pytest
import yaml
from click.testing import CliRunner

from pykueue.cli.main import main
from pykueue.cli.verdicts import VERDICTS
from pykueue.explain import WhyVerdict
from tests import builders

OBJECTS = [
    builders.flavor(),
    builders.cluster_queue(cpu=2),
    builders.local_queue(),
    builders.priority_class("high", 9),
    builders.job("first", pods=2, labels={builders.PREFIX + "priority-class": "high"}),
    builders.job("second"),
    builders.job("huge", pods=3),
    builders.job("resting", annotations={"pykueue/paused": "true"}),
]


def run(words):
    given = yaml.safe_dump_all(OBJECTS)
    return CliRunner().invoke(main, [*words.split(), "--from=-"], given, catch_exceptions=False)


@pytest.mark.parametrize(
    ("words", "code", "start"),
    [
        ("job/first", 0, "RUNNING"),
        ("job second -n team", 4, "WAITING"),
        ("job/resting", 6, "PAUSED"),
        ("job/first job/huge job/second", 7, "RUNNING"),
        ("job/first -n other", 1, "Error: There is no job/first in the namespace other"),
        ("job/first -A", 2, "Usage"),
    ],
)
def test_the_first_word_and_the_exit_code(words, code, start):
    done = run(f"why {words}")
    assert (done.exit_code, done.output[: len(start)]) == (code, start)


def test_every_verdict_has_an_exit_code_of_its_own():
    codes = {VERDICTS[verdict].exit_code for verdict in WhyVerdict}
    assert len(codes - {1, 2}) == len(WhyVerdict)


def test_without_a_name_it_lists_what_does_not_run():
    listed = {
        each["object"]: each["verdict"] for each in json.loads(run("why -o json").stdout)["items"]
    }
    assert listed == {"job/second": "WAITING", "job/huge": "NEVER", "job/resting": "PAUSED"}
    assert " job/second -n team, #1 in main: needs 1 cpu" in run("why -A").stdout


def test_top():
    (queue,) = yaml.safe_load(run("top -o yaml").stdout)["items"]
    assert (queue["waiting"], queue["never"], queue["resources"][0]["used"]) == (1, 1, "2")
