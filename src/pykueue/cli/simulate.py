"""`pykueue simulate`."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pykueue.cli.connection import Connection
from pykueue.cli.make_trace import checked_resource
from pykueue.cli.options import cluster_options, from_option, output_option
from pykueue.cli.output import CommandError, one_line, print_data, say
from pykueue.cli.snapshot import config_option

if TYPE_CHECKING:
    from pykueue.replay.comparison import Replay
    from pykueue.replay.job_log import JobLog
    from pykueue.replay.log_file import ReadingOptions

_PLOT_FORMATS = ("png", "svg", "pdf")
_SECONDS_BETWEEN_LINES = 10  # of progress, where there is no terminal for a bar


@click.command()
@from_option
@click.option(
    "--trace",
    required=True,
    metavar="LOG",
    type=click.Path(allow_dash=True, dir_okay=False),
    help="The job log: Standard Workload Format or CSV, plain or gzipped. - is standard input.",
)
@click.option(
    "-f",
    "--filename",
    "manifests",
    multiple=True,
    metavar="CHANGE",
    type=click.Path(allow_dash=True),
    help="Queues, nodes or a Configuration to compare with, as for kubectl apply. Can be repeated.",
)
@click.option(
    "--queue",
    metavar="[NAMESPACE/]NAME",
    help="The LocalQueue of jobs that name none. By default, the only one.",
)
@click.option(
    "--resource",
    callback=checked_resource,
    metavar="NAME",
    help="What a processor is (cpu), or what the CSV column gpus counts (nvidia.com/gpu).",
)
@click.option(
    "--keep-unlimited",
    is_flag=True,
    help="Also replay the rows of the Standard Workload Format that state no time limit.",
)
@click.option("--ignore-limits", is_flag=True, help="Submit every job without its time limit.")
@click.option(
    "--jobs",
    "jobs_file",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False),
    help="Write a CSV with a row for each job.",
)
@click.option(
    "--plot",
    "plot_file",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False),
    help="Draw use and waits over time, as a .png, .svg or .pdf file.",
)
@config_option
@output_option
@cluster_options
def simulate(
    connection: Connection,
    files: Sequence[str],
    trace: str,
    manifests: Sequence[str],
    queue: str | None,
    resource: str | None,
    keep_unlimited: bool,
    ignore_limits: bool,
    jobs_file: str | None,
    plot_file: str | None,
    config: str | None,
    output: str | None,
) -> None:
    """Replay a job log through the queues, and report waits, slowdown, use and lost work.

    It changes nothing: the manager's own engine runs in virtual time, on a copy of the queues. With
    -f it replays the log before and after a change. If you have no log, make-trace prints one.
    """
    from pykueue.cli import replay_report
    from pykueue.cli.offline import read_cluster, read_state, user_errors
    from pykueue.replay.comparison import Comparison
    from pykueue.replay.figures import report
    from pykueue.replay.log_file import ReadingOptions
    from pykueue.replay.setups import QueueFinder, load_setups

    _check_files([*files, trace, *manifests, *filter(None, [config])], jobs_file, plot_file)
    with user_errors():
        log = _read_log(trace, ReadingOptions(resource, keep_unlimited, ignore_limits))
        change = read_state(manifests) if manifests else None
        if change and (change.job_kinds or change.taken_at):
            raise click.UsageError("-f takes queues. Pass a snapshot or job kinds with --from.")
        state, namespace = read_cluster(connection, files, config)
        setups = load_setups(state, change, time.time(), namespace)
        comparison = Comparison(log, setups, QueueFinder(setups, queue, namespace))
        with _progress(len(log.jobs) * len(setups)) as advance:
            replays = comparison.replay(advance)
    warnings = dict.fromkeys([*log.warnings, *(w for setup in setups for w in setup.warnings)])
    figures = report(log, replays, warnings)
    # The files come first, since a reader of the report, such as `head`, may end the command.
    try:
        if jobs_file:
            _write(jobs_file, replay_report.job_rows(replays))
        if plot_file:
            _plot(plot_file, log, replays)
    finally:
        if output:
            print_data(figures, output)
        else:
            replay_report.print_report(figures, log, replays)


def _plot(name: str, log: "JobLog", replays: Sequence["Replay"]) -> None:
    from pykueue.replay.plot import draw

    title = f"Replay of {Path(log.source).name[-60:]}"
    _write(name, draw(replays, title, log.epoch, _plot_format(name)))


def _check_files(inputs: Sequence[str], jobs_file: str | None, plot_file: str | None) -> None:
    """Refuse now what would otherwise fail, or destroy an input, after a long replay."""
    if inputs.count("-") > 1:
        raise click.UsageError("Only one file can be standard input.")
    taken = [name for name in inputs if name != "-"]
    for name in filter(None, (jobs_file, plot_file)):
        if name == "-":
            raise click.UsageError("Standard output has the report. Name a file in place of -.")
        if any(_is_same_file(name, other) for other in taken):
            raise CommandError(f"{name} is named twice, and would be overwritten. Name another.")
        folder = os.path.dirname(os.path.realpath(name))
        if not os.access(name if os.path.exists(name) else folder, os.W_OK):
            cause = "Permission denied" if os.path.isdir(folder) else "its folder does not exist"
            raise CommandError(f"cannot write {name}: {cause}")
        taken.append(name)
    if plot_file:
        if _plot_format(plot_file) not in _PLOT_FORMATS:
            raise click.UsageError("The file of --plot must end in .png, .svg or .pdf.")
        try:
            import pykueue.replay.plot  # noqa: F401
        except ModuleNotFoundError as error:
            raise CommandError(
                f"--plot needs {error.name}, which the manager's image leaves out. "
                "Run the command where pykueue was installed with pip."
            ) from None


def _is_same_file(name: str, other: str) -> bool:
    if os.path.exists(name) and os.path.exists(other):
        return os.path.isfile(name) and os.path.samefile(name, other)
    return os.path.realpath(name) == os.path.realpath(other)


def _plot_format(name: str) -> str:
    return Path(name).suffix.lower().removeprefix(".") or _PLOT_FORMATS[0]


def _read_log(name: str, options: "ReadingOptions") -> "JobLog":
    from pykueue.replay.log_file import read_log

    try:
        if name == "-":
            return read_log(sys.stdin.buffer, "standard input", options)
        with open(name, "rb") as file:
            return read_log(file, one_line(name), options)
    except OSError as error:
        raise CommandError(f"cannot read {name}: {error.strerror}") from None


def _write(name: str, data: bytes) -> None:
    try:
        Path(name).write_bytes(data)
    except OSError as error:
        raise CommandError(f"cannot write {name}: {error.strerror}") from None


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts ended jobs, and shows them on standard error.

    A terminal gets a bar, which goes away at the end. A file or a pipe gets a line now and then.
    """
    from rich.console import Console
    from rich.progress import Progress

    screen = Console(stderr=True)
    done, told_at = 0, time.monotonic()
    with Progress(console=screen, transient=True, disable=not screen.is_interactive) as bar:
        task = bar.add_task("Replaying", total=total)

        def advance(jobs: int) -> None:
            nonlocal done, told_at
            done += jobs
            if screen.is_interactive:
                bar.update(task, completed=done)
            elif time.monotonic() - told_at >= _SECONDS_BETWEEN_LINES:
                told_at = time.monotonic()
                say(f"Replaying: {done / total:.0%}", err=True)

        yield advance
