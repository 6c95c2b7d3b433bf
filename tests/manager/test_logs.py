import json
import logging

import pytest
import structlog

from pykueue.manager.logs import LogOptions, configure_logs, level_of


@pytest.fixture(autouse=True)
def _restored(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    level = logging.root.level
    yield
    structlog.reset_defaults()
    logging.captureWarnings(False)
    logging.root.setLevel(level)


@pytest.mark.parametrize(
    ("text", "level"), [("2", logging.INFO), ("3", logging.DEBUG), ("ERROR", logging.ERROR)]
)
def test_levels(text, level):
    assert level_of(text) == level


@pytest.mark.parametrize("text", ["0", "-1", "loud", ""])
def test_a_level_that_is_none(text):
    with pytest.raises(ValueError, match="debug, info"):
        level_of(text)


def test_our_records_and_kopfs_are_json_lines(capsys):
    configure_logs(LogOptions(time_encoding="millis"))
    structlog.get_logger().info("Ours", name="two\nlines")
    structlog.get_logger().debug("Hidden")
    logging.getLogger("kopf.objects").info("Handler succeeded")
    logging.getLogger("kopf.clients").error("Request failed; will retry")
    ours, theirs = map(json.loads, capsys.readouterr().err.splitlines())
    assert (ours["msg"], ours["name"]) == ("Ours", "two\nlines")
    assert ours["ts"] > 1e12
    assert (theirs["logger"], theirs["level"]) == ("kopf.clients", "warning")


def test_users_text_cannot_steer_a_terminal(capsys):
    configure_logs(LogOptions(console=True))
    structlog.get_logger().info("Ours", name="\x1b[2J\nforged")
    (line,) = capsys.readouterr().err.splitlines()
    assert "\x1b" not in line
