"""What the reconciler of suspended jobs needs to know about one kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pykueue.api.faults import Fault
from pykueue.api.kinds import Kind
from pykueue.api.objects import Obj, dig
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import Labels
from pykueue.core.owner import Because
from pykueue.integrations.pod_set_info import PodSetInfo, inject, is_injected, restore_template
from pykueue.integrations.templates import same_pods


class Role(NamedTuple):
    """One pod set, as the job describes it."""

    name: str
    count: int  # type: ignore[assignment]
    template: Obj  # part of the job itself, unless the kind overrides `templates`
    field: str  # where the template is, for messages
    min_count: int | None = None
    # The labels that give a pod its rank.
    index_label: str | None = None
    subgroup_label: str | None = None
    subgroup_count: int | None = None


class MalformedJob(ValueError):
    """Raised by `roles`. The webhook refuses such a job, and one that got past it is suspended."""

    def __init__(self, field: str, message: str) -> None:
        self.fault = Fault(field, message)
        super().__init__(str(self.fault))


def true_condition(job: Obj, *types: str) -> Obj | None:
    conditions = dig(job, "status", "conditions") or ()
    return next(
        (c for c in conditions if c.get("type") in types and c.get("status") == "True"), None
    )


class JobKind(ABC):
    """Methods that change a job get a copy of it, and change that in place."""

    framework: str
    api: Kind[Unstructured]
    # Template labels that the job's own controller or the API server owns.
    own_labels: tuple[str, ...] = ()
    # Its controller sets the condition Suspended again if we remove it from a suspended job.
    resets_suspended_condition = False
    # The fields of its spec that a partial admission lowers.
    size_fields: tuple[str, ...] = ()

    @property
    def writes_status(self) -> bool:
        return self.resets_suspended_condition

    @abstractmethod
    def is_suspended(self, job: Obj) -> bool: ...

    @abstractmethod
    def set_suspended(self, job: Obj, suspended: bool) -> None: ...

    @abstractmethod
    def roles(self, job: Obj) -> list[Role]: ...

    @abstractmethod
    def ending(self, job: Obj) -> Because | None:
        """Succeeded or Failed, once it is over."""

    @abstractmethod
    def has_stopped(self, job: Obj) -> bool:
        """Its controller says that it has seen the suspension, and will make no more pods."""

    @abstractmethod
    def is_ready(self, job: Obj) -> bool: ...

    def has_own_pods(self, job: Obj) -> bool:
        """If not, there is nothing to queue and the job is left alone."""
        return True

    def reports_no_pods(self, job: Obj) -> bool:
        """The status of this ended job shows that no pod is left, which saves a read."""
        return False

    def serves(self, job: Obj) -> bool:
        """It has no end, and each of its pods may be of use without the others."""
        return False

    def default(self, job: Obj) -> None:  # noqa: B027 - optional
        """What the mutating webhook does to a new queued job, beside suspending it."""

    def templates(self, job: Obj) -> Mapping[str, Obj]:
        """The parts of the job that a start adds to and a stop restores, by pod set."""
        return {role.name: role.template for role in self.roles(job)}

    def steered_templates(self, job: Obj) -> Mapping[str, Obj]:
        """Where to read what a start has added, in the shape of pod templates."""
        return self.templates(job)

    def same_pods(self, one: Obj, other: Obj) -> bool:
        return same_pods(one, other)

    def pod_selector(self, job: Obj) -> Labels:
        """Labels that all its pods have. They only make a read cheaper."""
        return {}

    def reclaimable(self, job: Obj, workload: Workload) -> Mapping[str, int] | None:
        return None

    def priority_specs(self, job: Obj) -> list[Obj]:
        """The first of these with a `priorityClassName` decides the priority."""
        return [role.template.get("spec") or {} for role in self.roles(job)]

    def faults(self, job: Obj, old: Obj | None) -> Iterable[Fault]:
        return ()

    def is_steered(self, job: Obj) -> bool:
        """It still bears what we added when we started it."""
        return any(map(is_injected, self.templates(job).values()))

    def steer(self, job: Obj, infos: Mapping[str, PodSetInfo]) -> None:
        for name, template in self.templates(job).items():
            inject(template, infos[name])

    def restore(self, job: Obj, workload: Workload | None) -> None:
        """Undo `inject`. The Workload is given only if the job has no record of what was added."""
        for name, template in self.templates(job).items():
            restore_template(template, name, workload)

    def is_editable(self, job: Obj) -> bool:
        """The API server accepts a change to the templates of this job in a write that stops it."""
        return True

    def may_be_editable(self, job: Obj) -> bool:
        """It lacks nothing for `is_editable` but its controller's word, which may never come."""
        return self.is_editable(job)

    def status_to_make_editable(self, job: Obj) -> Obj | None:
        """The status patch that a suspended job needs first, if it is not editable."""
        return None

    def status_without_pods(self, job: Obj) -> Obj | None:
        """The status patch that a job without pods needs too, if its controller is silent."""
        return None

    def status_to_let_it_end(self, job: Obj) -> Obj | None:
        """The status patch without which its controller cannot finish the job, or stop it."""
        return None

    def spec_to_clean_up_now(self, job: Obj) -> Obj | None:
        """The spec patch after which its controller no longer keeps an ended job's children."""
        return None

    def status_without_old_stop(self, job: Obj) -> Obj | None:
        """The status patch that removes its controller's word on an earlier suspension.

        A controller that has not yet reacted to our start still shows it, and may be making pods.
        """
        stale = true_condition(job, "Suspended") if self.resets_suspended_condition else None
        others = [
            condition
            for condition in dig(job, "status", "conditions") or ()
            if condition is not stale
        ]
        return {"conditions": others} if stale else None
