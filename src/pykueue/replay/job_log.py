"""What a job log says, whichever format it came in."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pykueue.planning.cluster_files import PlanningError

YEAR = 365 * 86400
LONGEST_RUN = 10 * YEAR
LONGEST_LOG = 30 * YEAR  # from the first submission to the last
MAX_PODS = 10_000_000

NEVER_RAN = "no run time"


class Request(NamedTuple):
    """What a job asks for, apart from time. Jobs that ask for the same share one of these."""

    pods: int
    each_pod: tuple[tuple[str, int], ...]  # resources and their amounts
    queue: str = ""  # a LocalQueue, perhaps after its namespace and a slash
    priority: int | str | None = None  # a value, or the name of a class
    topology: str = ""  # the level, of which all pods must be in one domain
    node_selector: tuple[tuple[str, str], ...] = ()
    tolerates: tuple[str, ...] = ()  # the keys of taints

    @property
    def total(self) -> dict[str, int]:
        return {resource: amount * self.pods for resource, amount in self.each_pod}


class LoggedJob(NamedTuple):
    """One row of a log. Times are in whole seconds."""

    name: str
    line: int
    submitted: int
    runs_for: int  # if nothing stops it
    limit: int | None
    request: Request


@dataclass
class Tally:
    """How many rows or jobs one reason applies to, and the first of them as an example."""

    first_line: int
    example: str = ""
    count: int = 0


class Tallies(dict[str, Tally]):
    """A tally for each reason."""

    def add(self, reason: str, line: int, example: str = "") -> None:
        self.setdefault(reason, Tally(line, example)).count += 1

    @property
    def total(self) -> int:
        return sum(tally.count for tally in self.values())

    def described(self) -> list[str]:
        """Return a line for each reason, the most frequent first."""
        return [
            f"{reason}: {tally.count:,}, {'first ' if tally.count > 1 else ''}at line "
            f"{tally.first_line}{f': {tally.example}' if tally.example else ''}"
            for reason, tally in sorted(self.items(), key=lambda each: -each[1].count)
        ]


@dataclass
class JobLog:
    """The jobs of a log in the order of their submission, and the rows that are left out."""

    source: str
    jobs: list[LoggedJob] = field(default_factory=list)
    left_out: Tallies = field(default_factory=Tallies)
    warnings: list[str] = field(default_factory=list)
    epoch: int | None = None  # the moment of the log's time 0, if it has dates

    def fault(self, line: int, cause: object) -> PlanningError:
        return PlanningError(f"{self.source}, line {line}: {cause}")

    def require_jobs(self) -> None:
        """Raise PlanningError, with the reasons for leaving rows out, if no job is left."""
        if self.jobs:
            return
        if not self.left_out:
            raise PlanningError(f"{self.source} has no jobs. Is it the right file?")
        raise PlanningError(
            f"{self.source} has no job that can be replayed. Its rows are left out:",
            *self.left_out.described(),
        )
