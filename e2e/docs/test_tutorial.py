"""docs/tutorial.md, followed as a reader would follow it."""

import re
from pathlib import Path

import pytest

from e2e.docs.reader import comparable

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text("utf-8")


@pytest.mark.smoke
def test_every_command_prints_what_the_page_shows(reader):
    assert reader.follow(PAGE) == re.findall(r"(?m)^\$ (.*)", PAGE) != []
    assert reader.press_ctrl_c() == 0


@pytest.mark.parametrize(
    ("right", "wrong", "failing_command"),
    [
        ("nominalQuota: 8  #", "nominalQuota: 9  #", "pykueue top"),
        (
            "$ kubectl apply -f train.yaml",
            "$ kubectl apply -f trian.yaml",
            "kubectl apply -f trian",
        ),
        ("In the way: job/train, 6", "In the way: job/train, 5", "pykueue why job/tune"),
    ],
    ids=["yaml", "command", "output"],
)
def test_a_mistake_on_the_page_is_caught(reader, right, wrong, failing_command):
    assert PAGE.count(right) == 1
    with pytest.raises(AssertionError, match=rf"^\$ {failing_command}"):
        reader.follow(PAGE.replace(right, wrong), patience=10)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("job-train-ef657   True   1s", "job-train-0a1b2 True 2m5s", True),
        (
            "pod/train-92qlg at 2026-01-05T09:30:00Z",
            "pod/train-jtqhq at 2030-11-12T01:02:03Z",
            True,
        ),
        ("job-train-ef657", "job-sweep-ef657", False),
        ("train   Running   0/2", "train   Running   0/3", False),
        ("lab/\n  speech", "lab/\nspeech", False),
        ("WAITING 4s: needs 2\n  Position 1 of 1.", "WAITING 4s: needs 2", False),
    ],
)
def test_only_ages_times_generated_names_and_column_widths_may_differ(one, other, same):
    assert (comparable(one) == comparable(other)) == same
