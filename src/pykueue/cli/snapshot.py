"""`pykueue snapshot`."""

import time

import click

from pykueue.cli.connection import Connection
from pykueue.cli.options import cluster_options
from pykueue.cli.output import as_json, say, warn
from pykueue.cli.private_file import PrivateFile

config_option = click.option(
    "--config",
    metavar="FILE",
    help="The manager's Configuration. By default, that in the manager's ConfigMap.",
)


@click.command()
@click.argument(
    "file", default="-", type=click.Path(dir_okay=False, readable=False, allow_dash=True)
)
@click.option("--force", is_flag=True, help="Replace FILE without asking.")
@config_option
@cluster_options
def snapshot(connection: Connection, file: str, force: bool, config: str | None) -> None:
    """Save the cluster's queues, jobs, pods and nodes to FILE, or print them.

    It has only what queueing reads: no environment, commands, messages or Secrets. Only you can
    read the file. why, top and plan take it with --from, and then need no cluster.
    """
    from pykueue.cli.offline import capture, user_errors

    if connection.chosen_namespace:
        raise click.UsageError("Namespaces share quota, so a snapshot has them all. Leave out -n.")
    destination = PrivateFile(file, force)
    with user_errors():
        state = capture(connection, config)
        destination.write(f"{as_json(state.to_snapshot(time.time()))}\n".encode())
    for note in state.notes():
        warn(note)
    if file != "-":
        say(f"Saved {len(state.items)} objects to {file}.", err=True)
