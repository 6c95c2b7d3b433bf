"""`pykueue resume`."""

from collections.abc import Sequence

import click

from pykueue.cli.connection import Connection
from pykueue.cli.options import cluster_options, objects_argument, output_option, selector_option
from pykueue.cli.pausing import all_option, find_targets, resume_jobs


@click.command()
@objects_argument(required=False)
@selector_option
@all_option
@output_option
@cluster_options
def resume(
    connection: Connection,
    objects: Sequence[str],
    selector: str | None,
    everything: bool,
    output: str | None,
) -> None:
    """Put paused jobs back in their queues, and those that ran out of time or retries.

    It patches only the jobs. What an admin or an admission check has deactivated stays stopped.
    With -l or --all, give one TYPE in place of the names, or none for every queued kind.
    """
    resume_jobs(connection, find_targets(connection, objects, selector, everything), output)
