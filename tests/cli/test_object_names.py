"""Arguments such as `job/train`, and the resource types that they mean."""

import click
import pytest

from pykueue.api.kinds import POD, WORKLOAD
from pykueue.cli.object_names import ResourceType, find_type, split_object_names

JOB = ResourceType("batch", "v1", "Job", "jobs")
VOLCANO = ResourceType("batch.volcano.sh", "v1alpha1", "Job", "jobs", ["vj"])
TYPES = [ResourceType.of(POD), JOB, VOLCANO, ResourceType.of(WORKLOAD)]


@pytest.mark.parametrize(
    ("words", "pairs"),
    [
        ("job/a pod/b", [("job", "a"), ("pod", "b")]),
        ("job a b", [("job", "a"), ("job", "b")]),
        ("", []),
    ],
)
def test_both_of_kubectls_forms(words, pairs):
    assert split_object_names(words.split()) == pairs


@pytest.mark.parametrize("words", ["train", "job/", "/a", "job/a b", "job/a/status", "job .."])
def test_what_names_no_object_is_refused(words):
    with pytest.raises(click.UsageError, match="TYPE/NAME"):
        split_object_names(words.split())


@pytest.mark.parametrize(
    ("word", "found"),
    [
        ("Job", JOB),
        ("jobs.v1.batch", JOB),
        ("job.batch.volcano.sh", VOLCANO),
        ("vj", VOLCANO),
        ("po", TYPES[0]),
        ("kwl", TYPES[3]),
    ],
)
def test_spellings(word, found):
    assert find_type(word, TYPES) == found


def test_a_typo_gets_the_nearest_type():
    with pytest.raises(click.ClickException, match="Did you mean workload"):
        find_type("worklaod", TYPES)


def test_a_name_stays_one_step_of_the_path():
    assert JOB.path("a/b", "c?d") == "/apis/batch/v1/namespaces/a%2Fb/jobs/c%3Fd"
    assert TYPES[0].path("") == "/api/v1/pods"
