"""Chooses the nodes of `plan --drain`, and says what is wrong with a selector that chooses none."""

from collections.abc import Collection, Iterable

from pykueue.api import names
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Node
from pykueue.api.selector_text import SelectorError, parse_selector
from pykueue.api.selectors import selects
from pykueue.api.syntax import quoted
from pykueue.explain.answer import did_you_mean
from pykueue.planning.cluster_files import PlanningError
from pykueue.planning.phrases import few


def read_selector(text: str) -> Obj:
    """Parse a selector, or raise PlanningError. An empty one would match every node."""
    if not text.strip():
        raise PlanningError("--drain needs a label selector, such as rack=r2.")
    try:
        return parse_selector(text)
    except SelectorError as error:
        raise PlanningError(f"--drain {quoted(text)}: {error}.") from None


def selected_nodes(selectors: Iterable[str], nodes: Collection[Node]) -> list[str]:
    """Return the names of the nodes that any selector matches, in order. Each must match some."""
    chosen: set[str] = set()
    for text in selectors:
        selector = read_selector(text)
        matched = {node.meta.name for node in nodes if selects(selector, node.meta.labels)}
        if not matched:
            raise PlanningError(f"--drain {quoted(text)} matches no node: {_hint(selector, nodes)}")
        chosen |= matched
    return sorted(chosen)


def _hint(selector: Obj, nodes: Collection[Node]) -> str:
    if not nodes:
        return "there are no Nodes. A snapshot has them, and a dump must list them."
    hints = []
    for key in dict.fromkeys(rule["key"] for rule in selector["matchExpressions"]):
        if values := [node.meta.labels[key] for node in nodes if key in node.meta.labels]:
            hints.append(f"the values of {key} are {few(values)}")
        elif any(node.meta.name == key for node in nodes):
            return f"it takes labels. For one node, write {names.HOSTNAME_LABEL}={key}."
        else:
            keys = {each for node in nodes for each in node.meta.labels}
            longer = sorted(each for each in keys if each.endswith(key))
            guess = f". Did you mean {longer[0]}?" if longer else did_you_mean(key, keys)
            return f"none has the label {key}{guess}"
    return f"{'; '.join(hints)}."
