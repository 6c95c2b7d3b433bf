"""`pykueue snapshot`."""

import time
from pathlib import Path

import click
import orjson

from pykueue.cli.connection import Connection
from pykueue.cli.options import cluster_options

config_option = click.option(
    "--config",
    metavar="FILE",
    help="The manager's Configuration. By default, that in the manager's ConfigMap.",
)


@click.command()
@click.argument("file", default="-", type=click.Path(dir_okay=False, allow_dash=True))
@config_option
@cluster_options
def snapshot(connection: Connection, file: str, config: str | None) -> None:
    """Save the cluster's queues, jobs, pods and nodes to FILE, or print them.

    Environment values, commands and Secrets are left out. why, top and plan read the file with
    --from, and then need no cluster.
    """
    from pykueue.cli.offline import capture, user_errors

    if connection.chosen_namespace:
        raise click.UsageError("Namespaces share quota, so a snapshot has them all. Leave out -n.")
    with user_errors():
        state = capture(connection, config)
    data = orjson.dumps(state.to_snapshot(time.time()), option=orjson.OPT_APPEND_NEWLINE)
    if file == "-":
        click.echo(data, nl=False)
        return
    try:
        Path(file).write_bytes(data)
    except OSError as error:
        raise click.ClickException(f"cannot write {file}: {error.strerror}") from None
    click.echo(f"Saved {len(state.items)} objects to {file}.", err=True)
