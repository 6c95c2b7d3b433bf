"""`pykueue why`."""

from collections.abc import Sequence

import click

from pykueue.api.objects import Obj
from pykueue.cli.answers import Answers, answers_from
from pykueue.cli.connection import Connection
from pykueue.cli.object_names import NamedObject, resolve, split_object_names
from pykueue.cli.options import (
    cluster_options,
    expand_option,
    from_option,
    objects_argument,
    output_option,
    selector_option,
)
from pykueue.cli.output import CommandError, print_data
from pykueue.cli.verdicts import VERDICTS, say_details, say_verdict
from pykueue.cli.why_list import WhyList


@click.command()
@objects_argument(required=False)
@selector_option
@click.option("-A", "--all-namespaces", is_flag=True, help="Without a name: in every namespace.")
@expand_option
@from_option
@output_option
@cluster_options
def why(
    connection: Connection,
    objects: Sequence[str],
    selector: str | None,
    all_namespaces: bool,
    expand: bool,
    files: Sequence[str],
    output: str | None,
) -> None:
    """Say why a job waits or runs, what is in its way, and what would help.

    Name jobs of any queued kind, or Workloads, or select jobs with -l and an optional TYPE. With
    neither, it gives a line for everything that waits or is stuck in the namespace, and exits
    with 0.

    \b
    The first word is the verdict, and gives the exit code. Of several, the highest counts.
      0 RUNNING    3 FINISHED   4 WAITING   5 BLOCKED   6 PAUSED
      7 NEVER (as things are configured)
      8 UNSCHEDULABLE (admitted, but its pods cannot be placed)
    """
    pairs = [] if selector else split_object_names(objects)
    if pairs and all_namespaces:
        raise click.UsageError("A name stands in one namespace: use -n in place of -A.")
    answers = answers_from(connection, files)
    if pairs:
        found = [_explain(answers, named) for named in resolve(pairs, answers.types())]
        _print_named(found, answers.now(), output)
    else:
        listed = WhyList(answers, "" if all_namespaces else answers.namespace(), expand, output)
        if not selector:
            listed.print_waiting()
            return
        found = listed.print_selected(objects, selector)
    raise SystemExit(max(VERDICTS[each["verdict"]].exit_code for each in found))


def _explain(answers: Answers, named: NamedObject) -> Obj:
    """Return the answer for one object with the object's name, or fail if it does not exist."""
    namespace = answers.namespace()
    explanation = answers.explanation(named, namespace)
    if explanation is None:
        raise CommandError(f"There is no {named} in the namespace {namespace}. Check it, and -n.")
    return {"object": str(named), "namespace": namespace} | explanation


def _print_named(found: Sequence[Obj], now: float, output: str | None) -> None:
    if output:
        print_data(found[0] if len(found) == 1 else {"items": found}, output)
        return
    for answer in found:
        say_verdict(answer, now, answer["object"] if len(found) > 1 else "")
        say_details(answer)
