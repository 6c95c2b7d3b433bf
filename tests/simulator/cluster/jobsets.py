"""A model of the controller of JobSets."""

from collections import Counter

from tests.simulator import raw
from tests.simulator.cluster.controller import Controller, child, status_calls
from tests.simulator.cluster.server import delete, patch

_PREFIX = "jobset.sigs.k8s.io/"
_ATTEMPT, _ROLE = _PREFIX + "restart-attempt", _PREFIX + "replicatedjob-name"


class JobSetController(Controller):
    """When one Job fails, this makes all the JobSet's Jobs again, even those that succeeded."""

    name = "jobset-controller"
    kinds = ("JobSet", "Job")

    def calls(self):
        for jobset in self.server.all("JobSet"):
            if not raw.deleting(jobset) and not raw.is_ignored(jobset):
                yield from self._sync(jobset)

    def _sync(self, jobset):
        restarts, jobs = raw.at(jobset, "status", "restarts") or 0, []
        for job in self.owned("Job", jobset):
            is_current = raw.label(job, _ATTEMPT) == str(restarts)
            if is_current:
                jobs.append(job)
            is_done_with = not is_current or (raw.is_over(jobset) and not raw.is_over(job))
            if is_done_with and not raw.deleting(job):
                yield delete(job, "Foreground")
        roles = jobset["spec"]["replicatedJobs"]
        status = {"replicatedJobsStatus": [_counts(role["name"], jobs) for role in roles]}
        states = {}
        if raw.is_over(jobset):
            pass
        elif any(raw.has(job, "Failed") for job in jobs):
            if restarts < (raw.at(jobset, "spec", "failurePolicy", "maxRestarts") or 0):
                status["restarts"] = restarts + 1
            else:
                states["Failed"] = True
        elif sum(map(raw.is_over, jobs)) == sum(role["replicas"] for role in roles):
            states["Completed"] = True
        else:
            lagging = [call for role in roles for call in self._run(jobset, role, jobs, restarts)]
            yield from lagging
            if lagging:  # the real one reports only if none of these writes has failed
                return
            states["Suspended"] = raw.is_suspended(jobset)
        status["conditions"] = self.with_conditions(jobset, states) or None
        yield from status_calls(jobset, status)

    def _run(self, jobset, role, jobs, restarts):
        suspended, spec = raw.is_suspended(jobset), role["template"]["spec"]
        for index in range(role["replicas"]):
            name = f"{raw.name(jobset)}-{role['name']}-{index}"
            job = self.server.get("Job", raw.beside(jobset, name))
            if job is None:
                labels = {_PREFIX + "jobset-name": raw.name(jobset), _ROLE: role["name"]}
                labels |= {_PREFIX + "job-index": str(index), _ATTEMPT: str(restarts)}
                own = {"suspend": suspended, "template": {"metadata": {"labels": labels}}}
                yield child(jobset, "batch/v1", "Job", name, raw.patched(spec, own), labels)
            elif job not in jobs or raw.is_over(job) or raw.is_suspended(job) == suspended:
                continue
            elif suspended:
                yield patch(job, {"spec": {"suspend": True}})
            elif raw.at(job, "status", "startTime"):
                yield patch(job, {"status": {"startTime": None}}, "status")
            else:
                added = _additions(spec["template"], job["spec"]["template"])
                yield patch(job, {"spec": {"suspend": False, "template": added}})


def _additions(template, present):
    """Return the patch for a resumed Job, which gains the JobSet's additions and loses nothing."""
    spec = {}
    if selector := template["spec"].get("nodeSelector"):
        spec["nodeSelector"] = selector
    for field in ("tolerations", "schedulingGates"):
        had = present["spec"].get(field, [])
        if more := [each for each in template["spec"].get(field, ()) if each not in had]:
            spec[field] = had + more
    return {"metadata": template["metadata"], "spec": spec}


def _counts(role, jobs):
    counts = Counter(dict.fromkeys(("ready", "succeeded", "failed", "active", "suspended"), 0))
    for job in jobs:
        if raw.label(job, _ROLE) != role:
            continue
        if raw.is_over(job):
            counts["failed" if raw.has(job, "Failed") else "succeeded"] += 1
            continue
        status = job.get("status") or {}
        counts["ready"] += status.get("ready", 0) + status.get("succeeded", 0) > 0
        counts["active"] += "active" in status
        counts["suspended"] += raw.is_suspended(job)
    return {"name": role, **counts}
