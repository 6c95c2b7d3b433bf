"""The examples in the docstrings of api/ and planning/ give the results that they show."""

import doctest
from importlib import import_module

import pytest

MODULES = [
    "api.conversion",
    "api.effective_requests",
    "api.host_ports",
    "api.pod_resources",
    "api.quantity",
    "api.topology_assignment",
    "planning.pruning",
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_are_true(name):
    failed, attempted = doctest.testmod(import_module(f"pykueue.{name}"))
    assert attempted > 0 and failed == 0
