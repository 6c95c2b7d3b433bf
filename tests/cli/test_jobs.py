"""`pykueue jobs`, and `why` without a name or with -l, on files."""

import json

import pytest
import yaml

from pykueue.cli.answers import FromFiles
from pykueue.cli.sweeps import in_order, lines_of
from tests import builders as b
from tests.cli.gpu_cluster import (
    GPU,
    TIME_LIMIT,
    items,
    job,
    node,
    queue,
    racked_flavor,
    run,
    squeezed,
    sweep,
)

LAB = [
    *racked_flavor(),
    *(node(f"n{n}", f"r{n // 4}") for n in range(8)),
    *queue("vision", {"nominalQuota": 16, "borrowingLimit": 17}, cohortName="lab"),
    b.cluster_queue("speech", quotas={"default": {GPU: 48}}, cohortName="lab"),
    job("train", 8, "vision", pods=4, labels={TIME_LIMIT: "10790"}),
    job("notebook", 1, "vision"),
    job("big", 8, "vision", pods=4),
    job("huge", 8, "vision", pods=10),
    *sweep(129, queue="vision"),
    job("typo", 4, "vision", labels={b.PREFIX + "priority-class": "hihg"}),
    job("resting", 2, "vision", annotations={"pykueue/paused": "true"}),
]
SMALL = [b.flavor(), *queue(gpus=4), *sweep(6), job("other")]


def test_the_table():
    assert run("jobs", *LAB).stdout.splitlines() == [
        "JOB                QUEUE   GPUS    STATE    FOR  WHERE OR WHY             ENDS OR STARTS",
        "job/notebook       vision  1       running  0s   rack r1, borrowed",
        "job/train          vision  32      running  0s   rack r0, borrowed        ends in 2h59m",
        "job/big            vision  32      waiting  0s   #1, borrowing limit",
        "job/sweep-* (129)  vision  2 each  waiting  0s   #2-130, borrowing limit",
        "job/huge           vision  80      never    0s   too big for its queue",
        "job/typo           vision  4       never    0s   no priority class hihg",
        "job/resting        vision  2       paused   0s   by its owner",
    ]


def test_a_start_time_is_shown_only_where_nothing_may_overtake():
    def big(**spec):
        objects = b.flavor(), *queue(**spec), job("a", 4, labels={TIME_LIMIT: "600"}), job("big", 8)
        return squeezed("jobs", *objects)[2]

    assert big(queueingStrategy="StrictFIFO").endswith("starts in 10m")
    assert "starts" not in big()


def test_json_has_every_job_with_its_figures():
    rows = {row["name"]: row for row in items("jobs", *LAB)}
    assert len(rows) == 129 + 6
    assert [rows[f"sweep-{n:03}"]["position"] for n in range(129)] == list(range(2, 131))
    train = rows["train"]
    assert train["requests"] == train["reserved"] == {GPU: "32"}
    assert (train["where"], train["wantedPods"]) == ({"rack": ["r0"]}, 4)
    assert sum(int(row.get("borrows", {}).get(GPU, 0)) for row in rows.values()) == 33 - 16
    assert "position" not in rows["huge"]


def test_a_sweep_is_split_by_state_and_can_be_expanded():
    names = [line.split(" main ")[0] for line in squeezed("jobs", *SMALL)[1:]]
    assert names == ["job/sweep-000", "job/sweep-001", "job/sweep-* (4)", "job/other"]
    assert len(squeezed("jobs --expand", *SMALL)) == 1 + 7


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        ("s1 s2 s3", ["s* (3)"]),
        ("tune-x7k2p tune-bcdfg tune-99zzq", ["tune-* (3)"]),
        ("llama3-lr0.1-seed-1 llama3-lr0.2-seed-1 llama3-lr0.3-seed-2", ["llama3-lr*-seed-* (3)"]),
        ("grid-1-1 grid-2-1 grid-3-2", ["grid-* (3)"]),
        ("train-bert train-resnet train-vit", ["train-bert", "train-resnet", "train-vit"]),
        ("a-1 a-2 b-1", ["a-1", "a-2", "b-1"]),
    ],
)
def test_which_names_make_a_sweep(names, shown):
    rows = [{"object": f"job/{n}", "namespace": "a", "verdict": "PAUSED"} for n in names.split()]
    lines = lines_of(in_order(rows), expand=False)
    assert [line.name.removeprefix("job/") for line in lines] == shown


def test_jobs_of_different_sizes_share_no_line():
    jobs = [job(f"run-{n}", gpus=1 + n % 2) for n in range(6)]
    sizes = [line.split()[3:5] for line in squeezed("jobs", b.flavor(), *queue(gpus=9), *jobs)[1:]]
    assert sizes == [["1", "each"], ["2", "each"]]


def test_a_job_without_gpus_is_measured_in_what_it_has():
    objects = b.flavor(), *queue(more={"cpu": 8}), job("a", 2), b.job("b", pods=3)
    header, first, second = squeezed("jobs", *objects)
    assert ("SIZE" in header, " 2 gpu " in first, " 3 cpu " in second) == (True, True, True)


@pytest.mark.parametrize(
    ("selector", "count"), [("sweep=sweep", 6), ("!sweep", 1), ("sweep=sweep,other", 0)]
)
def test_a_selector_reads_the_labels_of_the_jobs(selector, count):
    assert len(items(f"jobs -l {selector}", *SMALL)) == count


@pytest.mark.parametrize("command", ["jobs", "why"])
@pytest.mark.parametrize(
    ("selector", "cause"), [("a=b*", "not a valid label value"), ("", "empty")]
)
def test_a_bad_selector_is_a_usage_error(command, selector, cause):
    done = run(f"{command} --selector={selector}", *SMALL)
    assert (done.exit_code, cause in done.stderr) == (2, True)


def test_namespaces():
    elsewhere = [each | {"metadata": each["metadata"] | {"namespace": "x"}} for each in SMALL[2:4]]
    assert [row["namespace"] for row in items("jobs -n x", *SMALL, *elsewhere)] == ["x"]
    header, *lines = squeezed("jobs -A", *SMALL, *elsewhere)
    assert header.startswith("NAMESPACE JOB") and lines[-1].startswith("x job/sweep-000 main")
    done = run("jobs -n y", *SMALL)
    assert (done.exit_code, done.output) == (0, "No job runs or waits in the namespace y.\n")
    assert yaml.safe_load(run("jobs -n y -o yaml", *SMALL).stdout) == {"items": []}


def test_why_without_a_name_has_a_line_for_each_cause():
    starts = [line.split(": ")[0] for line in squeezed("why", *LAB)]
    assert [line.split(" ", 2)[::2] for line in starts] == [
        ["WAITING", "job/big, #1 in vision"],
        ["WAITING", "job/sweep-* (129), #2-130 in vision"],
        ["NEVER", "job/huge"],
        ["NEVER", "job/typo"],
        ["PAUSED", "job/resting"],
    ]


def test_why_hides_no_job_of_a_long_list_and_says_which_are_abridged(monkeypatch):
    monkeypatch.setattr("pykueue.cli.why_list.MAX_ITEMS_IN_FULL", 3)
    found = items("why", *SMALL)
    assert [each["position"] for each in found] == [1, 2, 3, 4, 5]
    assert ["abridged" in each for each in found] == [False, False, True, True, False]
    released = {"object", "namespace", "verdict", "headline", "since", "workload", "clusterQueue"}
    assert all(released | {"details"} <= each.keys() for each in found)
    named = json.loads(run("why job/other -o json", *SMALL).stdout)
    assert found[-1].keys() == named.keys()


def test_why_leaves_out_jobs_that_have_started_or_gone_since_they_were_listed(monkeypatch):
    later = {"sweep-002": {"verdict": "RUNNING"}, "sweep-003": None}
    explain = FromFiles.explanation

    def under_churn(self, named, namespace):
        return later[named.name] if named.name in later else explain(self, named, namespace)

    monkeypatch.setattr(FromFiles, "explanation", under_churn)
    listed = [each["object"] for each in items("why", *SMALL)]
    assert listed == ["job/sweep-004", "job/sweep-005", "job/other"]


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("-l sweep", 4, "job/sweep-* (4), #1-4 in main: needs 2 nvidia.com/gpu"),
        ("jobs -l sweep", 4, "Of the first, job/sweep-002:"),
        ("-A -l !sweep", 4, "job/other -n team, #5 in main"),
        ("deployments -l sweep", 1, "There is no queued job in the namespace team with the labels"),
        ("-l sweep=other", 1, "Check -l"),
        ("job/other -l sweep", 2, "Give either names or -l"),
        ("jobz -l sweep", 1, "Did you mean job?"),
    ],
)
def test_why_with_a_selector(words, code, said):
    done = run(f"why {words}", *SMALL)
    assert (done.exit_code, said in done.output) == (code, True), done.output


def test_why_with_a_selector_exits_with_0_once_all_run():
    done = run("why -l sweep -o json", b.flavor(), *queue(), *sweep(3))
    verdicts = [each["verdict"] for each in json.loads(done.stdout)["items"]]
    assert (done.exit_code, verdicts) == (0, ["RUNNING"] * 3)
