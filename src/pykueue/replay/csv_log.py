"""Reads pykueue's own CSV log. docs/simulate.md describes its columns.

People edit these files, so a value that cannot be read is an error, and not a row to leave out: it
is seldom the only one of its kind, and the rest would be a skewed sample.
"""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from math import ceil, floor
from typing import NamedTuple, TypeVar

from pykueue.api.queue_annotations import LONGEST_TIME_LIMIT
from pykueue.api.syntax import dns_subdomain_fault, label_key_fault, label_value_fault, quoted
from pykueue.planning.phrases import few
from pykueue.replay import cells
from pykueue.replay.job_log import LONGEST_RUN, MAX_PODS, NEVER_RAN, JobLog, LoggedJob, Request

T = TypeVar("T")

GPUS = "gpus"
_REQUIRED = ("submitted", "runs_for")
_OF_JOB = ("name", *_REQUIRED, "limit")
_OF_REQUEST = ("queue", "namespace", "pods", "priority", "topology", "node_selector", "tolerates")
_RESOURCES = (GPUS, "cpu", "memory", "ephemeral-storage")
_COLUMNS = (*_OF_JOB, *_OF_REQUEST, *_RESOURCES)
_SYNONYMS = {"gpu": GPUS, "cpus": "cpu", "timelimit": "limit", "runtime": "runs_for"}
_BY_LETTERS = {re.sub("[-_]", "", name): name for name in _COLUMNS} | _SYNONYMS
_SEPARATORS = ",;\t|"
_BLANKS = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"))
_NO_LIMIT = ("unlimited", "infinite", "0", "-1")
_SPREADSHEET_DAYS = range(30_000, 60_000)  # 1982 to 2064
_INT32 = 2**31


class Header(NamedTuple):
    """The row that names the columns."""

    line: int
    separator: str
    titles: list[str]  # as the file spells them
    columns: list[str]  # our names for them, or "" for a column that is not read


def find_header(line_number: int, line: str) -> Header | None:
    """Return the header, if this line names at least two of the columns."""
    for separator in _SEPARATORS:
        titles = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        columns = [_column(title) for title in titles]
        if len(set(columns).intersection(_COLUMNS)) > 1:
            return Header(line_number, separator, titles, columns)
    return None


def read_csv(lines: Sequence[str], header: Header, log: JobLog, gpu_resource: str) -> None:
    """Add the jobs to `log`, in order. The column `gpus` counts `gpu_resource`."""
    header = header._replace(columns=[gpu_resource if c == GPUS else c for c in header.columns])
    _check_header(header, log)
    reader, timed = _RowReader(header, log), []
    for line, row in _rows(lines, header, log):
        if found := reader.read(line, row):
            timed.append(found)
    # Names break ties, so that the order of the rows does not matter.
    timed.sort(key=lambda each: (each[0], _padded(each[1].name)))
    log.jobs = [job for _, job in timed]
    if timed and reader.form is not cells.TimeForm.SECONDS:
        log.epoch = 0
    elif all(job.submitted in _SPREADSHEET_DAYS for job in log.jobs):
        for moment, job in timed:
            if moment != job.submitted:
                cause = "looks like a spreadsheet's count of days. Format the column as dates"
                raise log.fault(job.line, f"submitted {moment} {cause}, or write whole seconds.")


def _column(title: str) -> str:
    name = title.strip().lower()
    if name.startswith("hugepages-"):
        return title.strip()
    if "." in name.partition("/")[0] and "/" in name and not label_key_fault(name):
        return name
    return _BY_LETTERS.get(re.sub(r"[-_\s]", "", name), "")


def _check_header(header: Header, log: JobLog) -> None:
    absent = [name for name in _COLUMNS if name not in header.columns]
    unknown = [t.strip() for t, c in zip(header.titles, header.columns, strict=True) if not c]
    for title in unknown:
        # Leaving out a misspelt limit or priority would change every figure.
        letters = re.sub(r"\(.*", "", title.lower()).strip()
        if close := get_close_matches(letters, absent, n=1, cutoff=0.8):
            cause = (
                f"there is no column {quoted(title)}. Did you mean {close[0]}? If not, rename it."
            )
            raise log.fault(header.line, cause)
    if missing := [name for name in _REQUIRED if name in absent]:
        raise log.fault(header.line, f"the header lacks the column {' and '.join(missing)}.")
    named = list(filter(None, header.columns))
    if twice := [name for name in named if named.count(name) > 1]:
        raise log.fault(header.line, f"two columns are {twice[0]}. Remove one.")
    if set(named) <= {*_OF_JOB, *_OF_REQUEST}:
        cause = "no column has what a pod requests. Add gpus, cpu, or a name like amd.com/gpu."
        raise log.fault(header.line, cause)
    if ignored := [quoted(title) for title in unknown if title]:
        log.warnings.append(f"these columns of {log.source} are not read: {few(ignored, 10)}")


def _rows(lines: Sequence[str], header: Header, log: JobLog) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the number of its first line, apart from comments and empty rows."""
    body = ("\n" if line.startswith("#") else line for line in lines[header.line :])
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for row in reader:
            if "".join(row[len(header.titles) :]).strip():
                cause = f"it has {len(row)} cells, and the header has {len(header.titles)}"
                raise log.fault(line, f"{cause}. Quote a cell that has a {header.separator!r}.")
            # Files that were joined repeat the header.
            if "".join(row).strip() and row != header.titles:
                yield line, row
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise log.fault(line, f"it is not valid CSV: {error}. Check its quotes.") from None


class _RowReader:
    """Turns rows into jobs, and checks that all give their times in one form."""

    def __init__(self, header: Header, log: JobLog) -> None:
        self._header, self._log = header, log
        self._of_request = [name for name in header.columns if name and name not in _OF_JOB]
        self._resources = sorted(set(self._of_request).difference(_OF_REQUEST))
        self._requests: dict[tuple[str | None, ...], Request] = {}
        self.form: cells.TimeForm | None = None

    def read(self, line: int, row: Sequence[str]) -> tuple[float, LoggedJob] | None:
        """Return the exact time of a job's submission and the job, or None if it is left out."""
        texts = (cell.strip() for cell in row)
        given = _Row(dict(zip(self._header.columns, texts, strict=False)), line, self._log)
        moment = given.read("submitted", self._moment, None)
        if moment is None:
            raise self._log.fault(line, "submitted is empty. Give the time, or remove the row.")
        runs_for = given.read("runs_for", _run_time, 0)
        limit = given.read("limit", _limit, None)
        key = tuple(map(given.texts.get, self._of_request))
        request = self._requests.get(key) or self._requests.setdefault(key, self._request(given))
        if runs_for <= 0 or not request.each_pod:
            self._log.left_out.add(NEVER_RAN if runs_for <= 0 else "no request", line)
            return None
        name = given.texts.get("name") or f"line-{line}"
        return moment, LoggedJob(name, line, floor(moment), runs_for, limit, request)

    def _moment(self, text: str) -> float:
        moment, form = cells.read_moment(text)
        self.form = self.form or form
        if form is not self.form:
            raise ValueError(f"is {form}, but the first row has {self.form}. Keep to one form.")
        return moment

    def _request(self, given: "_Row") -> Request:
        amounts = ((r, given.read(r, partial(cells.read_amount, r), 0)) for r in self._resources)
        namespace, queue = given.read("namespace", str, ""), given.texts.get("queue", "")
        return Request(
            pods=given.read("pods", partial(cells.read_integer, least=1, most=MAX_PODS), 1),
            each_pod=tuple((resource, amount) for resource, amount in amounts if amount),
            queue=f"{namespace}/{queue}" if namespace and "/" not in queue else queue,
            priority=given.read("priority", _priority, None),
            topology=given.read("topology", _label_key, ""),
            node_selector=given.read("node_selector", _node_selector, ()),
            tolerates=given.read(
                "tolerates", lambda text: tuple(map(_label_key, _words(text))), ()
            ),
        )


class _Row(NamedTuple):
    texts: Mapping[str, str]  # by column
    line: int
    log: JobLog

    def read(self, column: str, parse: Callable[[str], T], blank: T) -> T:
        text = self.texts.get(column, "")
        try:
            return blank if text.lower() in _BLANKS else parse(text)
        except ValueError as error:
            raise self.log.fault(self.line, f"{column} {quoted(text)} {error}") from None


def _run_time(text: str) -> int:
    if (seconds := cells.read_seconds(text)) > LONGEST_RUN:
        raise ValueError("is more than 10 years. Is it in seconds?")
    return ceil(seconds)


def _limit(text: str) -> int | None:
    if text.lower() in _NO_LIMIT:
        return None
    if not 0 <= (seconds := cells.read_seconds(text)) <= LONGEST_TIME_LIMIT:
        raise ValueError("must be from 1s to 68 years. Leave it empty for no limit.")
    return ceil(seconds) or None


def _priority(text: str) -> int | str:
    if cells.is_number(text):
        return cells.read_integer(text, -_INT32, _INT32 - 1)
    if dns_subdomain_fault(text):
        raise ValueError("is neither a whole number nor the name of a class, which is lower-case.")
    return text


def _label_key(text: str) -> str:
    if fault := label_key_fault(text):
        raise ValueError(f"is not the key of a label or a taint: {fault}")
    return text


def _node_selector(text: str) -> tuple[tuple[str, str], ...]:
    pairs = [word.partition("=") for word in _words(text)]
    if not all(equals and not label_value_fault(value) for _, equals, value in pairs):
        raise ValueError("is not a list of labels. Write it as in pool=spot zone=a.")
    return tuple(sorted((_label_key(key), value) for key, _, value in pairs))


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _padded(name: str) -> str:
    """Return a key by which job-2 comes before job-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name)
