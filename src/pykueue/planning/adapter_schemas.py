"""Finds the fields that queueing reads of a job whose kind has a Python adapter.

An adapter does not say what it reads, so it is probed. Each text and list is taken out of a copy of
the job in turn, and is put back only if the adapter then answers differently. Whole numbers and
flags stay, and metadata and pod specs are pruned as everywhere.

For example, an adapter may report a job as failed when `status.error` is set. Without the field the
answer changes, but with other text it does not. So the field is kept, and its text is blanked.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pykueue.api.objects import Obj, clone
from pykueue.integrations.kinds.kind import JobKind
from pykueue.planning.core_schemas import POD_TEMPLATE
from pykueue.planning.pruning import BLANK, FLAG, NUMBER, TEXT, Fields, Schema


def adapter_schema(adapter: JobKind, job: Obj) -> Schema:
    """Return a schema of the fields of this one job that change the adapter's answers."""
    probe = clone(job)
    expected = _answers(adapter, probe)
    return _fields(probe, lambda: _answers(adapter, probe) == expected)


def _answers(adapter: JobKind, job: Obj) -> list[object]:
    """Return what the adapter says of a job, in a form that can be compared."""
    questions: list[Callable[[Obj], object]] = [
        adapter.is_suspended,
        adapter.has_stopped,
        adapter.is_ready,
        adapter.has_own_pods,
        lambda job: dict(adapter.pod_selector(job)),
        lambda job: (ending := adapter.ending(job)) and ending.reason,
        lambda job: [role._replace(template={}) for role in adapter.roles(job)],
        lambda job: [role.template.get("spec") for role in adapter.roles(job)],
        lambda job: [spec.get("priorityClassName") for spec in adapter.priority_specs(job)],
        lambda job: [fault.field for fault in adapter.faults(job, None)],
    ]
    answers: list[object] = []
    for question in questions:
        answers.append(Exception)
        with suppress(Exception):  # a field that it needs may just have been taken out
            answers[-1] = repr(question(job))
    return answers


def _schema(parent: Any, step: str | int, is_same: Callable[[], bool]) -> Schema | None:
    """Return the schema of `parent[step]`, or None if the adapter does not need the value.

    What is not needed stays removed or blanked in `parent`. `is_same` asks the adapter again.
    """
    value = parent[step]
    if step == "metadata":
        return POD_TEMPLATE.known["metadata"]
    if isinstance(value, dict):
        is_pod_spec = isinstance(value.get("containers"), list)
        return POD_TEMPLATE.known["spec"] if is_pod_spec else _fields(value, is_same)
    if isinstance(value, bool | int):
        return FLAG if isinstance(value, bool) else NUMBER
    if isinstance(step, str):
        before = dict(parent)
        del parent[step]
        if is_same():
            return None
        parent.clear()
        parent.update(before)  # in the same order, which an answer may follow
    if isinstance(value, list):
        entries = [_schema(value, index, is_same) for index in range(len(value))]
        return tuple(BLANK if schema is None else schema for schema in entries)
    if not isinstance(value, str):
        return "quantity" if isinstance(value, float) else None
    # The adapter may need the field but not the text, as with a message that it only passes on.
    parent[step] = BLANK
    if is_same():
        return BLANK
    parent[step] = value
    return TEXT


def _fields(obj: Obj, is_same: Callable[[], bool]) -> Fields:
    found = {name: _schema(obj, name, is_same) for name in list(obj)}
    return Fields(**{name: schema for name, schema in found.items() if schema is not None})
