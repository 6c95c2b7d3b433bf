"""`pykueue resume`."""

from collections.abc import Sequence

import click

from pykueue.cli.connection import Connection
from pykueue.cli.options import cluster_options, output_option, targets_argument
from pykueue.cli.pausing import set_paused


@click.command()
@targets_argument(required=True)
@output_option
@cluster_options
def resume(connection: Connection, targets: Sequence[str], output: str | None) -> None:
    """Put paused jobs back in their queues."""
    set_paused(connection, targets, False, output)
