"""The format of a trace. Each line is a step: a verb, arguments, and `name=value` options."""

import inspect
from typing import NamedTuple

VERBS = {}


def verb(function):
    """Register a function as the verb of that name, with hyphens for underscores.

    A verb must do nothing if what it names is missing, so that any part of a trace can be played.
    """
    VERBS[function.__name__.rstrip("_").replace("_", "-")] = function
    return function


class Step(NamedTuple):
    verb: str
    arguments: tuple
    options: dict

    def __str__(self):
        options = (f"{name}={value}" for name, value in self.options.items())
        return " ".join([self.verb, *map(str, self.arguments), *options])


def step(name, /, *arguments, **options):
    """Return a Step without the options that are None."""
    return Step(name, arguments, {key: each for key, each in options.items() if each is not None})


def parse(text):
    """Return the steps of a trace, or raise ValueError. `#` starts a comment."""
    lines = (line.partition("#")[0].split() for line in text.splitlines())
    steps = [_parse_line(*words) for words in lines if words]
    if not steps or steps[0].verb != "settings":
        raise ValueError("a trace starts with a `settings` line")
    for each in steps[1:]:
        if each.verb not in VERBS:
            raise ValueError(f"`{each}`: no such step; there are {', '.join(sorted(VERBS))}")
        try:
            inspect.signature(VERBS[each.verb]).bind(None, *each.arguments, **each.options)
        except TypeError as error:
            raise ValueError(f"`{each}`: {error}") from None
    return steps


def _parse_line(name, *words):
    options = dict(word.split("=") for word in words if "=" in word)
    arguments = tuple(_value(word) for word in words if "=" not in word)
    return Step(name, arguments, {key: _value(word) for key, word in options.items()})


def _value(word):
    return int(word) if word.isdecimal() else word
