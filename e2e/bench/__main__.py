"""Print a Markdown table of each case's figures, beside a peer's if PEER_COMMAND is set."""

import argparse
import compileall
import json
import os
import statistics
import sys
import time
import traceback
from contextlib import nullcontext
from pathlib import Path

import pykueue
from e2e.bench.cases import CASES
from e2e.bench.rig import DEFAULT_LIMIT, LIFTED_LIMIT, Case, Figures, fresh_world
from e2e.bench.vitals import worst_vitals
from e2e.support.manager_choice import manager_for

parser = argparse.ArgumentParser(prog="bench", description=__doc__)
parser.add_argument("cases", nargs="*", metavar="case", help=", ".join(CASES))
parser.add_argument("--scale", type=float, default=1, help="multiplies every case's size")
parser.add_argument("--runs", type=int, default=1, help="report the median of this many")
parser.add_argument("--real-sized", action="store_true", help="use different 7 KiB templates")
parser.add_argument("--reserving", action="store_true", help="have each queue make reservations")
parser.add_argument("--limited", action="store_true", help="keep the default request limit")
parser.add_argument("--no-probe", action="store_true", help="do not measure the longest turn")
parser.add_argument("--vitals", action="store_true", help="time the Lease and the probes")
parser.add_argument("--json", type=Path, help="also write the figures here")
args = parser.parse_args()
if unknown := set(args.cases) - set(CASES):
    parser.error(f"no such case: {', '.join(unknown)}")
if args.scale <= 0 or args.runs < 1:
    parser.error("--scale and --runs must be positive")
roles = ["manager", "peer"] if "PEER_COMMAND" in os.environ else ["manager"]


def run_once(case: Case, role: str) -> Figures:
    config = (DEFAULT_LIMIT if args.limited else LIFTED_LIMIT) | case.config
    # A turn has no meaning for Kueue, which has no event loop.
    probed = role == "manager" and not args.no_probe
    with (
        fresh_world(*manager_for(role.upper()), config, probed=probed) as world,
        worst_vitals(world) if args.vitals else nullcontext({}) as vitals,
    ):
        world.is_peer, world.reserving = role == "peer", args.reserving
        world.real_sized, started = args.real_sized, time.monotonic()
        figures = case.run(world, args.scale) | world.manager.longest_turn(started)
    return figures | vitals


def medians(name: str) -> dict[str, Figures]:
    """Run a case for each role in alternation. A run that fails is reported and left out."""
    runs: dict[str, list[Figures]] = {role: [] for role in roles}
    for role in roles * args.runs:
        try:
            runs[role].append(run_once(CASES[name], role))
        except Exception:
            traceback.print_exc()
            failures.append(f"{name} ({role})")
    return {
        role: {figure: statistics.median(run[figure] for run in done) for figure in done[0]}
        for role, done in runs.items()
        if done
    }


# The image has compiled modules, so a start must not include compiling them.
compileall.compile_dir(Path(pykueue.__file__).parent, quiet=1)
print("| case | figure |", " | ".join(roles), "|\n|---|---|" + "---|" * len(roles))
report: dict[str, dict[str, Figures]] = {}
failures: list[str] = []
for name in args.cases or CASES:
    began = time.monotonic()
    report[name] = medians(name)
    print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    columns = [report[name].get(role, {}) for role in roles]
    for figure in dict.fromkeys(figure for column in columns for figure in column):
        cells = (f"{column[figure]:.1f}" if figure in column else "" for column in columns)
        print(f"| {name} | {figure} | {' | '.join(cells)} |", flush=True)
    if args.json:
        args.json.write_text(json.dumps(report, indent=1))
if failures:
    sys.exit(f"These runs failed: {', '.join(failures)}")
