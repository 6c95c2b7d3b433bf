"""Read a label selector as people write it after `kubectl -l`, such as `sweep=lr,seed in (1,2)`."""

import re

from pykueue.api.objects import Obj
from pykueue.api.syntax import label_key_fault, label_value_fault, quoted

MAX_SELECTOR_LENGTH = 4096

_WORD = r"[^\s,()=!<>]"
_TERM_END = re.compile(r",(?![^()]*\))")  # a comma that is not in brackets
_PRESENCE = re.compile(rf"(!?)\s*({_WORD}+)")
_COMPARISON = re.compile(rf"({_WORD}+)\s*(==|!=|=|<|>)\s*({_WORD}*)")
_MEMBERSHIP = re.compile(rf"({_WORD}+)\s+(in|notin)\s*\(([^()]*)\)")
_OPERATORS = {
    **dict.fromkeys(("=", "==", "in"), "In"),
    **dict.fromkeys(("!=", "notin"), "NotIn"),
    "<": "Lt",
    ">": "Gt",
    "": "Exists",
    "!": "DoesNotExist",
}
_FORMS = "KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY"


class SelectorError(ValueError):
    """A selector that cannot be read. The message names the part that is wrong, and why."""


def parse_selector(text: str) -> Obj:
    """Return the selector in the form that `selectors.selects` takes, or raise `SelectorError`.

    An empty text selects everything.
    """
    if len(text) > MAX_SELECTOR_LENGTH:
        raise SelectorError(f"a selector may have {MAX_SELECTOR_LENGTH} characters at most")
    terms = _TERM_END.split(text) if text.strip() else []
    return {"matchExpressions": [_requirement(term.strip()) for term in terms]}


def _requirement(term: str) -> Obj:
    if found := _PRESENCE.fullmatch(term):
        operator, key, values = found[1], found[2], []
    elif found := _COMPARISON.fullmatch(term):
        key, operator, values = found[1], found[2], [found[3]]
    elif found := _MEMBERSHIP.fullmatch(term):
        key, operator, values = found[1], found[2], [each.strip() for each in found[3].split(",")]
    else:
        what = f"{quoted(term)} is no requirement" if term else "a comma has nothing beside it"
        raise SelectorError(f"{what}. Write {_FORMS}, with commas between them")
    for fault in (label_key_fault(key), *map(label_value_fault, values)):
        if fault:
            raise SelectorError(fault)
    if operator in ("<", ">") and not values[0].isdecimal():
        raise SelectorError(f"in {quoted(term)}, {operator} must be followed by a whole number")
    return {"key": key, "operator": _OPERATORS[operator], "values": values}
