"""`pykueue resume`."""

from collections.abc import Sequence

import click

from pykueue.cli.connection import Connection
from pykueue.cli.options import cluster_options, objects_argument, output_option
from pykueue.cli.pausing import set_paused


@click.command()
@objects_argument(required=True)
@output_option
@cluster_options
def resume(connection: Connection, objects: Sequence[str], output: str | None) -> None:
    """Put paused jobs back in their queues."""
    set_paused(connection, objects, paused=False, output=output)
