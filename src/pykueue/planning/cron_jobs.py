"""Follows the CronJobs of a plan: each makes one Job at once, whatever its schedule."""

from collections.abc import Iterable, Iterator

from pykueue.api import names
from pykueue.api.cron_jobs import CRON_JOB, JOB_LABELS_FIELD
from pykueue.api.kinds import LOCAL_QUEUE
from pykueue.api.objects import Key, Obj, dig, without_blanks
from pykueue.api.syntax import quoted
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import SourcedObject


class NextJobs:
    """Makes those Jobs, and remembers whose they are."""

    def __init__(self, copy: ClusterCopy) -> None:
        self._copy = copy
        self._cron_jobs: dict[Key, str] = {}  # by the namespace and the name of the Job
        self.warnings: list[str] = []

    def added_to(self, items: Iterable[SourcedObject]) -> Iterator[SourcedObject]:
        """Yield the items, and after each CronJob its Job. Apply each before taking the next."""
        for item in items:
            yield item
            if self._copy.kind_of(item.obj) is CRON_JOB:
                yield from self._job_of(item)

    def shown(self, namespace: str, job: str) -> str:
        """Return the name of a job's CronJob if it is one of these, and otherwise its own."""
        return self._cron_jobs.get((namespace, job), job)

    def _job_of(self, item: SourcedObject) -> Iterator[SourcedObject]:
        copy, given = self._copy, item.obj["metadata"]
        namespace, name = given.get("namespace") or copy.namespace, given.get("name")
        stored = copy.api.get(CRON_JOB, (namespace, name)) or item.obj
        name, template = name or given["generateName"], dig(stored, "spec", "jobTemplate") or {}
        if dig(stored, "spec", "suspend"):
            self.warnings.append(f"left out, as it is suspended: cronjob/{name}")
        elif not self._is_queued(namespace, template):
            self.warnings.append(
                f"left out, as its Jobs are in no queue: cronjob/{name} has no label "
                f"{names.QUEUE_LABEL} in {JOB_LABELS_FIELD}"
            )
        else:
            identity = {"name": f"{name}-planned", "namespace": namespace}
            metadata = without_blanks(template.get("metadata", {}) | identity)
            self._cron_jobs[namespace, f"job/{identity['name']}"] = f"cronjob/{name}"
            job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}
            source = f"{item.source}, the jobTemplate of CronJob {quoted(name)}"
            yield SourcedObject(job | {"spec": template.get("spec")}, source)

    def _is_queued(self, namespace: str, template: Obj) -> bool:
        engine = self._copy.engine
        return bool(
            dig(template, "metadata", "labels", names.QUEUE_LABEL)
            or engine.settings.manage_jobs_without_queue_name
            or engine.store.get(LOCAL_QUEUE, (namespace, names.DEFAULT_LOCAL_QUEUE))
        )
