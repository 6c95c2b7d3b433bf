"""`pykueue make-trace`."""

import csv
import sys
from collections.abc import Sequence

import click

from pykueue.api.syntax import dns_subdomain_fault, label_key_fault, quoted
from pykueue.replay.made_up_log import MadeUpJob, made_up_jobs

MAX_JOBS = 900_000  # so that `simulate` reads the result


def checked_resource(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    if name is not None and (fault := label_key_fault(name)):
        raise click.BadParameter(f"{fault}. Name a resource, such as cpu or nvidia.com/gpu.")
    return name


def _checked_names(_: click.Context, option: click.Parameter, texts: Sequence[str]) -> list[str]:
    for text in texts:
        is_value = option.name == "priorities" and text.removeprefix("-").isdecimal()
        if not is_value and any(map(dns_subdomain_fault, text.split("/", 1))):
            raise click.BadParameter(f"{quoted(text)} is not the name of an object.")
    return list(texts)


@click.command()
@click.option("--jobs", "count", default=2000, type=click.IntRange(1, MAX_JOBS), show_default=True)
@click.option(
    "--capacity",
    default=64,
    type=click.IntRange(1, 1_000_000),
    show_default=True,
    help="How many GPUs, or other units, the cluster has. No job is larger.",
)
@click.option(
    "--load",
    default=70,
    type=click.IntRange(1, 1000),
    show_default=True,
    metavar="PERCENT",
    help="How much of that capacity the jobs ask for, on average.",
)
@click.option("--seed", default=0, show_default=True, help="Each seed gives another log.")
@click.option(
    "--resource",
    callback=checked_resource,
    metavar="NAME",
    help="What the jobs of a CSV log request.  [default: nvidia.com/gpu]",
)
@click.option(
    "--queue",
    "queues",
    multiple=True,
    callback=_checked_names,
    metavar="NAME",
    help="A LocalQueue. If repeated, each gets half as many jobs as the one before.",
)
@click.option(
    "--priority",
    "priorities",
    multiple=True,
    callback=_checked_names,
    metavar="VALUE",
    help="A number or a WorkloadPriorityClass. May be repeated, as --queue may.",
)
@click.option("-o", "--output", type=click.Choice(["csv", "swf"]), default="csv", show_default=True)
def make_trace(
    count: int,
    capacity: int,
    load: int,
    seed: int,
    resource: str | None,
    queues: Sequence[str],
    priorities: Sequence[str],
    output: str,
) -> None:
    """Print a made-up job log, to try simulate on.

    It has many small jobs and a few wide ones, sweeps, early failures, limits that are too long,
    and office hours. The same flags always give the same log.
    """
    if output == "swf" and (resource or queues or priorities):
        raise click.UsageError("Only a CSV log has a resource, queues and priorities.")
    jobs = made_up_jobs(count, capacity, load / 100, seed, queues, priorities)
    if output == "swf":
        _print_swf(jobs, capacity)
    else:
        _print_csv(jobs, resource or "gpus")


def _print_swf(jobs: Sequence[MadeUpJob], capacity: int) -> None:
    print(f"; Version: 2.2\n; Note: made up by pykueue make-trace\n; MaxProcs: {capacity}")
    for number, job in enumerate(jobs, 1):
        known = number, job.submitted, -1, job.runs_for, job.size, -1, -1, job.size, job.limit
        print(*known, *[-1] * 9)


def _print_csv(jobs: Sequence[MadeUpJob], resource: str) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(
        ["name", "submitted", "runs_for", "limit", "queue", "priority", "pods", resource]
    )
    for number, job in enumerate(jobs, 1):
        times, size = (job.submitted, job.runs_for, job.limit), (job.pods, job.size // job.pods)
        writer.writerow([f"job-{number}", *times, job.queue, job.priority, *size])
