"""What the shared scenarios need to know of one kind."""

from collections.abc import Callable
from dataclasses import dataclass

from e2e.support.world import World
from pykueue.api.objects import Obj


@dataclass(frozen=True)
class Kind:
    """How the scenarios build and read one kind of job, and play its operator."""

    name: str
    api: str
    # Return the spec of a job with one pod of one CPU, and two pods of two.
    sample: Callable[[World], Obj]
    pod_sets: list[tuple[str, int]]  # of the sample
    # From a spec and a phase: stopped, starting, running, succeeded, failed or one of its own.
    status: Callable[..., Obj]
    # From a spec: where an admission is injected, in the shape of a pod template for each pod set.
    templates: Callable[[Obj], list[Obj]]
    suspend: tuple[str, ...] = ("suspend",)  # the path under the spec
    ends: bool = True
    child: str | None = None  # what its operator creates, from `e2e.support.kinds`
    gate: str | None = None  # the feature gate that it needs
    other_crds: tuple[Obj, ...] = ()

    @property
    def framework(self) -> str:
        return f"{self.api.split('/')[0]}/{self.name.lower()}"
