"""The walk-through of docs/elastic.md."""

import re
import shlex
from pathlib import Path

from e2e.support.elastic import holds_at, settled
from e2e.support.waiting import eventually

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "config" / "samples"


def test_the_sample_job_is_resized_as_the_page_says(world):
    def kubectl(*arguments):
        rooted = (str(ROOT / each) if each.startswith("config/") else each for each in arguments)
        world.cluster.kubectl("--namespace", world.namespace, *rooted)

    page = (ROOT / "docs" / "elastic.md").read_text()
    commands = re.search(r"(?s)```sh\n(.*?)```", page)[1].splitlines()
    try:
        for command, pods in zip(commands, [(2, 0), (4, 0), (4, 2), (1, 0)], strict=True):
            kubectl(*shlex.split(command, comments=True)[1:])
            holds_at(world, *pods, seconds=1)
        (job,) = world.kube.list("Job", world.namespace)
        settled(world, job, 1)
    finally:
        kubectl("delete", "-f", str(SAMPLES / "elastic-job.yaml"))
        eventually(lambda: not world.workloads())
        kubectl("delete", "-f", str(SAMPLES / "queues.yaml"))
