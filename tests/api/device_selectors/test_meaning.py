"""A selector means to pykueue what it does to Kubernetes."""

import pytest

from pykueue.api.device_selectors import compile_selector, expression_fault
from pykueue.api.device_selectors.verdicts import Outcome
from pykueue.api.records.resource_slices import ResourceSlice
from tests.api.device_selectors import cases
from tests.device_slices import resource_slice


def verdict(expression, device=cases.DEVICE):
    record = ResourceSlice.parse(resource_slice("node", [{"name": "a"} | device], cases.DRIVER))
    selector = compile_selector(expression)
    ((row, _),) = selector.reads.excerpt(record).rows()
    return selector.judge(row)[0]


@pytest.mark.parametrize("expression", cases.MATCHING)
def test_a_match(expression):
    assert verdict(expression) == (Outcome.MATCH, "")
    assert expression_fault(expression) is None


@pytest.mark.parametrize("expression", cases.NOT_MATCHING + cases.FAILING_ONLY_THERE)
def test_no_match(expression):
    assert verdict(expression) == (Outcome.NO_MATCH, "")


@pytest.mark.parametrize("expression", cases.FAILING)
def test_an_error(expression):
    outcome, reason = verdict(expression)
    assert outcome in (Outcome.ERROR, Outcome.MISSING_KEY) and reason


@pytest.mark.parametrize("expression", cases.UNSUPPORTED)
def test_what_pykueue_lacks_is_not_judged(expression):
    outcome, reason = verdict(expression)
    assert outcome is Outcome.UNJUDGED and reason


@pytest.mark.parametrize("expression", cases.REFUSED)
def test_what_the_api_server_refuses_has_a_fault(expression):
    assert expression_fault(expression)


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        ("device.driver = 'a'", "line 1, column 15: "),
        ("device.name == 'a'", "a device has no field name"),
        ("device.driver", "its result is not a bool"),
        ("isURL('a')", "pykueue does not support the function isURL"),
        ("sets.contains([], [])", "pykueue does not support the function sets.contains"),
        ("device.driver.matches('(')", "a regular expression is invalid"),
        ("true" + " " * 10240, "it is longer than 10240 bytes"),
        ("'\ud800' == ''", "it is not valid Unicode"),
        ("", "line 1, "),
        (
            "quantity('1') > semver('1.0.0')",
            "line 1, column 15: found no matching overload for '_>_' applied to '(Quantity, Sem",
        ),
    ],
    ids=range(10),
)
def test_a_fault_says_what_is_wrong(expression, fault):
    assert expression_fault(expression).startswith(fault)


@pytest.mark.parametrize(
    "attribute",
    [{"strings": ["a"]}, {}, {"string": "a\0b"}, {"string": "a" * 65}, {"int": 2**63}],
    ids=["list", "empty", "NUL", "long", "huge"],
)
def test_an_odd_attribute_leaves_unjudged_only_the_expressions_that_read_it(attribute):
    device = {"attributes": {"odd": attribute, "plain": {"int": 1}}}
    attributes = f"device.attributes['{cases.DRIVER}']"
    assert verdict(f"size({attributes}.odd) == 1", device).outcome is Outcome.UNJUDGED
    assert verdict(f"{attributes}.plain == 2", device).outcome is Outcome.NO_MATCH


def test_a_reason_is_one_short_printable_line():
    reason = verdict(r"device.attributes.a['\x1b[2J\n" + "x" * 5000 + "']").reason
    assert reason.startswith("no such key") and reason.isprintable() and len(reason) < 210
