"""MPIJob."""

from pykueue.api.objects import Obj, dig, ensure
from pykueue.integrations.jobs.declared import DeclaredKind
from pykueue.integrations.topology.requests import GROUP, INDEX_OFFSET


class MPIJob(DeclaredKind):
    def default(self, job: Obj) -> None:
        """A launcher that is a worker too takes rank 0, so the workers' indexes start at 1."""
        templates = {role.name: role.template for role in self.roles(job)}
        if not dig(job, "spec", "runLauncherAsWorker") or len(templates) < 2:
            return
        # In a pod set group the launcher is placed as the leader, which accounts for it already.
        if not dig(templates["launcher"], "metadata", "annotations", GROUP):
            ensure(templates["worker"], "metadata", "annotations")[INDEX_OFFSET] = "1"
