"""Narrow the rows of `top` to some queues and some resources."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from pykueue.api.objects import Obj
from pykueue.cli.answers import Answers
from pykueue.cli.output import CommandError

_MAX_SUGGESTED = 8


def narrowed_overview(
    answers: Answers, name: str, namespace: str, queues: Sequence[str], resources: Sequence[str]
) -> list[Obj]:
    """Return the rows of an overview, or raise `CommandError` if a name matches none of them."""
    rows = answers.overview(name, namespace)
    if queues and name == "quota":
        below = _named_and_below(rows, queues, namespace)
        rows = _with_those_above(rows, below)
    elif queues:
        below = _named_and_below(answers.overview("quota", namespace), queues, namespace)
        flavors = {each["flavor"] for row in below for each in row["resources"]}
        rows = [row for row in rows if row["flavor"] in flavors]
    return _of_resources(rows, resources) if resources and rows else rows


def _named_and_below(rows: list[Obj], queues: Sequence[str], namespace: str) -> list[Obj]:
    """Return the rows with these names, and those below. As in the table, `lab/` is a cohort."""
    known = {spelling for row in rows for spelling in _spellings(row)}
    if missing := next((each for each in queues if each not in known), None):
        scope = f"that serves the namespace {namespace}" if namespace else "in this cluster"
        hint = _hint(missing, {row["name"] for row in rows})
        raise CommandError(f"There is no ClusterQueue or cohort {missing} {scope}.{hint}")
    found, cohorts = [], set()
    for row in rows:
        if row.get("parent") in cohorts or any(each in queues for each in _spellings(row)):
            found.append(row)
            if row["kind"] == "Cohort":
                cohorts.add(row["name"])
    return found


def _spellings(row: Obj) -> list[str]:
    return [row["name"], f"{row['name']}/"] if row["kind"] == "Cohort" else [row["name"]]


def _with_those_above(rows: list[Obj], chosen: list[Obj]) -> list[Obj]:
    kept = {(row["kind"], row["name"]) for row in chosen}
    for row in reversed(rows):
        if (row["kind"], row["name"]) in kept and "parent" in row:
            kept.add(("Cohort", row["parent"]))
    return [row for row in rows if (row["kind"], row["name"]) in kept]


def _of_resources(rows: list[Obj], resources: Sequence[str]) -> list[Obj]:
    """Return the rows that have one of these resources, without their other resources."""
    known = {each["resource"] for row in rows for each in row["resources"]}
    wanted = set()
    for name in (name for given in resources for name in given.split(",")):
        if not (found := {each for each in known if name in (each, each.rpartition("/")[2])}):
            raise CommandError(f"No queue here has quota for {name}.{_hint(name, known)}")
        wanted |= found
    narrowed = (
        row | {"resources": [each for each in row["resources"] if each["resource"] in wanted]}
        for row in rows
    )
    return [row for row in narrowed if row["resources"]]


def _hint(name: str, known: Collection[str]) -> str:
    if close := get_close_matches(name, known, n=1):
        return f" Did you mean {close[0]}?"
    more = ", ..." if len(known) > _MAX_SUGGESTED else "."
    return f" There are {', '.join(sorted(known)[:_MAX_SUGGESTED])}{more}" if known else ""
