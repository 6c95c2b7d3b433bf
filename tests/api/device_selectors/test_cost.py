"""No expression can take long, raise, or get another verdict by reading less of a device."""

from collections import Counter
from random import Random

import pytest

from pykueue.api.device_selectors import compile_selector, expression_fault
from pykueue.api.device_selectors.reads import Excerpt
from pykueue.api.device_selectors.verdicts import Outcome
from pykueue.api.records.resource_slices import ResourceSlice
from tests.api.device_selectors import cases
from tests.api.device_selectors.hostile import HOSTILE
from tests.api.device_selectors.random_expressions import random_expression
from tests.device_slices import GPU, gpus, resource_slice, uuid_of


@pytest.mark.parametrize(("make", "size"), HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_expression_is_judged_only_while_it_is_small(make, size):
    assert compile_selector(make(1)).judge(())[0].outcome is Outcome.MATCH
    verdict, steps = compile_selector(make(size)).judge(())
    assert verdict.outcome is Outcome.UNJUDGED and steps < 310_000
    assert not any(word in verdict.reason for word in ("line 1", "longer than 10240"))


def test_an_expression_that_is_too_costly_has_that_as_its_fault():
    make, size = HOSTILE["nested loops"]
    assert expression_fault(make(size)) == "it is too costly to evaluate"


@pytest.mark.parametrize(
    "expression",
    [
        f"{GPU}.uuid in {[uuid_of(n, 0) for n in range(230)]}",
        " || ".join(f"{GPU}.uuid == '{uuid_of(n, 0)}'" for n in range(105)),
        f"{GPU}.uuid.matches('{'|'.join(uuid_of(n, 0) for n in range(100))}')",
        "device.attributes.all(d, device.attributes[d].all(k, device.attributes[d][k] != ''))",
    ],
    ids=["list", "comparisons", "pattern", "every attribute"],
)
def test_the_largest_expressions_that_people_write_are_judged(expression):
    selector = compile_selector(expression)
    record = ResourceSlice.parse(resource_slice("node", gpus(0)[:1]))
    ((row, _),) = selector.reads.excerpt(record).rows()
    assert selector.judge(row)[0].outcome is Outcome.MATCH


def test_a_random_expression_has_the_same_verdict_on_what_it_reads_as_on_the_whole_device():
    record = ResourceSlice.parse(resource_slice("a", [{"name": "a"} | cases.DEVICE], cases.DRIVER))
    ((whole, _),) = Excerpt(1, record.paths, [column.values for column in record.columns]).rows()
    outcomes = Counter()
    for seed in range(1500):
        expression = random_expression(Random(seed))
        selector = compile_selector(expression)
        ((read, _),) = selector.reads.excerpt(record).rows()
        assert read == selector.reads.narrow(whole), expression
        outcome = selector.judge(read)[0].outcome
        assert outcome is selector.judge(whole)[0].outcome, expression
        outcomes[outcome] += 1
    assert len(outcomes) == len(Outcome) and outcomes[Outcome.UNJUDGED] < 300
