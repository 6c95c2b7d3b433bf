import re
from pathlib import Path

import pykueue
from pykueue.api import feature_gates


def test_the_gates_that_are_said_to_be_obeyed_are_those_that_the_code_asks_about():
    """Any other gate gets a warning when it is turned off, so none is silently ignored."""
    sources = [
        p for p in Path(pykueue.__file__).parent.rglob("*.py") if p != Path(feature_gates.__file__)
    ]
    named = {word for path in sources for word in re.findall(r'"(\w+)"', path.read_text("utf-8"))}
    assert named & feature_gates.DEFAULTS.keys() == feature_gates.SWITCHABLE | {
        "DisableWaitForPodsReady"
    }
