"""Reads the Standard Workload Format of the Parallel Workloads Archive.

A line is a job with 18 numbers, of which -1 is unknown, and `;` starts a comment. A job of N
processors becomes N pods, so that it can spread over nodes as it did on its own machine.
"""

import re
from collections.abc import Iterable
from functools import cache
from math import ceil

from pykueue.api.quantity import amounts_per_unit
from pykueue.api.queue_annotations import LONGEST_TIME_LIMIT
from pykueue.api.syntax import quoted
from pykueue.replay.job_log import LONGEST_RUN, MAX_PODS, NEVER_RAN, JobLog, LoggedJob, Request

NO_LIMIT = "no time limit"
UNREADABLE = "unreadable"

# The fields that are read, by their numbers in the format's definition.
_FIELDS = {
    1: "job number",
    2: "submit time",
    4: "run time",
    5: "processors given",
    8: "processors asked for",
    9: "time limit",
}
_NUMBER = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]*)?")
_START = re.compile(r";\s*UnixStartTime:\s*([0-9]{1,10})\s*$")
_TOLERATED = 100  # With more unreadable rows than these, and than jobs, the file is something else.


def is_job(line: str) -> bool:
    """Say whether a line is a job in this format."""
    try:
        return bool(_numbers(line))
    except ValueError:
        return False


def read_swf(lines: Iterable[str], log: JobLog, resource: str, *, keep_unlimited: bool) -> None:
    """Add the jobs to `log`, in order. A processor is one unit of `resource`.

    In a log whose other jobs have limits, one without is usually a fault of the record, and would
    spoil every reservation that waits for it. So it is left out, unless `keep_unlimited` is set.
    """
    request_of = cache(lambda size: Request(size, ((resource, amounts_per_unit(resource)),)))
    for number, line in enumerate(lines, 1):
        if start := _START.match(line):
            log.epoch = int(start[1])
        try:
            fields = _numbers(line)
        except ValueError as error:
            _leave_out_unreadable(log, number, str(error))
            continue
        if not fields:
            continue
        name, submitted, ran, given, asked, limit = fields
        size = given if given > 0 else asked
        if reason := _reason_to_leave_out(submitted, ran, size):
            log.left_out.add(reason, number)
        else:
            kept_limit = min(limit, LONGEST_TIME_LIMIT) if limit > 0 else None
            job = LoggedJob(str(name), number, submitted, ran, kept_limit, request_of(size))
            log.jobs.append(job)
    if not keep_unlimited:
        _leave_out_unlimited(log)
    log.jobs.sort(key=lambda job: (job.submitted, int(job.name)))


def _numbers(line: str) -> list[int]:
    """Return the fields that are read, or none for a comment or an empty line."""
    fields = line.partition(";")[0].split()
    if not fields or fields[0].startswith("#"):
        return []
    if len(fields) < max(_FIELDS):
        raise ValueError(f"{quoted(line.strip())} has {len(fields)} of a job's 18 fields")
    for number, name in _FIELDS.items():
        if not _NUMBER.fullmatch(text := fields[number - 1]):
            raise ValueError(f"field {number}, the {name}, is {quoted(text)} and not a number")
    return [ceil(float(fields[number - 1])) for number in _FIELDS]


def _reason_to_leave_out(submitted: int, ran: int, size: int) -> str | None:
    if ran <= 0:
        return NEVER_RAN
    if submitted < 0:
        return "no submit time"
    if size <= 0:
        return "no processors"
    if size > MAX_PODS:
        return f"more than {MAX_PODS:,} processors"
    return "ran for more than 10 years" if ran > LONGEST_RUN else None


def _leave_out_unreadable(log: JobLog, line: int, cause: str) -> None:
    log.left_out.add(UNREADABLE, line, cause)
    tally = log.left_out[UNREADABLE]
    if tally.count > max(_TOLERATED, len(log.jobs)):
        raise log.fault(
            tally.first_line, f"{tally.example}. Most rows are no better. Is it the right file?"
        )


def _leave_out_unlimited(log: JobLog) -> None:
    limited = [job for job in log.jobs if job.limit]
    if limited:
        for job in log.jobs:
            if not job.limit:
                log.left_out.add(NO_LIMIT, job.line, "--keep-unlimited replays such rows too.")
        log.jobs = limited
    elif log.jobs:
        log.warnings.append(
            f"no job in {log.source} states a time limit, so all are replayed without one"
        )
