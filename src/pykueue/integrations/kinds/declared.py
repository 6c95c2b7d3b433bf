"""The adapter for a kind of job that is described by a declaration, and not by code."""

from collections.abc import Iterable, Iterator
from math import prod
from typing import Any

from pykueue.api.faults import Fault
from pykueue.api.job_kinds import JobKindDeclaration, PodSetRule, StatusTest
from pykueue.api.kinds import Kind
from pykueue.api.objects import Obj, ensure
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import Labels
from pykueue.api.syntax import label_value_fault
from pykueue.core.owner import Because
from pykueue.integrations.kinds.kind import JobKind, MalformedJob, Role, true_condition


class DeclaredKind(JobKind):
    """An adapter that finds everything at the paths that a `JobKindDeclaration` gives.

    Admins declare their own kinds, and `built_in.yaml` declares most built-in ones. Those use
    subclasses for what a declaration cannot say.
    """

    needs_whole_job = False

    def __init__(self, declaration: JobKindDeclaration) -> None:
        self._declared, self._status, job = declaration, declaration.status, declaration.job
        self.framework = declaration.framework
        self.api = Kind(
            job.group, job.version, job.kind, job.plural, namespaced=True, parse=Unstructured.parse
        )
        self.resets_suspended_condition = declaration.status.reset_suspended

    def is_suspended(self, job: Obj) -> bool:
        return value_at(job, self._declared.suspend) is True

    def set_suspended(self, job: Obj, suspended: bool) -> None:
        *parents, field = self._declared.suspend.split(".")
        ensure(job, *parents)[field] = suspended

    def roles(self, job: Obj) -> list[Role]:
        return [role for rule in self._declared.pod_sets for role in self._roles(rule, job)]

    def _roles(self, rule: PodSetRule, job: Obj) -> Iterator[Role]:
        """Yield the job's pod sets that one rule of the declaration describes."""
        for prefix, entry in _entries(rule, job):
            template = value_at(entry, rule.template)
            if template is None:
                continue  # a role that this job does without
            name = rule.name or value_at(entry, rule.name_from or "")
            if not isinstance(name, str):
                raise MalformedJob(f"{prefix}{rule.name_from}", "must be the pod set's name")
            if not isinstance(template, dict):
                raise MalformedJob(prefix + rule.template, "must be a pod template")
            count = self._count(rule, entry, prefix)
            role = Role(name.lower(), count, template, prefix + rule.template)
            yield role._replace(index_label=self._declared.pod_index_label)

    def _count(self, rule: PodSetRule, entry: Obj, prefix: str) -> int:
        return prod(count_at(entry, path, prefix) for path in rule.count)

    def ending(self, job: Obj) -> Because | None:
        for reason, tests in (
            ("Failed", self._status.failed),
            ("Succeeded", self._status.succeeded),
        ):
            if _any_passes(tests, job):
                shown = true_condition(job, *(test.condition for test in tests if test.condition))
                message = (shown or job["status"]).get("message")
                return Because(reason, message if isinstance(message, str) else "")
        return None

    def has_stopped(self, job: Obj) -> bool:
        acknowledged = not self._status.suspended or _any_passes(self._status.suspended, job)
        return acknowledged and not _any_passes(self._status.active, job)

    def is_ready(self, job: Obj) -> bool:
        return _any_passes(self._status.ready, job)

    def serves(self, job: Obj) -> bool:
        return not self._status.succeeded

    def pod_selector(self, job: Obj) -> Labels:
        return self._name_label(job["metadata"]["name"])

    def pod_selector_by_name(self, name: str, workload: Workload) -> Labels:
        return self._name_label(name)

    def _name_label(self, name: str) -> Labels:
        label = self._declared.job_name_label
        return {label: name} if label and not label_value_fault(name) else {}

    def priority_specs(self, job: Obj) -> list[Obj]:
        path = self._declared.priority_class
        own = [{"priorityClassName": value_at(job, path)}] if path else []
        return own + super().priority_specs(job)

    def faults(self, job: Obj, old: Obj | None) -> Iterator[Fault]:
        if not self.roles(job):
            first = self._declared.pod_sets[0]
            yield Fault(first.for_each or first.template, "a queued job needs a pod template")


def value_at(obj: Any, path: str) -> Any:
    """Return the value at a path of field names joined by dots, or None if a step is missing."""
    for step in path.split("."):
        obj = obj.get(step) if isinstance(obj, dict) else None
    return obj


def count_at(obj: Any, path: str, prefix: str = "", default: int = 1) -> int:
    """Return the count at a path, or `default` if there is none.

    An invalid count raises MalformedJob, with `prefix` before the path.
    """
    count = value_at(obj, path)
    if count is not None and (type(count) is not int or count < 0):
        raise MalformedJob(prefix + path, "must be a whole number, and not negative")
    return default if count is None else count


def _entries(rule: PodSetRule, job: Obj) -> list[tuple[str, Any]]:
    """Return each object that the rule's paths start at, with its own path for messages."""
    if rule.for_each is None:
        return [("", job)]
    entries = value_at(job, rule.for_each) or []
    if not isinstance(entries, list):
        raise MalformedJob(rule.for_each, "must be a list")
    return [(f"{rule.for_each}[{index}].", entry) for index, entry in enumerate(entries)]


def _any_passes(tests: Iterable[StatusTest], job: Obj) -> bool:
    return any(_passes(test, job) for test in tests)


def _passes(test: StatusTest, job: Obj) -> bool:
    """Return whether the job's status passes a test. A `*` in the path stands for any entry."""
    if test.condition:
        return true_condition(job, test.condition) is not None
    values: list[Any] = [job]
    for step in (test.field or "").split("."):
        values = [child for value in values for child in _children(value, step)]
    return any(value in test.one_of for value in values) if test.one_of else any(values)


def _children(value: Any, step: str) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values() if step == "*" else [value.get(step)]
    return value if step == "*" and isinstance(value, list) else ()
