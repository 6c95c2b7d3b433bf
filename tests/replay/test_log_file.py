"""Logs as people save them give the same jobs, or an error that names the line and the cause."""

import gzip
import io

import pytest

from pykueue.planning.cluster_files import PlanningError
from pykueue.replay import log_file
from pykueue.replay.job_log import Request
from pykueue.replay.log_file import ReadingOptions, read_log

CSV = "name,submitted,runs_for,limit,pods,gpus\nb,0,60,120,2,8\nç,30,3600,,1,1\n"
TAIL = " -1 1 1 1 -1 -1 -1 -1 -1"


def read(data, **options):
    data = data.encode() if isinstance(data, str) else data
    return read_log(io.BytesIO(data), "log", ReadingOptions(**options))


def jobs(data, **options):
    return [job._replace(line=0) for job in read(data, **options).jobs]


def error(data):
    with pytest.raises(PlanningError) as raised:
        read(data)
    return str(raised.value)


def swf(number, submitted=0, ran=10, given=2, asked=2, limit=60):
    return f"{number} {submitted} 5 {ran} {given} -1 -1 {asked} {limit}{TAIL}\n"


SWF = "; MaxProcs: 4\n" + swf(2) + swf(10) + swf(3, 7)
SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "gzip": lambda text: gzip.compress(text.encode()),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "comments": lambda text: "# name,submitted\n" + text + '# "b,0\n',
    "tabs": lambda text: text.replace(",", "\t").replace(" ", "\t"),
    "unsorted": lambda text: "".join(
        text.splitlines(keepends=True)[:1] + text.splitlines(keepends=True)[:0:-1]
    ),
}
SAVED_CSV = {
    "semicolons": CSV.replace(",", ";"),
    "a hint for Excel": "sep=;\n" + CSV.replace(",", ";"),
    "a title": "Jobs of March,,\n,,\n" + CSV,
    "spaces": CSV.replace(",", " , "),
    "an index": "".join(f"{n or ''};{row}\n" for n, row in enumerate(CSV.split())).replace(
        ",", ";"
    ),
    "quotes": CSV.replace("b,0", '"b","0"'),
    "other titles": CSV.replace("runs_for,limit,pods,gpus", "Runs For,Time-Limit,PODS,GPU"),
    "a data frame's floats": CSV.replace("120,2,8", "120.0,2.0,8.0").replace(",,", ",NaN,"),
    "a repeated header": CSV + CSV.split()[0],
    "empty cells at the end": CSV.replace("\n", ",,\n") + ",,,,\n",
}


@pytest.mark.parametrize("text", [CSV, SWF], ids=["CSV", "SWF"])
@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_either_format_however_it_is_saved(text, save):
    assert jobs(save(text)) == jobs(text)


@pytest.mark.parametrize("text", SAVED_CSV.values(), ids=SAVED_CSV)
def test_csv_from_spreadsheets(text):
    assert jobs(text) == jobs(CSV)


def test_every_column():
    text = (
        "name,submitted,runs_for,limit,namespace,queue,pods,gpus,cpu,memory,example.com/fpga,"
        "priority,topology,node_selector,tolerates,user\n"
        "a,5,1h,2h,ns,q,2,8,500m,1Gi,1,high,rack,zone=a pool=b,spot,ann\n"
    )
    log = read(text, resource="amd.com/gpu")
    each_pod = ("amd.com/gpu", 8), ("cpu", 500), ("example.com/fpga", 1), ("memory", 2**30)
    selector = ("pool", "b"), ("zone", "a")
    request = Request(2, each_pod, "ns/q", "high", "rack", selector, ("spot",))
    assert log.jobs == [("a", 2, 5, 3600, 7200, request)]
    assert log.warnings == ["these columns of log are not read: 'user'"]


@pytest.mark.parametrize(
    "text", ["93600", "26h", "1d2h", "1d 2h", "1560m", "26:00:00", "1-02:00:00", "93599.2"]
)
def test_durations(text):
    assert read(f"submitted,runs_for,cpu\n0,{text},1").jobs[0].runs_for == 93600


@pytest.mark.parametrize(
    "text",
    [
        "1893560640",
        "2030-01-02T05:04:00Z",
        "2030-01-02t05:04:00.25z",
        "2030-01-02 07:04:00+02:00",
        "2030-01-02 00:04:00 -0500",
        "2030-01-02 05:04:00 UTC",
        "2030/1/2 5:04",
    ],
)
def test_times(text):
    assert read(f"submitted,runs_for,cpu\n{text},1,1").jobs[0].submitted == 1893560640


def test_jobs_of_one_second_go_by_its_fractions_and_then_by_name():
    text = "name,submitted,runs_for,cpu\na,0.5,1,1\nj10,0,1,1\nj9,0,1,1"
    assert [job.name for job in jobs(text)] == ["j9", "j10", "a"]
    assert [job.name for job in jobs(SWF)] == ["2", "10", "3"]


WRONG = {
    "day or month first": ("b,0,", "b,01/02/2030 10:00,", "line 2: submitted '01/02/2030 10:00'"),
    "no such day": ("b,0,", "b,2030-02-30,", "line 2: submitted '2030-02-30' is not a time"),
    "mixed times": ("b,0,", "b,2030-01-02,", "line 3: submitted '30' is a time in seconds, but"),
    "milliseconds": ("b,0,", "b,1893560640000,", "milliseconds"),
    "no time": ("b,0,", "b,,", "line 2: submitted is empty"),
    "decades apart": ("b,0,", "b,1893560640,", "line 2: this job comes more than 30 years"),
    "thousands": ("3600", "3.600", "line 3: runs_for '3.600' could be 3600 or 3.6000"),
    "a comma": ("3600", "3,600", "line 3: it has 7 cells, and the header has 6"),
    "minutes or hours": ("3600", "1:30", "line 3: runs_for '1:30' is not a duration"),
    "endless": ("3600", "9" * 12, "more than 10 years"),
    "a negative limit": ("120", "-5", "line 2: limit '-5' must be from 1s"),
    "half a GPU": ("2,8", "2,0.5", "line 2: nvidia.com/gpu '0.5' must be a whole number"),
    "no pods": ("2,8", "0,8", "line 2: pods '0' must be a whole number from 1"),
    "a priority": ("pods,gpus\nb,0,60,120,2", "priority,gpus\nb,0,60,120,(1)", "priority '(1)'"),
    "an open quote": ("b,0", '"b,0', "line 2: it is not valid CSV"),
    "a misspelt column": (
        "limit",
        "limt",
        "line 1: there is no column 'limt'. Did you mean limit?",
    ),
    "a unit in a title": ("limit", "limit (min)", "Did you mean limit?"),
    "a missing column": ("runs_for", "elapsed", "line 1: the header lacks the column runs_for"),
    "a column twice": ("pods", "nvidia.com/gpu", "two columns are nvidia.com/gpu"),
    "no resource": ("gpus", "cards", "no column has what a pod requests"),
    "no header": (CSV.split()[0], "", "line 2: 'b,0,60,120,2,8' is neither"),
}


@pytest.mark.parametrize(("right", "wrong", "message"), WRONG.values(), ids=WRONG)
def test_a_wrong_csv_is_refused(right, wrong, message):
    assert message in error(CSV.replace(right, wrong, 1))


def test_a_spreadsheet_s_count_of_days_is_not_taken_for_seconds():
    assert "count of days" in error("submitted,runs_for,cpu\n45123,1,1\n45123.25,1,1")


def test_swf_rows_that_are_left_out_are_counted_by_reason():
    kept = swf(1, given=-1, asked=3) + swf(2, ran="9.50", given=4, asked=1)
    odd = swf(3, ran=-1) + swf(4, ran=0) + swf(5, given=-1, asked=-1) + swf(6, limit=-1)
    log = read(kept + odd + swf(7, ran="x") + "8 0 5")
    assert [(job.runs_for, job.request.pods) for job in log.jobs] == [(10, 3), (10, 4)]
    assert log.left_out.described() == [
        "no run time: 2, first at line 3",
        "unreadable: 2, first at line 7: field 4, the run time, is 'x' and not a number",
        "no processors: 1, at line 5",
        "no time limit: 1, at line 6: --keep-unlimited replays such rows too.",
    ]


def test_limits_that_are_missing_or_ignored():
    mixed = swf(1, ran=100) + swf(2, limit=-1)
    assert [job.limit for job in jobs(mixed, keep_unlimited=True)] == [60, None]
    assert [(j.runs_for, j.limit) for j in jobs(mixed, ignore_limits=True)] == [(60, None)]
    log = read(swf(2, limit=-1))
    assert len(log.jobs) == 1 and "all are replayed without one" in log.warnings[0]


OTHER_FILES = {
    "empty": (b"", "log has no jobs"),
    "only a header": (CSV.split()[0], "log has no jobs"),
    "nothing ran": (swf(1, ran=0), "left out:\nno run time: 1, at line 1"),
    "cut short": (gzip.compress(SWF.encode())[:-12], "damaged gzip file"),
    "a workbook": (b"PK\x03\x04", "save the sheet as CSV"),
    "binary": (b"\x7fELF\x02\x01\x01\0\0\0", "line 1: it is not text"),
    "manifests": ("apiVersion: v1\nkind: List", "line 1: 'apiVersion: v1' is neither"),
    "mostly other": (swf(1) + "word\n" * 200, "line 2: 'word' has 1 of a job's 18 fields"),
    "one long line": ("1" * 20_000, "line 1: it has over 10,000 characters"),
    "many lines": (gzip.compress(b"\n" * 1_000_001), "over 1,000,000 lines"),
}


@pytest.mark.parametrize(("data", "message"), OTHER_FILES.values(), ids=OTHER_FILES)
def test_what_is_no_log_is_refused(data, message):
    assert message in error(data)


def test_a_gzip_bomb_is_not_unpacked_past_the_limit(monkeypatch):
    monkeypatch.setattr(log_file, "MAX_BYTES", 2**20)
    # The damage at the end would be reported if the reader got that far.
    assert "more than 1 MiB" in error(gzip.compress(b" " * 2**20) * 50 + b"damage")
