"""`pykueue pause`."""

from collections.abc import Sequence

import click

from pykueue.cli.connection import Connection
from pykueue.cli.options import cluster_options, objects_argument, output_option, selector_option
from pykueue.cli.pausing import all_option, find_targets, pause_jobs


@click.command()
@objects_argument(required=False)
@selector_option
@all_option
@output_option
@cluster_options
def pause(
    connection: Connection,
    objects: Sequence[str],
    selector: str | None,
    everything: bool,
    output: str | None,
) -> None:
    """Stop the pods of jobs and free their quota, until they are resumed.

    It sets the annotation pykueue/paused on each job, and needs only the right to patch that.
    With -l or --all, give one TYPE in place of the names, or none for every queued kind.
    """
    pause_jobs(connection, find_targets(connection, objects, selector, everything), output)
