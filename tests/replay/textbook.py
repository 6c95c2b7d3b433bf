"""Queueing policies on one pool, as a textbook has them, and with none of pykueue's code.

A policy is given the waiting jobs, the running ones with their starts, the pool's size and the
time. It returns the next job to start, or None.
"""

from typing import NamedTuple


class Job(NamedTuple):
    number: int
    submitted: int
    runs_for: int
    size: int
    limit: int


def textbook_waits(jobs, capacity, policy):
    """Return the wait of each job. The jobs come in the order of their submission."""
    starts, running, waiting, coming = {}, {}, [], jobs[::-1]
    while coming or waiting:
        ends = [start + job.runs_for for job, start in running.items()]
        now = min(ends + [job.submitted for job in coming[-1:]])
        running = {job: start for job, start in running.items() if start + job.runs_for > now}
        while coming and coming[-1].submitted == now:
            waiting.append(coming.pop())
        while waiting and (job := policy(waiting, running, capacity, now)):
            waiting.remove(job)
            starts[job] = running[job] = now
    return [starts[job] - job.submitted for job in jobs]


def _fits(job, beside, capacity):
    return job.size + sum(each.size for each in beside) <= capacity


def best_effort(waiting, running, capacity, now):
    return next((job for job in waiting if _fits(job, running, capacity)), None)


def strict(waiting, running, capacity, now):
    return best_effort(waiting[:1], running, capacity, now)


def reserving(after):
    """Return the policy that reserves for the oldest overdue job, and takes the others by limit."""

    def policy(waiting, running, capacity, now):
        oldest, by_limit = waiting[0], sorted(waiting, key=lambda job: job.limit)
        if now - oldest.submitted < after:
            return best_effort(by_limit, running, capacity, now)
        ends = {job: start + job.limit for job, start in running.items()}

        def start_beside(ends):
            return min(
                moment
                for moment in (now, *ends.values())
                if _fits(oldest, [job for job, end in ends.items() if end > moment], capacity)
            )

        start = start_beside(ends)
        harmless = (job for job in by_limit if start_beside(ends | {job: now + job.limit}) == start)
        return oldest if start == now else best_effort(harmless, running, capacity, now)

    return policy
