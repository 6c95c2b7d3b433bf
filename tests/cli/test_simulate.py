"""`pykueue simulate` and `make-trace`: flags, files, and what is printed."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import ClusterFiles, SourcedObject
from tests import builders as b
from tests.replay.rig import annotated, log, made_up, one_queue, refusal, run, simulate

ROOT = Path(__file__).parents[2]
TWO_JOBS = log("a,0,100,,4", "b,10,3600,,1")
SWF = "1 0 -1 100 4 -1 -1 4 200\n2 10 -1 100 4 -1 -1 4 200\n"
GPU = "nvidia.com/gpu"

REPORT = """\
Replayed 2 jobs, submitted over 10s. Left out 1 of 3 rows:
  no run time: 1, at line 4

                               BEFORE    AFTER  CHANGE
Mean slowdown                    1.01     1.00     -1%
Mean wait                         45s       0s   -100%
Median wait                        0s       0s
95th percentile wait            1.50m       0s   -100%
Longest wait                    1.50m       0s   -100%
Wide jobs' mean wait               0s       0s
Use of cpu                      27.0%    22.2%    -18%
Preemptions                         0        0
Work lost to preemption       0 cpu-h  0 cpu-h
Jobs stopped at a time limit        0        0
Jobs stranded                       0        0

QUEUE  JOBS      SLOWDOWN  MEAN WAIT  LONGEST WAIT        USED
main      2  1.01 -> 1.00  45s -> 0s   1.50m -> 0s  1.11 cpu-h

SIZE     JOBS      SLOWDOWN    MEAN WAIT  LONGEST WAIT         USED
1 cpu       1  1.02 -> 1.00  1.50m -> 0s   1.50m -> 0s   1.00 cpu-h
2-7 cpu     1          1.00           0s            0s  0.111 cpu-h
"""


def test_the_report_has_before_and_after_side_by_side():
    result = run(one_queue(), TWO_JOBS + "c,0,0,,1", change=[b.cluster_queue(cpu=5)])
    assert (result.stdout, result.stderr) == (REPORT, "")


def test_the_plain_columns_and_keys_are_those_after_the_change():
    found = simulate(one_queue(), TWO_JOBS, change=[b.cluster_queue(cpu=5)])
    assert (found.column("waited_before"), found.waits) == ({"a": 0, "b": 90}, {"a": 0, "b": 0})
    assert (found.report["before"]["meanWaitSeconds"], found.report["meanWaitSeconds"]) == (45, 0)


def test_a_change_is_applied_to_the_queues_of_a_snapshot():
    limited = annotated(b.cluster_queue(), default_time_limit="20s")
    found = simulate([snapshot_of(one_queue())], TWO_JOBS, change=[limited])
    assert (found.column("waited_before")["b"], found.waits["b"]) == (90, 10)


def test_queues_that_take_no_job_of_the_log_are_refused_with_a_remedy():
    for_one_team = one_queue(namespaceSelector={"matchLabels": {"team": "a"}})
    assert "with its labels to --from" in refusal(for_one_team, TWO_JOBS)
    assert "--resource says what" in refusal(one_queue(), SWF, "--resource", GPU)


def test_jobs_that_a_change_strands_stay_in_the_report():
    arguments = one_queue(queueingStrategy="StrictFIFO"), TWO_JOBS + "c,0,1,,9"
    change = [b.cluster_queue(cpu=2, queueingStrategy="StrictFIFO")]
    found = simulate(*arguments, change=change)
    assert found.waits == {"a": "", "b": 0} and found.jobs["a"]["outcome"].startswith("stranded")
    assert (found.report["before"]["stranded"], found.report["stranded"]) == (0, 1)
    assert [(each["count"], each["firstLine"]) for each in found.report["leftOut"]] == [(1, 4)]
    text = run(*arguments, change=change).stdout
    assert "Stranded after the change" in text and "1, at line 2: needs 4 cpu" in text


def test_rows_with_an_unknown_queue_or_class_are_left_out_by_name():
    rows = "a,0,1,,1,main,", "b,0,1,,1,mian,", "c,0,1,,1,main,hihg"
    text = run(
        [*one_queue(), b.priority_class("high", 1)], log(*rows, more="queue,priority")
    ).stdout
    assert "Left out 2 of 3 rows" in text
    assert "Did you mean main?" in text and "'hihg'. Did you mean high?" in text


@pytest.mark.parametrize("flag", ["--from", "-f"])
def test_a_bad_annotation_is_refused_by_name(flag):
    bad = one_queue(annotations={"reserve_after": "soon"})
    objects, change = (bad, None) if flag == "--from" else (one_queue(), bad)
    message = refusal(objects, TWO_JOBS, change=change)
    assert "pykueue/reserve-after" in message and "'soon' is not a duration" in message


def snapshot_of(objects):
    files = ClusterFiles()
    files.add(objects, "test")
    copy = ClusterCopy(files, 2e9)
    stored = (obj for table in copy.api.objects.values() for obj in table.values())
    items = [SourcedObject(obj, "") for obj in stored if obj["kind"] != "Namespace"]
    return ClusterFiles(items).to_snapshot(2e9)


def test_the_work_in_the_files_is_left_out_and_that_is_said():
    objects = [*one_queue(), b.job("running", pods=4), b.job("waiting")]
    for given, counted in (objects, "2 Jobs"), ([snapshot_of(objects)], "2 Workloads"):
        found = simulate(given, TWO_JOBS)
        assert found.waits == {"a": 0, "b": 90}
        assert [each.rpartition(": ")[2] for each in found.report["warnings"]] == [counted]


def test_the_queue_and_the_resource_of_an_swf_log():
    gpus = b.cluster_queue("gpus", quotas={"default": {GPU: 8}})
    objects = [*one_queue(), gpus, b.local_queue("gpus")]
    assert "team/gpus, team/main. Choose one with --queue" in refusal(objects, SWF)
    assert "Did you mean gpus?" in refusal(objects, SWF, "--queue", "gpu")
    assert "no job that can be replayed" in refusal(objects, SWF, "--queue", "gpus")
    assert simulate(objects, SWF, "--queue", "team/main").waits == {"1": 0, "2": 90}
    assert simulate(objects, SWF, "--queue", "gpus", "--resource", GPU).waits == {"1": 0, "2": 0}
    assert "There is no LocalQueue" in refusal(objects[:2], SWF)


def test_queues_of_one_name_in_two_namespaces():
    other = b.obj(b.KUEUE, "LocalQueue", "main", "other", spec={"clusterQueue": "main"})
    objects, text = [*one_queue(), other], log("a,0,1,,1,main", "b,0,1,,1,other/main", more="queue")
    assert "Write NAMESPACE/NAME" in refusal(objects, text)
    assert simulate(objects, text, "-n", "team").column("namespace") == {"a": "team", "b": "other"}


def test_names_stay_text_in_the_terminal_and_in_a_spreadsheet():
    names = "=1+1", "@cmd", "-2", "a;=1", "red\x1b[31m", '"two\nlines"'
    rows = [f"{name},{n},1,,1,main" for n, name in enumerate(names)]
    text = log(*rows, "x,0,1,,1,[red]\x1b]0;t\x07", more="queue")
    expected = ["'=1+1", "'@cmd", "'-2", "a;'=1", r"red\x1b[31m", r"two\nlines"]
    assert list(simulate(one_queue(), text).jobs) == expected
    printed = run(one_queue(), text).stdout
    assert r"[red]\x1b]0;t\x07" in printed and "\x1b" not in printed


@pytest.mark.parametrize(("name", "start"), [("p.PNG", b"\x89PNG"), ("p.pdf", b"%PDF")])
def test_a_plot_has_the_format_of_its_name(tmp_path, name, start):
    assert run(one_queue(), log("a,0,1,,1"), "--plot", tmp_path / name).exit_code == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_plot_shows_both_sides_and_takes_no_name_for_a_formula(tmp_path):
    trace, plot = tmp_path / "$\\oops$<b>日.csv", tmp_path / "p.svg"
    trace.write_text(TWO_JOBS)
    flags = "--trace", trace, "--plot", plot
    assert run(one_queue(), "", *flags, change=[b.cluster_queue(cpu=2)]).stderr == ""
    drawn = plot.read_text("utf-8")
    assert all(each in drawn for each in ("$\\oops$&lt;b&gt;", "before", "after", "Longest wait"))


def test_files_that_could_not_be_written_are_refused_before_the_replay(tmp_path, monkeypatch):
    trace = tmp_path / "log.csv"
    trace.write_text(TWO_JOBS)
    assert "would be overwritten" in refusal(one_queue(), "", "--trace", trace, "--jobs", trace)
    assert "folder does not exist" in refusal(one_queue(), "", "--jobs", tmp_path / "no/jobs.csv")
    assert "must end in .png" in refusal(one_queue(), "", "--plot", tmp_path / "p.doc")
    assert "cannot read" in refusal(one_queue(), "", "--trace", tmp_path / "absent")
    monkeypatch.delitem(sys.modules, "pykueue.replay.plot", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "image leaves out" in refusal(one_queue(), "", "--plot", tmp_path / "p.png")


def test_progress_is_plain_lines_without_a_terminal(monkeypatch):
    monkeypatch.setattr("pykueue.cli.simulate._SECONDS_BETWEEN_LINES", 0)
    lines = run(one_queue(), TWO_JOBS, "-o", "json").stderr.split("\n")
    assert list(dict.fromkeys(lines)) == [f"Replaying: {n}%" for n in (0, 50, 100)] + [""]


def test_a_terminal_gets_a_bar_and_the_report_still_goes_to_its_pipe(tmp_path):
    (tmp_path / "queues.yaml").write_text(yaml.safe_dump_all(one_queue()))
    screen, terminal = pty.openpty()
    argv = [sys.executable, "-m", "pykueue", "simulate", "--from", tmp_path, "--trace", "-"]
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run(
        argv, input=TWO_JOBS.encode(), stdout=subprocess.PIPE, stderr=terminal, env=environment
    )
    os.close(terminal)
    shown = os.read(screen, 65536)
    os.close(screen)
    assert b"Replaying" in shown and b"100%" in shown and b"\x1b[" in shown
    assert done.stdout.startswith(b"Replayed 2 jobs") and b"\x1b" not in done.stdout


def test_a_made_up_log_depends_on_its_seed_and_has_the_load_that_was_asked_for():
    flags = "--jobs", 3000, "--capacity", 100, "--load", 60, "-o", "swf"
    text = made_up(*flags)
    assert text == made_up(*flags) != made_up(*flags, "--seed", 1)
    rows = [list(map(int, line.split())) for line in text.splitlines()[3:]]
    assert len(rows) == 3000 and {len(row) for row in rows} == {18}
    assert sum(row[3] * row[4] for row in rows) / 100 / rows[-1][1] == pytest.approx(0.6, abs=0.02)
    assert all(0 < row[3] <= row[8] and 0 < row[4] <= 100 for row in rows)
    assert 0.01 < sum(row[4] >= 48 for row in rows) / 3000 < 0.05


def test_the_first_example_of_the_manual_is_what_the_commands_print(tmp_path):
    page = (ROOT / "docs/simulate.md").read_text("utf-8")
    session = page.split("```console\n")[1].split("```")[0].splitlines(keepends=True)
    script = "".join(line[2:] for line in session if line.startswith("$ "))
    (tmp_path / "config").symlink_to(ROOT / "config")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
    )
    assert done.stdout == "".join(line for line in session if not line.startswith("$ "))
