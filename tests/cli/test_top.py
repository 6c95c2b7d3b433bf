"""The tables of `pykueue top`, and `--watch`."""

import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from pykueue.api.times import format_time
from pykueue.cli import top as module
from pykueue.cli.connection import ClusterError

HOST = "kubernetes.io/hostname"


def queue(name, used="1", kind="ClusterQueue", **fields):
    cpu = {"flavor": "spot", "resource": "cpu", "quota": "4", "used": used}
    cpu |= {"borrowed": "0", "limit": "4"}
    return {"kind": kind, "name": name, "waiting": 0, "resources": [cpu]} | fields


def domain(path, free, nodes=1, level="example.com/rack"):
    cpu = {"resource": "cpu", "capacity": str(8 * nodes), "free": str(free)}
    return {"flavor": "spot", "path": path, "level": level, "nodes": nodes, "resources": [cpu]}


@pytest.fixture
def top(monkeypatch):
    """Runs the command on these answers in turn. An interrupt follows the last."""

    def run(flags, *answers, **env):
        def overview(name, namespace):
            run.asked.append(namespace)
            answer = next(remaining, KeyboardInterrupt())
            if isinstance(answer, BaseException):
                raise answer
            return answer

        remaining, run.asked = iter(answers), []
        source = SimpleNamespace(overview=overview, now=lambda: 1300, namespace=lambda: "team")
        monkeypatch.setattr(module, "answers_from", lambda *_: source)
        monkeypatch.setattr(module, "WATCH_SECONDS", 0)
        env |= {"FORCE_COLOR": None, "TTY_COMPATIBLE": env.get("TTY_COMPATIBLE")}
        return CliRunner().invoke(module.top, flags.split(), env=env, catch_exceptions=False)

    return run


def test_the_tree(top):
    waiting = {"waiting": 2, "waitingSince": format_time(1000)}
    rows = [
        queue("lab", kind="Cohort", **waiting),
        queue("lab", parent="lab", **waiting),
        queue("off", parent="lab", inactive="Stopped", resources=[]),
    ]
    assert top("", rows).output.splitlines() == [
        "QUEUE            FLAVOR  RESOURCE  QUOTA  USED  BORROWED  LIMIT                WAITING  OLDEST",  # noqa: E501
        "lab/             spot    cpu           4     1         0      4  ###.........        2      5m",  # noqa: E501
        "  lab            spot    cpu           4     1         0      4  ###.........        2      5m",  # noqa: E501
        "  off (Stopped)                                                                      0       -",  # noqa: E501
    ]


def test_a_narrow_terminal_cuts_no_name(top):
    name = "a-queue-with-a-long-name"
    _, row = top("", [queue(name)], TTY_COMPATIBLE="1", COLUMNS="40").output.splitlines()
    assert row.startswith(f"{name} spot")


def test_nodes_are_summed_up_in_their_rack(top):
    nodes = [domain(["r0", f"n{n}"], free, level=HOST) for n, free in enumerate([6, 8, 8])]
    _, rack = top("--topology", [domain(["r0"], 22, 3), *nodes]).output.splitlines()
    assert rack.split(None, 7) == ["rack", "r0", "3", "cpu", "24", "22", "#" + "." * 11, "2 x 8, 6"]


@pytest.mark.parametrize(
    ("flags", "asked", "code"), [("", ["", "team"], 0), ("-A", [""], 1), ("-n other", ["other"], 1)]
)
def test_without_the_right_to_all_queues(top, flags, asked, code):
    done = top(flags, ClusterError("forbidden", 403), [queue("main")])
    assert (top.asked, done.exit_code) == (asked, code)


def test_watch_prints_changes_and_outlasts_an_outage(top):
    first, second, down = [queue("main")], [queue("main", "2")], ClusterError("down", 503)
    done = top("--watch -o json", first, first, down, down, second)
    assert json.loads("[" + done.stdout.replace("}\n{", "},{") + "]") == [
        {"items": first},
        {"items": second},
    ]
    assert (done.exit_code, done.stderr) == (0, "Out of date. down\n")
