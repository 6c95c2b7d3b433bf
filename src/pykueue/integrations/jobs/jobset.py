"""JobSet. Its spec and its status count Jobs, each of which runs several pods."""

from collections.abc import Mapping

from pykueue.api.objects import Obj, dig
from pykueue.api.records.workload import Workload
from pykueue.integrations.jobs.declared import DeclaredKind, count_at
from pykueue.integrations.jobs.kind import Role


class JobSet(DeclaredKind):
    def roles(self, job: Obj) -> list[Role]:
        roles, pods = super().roles(job), _pods_of_one_job(job)
        return [
            role._replace(
                count=role.count * pods[role.name],
                subgroup_label="jobset.sigs.k8s.io/job-index",
                subgroup_count=role.count,
            )
            for role in roles
        ]

    def is_ready(self, job: Obj) -> bool:
        good = sum(each.get("ready", 0) + each.get("succeeded", 0) for each in _statuses(job))
        return super().is_ready(job) and bool(good >= sum(r.count for r in super().roles(job)))

    def reclaimable(self, job: Obj, workload: Workload) -> Mapping[str, int]:
        pods = _pods_of_one_job(job)
        done = {each["name"].lower(): each.get("succeeded", 0) for each in _statuses(job)}
        return {name: pods[name] * done[name] for name in pods.keys() & done.keys()}


def _statuses(job: Obj) -> list[Obj]:
    return dig(job, "status", "replicatedJobsStatus") or []


def _pods_of_one_job(job: Obj) -> dict[str, int]:
    pods = {}
    for index, entry in enumerate(dig(job, "spec", "replicatedJobs") or ()):
        prefix = f"spec.replicatedJobs[{index}]."
        parallelism = count_at(entry, "template.spec.parallelism", prefix)
        completions = count_at(entry, "template.spec.completions", prefix, parallelism)
        pods[str(entry.get("name")).lower()] = min(parallelism, completions)
    return pods
