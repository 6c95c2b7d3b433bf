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
    from pykueue.planning.forecast import Forecast

MAX_SHOWN = 50

_HEADINGS = {
    "starts": ("Would start", "green"),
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
    required=True,
    metavar="FILE",
    type=click.Path(allow_dash=True),
    help="Queues or jobs, as for kubectl apply: a file, a folder or -. Can be repeated.",
)
@from_option
@config_option
@output_option
@cluster_options
def plan(
    connection: Connection,
    manifests: Sequence[str],
    files: Sequence[str],
    config: str | None,
    output: str | None,
) -> None:
    """Say what applying queues or jobs would start, evict, turn into a borrower or strand.

    It changes nothing: the manager's own engine runs on a copy of the cluster.
    """
    from pykueue.cli.offline import capture, read_state, user_errors
    from pykueue.planning.cluster_copy import ClusterCopy
    from pykueue.planning.forecast import forecast

    with user_errors():
        changes = read_state(manifests)
        if changes.configuration or changes.job_kinds:
            raise click.UsageError(
                "-f takes queues and jobs. Pass a Configuration with --config, and a snapshot or "
                "job kinds with --from."
            )
        if files:
            state = read_state([*files, *filter(None, [config])])
            namespace = connection.chosen_namespace or "default"
        else:
            state, namespace = capture(connection, config), connection.namespace
        result = forecast(ClusterCopy(state, time.time(), namespace), changes.items)
    if output:
        print_data(result.to_obj(), output)
    else:
        _print(result)


def _print(result: "Forecast") -> None:
    """Print a forecast as text. The Workloads of one job that have the same effect share a line."""
    for name, effects in result.effects().items():
        if not effects:
            continue
        heading, colour = _HEADINGS[name]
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
