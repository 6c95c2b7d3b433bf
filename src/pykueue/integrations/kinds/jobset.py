"""The adapter for JobSet. Its spec and its status count Jobs, each of which runs several pods.

A stage here is one entry of `spec.replicatedJobs`, and becomes one pod set.
"""

from collections.abc import Hashable, Mapping

from pykueue.api.objects import Obj, dig
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core.view import Index, View
from pykueue.integrations.kinds.batch import JOB, BatchJob
from pykueue.integrations.kinds.declared import DeclaredKind, count_at
from pykueue.integrations.kinds.kind import Role

_REPLICATED_JOB = "jobset.sigs.k8s.io/replicatedjob-name"
_ATTEMPT = "jobset.sigs.k8s.io/restart-attempt"
# The states in which a Job lets the stages that depend on it start.
_REACHED = {"Ready": ("ready", "succeeded", "failed"), "Complete": ("succeeded",)}
_FILTERS = "onJobFailureReasons", "onJobFailureMessagePatterns", "targetReplicatedJobs"
_JOB = BatchJob()


class JobSet(DeclaredKind):
    """A declared kind whose counts of Jobs are multiplied by the pods of one Job."""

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

    def is_ready(self, job: Obj, view: View | None = None) -> bool:
        """Return whether every stage whose turn has come is ready.

        The status calls a Job unready even for want of pods that will never be created again. So
        the Jobs themselves, if there is a `view` of them, can overrule it.
        """
        statuses, replicas = _statuses(job), {r.name: r.count for r in super().roles(job)}

        def has_reached(name: str, state: str) -> bool:
            status = statuses.get(name, {})
            jobs: int = sum(status.get(each, 0) for each in _REACHED.get(state, ()))
            return jobs >= replicas.get(name, 0)

        for stage in _stages(job):
            name, needs = _name(stage), stage.get("dependsOn") or ()
            is_due = all(has_reached(_name(each), each.get("status")) for each in needs)
            if not is_due or has_reached(name, "Ready"):
                continue
            if (_ready_or_ended_jobs(job, name, view) if view else 0) < replicas[name]:
                return False
            if dig(job, "spec", "startupPolicy", "startupPolicyOrder") == "InOrder":
                break  # the operator delays the later stages until this one has succeeded
        return super().is_ready(job)

    def reclaimable(self, job: Obj, workload: Workload) -> Mapping[str, int]:
        """Count the pods of the Jobs that have succeeded, unless a restart could run them again."""
        pods, statuses = _pods_of_one_job(job), _statuses(job)
        done = {n: pods[n] * statuses[n].get("succeeded", 0) for n in pods if n in statuses}
        if _may_restart(job):  # release nothing more, but keep the counts that are already stored
            return {name: min(n, workload.reclaimable.get(name, 0)) for name, n in done.items()}
        return done


def _name(entry: Obj) -> str:
    return str(entry.get("name")).lower()


def _stages(job: Obj) -> list[Obj]:
    return dig(job, "spec", "replicatedJobs") or []


def _statuses(job: Obj) -> dict[str, Obj]:
    return {_name(status): status for status in dig(job, "status", "replicatedJobsStatus") or ()}


def _stage_if_ready(child: Unstructured) -> list[Hashable]:
    """Return the JobSet's UID, the stage and the attempt of a Job that waits for no pod."""
    owner, labels = child.meta.controller, child.meta.labels
    if owner is None or _REPLICATED_JOB not in labels:
        return []
    body = child.body
    is_ready = _JOB.ending(body) or (not _JOB.is_suspended(body) and _JOB.is_ready(body))
    return [(owner.uid, labels[_REPLICATED_JOB], labels.get(_ATTEMPT))] if is_ready else []


_READY_JOBS = Index(JOB, _stage_if_ready)


def _ready_or_ended_jobs(job: Obj, stage: str, view: View) -> int:
    """Count the Jobs of the stage's present attempt that wait for no pod."""
    uid, attempt = job["metadata"]["uid"], str(dig(job, "status", "restarts") or 0)
    return sum(view.count(_READY_JOBS, (uid, stage, each)) for each in (attempt, None))


def _may_restart(job: Obj) -> bool:
    """Return whether a failure could still recreate every Job, those that have succeeded too."""
    policy = dig(job, "spec", "failurePolicy") or {}
    actions = set()
    for rule in policy.get("rules") or ():
        actions.add(rule.get("action"))
        if not any(map(rule.get, _FILTERS)):
            break  # it matches every failure
    else:
        actions.add("RestartJobSet")
    if "RestartJobSetAndIgnoreMaxRestarts" in actions:
        return True
    most = count_at(policy, "maxRestarts", "spec.failurePolicy.", default=0)
    # The status that counts the last restart still shows the Jobs of the attempt that failed.
    is_stale = any(status.get("failed") for status in _statuses(job).values())
    spent = (dig(job, "status", "restartsCountTowardsMax") or 0) >= most and not is_stale
    return "RestartJobSet" in actions and most > 0 and not spent


def _pods_of_one_job(job: Obj) -> dict[str, int]:
    """Return how many pods one Job of each stage runs at once."""
    pods = {}
    for index, entry in enumerate(_stages(job)):
        prefix = f"spec.replicatedJobs[{index}]."
        parallelism = count_at(entry, "template.spec.parallelism", prefix)
        completions = count_at(entry, "template.spec.completions", prefix, parallelism)
        pods[_name(entry)] = min(parallelism, completions)
    return pods
