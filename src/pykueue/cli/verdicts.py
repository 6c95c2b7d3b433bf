"""How the commands show a verdict."""

from typing import NamedTuple

from pykueue.api.objects import Obj
from pykueue.cli.output import age, say


class VerdictDisplay(NamedTuple):
    """The exit code that `why` gives for a verdict, and its colour."""

    exit_code: int  # 1 and 2 are for errors and wrong usage
    colour: str


VERDICTS = {
    "RUNNING": VerdictDisplay(0, "green"),
    "FINISHED": VerdictDisplay(3, "blue"),
    "WAITING": VerdictDisplay(4, "yellow"),
    "BLOCKED": VerdictDisplay(5, "yellow"),
    "PAUSED": VerdictDisplay(6, "cyan"),
    "NEVER": VerdictDisplay(7, "red"),
    "UNSCHEDULABLE": VerdictDisplay(8, "red"),
}


def say_verdict(answer: Obj, now: float, subject: str) -> None:
    """Print an answer's first line: the verdict, its age, the subject and the headline."""
    verdict, since = answer["verdict"], answer.get("since")
    words = "".join(f" {word}" for word in (since and age(since, now), subject) if word)
    say(f"{words}: {answer['headline']}", lead=verdict, colour=VERDICTS[verdict].colour)


def say_details(answer: Obj) -> None:
    for detail in answer.get("details", ()):
        say(f"  {detail}")
