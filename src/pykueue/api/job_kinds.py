"""JobKind declarations, which say where a kind of job keeps its suspend flag, pods and status.

A declaration is a YAML document that lets pykueue queue a custom resource without any Python. This
module has its format and its checks. `integrations/kinds/declared.py` acts on it, and
docs/job-kinds.md describes the fields for users.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from pykueue.api import syntax
from pykueue.api.config_fields import ConfigSection
from pykueue.api.config_files import ConfigurationError, parse_section, read_documents
from pykueue.api.faults import Fault
from pykueue.api.objects import Obj
from pykueue.api.records.workload import MAX_POD_SETS

_STEP = r"[A-Za-z_][\w-]*"


def _matching(pattern: str, example: str) -> AfterValidator:
    """Return a validator for a path or a name, whose message shows a valid example."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"must look like {example}, but is {syntax.quoted(text)}")
        return text

    return AfterValidator(check)


def _listed(given: Any) -> Any:
    """Let a single value stand for a list of one."""
    return given if isinstance(given, list) else [given]


FieldPath = Annotated[str, _matching(rf"{_STEP}(\.{_STEP})*", "spec.template")]
SpecPath = Annotated[str, _matching(rf"spec(\.{_STEP})+", "spec.suspend")]
StatusPath = Annotated[str, _matching(rf"status(\.({_STEP}|\*))+", "status.replicas.*.active")]


class StatusTest(ConfigSection):
    """A test of a job's status: a condition is true, or a field has a value.

    The value must be in `oneOf`. Without `oneOf`, any value counts that is not zero or empty.
    """

    condition: str | None = None
    field: StatusPath | None = None
    one_of: Annotated[list[str], Field(min_length=1)] | None = None

    def _faults(self) -> Iterator[Fault]:
        if bool(self.condition) == bool(self.field):
            yield Fault("", "needs either a condition or a field, and not both")
        elif self.one_of and not self.field:
            yield Fault("oneOf", "goes with a field, not with a condition")


AnyOf = Annotated[list[StatusTest], BeforeValidator(_listed)]


class StatusRules(ConfigSection):
    """How a job's status shows each state. A state applies if any of its tests passes."""

    active: AnyOf = Field(default_factory=list)
    suspended: AnyOf = Field(default_factory=list)
    ready: Annotated[AnyOf, Field(min_length=1)]
    succeeded: AnyOf = Field(default_factory=list)
    failed: AnyOf = Field(default_factory=list)
    reset_suspended: bool = False

    def _faults(self) -> Iterator[Fault]:
        if not (self.active or self.suspended):
            yield Fault("active", "is required without suspended: one must show that it stopped")
        if self.reset_suspended and [test.condition for test in self.suspended] != ["Suspended"]:
            yield Fault("resetSuspended", "needs suspended to be the condition Suspended")


class PodSetRule(ConfigSection):
    """Where a job keeps one pod set, or with `forEach` a list of them."""

    name: str | None = None
    for_each: SpecPath | None = None  # a list; the other paths then start at each of its entries
    name_from: FieldPath | None = None
    template: FieldPath
    count: Annotated[list[FieldPath], BeforeValidator(_listed)] = Field(default_factory=list)

    def _faults(self) -> Iterator[Fault]:
        if self.for_each and (self.name or not self.name_from):
            yield Fault("nameFrom", "is required with forEach, in place of name")
        elif not self.for_each and (self.name_from or not self.name):
            yield Fault("name", "is required, unless forEach and nameFrom are given")
        elif self.name:
            yield from syntax.at("name", syntax.dns_label_fault(self.name))
            for field, paths in (("template", [self.template]), ("count", self.count)):
                if not all(path.startswith("spec.") for path in paths):
                    yield Fault(field, "must start with spec.")


class JobApi(ConfigSection):
    """Where the API server serves a kind of job."""

    group: str
    version: str
    kind: Annotated[str, _matching(r"[A-Z][A-Za-z0-9]{0,62}", "TrainingRun")]
    plural: str

    def _faults(self) -> Iterator[Fault]:
        yield from syntax.at("group", syntax.dns_subdomain_fault(self.group))
        yield from syntax.at("version", syntax.dns_label_fault(self.version))
        yield from syntax.at("plural", syntax.dns_label_fault(self.plural))


class JobKindDeclaration(ConfigSection):
    """One document of kind JobKind."""

    api_version: Literal["pykueue/v1"]
    kind: Literal["JobKind"]
    job: JobApi
    suspend: SpecPath
    pod_sets: Annotated[list[PodSetRule], Field(min_length=1, max_length=MAX_POD_SETS)]
    status: StatusRules
    priority_class: SpecPath | None = None
    job_name_label: str | None = None
    pod_index_label: str | None = None

    @property
    def framework(self) -> str:
        """The kind's name in the style of `integrations.frameworks`, such as ray.io/rayjob."""
        return f"{self.job.group}/{self.job.kind.lower()}"

    def _faults(self) -> Iterator[Fault]:
        for field, key in (
            ("jobNameLabel", self.job_name_label),
            ("podIndexLabel", self.pod_index_label),
        ):
            yield from syntax.at(field, syntax.label_key_fault(key) if key else None)
        named = [rule.name for rule in self.pod_sets if rule.name]
        if len(set(named)) < len(named):
            yield Fault("podSets", "has two of one name: rename one")


def load_declarations(path: Path, taken: Iterable[str] = ()) -> tuple[JobKindDeclaration, ...]:
    """Read the file of --job-kinds, or raise ConfigurationError.

    `taken` are the frameworks that are built in, which may not be declared again.
    """
    return parse_declarations(read_documents(path, "--job-kinds"), str(path), taken)


def parse_declarations(
    documents: Iterable[Obj], source: str, taken: Iterable[str] = ()
) -> tuple[JobKindDeclaration, ...]:
    """Check documents as `load_declarations` does. `source` names their file in errors."""
    declarations: dict[str, JobKindDeclaration] = {}
    built_in = set(taken)
    for number, document in enumerate(documents, 1):
        where = f"{source}, declaration {number},"
        declaration = parse_section(JobKindDeclaration, document, where)
        if (name := declaration.framework) in built_in:
            raise ConfigurationError(
                f"{where} is not valid:\n  job.kind: {name} is built in. Remove the declaration, "
                "and list it in the Configuration's integrations.frameworks."
            )
        if declarations.setdefault(name, declaration) is not declaration:
            raise ConfigurationError(f"{where} is not valid:\n  job.kind: {name} is declared twice")
    return tuple(declarations.values())
