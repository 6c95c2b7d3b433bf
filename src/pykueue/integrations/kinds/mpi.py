"""The adapter for MPIJob."""

from collections.abc import Iterator

from pykueue.api.faults import Fault
from pykueue.api.objects import Obj, dig, ensure
from pykueue.integrations.kinds.kubeflow import KubeflowJob
from pykueue.integrations.topology.requests import GROUP, INDEX_OFFSET


class MPIJob(KubeflowJob):
    """A Kubeflow job whose operator knows only the exact names `Launcher` and `Worker`."""

    # The operator hands the limit to the launcher's Job, which may start long after the MPIJob.
    active_deadline_field = None

    def _spellings(self, job: Obj) -> dict[str, str]:
        """Accept no other spelling. The operator ignores such a role, so it gets no pods."""
        return {}

    def faults(self, job: Obj, old: Obj | None) -> Iterator[Fault]:
        yield from super().faults(job, old)
        unknown = (name for name in self._named_roles(job) if name not in self._known)
        yield from (self._unknown(name).fault for name in unknown)

    def default(self, job: Obj) -> None:
        """Start the workers' ranks at 1 if the launcher is a worker too, since it takes rank 0."""
        templates = {role.name: role.template for role in self.roles(job)}
        if not dig(job, "spec", "runLauncherAsWorker") or len(templates) < 2:
            return
        # In a pod set group the launcher is placed as the leader, which accounts for it already.
        if not dig(templates["launcher"], "metadata", "annotations", GROUP):
            ensure(templates["worker"], "metadata", "annotations")[INDEX_OFFSET] = "1"
