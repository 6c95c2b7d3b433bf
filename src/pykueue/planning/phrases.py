"""Phrases that the effects and the warnings of a plan share."""

from collections.abc import Iterable

from pykueue.explain.answer import MAX_NAMED


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def few(names: Iterable[str], most: int = MAX_NAMED) -> str:
    """Name the first few in sorted order, and count the rest."""
    unique = sorted(set(names))
    more = f" and {len(unique) - most} more" if len(unique) > most else ""
    return ", ".join(unique[:most]) + more


def some(names: Iterable[str], noun: str) -> str:
    """Count and name, as in "2 nodes (a, b)"."""
    unique = set(names)
    return f"{counted(len(unique), noun)} ({few(unique)})"
