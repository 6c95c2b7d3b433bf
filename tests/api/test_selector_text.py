"""Selectors as they are written after `-l`."""

import pytest

from pykueue.api.selector_text import SelectorError, parse_selector
from pykueue.api.selectors import selects

LABELS = {"sweep": "lr", "seed": "7", "example.com/blank": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("sweep=lr", True),
        (" sweep == lr ", True),
        ("sweep=l", False),
        ("sweep!=lr", False),
        ("other!=lr", True),
        ("sweep", True),
        ("!sweep", False),
        ("! other", True),
        ("example.com/blank=", True),
        ("other=", False),
        ("seed in (1, 7),sweep=lr", True),
        ("seed in(1,2), sweep=lr", False),
        ("seed notin (1,2),other notin (3)", True),
        ("seed>6,seed<8", True),
        ("seed>7", False),
        ("sweep=lr,sweep=other", False),
    ],
)
def test_it_selects_as_kubectl_does(text, matches):
    assert selects(parse_selector(text), LABELS) is matches


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sweep=lr,", "a comma has nothing beside it"),
        ("sweep lr", "'sweep lr' is no requirement"),
        ("seed in (1,2", "'seed in \\(1' is no requirement"),
        ("seed in 1", "no requirement"),
        ("=lr", "no requirement"),
        ("!sweep=lr", "no requirement"),
        ("sweep=l*", "'l\\*' is not a valid label value"),
        ("Big.Co/sweep=lr", "the prefix 'Big.Co'"),
        ("seed>x", "whole number"),
        ("a," * 3000 + "a", "4096 characters at most"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_selector_is_refused_with_its_cause(text, cause):
    with pytest.raises(SelectorError, match=cause):
        parse_selector(text)
