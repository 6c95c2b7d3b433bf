"""The paths and names that the contributors' pages put in backticks exist in the repository."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = ("CONTRIBUTING.md", "docs/architecture.md", "docs/development.md", "docs/simulator.md")
PATH_ROOTS = (ROOT, ROOT / "src/pykueue", ROOT / "tests/simulator")
# Kueue's folders, fields of API objects, and names that belong to other programs.
NOT_OURS = ("apis/", "cmd/", "pkg/", "spec.", "status.", "on.event", "tls.")
# A module, a fixture, and variables whose names the code puts together.
NOT_CHECKED = ("pykueue.adapters", "world.", "MANAGER_", "PEER_")

PATH = re.compile(r"\w[\w./-]*(/|\.(py|md|toml|yaml|sh))")
DOTTED_NAME = re.compile(r"\w+(\.\w+)+")
PLAIN_NAME = re.compile(r"[A-Za-z_]\w+")


@cache
def sources():
    """Return the text of each Python file but this one, by path."""
    paths = (path for top in ("src", "tests", "e2e") for path in (ROOT / top).rglob("*.py"))
    return {path: path.read_text("utf-8") for path in paths if path != Path(__file__)}


def defined_in(body):
    """Yield the functions, classes and variables that a module's or a class's body defines."""
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
            yield from (name.id for name in names if isinstance(name.ctx, ast.Store))


def members_of(class_node):
    """Yield what a class's body defines, and the attributes that its constructor sets."""
    yield from defined_in(class_node.body)
    for method in class_node.body:
        if isinstance(method, ast.FunctionDef) and method.name == "__init__":
            attributes = (node for node in ast.walk(method) if isinstance(node, ast.Attribute))
            yield from (node.attr for node in attributes if isinstance(node.ctx, ast.Store))


@cache
def dotted_names():
    """Return every `Class.member`, and every `module.name` with any number of its packages."""
    found = set()
    for path, text in sources().items():
        if not path.is_relative_to(ROOT / "src") and "simulator" not in path.parts:
            continue
        parts, body = path.relative_to(ROOT).with_suffix("").parts, ast.parse(text).body
        modules = [".".join(parts[start:]) for start in range(len(parts))]
        found |= {f"{module}.{name}" for module in modules for name in defined_in(body)}
        for node in body:
            if isinstance(node, ast.ClassDef):
                found |= {f"{node.name}.{member}" for member in members_of(node)}
    return found


@cache
def words():
    """Return every word of the code. A name without a dot may also be a condition or a field."""
    return {word for text in sources().values() for word in re.findall(r"\w+", text)}


def exists(reference):
    if PATH.fullmatch(reference):
        return any((root / reference).exists() for root in PATH_ROOTS)
    if DOTTED_NAME.fullmatch(reference):
        return reference in dotted_names()
    return reference in words() or not PLAIN_NAME.fullmatch(reference)


def missing(markdown):
    prose = re.sub(r"(?ms)^```.*?^```$", "", markdown)
    spans = re.findall(r"`([^`]+)`", prose)
    return [span for span in spans if not (span.startswith(NOT_OURS + NOT_CHECKED) or exists(span))]


@pytest.mark.parametrize("page", PAGES)
def test_all_that_a_page_names_exists(page):
    assert missing((ROOT / page).read_text("utf-8")) == []


def test_a_stale_reference_of_each_form_is_found():
    good = ["engine/store.py", "tests/docs/", "Engine.advance", "step.next_step", "Trial"]
    stale = ["engine/gone.py", "gone/", "Engine.next_step", "step.advance", "NoSuchClass"]
    assert missing(" ".join(f"`{reference}`" for reference in good + stale)) == stale
