"""`pykueue pause`."""

from collections.abc import Sequence

import click

from pykueue.cli.connection import Connection
from pykueue.cli.options import cluster_options, objects_argument, output_option
from pykueue.cli.pausing import set_paused


@click.command()
@objects_argument(required=True)
@output_option
@cluster_options
def pause(connection: Connection, objects: Sequence[str], output: str | None) -> None:
    """Stop the pods of jobs and free their quota, until they are resumed.

    It sets the annotation pykueue/paused on each job, and needs only the right to patch that.
    """
    set_paused(connection, objects, paused=True, output=output)
