"""The CronJob kind and its record.

A CronJob is not queued: its Jobs are, by the labels of its `jobTemplate`. It is watched because a
Job that pykueue keeps stopped can halt it, and because labels on the CronJob itself have no effect.
"""

from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import Kind
from pykueue.api.objects import EMPTY, Obj, dig
from pykueue.api.records.meta import Meta, only_read_keys
from pykueue.api.selectors import Labels

JOB_LABELS_FIELD = "spec.jobTemplate.metadata.labels"
_QUEUEING_LABELS = names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL, names.MAX_EXECUTION_TIME_LABEL


class CronJob(NamedTuple):
    """The parts of a CronJob that pykueue reads. Of its templates' labels it keeps only Kueue's."""

    meta: Meta
    schedule: str
    suspended: bool
    concurrency_policy: str
    job_labels: Labels
    pod_labels: Labels
    active_job_uids: tuple[str, ...]  # the scheduled Jobs that have not ended

    @property
    def forbids_concurrency(self) -> bool:
        """Whether it makes no Job until the last one has ended."""
        return self.concurrency_policy == "Forbid"

    @property
    def misplaced_labels(self) -> Labels:
        """The queueing labels that the CronJob has itself, and that its Jobs will not have."""
        own = self.meta.labels
        return {
            key: own[key]
            for key in _QUEUEING_LABELS
            if own.get(key) and own[key] != self.job_labels.get(key)
        }

    def label_warnings(self) -> list[str]:
        """Say of each misplaced label where it goes."""
        return [
            f"the label {key} has no effect on a CronJob: put it in {JOB_LABELS_FIELD}"
            for key in self.misplaced_labels
        ]

    @classmethod
    def parse(cls, obj: Obj) -> "CronJob":
        spec, job = obj.get("spec") or {}, dig(obj, "spec", "jobTemplate")
        return cls(
            meta=Meta.parse(obj),
            schedule=spec.get("schedule") or "",
            suspended=bool(spec.get("suspend")),
            concurrency_policy=spec.get("concurrencyPolicy") or "Allow",
            job_labels=only_read_keys(dig(job, "metadata", "labels")) or EMPTY,
            pod_labels=only_read_keys(dig(job, "spec", "template", "metadata", "labels")) or EMPTY,
            active_job_uids=tuple(
                each.get("uid", "") for each in dig(obj, "status", "active") or ()
            ),
        )


CRON_JOB = Kind("batch", "v1", "CronJob", "cronjobs", namespaced=True, parse=CronJob.parse)
