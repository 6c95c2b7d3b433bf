"""Reads a job log from a file: unpacks it, bounds its size, and tells its format by its content."""

import csv
import gzip
import io
import json
import zlib
from typing import BinaryIO, NamedTuple

from pykueue.api.syntax import quoted
from pykueue.planning.cluster_files import PlanningError
from pykueue.replay import csv_log, swf
from pykueue.replay.job_log import LONGEST_LOG, JobLog

MAX_BYTES = 128 * 2**20  # packed or unpacked
MAX_LINES = 1_000_000
MAX_LINE_LENGTH = 10_000

_GZIP = b"\x1f\x8b"
_OTHER_FILES = {
    b"PK\x03\x04": "a ZIP archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the sheet as CSV",
    b"\xfd7zXZ": "packed with xz. Unpack it, or use gzip",
    b"BZh9": "packed with bzip2. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it, or use gzip",
}
_MOST_TITLE_LINES = 20


class ReadingOptions(NamedTuple):
    """How a log is read. These are flags of `simulate`."""

    resource: str | None = None  # what a processor is, or what the column `gpus` counts
    keep_unlimited: bool = False
    ignore_limits: bool = False


def read_log(file: BinaryIO, source: str, options: ReadingOptions) -> JobLog:
    """Return the log in a file, or raise PlanningError. `source` names the file in messages."""
    log = JobLog(source)
    lines = _lines(_unpacked(file, source), log)
    if header := _csv_header(lines, log):
        csv_log.read_csv(lines, header, log, options.resource or "nvidia.com/gpu")
    else:
        swf.read_swf(lines, log, options.resource or "cpu", keep_unlimited=options.keep_unlimited)
    log.require_jobs()
    first, last = log.jobs[0], log.jobs[-1]
    if last.submitted - first.submitted > LONGEST_LOG:
        cause = f"this job comes more than 30 years after that of line {first.line}"
        raise log.fault(last.line, f"{cause}. Check the times of both.")
    if options.ignore_limits:
        log.jobs = [
            job._replace(runs_for=min(job.runs_for, job.limit or job.runs_for), limit=None)
            for job in log.jobs
        ]
    return log


def _unpacked(file: BinaryIO, source: str) -> bytes:
    data = file.read(MAX_BYTES + 1)
    if data.startswith(_GZIP) and len(data) <= MAX_BYTES:
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (EOFError, OSError, zlib.error) as error:
            raise PlanningError(
                f"{source} is a damaged gzip file: {error}. Get it again."
            ) from None
    if len(data) > MAX_BYTES:
        raise PlanningError(f"{source} holds more than {MAX_BYTES >> 20} MiB. Replay a part of it.")
    for start, what in _OTHER_FILES.items():
        if data.startswith(start):
            raise PlanningError(f"{source} is {what}.")
    return data


def _lines(data: bytes, log: JobLog) -> list[str]:
    # Only a name or a comment can have text beyond ASCII, and no figure depends on those.
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace")
    lines: list[str] = []
    while line := text.readline(MAX_LINE_LENGTH + 1):
        lines.append(line.removeprefix("\ufeff"))  # Files that were joined repeat the mark.
        if len(line) > MAX_LINE_LENGTH or "\0" in line:
            what = "is not text" if "\0" in line else f"has over {MAX_LINE_LENGTH:,} characters"
            raise log.fault(len(lines), f"it {what}. Is it the right file?")
        if len(lines) > MAX_LINES:
            raise PlanningError(f"{log.source} has over {MAX_LINES:,} lines. Replay a part of it.")
    return lines


def _csv_header(lines: list[str], log: JobLog) -> csv_log.Header | None:
    """Return the header of a CSV log, or None for the Standard Workload Format, or raise."""
    others: list[int] = []
    for number, line in enumerate(lines, 1):
        text = line.strip()
        # A row of CSV may begin with a semicolon, but has no space after it.
        is_comment = text.startswith(("#", "; ", ";\t")) or not text.strip(";,")
        if swf.is_job(line):
            return None
        if is_comment:
            continue
        try:
            if header := csv_log.find_header(number, line):
                return header
        except csv.Error:
            pass
        others += [] if text.startswith(";") else [number]
        if len(others) > _MOST_TITLE_LINES:
            break
    if not others:
        return None
    raise log.fault(
        others[0],
        f"{quoted(lines[others[0] - 1].strip())} is neither a job in the Standard Workload Format, "
        "which has 18 numbers with spaces between them, nor the header of a CSV log, such as "
        "name,submitted,runs_for,limit,queue,pods,gpus.",
    )
