import ast
import re
from pathlib import Path

import pytest

import pykueue
from pykueue.api import feature_gates
from pykueue.api.settings import Settings


def test_the_gates_that_are_said_to_be_obeyed_are_those_that_the_code_asks_about():
    """Any other gate gets a warning when it is turned off, so none is silently ignored."""
    sources = [
        p for p in Path(pykueue.__file__).parent.rglob("*.py") if p != Path(feature_gates.__file__)
    ]
    named = {word for path in sources for word in re.findall(r'"(\w+)"', path.read_text("utf-8"))}
    assert named & feature_gates.DEFAULTS.keys() == feature_gates.SWITCHABLE | {
        *feature_gates.OPT_IN,
        "KueueDRAIntegrationConsumableCapacity",  # It only lets such a Configuration load.
    }


def gates_asked_about():
    """Yield the argument of each call of `.enabled` in the source.

    The Configuration's own method of that name knows every gate, so its module is left out.
    """
    package = Path(pykueue.__file__).parent
    for path in set(package.rglob("*.py")) - {package / "api/configuration/root.py"}:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "enabled":
                yield ast.literal_eval(node.args[0])  # a computed name could not be checked here


def test_the_settings_answer_for_every_gate_that_the_source_asks_about():
    gates = set(gates_asked_about())
    assert {"PartialAdmission", "TopologyAwareScheduling"} <= gates
    for gate in gates:
        assert Settings().enabled(gate)
        assert not Settings(disabled_gates=frozenset([gate])).enabled(gate)


@pytest.mark.parametrize(
    "gate",
    ["PartialAdmision", "PriorityBoost", "DisableWaitForPodsReady", "MultiKueue"],
    ids=["misspelt", "not built", "off by default", "without a switch"],
)
def test_the_settings_refuse_a_gate_whose_state_they_do_not_record(gate):
    with pytest.raises(ValueError, match=gate):
        Settings().enabled(gate)
