"""Print a Markdown table of each case's figures, beside a peer's if PEER_COMMAND is set."""

import argparse
import json
import os
import statistics
from contextlib import nullcontext
from pathlib import Path

from e2e.bench.cases import CASES
from e2e.bench.rig import DEFAULT_LIMIT, LIFTED_LIMIT, Figures, fresh_world
from e2e.bench.vitals import worst_vitals
from e2e.support.manager_choice import manager_for

parser = argparse.ArgumentParser(prog="bench", description=__doc__)
parser.add_argument("cases", nargs="*", metavar="case", help=", ".join(CASES))
parser.add_argument("--scale", type=float, default=1, help="multiplies every case's size")
parser.add_argument("--runs", type=int, default=1, help="report the median of this many")
parser.add_argument("--limited", action="store_true", help="keep the default request limit")
parser.add_argument("--vitals", action="store_true", help="time the Lease and the probes")
parser.add_argument("--json", type=Path, help="also write the figures here")
args = parser.parse_args()
if unknown := set(args.cases) - set(CASES):
    parser.error(f"no such case: {', '.join(unknown)}")
if args.scale <= 0 or args.runs < 1:
    parser.error("--scale and --runs must be positive")

config = DEFAULT_LIMIT if args.limited else LIFTED_LIMIT
managers = {"manager": manager_for("MANAGER")}
if "PEER_COMMAND" in os.environ:
    managers["peer"] = manager_for("PEER")

print("| case | figure |", " | ".join(managers), "|\n|---|---|" + "---|" * len(managers))
report: dict[str, dict[str, Figures]] = {}
for case in args.cases or CASES:
    runs: dict[str, list[Figures]] = {name: [] for name in managers}
    for _ in range(args.runs):
        for name, (command, manifests) in managers.items():
            with (
                fresh_world(command, manifests, config) as world,
                worst_vitals(world) if args.vitals else nullcontext({}) as vitals,
            ):
                figures = CASES[case](world, args.scale)
            runs[name].append(figures | vitals)
    report[case] = {
        name: {figure: statistics.median(run[figure] for run in done) for figure in done[0]}
        for name, done in runs.items()
    }
    for figure in report[case]["manager"]:
        cells = " | ".join(f"{report[case][name][figure]:.1f}" for name in managers)
        print(f"| {case} | {figure} | {cells} |", flush=True)
if args.json:
    args.json.write_text(json.dumps(report, indent=1))
