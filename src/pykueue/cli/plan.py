"""`pykueue plan`."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from pykueue.cli.connection import Connection
from pykueue.cli.options import cluster_options, from_option, output_option
from pykueue.cli.output import print_data, say, warn
from pykueue.cli.snapshot import config_option

if TYPE_CHECKING:
    from pykueue.planning.effects import Effect, Forecast

MAX_SHOWN = 50
_NOTHING_TO_PLAN = "Say what to plan, with -f FILE or --drain SELECTOR."
_ONLY_MAPPINGS = "--config is enough only if its deviceClassMappings differ from the manager's."

_HEADINGS = {
    "starts": ("Would start", "green"),
    "provisioning": ("Would get quota, and wait for the autoscaler", "cyan"),
    "unschedulable": ("Would get quota, but no nodes", "red"),
    "evicts": ("Would be evicted", "red"),
    "borrows": ("Would run on borrowed quota", "yellow"),
    "strands": ("Could never start", "red"),
    "waits": ("Would wait", "cyan"),
}


@click.command()
@click.option(
    "-f",
    "--filename",
    "manifests",
    multiple=True,
    metavar="FILE",
    type=click.Path(allow_dash=True),
    help="Queues, jobs or nodes, as for kubectl apply: a file, a folder or -. Can be repeated.",
)
@click.option(
    "--drain",
    multiple=True,
    metavar="SELECTOR",
    help="Then drain the nodes with these labels, as kubectl drain -l would. Can be repeated.",
)
@click.option(
    "--replace-templates",
    is_flag=True,
    help="Delete and create anew each ResourceClaimTemplate that -f would edit.",
)
@from_option
@config_option
@output_option
@cluster_options
def plan(
    connection: Connection,
    manifests: Sequence[str],
    drain: Sequence[str],
    replace_templates: bool,
    files: Sequence[str],
    config: str | None,
    output: str | None,
) -> None:
    """Say what applying queues or jobs, or draining nodes, would start, evict or strand.

    It changes nothing: the manager's own engine runs on a copy of the cluster.
    """
    from pykueue.cli.offline import read_cluster, read_state, user_errors
    from pykueue.planning.cluster_copy import ClusterCopy
    from pykueue.planning.forecast import forecast
    from pykueue.planning.mapping_edits import with_own_mappings
    from pykueue.planning.node_selection import read_selector

    if not (manifests or drain or config):
        raise click.UsageError(_NOTHING_TO_PLAN)
    with user_errors():
        for selector in drain:
            read_selector(selector)  # A typo should not have to wait until the cluster is read.
        changes = read_state(manifests)
        if changes.configuration or changes.job_kinds:
            raise click.UsageError(
                "-f takes queues and jobs. Pass a Configuration with --config, and a snapshot or "
                "job kinds with --from."
            )
        state, namespace = read_cluster(connection, files, config)
        before, mappings = with_own_mappings(state)
        if not (manifests or drain or mappings is not None):
            raise click.UsageError(f"{_NOTHING_TO_PLAN} {_ONLY_MAPPINGS}")
        copy = ClusterCopy(before, time.time(), namespace)
        copy.replaces_templates, copy.notes = replace_templates, [*state.notes(), *copy.notes]
        result = forecast(copy, changes.items, drain, mappings)
    if output:
        print_data(result.to_obj(), output)
    else:
        _print(result)


def _print(result: "Forecast") -> None:
    """Print a forecast as text. The Workloads of one job that have the same effect share a line."""
    from pykueue.planning.phrases import some

    if result.drains:
        say(f"Would drain {some(result.drains, 'node')}.")
    sections: dict[str, list[Effect]] = result.effects() | {
        "starts": [e for e in result.starts if not (e.unschedulable_pods or e.awaits_autoscaler)],
        "provisioning": [each for each in result.starts if each.awaits_autoscaler],
        "unschedulable": [each for each in result.starts if each.unschedulable_pods],
    }
    for name, (heading, colour) in _HEADINGS.items():
        if not (effects := sections[name]):
            continue
        say(lead=f"{heading} ({len(effects)}):", colour=colour)
        lines = Counter(effect._replace(workload=None) for effect in effects)
        for effect, number in list(lines.items())[:MAX_SHOWN]:
            times = f" x{number}" if number > 1 else ""
            queue = f" in {effect.cluster_queue}" if effect.cluster_queue else ""
            say(f"  {effect.job}{times} -n {effect.namespace}{queue}: {effect.reason}")
        if len(lines) > MAX_SHOWN:
            say(f"  and {len(lines) - MAX_SHOWN} more: -o json lists them all")
    if not any(result.effects().values()):
        say("Nothing would start, be evicted, borrow or be stranded.")
    for warning in result.warnings:
        warn(warning, err=False)
