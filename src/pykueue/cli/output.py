"""What commands print: JSON, YAML, or text that is coloured only on a terminal."""

from typing import TYPE_CHECKING, Any

import click
import orjson

from pykueue.api.times import parse_time

if TYPE_CHECKING:
    from rich.console import Console

_UNWRAPPED = 10_000


def printable(text: str) -> str:
    """Messages quote what users wrote, which must not steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def print_data(data: Any, output: str) -> None:
    """`output` is the value of -o."""
    if output == "json":
        click.echo(orjson.dumps(data, option=orjson.OPT_INDENT_2))
    else:
        import yaml

        click.echo(yaml.safe_dump(orjson.loads(orjson.dumps(data)), sort_keys=False), nl=False)


def console() -> "Console":
    """It takes strings as plain text. Off a terminal it neither colours nor wraps."""
    from rich.console import Console

    made = Console(markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _UNWRAPPED
    return made


def age(since: str, now: float) -> str:
    """Such as 40s, 4m, 3h20m or 5d."""
    seconds = max(0, int(now - parse_time(since)))
    hours, minutes = divmod(seconds // 60, 60)
    if hours >= 48:
        return f"{hours // 24}d"
    if hours:
        return f"{hours}h{minutes}m" if minutes and hours < 8 else f"{hours}h"
    return f"{minutes}m" if minutes else f"{seconds}s"
