"""`pykueue why`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj
from pykueue.cli.answers import Answers, answers_from
from pykueue.cli.connection import Connection
from pykueue.cli.object_names import NamedObject, ResourceType, resolve, split_object_names
from pykueue.cli.options import cluster_options, from_option, objects_argument, output_option
from pykueue.cli.output import CommandError, age, print_data, say


class VerdictDisplay(NamedTuple):
    """How the command shows a verdict: with which exit code, and in which colour."""

    exit_code: int  # 1 and 2 are for errors and wrong usage
    colour: str


VERDICTS = {
    "RUNNING": VerdictDisplay(0, "green"),
    "FINISHED": VerdictDisplay(3, "blue"),
    "WAITING": VerdictDisplay(4, "yellow"),
    "BLOCKED": VerdictDisplay(5, "yellow"),
    "PAUSED": VerdictDisplay(6, "cyan"),
    "NEVER": VerdictDisplay(7, "red"),
    "UNSCHEDULABLE": VerdictDisplay(8, "red"),
}
MAX_LISTED = 200


@click.command()
@objects_argument(required=False)
@click.option("-A", "--all-namespaces", is_flag=True, help="What waits in any namespace.")
@from_option
@output_option
@cluster_options
def why(
    connection: Connection,
    objects: Sequence[str],
    all_namespaces: bool,
    files: Sequence[str],
    output: str | None,
) -> None:
    """Say why a job waits or runs, what is in its way, and what would help.

    Name jobs of any queued kind, or Workloads. Without a name, it gives a line for everything that
    waits in the namespace.

    \b
    The first word is the verdict, and gives the exit code:
      0 RUNNING    3 FINISHED   4 WAITING
      5 BLOCKED    6 PAUSED     7 NEVER (as things are configured)
    """
    pairs = split_object_names(objects)
    if pairs and all_namespaces:
        raise click.UsageError("A name stands in one namespace: use -n in place of -A.")
    answers = answers_from(connection, files)
    if not pairs:
        _print_waiting(answers, "" if all_namespaces else answers.namespace(), output)
        return
    found = [_explain(answers, named) for named in resolve(pairs, answers.types())]
    if output:
        print_data(found[0] if len(found) == 1 else {"items": found}, output)
    else:
        for answer in found:
            _say_verdict(answer, answers.now(), answer["object"] if len(found) > 1 else "")
            for detail in answer.get("details", ()):
                say(f"  {detail}")
    raise SystemExit(max(VERDICTS[each["verdict"]].exit_code for each in found))


def _explain(answers: Answers, named: NamedObject) -> Obj:
    """Return the answer for one object with the object's name, or fail if it does not exist."""
    namespace = answers.namespace()
    explanation = answers.explanation(named, namespace)
    if explanation is None:
        raise CommandError(f"There is no {named} in the namespace {namespace}. Check it, and -n.")
    return {"object": str(named), "namespace": namespace} | explanation


def _print_waiting(answers: Answers, namespace: str, output: str | None) -> None:
    found = list(_explain_waiting(answers, namespace))
    if output:
        print_data({"items": found}, output)
        return
    for each in found:
        where = "" if namespace else f" -n {each['namespace']}"
        _say_verdict(each, answers.now(), each["object"] + where)
    if not found:
        where = f"the namespace {namespace}" if namespace else "any namespace"
        say(f"Nothing waits in {where}.", err=True)


def _explain_waiting(answers: Answers, namespace: str) -> Iterator[Obj]:
    """Yield the answers for the oldest Workloads that are neither running nor finished."""
    waiting = [wl for wl in answers.workloads(namespace) if not (wl.is_finished or wl.may_run_pods)]
    waiting.sort(key=lambda wl: (wl.meta.created_at, wl.meta.key))
    if len(waiting) > MAX_LISTED:
        note = f"Showing the oldest {MAX_LISTED} of {len(waiting)}. Name any other to see it."
        say(note, err=True)
    for workload in waiting[:MAX_LISTED]:
        meta = workload.meta
        named = NamedObject(ResourceType.of(WORKLOAD), meta.name)
        if explanation := answers.explanation(named, meta.namespace):  # it may be gone by now
            yield {"object": workload.job_name, "namespace": meta.namespace} | explanation


def _say_verdict(explanation: Obj, now: float, subject: str) -> None:
    """Print an answer's first line: the verdict, its age, the subject and the headline."""
    verdict, since = explanation["verdict"], explanation.get("since")
    words = "".join(f" {word}" for word in (since and age(since, now), subject) if word)
    say(f"{words}: {explanation['headline']}", lead=verdict, colour=VERDICTS[verdict].colour)
