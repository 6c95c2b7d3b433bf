"""`pykueue jobs`."""

from collections.abc import Sequence

import click

from pykueue.cli.answers import answers_from
from pykueue.cli.connection import Connection
from pykueue.cli.job_table import job_table
from pykueue.cli.options import (
    cluster_options,
    expand_option,
    from_option,
    output_option,
    selector_option,
)
from pykueue.cli.output import print_data, say
from pykueue.cli.selection import describe_scope
from pykueue.cli.sweeps import in_order, lines_of


@click.command()
@selector_option
@click.option("-A", "--all-namespaces", is_flag=True, help="The jobs of every namespace.")
@click.option("--finished", is_flag=True, help="Also the jobs that have finished.")
@expand_option
@from_option
@output_option
@cluster_options
def jobs(
    connection: Connection,
    selector: str | None,
    all_namespaces: bool,
    finished: bool,
    expand: bool,
    files: Sequence[str],
    output: str | None,
) -> None:
    """List the jobs that run or wait: how big, for how long, where or why, and the position.

    The state is the verdict of `pykueue why`. Jobs of a sweep that are in the same state share a
    line. JSON and YAML have every job.
    """
    answers = answers_from(connection, files)
    namespace = "" if all_namespaces else answers.namespace()
    rows = in_order(answers.jobs(namespace, selector, finished))
    if output:
        print_data({"items": rows}, output)
    elif rows:
        click.echo("\n".join(job_table(lines_of(rows, expand), answers.now(), all_namespaces)))
    else:
        nothing = "There is no queued job" if finished else "No job runs or waits"
        say(f"{nothing} {describe_scope(namespace, selector)}.", err=True)
