"""What commands print: JSON, YAML, or text that is coloured only on a terminal.

Names and messages come from users, and must neither control a terminal nor add a line of their own.
So the commands print them only through this module, which escapes whatever it is given.
"""

import json
import re
from typing import TYPE_CHECKING, Any

import click
import orjson

from pykueue.api import json_text
from pykueue.api.times import format_duration, parse_time

if TYPE_CHECKING:
    from rich.console import Console

_UNWRAPPED = 10_000
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]")  # JSON escapes the controls below that itself
_FORMULA = re.compile(r'(^|;)([ "]*[-+=@\uff0b\uff0d\uff1d\uff20])')


class CommandError(click.ClickException):
    """An error that ends the command with exit code 1. Each argument is one line of its message."""

    def __init__(self, *lines: str) -> None:
        super().__init__(printable("\n".join(map(one_line, lines))))


def one_line(text: str) -> str:
    """Escape line breaks, control characters, and characters that reorder or hide text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def printable(message: str) -> str:
    """Escape a message, and indent the lines after the first so that none passes for a verdict."""
    return re.sub(r"\n(?!  )", "\n  ", "\n".join(map(one_line, message.split("\n"))))


def spreadsheet_text(text: str) -> str:
    """Escape a cell of a CSV file, and keep a spreadsheet from running it as a formula.

    Where the separator of lists is a semicolon, a spreadsheet begins a new cell after each.
    """
    return _FORMULA.sub(r"\1'\2", one_line(text))


def say(text: str = "", *, lead: str = "", colour: str | None = None, err: bool = False) -> None:
    """Print one escaped line. `lead` comes before the text, in bold and in `colour`."""
    styled = click.style(one_line(lead), colour, bold=True) if lead else ""
    click.echo(styled + one_line(text), err=err)


def warn(text: str, err: bool = True) -> None:
    say(f" {text}", lead="Warning:", colour="yellow", err=err)


def as_json(data: Any, indented: bool = False) -> str:
    """Encode data as JSON, with escapes for every character that a terminal would act on."""
    compact = not indented or json_text.has_unparsed_part(data)
    text = json_text.encode(data) if compact else orjson.dumps(data, option=orjson.OPT_INDENT_2)
    return _BEYOND_ASCII.sub(
        lambda c: c[0] if c[0].isprintable() else json.dumps(c[0])[1:-1], text.decode()
    )


def print_data(data: Any, output: str) -> None:
    """Print data as JSON or YAML. `output` is the value of -o."""
    # PyYAML cannot write what is too deep to parse, but JSON is YAML too.
    if output == "json" or json_text.has_unparsed_part(data):
        click.echo(as_json(data, indented=True).encode())
    else:
        import yaml

        click.echo(yaml.safe_dump(orjson.loads(orjson.dumps(data)), sort_keys=False), nl=False)


def console() -> "Console":
    """Return a console that reads no markup. Off a terminal it neither colours nor wraps."""
    from rich.console import Console

    made = Console(markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _UNWRAPPED
    return made


def age(since: str, now: float) -> str:
    """Return the time since a timestamp in a short form, such as 40s, 4m, 3h20m or 5d."""
    return format_duration(now - parse_time(since))
