"""`pykueue top`."""

import contextlib
import time
from collections.abc import Callable, Sequence

import click

from pykueue.api.objects import Obj
from pykueue.cli.answers import Answers, answers_from
from pykueue.cli.connection import ClusterError, Connection
from pykueue.cli.narrowing import narrowed_overview
from pykueue.cli.options import cluster_options, from_option, output_option
from pykueue.cli.output import console, print_data, say
from pykueue.cli.reservation_lines import reservation_lines

WATCH_SECONDS = 2
_EMPTY = {
    "quota": "No ClusterQueue serves {}.",
    "topology": "No ClusterQueue that serves {} has a flavor with a topology.",
}


@click.command()
@click.argument("queues", nargs=-1, metavar="[QUEUE]...")
@click.option(
    "-r",
    "--resource",
    "resources",
    multiple=True,
    metavar="NAME",
    help="Only this resource, as in nvidia.com/gpu or just gpu. May be repeated.",
)
@click.option("--topology", is_flag=True, help="Free capacity by topology domain.")
@click.option("-w", "--watch", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@click.option("-A", "--all-namespaces", is_flag=True, help="All queues, or else an error.")
@from_option
@output_option
@cluster_options
def top(
    connection: Connection,
    queues: Sequence[str],
    resources: Sequence[str],
    topology: bool,
    watch: bool,
    all_namespaces: bool,
    files: Sequence[str],
    output: str | None,
) -> None:
    """Show the tree of cohorts and ClusterQueues, with use against quota and what waits.

    It shows every queue if you may see them all. With -n, or without that right, it shows those
    that the namespace's LocalQueues feed. Name ClusterQueues or cohorts to see only those, with
    what is above and below them.
    """
    if watch and files:
        raise click.UsageError("--watch follows a cluster, so it cannot go with --from.")
    answers, name = answers_from(connection, files), "topology" if topology else "quota"
    namespace = "" if all_namespaces else connection.chosen_namespace or ""

    def read() -> list[Obj]:
        return narrowed_overview(answers, name, namespace, queues, resources)

    try:
        rows = read()
    except ClusterError as error:
        if error.status != 403 or all_namespaces or namespace:
            raise
        namespace = answers.namespace()
        rows = read()
    if not rows:
        scope = f"the namespace {namespace}" if namespace else "this cluster"
        say(_EMPTY[name].format(scope), err=True)
    if not watch:
        _show(rows, name, answers, output)
        return
    with contextlib.suppress(KeyboardInterrupt):
        _watch(rows, read, name, answers, output)


def _watch(
    rows: list[Obj], read: Callable[[], list[Obj]], name: str, answers: Answers, output: str | None
) -> None:
    """Poll the overview. A terminal is redrawn, and other output gets only the changes."""
    redraws = not output and console().is_terminal
    shown, error_line = None, ""
    while True:
        if redraws:
            click.clear()
        elif shown is not None and rows != shown and output != "json":
            say("---" if output else "")
        if redraws or rows != shown:
            _show(rows, name, answers, output)
        if redraws and error_line:
            say(error_line, err=True)
        shown = rows
        time.sleep(WATCH_SECONDS)
        try:
            rows, error_line = read(), ""
        except ClusterError as error:  # a failover should not end the watch
            before, error_line = error_line, f"Out of date. {' '.join(error.message.split())}"
            if not (redraws or before):
                say(error_line, err=True)


def _show(rows: list[Obj], name: str, answers: Answers, output: str | None) -> None:
    """Print the rows of an overview, as data or as a table."""
    if output:
        print_data({"items": rows}, output)
    elif rows:
        from pykueue.cli import tables

        screen = console()
        plain = not screen.is_terminal or screen.options.ascii_only
        if name == "quota":
            tables.print_table(tables.quota_table(rows, answers.now(), plain), screen)
            for line in reservation_lines(rows, answers.now()):
                say(line)
            for row in rows:
                for text in row.get("ignoredAnnotations", ()):
                    say(f"{row['kind']} {row['name']}: {text}")
        else:
            tables.print_table(tables.topology_table(rows, plain), screen)
