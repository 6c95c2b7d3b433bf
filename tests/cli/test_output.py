"""Escaping and formatting of what the commands print."""

import json
from fractions import Fraction

import pytest

from pykueue.api.times import format_time
from pykueue.cli.output import CommandError, age, as_json, printable
from pykueue.cli.tables import _bar


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [
        (-5, "0s"),
        (59, "59s"),
        (250, "4m"),
        (3600, "1h"),
        (12_000, "3h20m"),
        (40_000, "11h"),
        (432_000, "5d"),
    ],
)
def test_age(seconds, shown):
    assert age(format_time(1000), 1000 + seconds) == shown


def test_text_cannot_steer_a_terminal():
    assert printable("é \x1b[2J\r\u202e") == r"é \x1b[2J\r\u202e"


def test_no_line_of_an_error_passes_for_a_verdict():
    assert printable(printable("no\nRUNNING")) == "no\n  RUNNING"
    assert CommandError("no\nRUNNING", "Mend it.").message == "no\\nRUNNING\n  Mend it."


def test_json_has_the_same_text_in_escapes():
    text = "é😀\x1b\x7f\x9b\u202e\U000e0041"
    assert as_json(text) == r'"é😀\u001b\u007f\u009b\u202e\udb40\udc41"'
    assert json.loads(as_json(text)) == text


@pytest.mark.parametrize(
    ("used", "total", "bar"),
    [
        (0, 0, ""),
        (0, 4, "............"),
        (1, 1000, "#..........."),
        (999, 1000, "###########."),
        (4, 4, "############"),
        (6, 4, "########++++"),
        (1000, 1, "#+++++++++++"),
        (3, 0, "++++++++++++"),
    ],
)
def test_bar(used, total, bar):
    assert _bar(Fraction(used), Fraction(total), plain=True).plain == bar
