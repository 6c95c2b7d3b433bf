import ast
import os
import subprocess
import sys
from functools import cache
from itertools import islice
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.simulator import history, steps
from tests.simulator.__main__ import main, seeds_from
from tests.simulator.mutations import MUTATIONS, mutated

HERE = Path(__file__).parent
BATCH = 20


def trace_at(path):
    return steps.parse(path.read_text())


@cache
def outcome(seed):
    """Return whether a seed's history passes, and the cases that it reaches. It is played once."""
    played = history.from_seed(seed)
    return played.violation is None, set(+played.world.promises.reached)


@pytest.mark.parametrize("first", range(0, 400, BATCH))
def test_fixed_seeds(first):
    for seed in range(first, first + BATCH):
        passes, _ = outcome(seed)
        if not passes:
            pytest.fail(history.report(seed), pytrace=False)


@pytest.mark.parametrize("path", sorted(HERE.glob("traces/*.trace")), ids=lambda path: path.stem)
def test_a_history_that_once_failed(path):
    assert history.from_trace(trace_at(path)).violation is None, history.narrated(trace_at(path))


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_broken_engine_is_caught(name):
    trace = trace_at(HERE / "caught" / f"{name}.trace")
    assert history.from_trace(trace).violation is None
    with mutated(MUTATIONS[name]):
        violation = history.from_trace(trace).violation
    assert violation and violation.promise == MUTATIONS[name].promise


def test_each_promise_has_a_mutation():
    assert {mutation.promise for mutation in MUTATIONS.values()} == set(range(1, 10))


MAIN_CASES = {
    "reservations": (
        range(7, 400, 8),
        "ends in time, uses spare quota, uses spare nodes, is owed the quota, "
        "has a higher priority, is held back at rest, starts when why said",
    ),
    "provisioning": (
        range(2, 400, 5),
        "is Ready again, needs no request, merges pod sets, is placed on new nodes, is retried, "
        "runs out of retries, expires, is revoked, is consumed by a job, is consumed by a pod",
    ),
    "devices": (range(4, 400, 5), "outgrows its devices, holds more devices than its slot"),
    "elastic": (
        range(5, 400, 7),
        "grows, grows again, grows before its checks, preempts to grow, shrinks, "
        "shrinks to no pods, is stopped while it grows, has its growth deactivated",
    ),
}


@pytest.mark.parametrize(("seeds", "cases"), MAIN_CASES.values(), ids=MAIN_CASES)
def test_the_fixed_seeds_reach_the_main_cases(seeds, cases):
    missing = set(cases.split(", "))
    for seed in seeds:
        _, reached = outcome(seed)
        missing -= reached
        if not missing:
            return
    pytest.fail(f"no history reaches {sorted(missing)}")


def test_a_failure_is_reported_as_a_short_trace_that_replays():
    with mutated(MUTATIONS["pods-alone-own-a-serving-workload"]):
        seed = next(seed for seed in range(100) if history.from_seed(seed).violation)
        report = history.report(seed)
        trace = steps.parse(report)
        assert history.from_trace(trace).violation.promise == 3
    assert [each.verb for each in trace] == ["settings", "submit"]
    assert report.endswith(f"python -m tests.simulator replay {seed}")


def test_a_history_is_the_same_in_any_process():
    program = (
        "from tests.simulator import history\n"
        "for seed in range(6): print(history.narrated(history.from_seed(seed).steps))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program],
            cwd=HERE.parents[1],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
        )
        for hash_seed in "12"
    )
    assert first == second


@pytest.mark.parametrize("seed", range(8))
def test_webhooks_between_the_turns_of_a_call_change_nothing(seed):
    def play(stop_rate):
        changes = []

        def prepare(world):
            world.manager.stop_rate = stop_rate
            world.server.listeners.append(changes.append)

        played = history.from_seed(seed, prepare)
        assert played.violation is None
        return changes, played.world.manager.reviews_between_turns

    (without, never), (with_stops, often) = play(0), play(1)
    assert never == 0 < often
    assert with_stops == without


def test_a_soak_says_how_many_histories_passed():
    result = CliRunner().invoke(main, "soak --first-seed 7 --histories 2 --workers 1")
    assert (result.exit_code, result.output) == (0, "2 histories from seed 7 passed\n")


def test_a_soak_of_one_feature_skips_the_other_seeds():
    assert list(islice(seeds_from(6, only="elastic"), 3)) == [12, 19, 26]


BAD_TRACES = {
    "": "starts with a `settings` line",
    "settings\nexplode now": "`explode now`: no such step",
    "settings\nscale job0": "`scale job0`: missing a required argument",
}


@pytest.mark.parametrize(("text", "message"), BAD_TRACES.items())
def test_a_malformed_trace_is_refused_with_its_cause(tmp_path, text, message):
    (path := tmp_path / "bad.trace").write_text(text)
    result = CliRunner().invoke(main, ["replay", str(path)])
    assert result.exit_code == 1
    assert message in result.output


def test_the_models_and_the_checkers_import_nothing_of_the_product():
    def imports(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield node.module
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)

    files = HERE.rglob("*.py")
    touching = {path.name for path in files if any(m.startswith("pykueue") for m in imports(path))}
    assert touching == {"manager.py"}
