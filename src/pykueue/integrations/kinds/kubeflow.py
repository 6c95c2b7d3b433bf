"""The adapter for Kubeflow's training jobs, whose operator runs every role, whatever its name."""

from collections.abc import Iterator

from pykueue.api.job_kinds import JobKindDeclaration, PodSetRule
from pykueue.api.objects import Obj
from pykueue.integrations.kinds.declared import DeclaredKind, value_at
from pykueue.integrations.kinds.kind import MalformedJob, Role


class KubeflowJob(DeclaredKind):
    """A declared kind that reads roles in any letter case, and refuses those it cannot charge."""

    active_deadline_field: str | None = "spec.runPolicy.activeDeadlineSeconds"

    def __init__(self, declaration: JobKindDeclaration) -> None:
        super().__init__(declaration)
        # A template's path is spec.FIELD.ROLE.template.
        paths = [rule.template.rsplit(".", 2) for rule in declaration.pod_sets]
        self.roles_field, self._known = paths[0][0], [path[1] for path in paths]

    def roles(self, job: Obj) -> list[Role]:
        spellings = self._spellings(job)
        return [
            role
            for known, rule in zip(self._known, self._declared.pod_sets, strict=True)
            for role in self._roles(_respelt(rule, known, spellings.get(known, known)), job)
        ]

    def _spellings(self, job: Obj) -> dict[str, str]:
        """Map each known role to the job's spelling. The operator takes `worker` for `Worker`."""
        spellings: dict[str, str] = {}
        for name in self._named_roles(job):
            known = next((each for each in self._known if each.casefold() == name.casefold()), None)
            if known is None:
                raise self._unknown(name)
            if (other := spellings.setdefault(known, name)) != name:
                message = f"is the same role as {other}: keep one of them"
                raise MalformedJob(f"{self.roles_field}.{name}", message)
        return spellings

    def _named_roles(self, job: Obj) -> Iterator[str]:
        """Yield the names of the roles that the job has, as the job spells them."""
        specs = value_at(job, self.roles_field)
        if isinstance(specs, dict):
            yield from (name for name in sorted(specs) if specs[name] is not None)

    def _unknown(self, name: str) -> MalformedJob:
        message = f"is not a role of a queued {self.api.name}: use {', '.join(self._known)}"
        return MalformedJob(f"{self.roles_field}.{name}", message)


def _respelt(rule: PodSetRule, known: str, name: str) -> PodSetRule:
    """Return the rule with the job's spelling of a role in its paths."""
    if name == known:
        return rule
    template, *count = (p.replace(f".{known}.", f".{name}.") for p in (rule.template, *rule.count))
    return rule.model_copy(update={"template": template, "count": count})
