"""Packed JSON comes back as it was, and what many objects have in common is kept once."""

import orjson
import pytest

from pykueue.api.records import packed
from pykueue.api.records.packed import Packed
from tests import real_objects
from tests.real_size import real_template

LONG = {"annotations": {"config": "x" * 2000}}
VALUES = {
    "nothing": {},
    "a Job": real_objects.applied_job(1),
    "several templates": {"spec": {"roles": [{"template": real_template(run)} for run in (1, 2)]}},
    "long annotations": {"template": real_template(1) | {"metadata": LONG}},
    "a container with nothing": {"spec": {"containers": [{}], "initContainers": None}},
    "containers that are no list": {"spec": {"containers": "main"}},
    "a container that is no object": {"spec": {"containers": [{"env": []}, None]}},
    "metadata that is no object": {"metadata": ["annotations"], "spec": {"containers": []}},
}


def forget_parsed_values():
    for _ in range(50):
        Packed({"filler": "x" * 20_000})


@pytest.fixture
def compressed(monkeypatch):
    """The lengths of the texts that are compressed."""
    lengths, compress = [], packed._compress
    monkeypatch.setattr(packed, "_compress", lambda t: lengths.append(len(t)) or compress(t))
    return lengths


@pytest.mark.parametrize("value", VALUES.values(), ids=VALUES)
def test_a_value_is_left_unchanged_and_decodes_to_its_equal(value):
    text, kept = orjson.dumps(value), Packed(value)
    assert kept.value is value
    forget_parsed_values()
    assert kept.value is not value and kept.value == value
    assert orjson.dumps(value) == text


def test_objects_that_outweigh_the_cache_can_be_read_alternately():
    values = [{"large": str(index) * 500_000} for index in range(3)]
    kept = [Packed(value) for value in values]
    assert all(each.value is value for each, value in zip(kept, values, strict=True))


def test_a_new_status_does_not_compress_the_template_again(compressed):
    job = {"spec": {"template": real_template("status") | {"metadata": LONG}}}
    first = Packed(job)
    compressed.clear()
    second = Packed(job | {"status": {"active": 1}})
    assert sum(compressed) < 200 and first != second


def test_a_template_with_its_keys_in_another_order_is_not_kept_again(compressed):
    template = real_template("order")
    first = Packed(template)
    compressed.clear()
    second = Packed(orjson.loads(orjson.dumps(template, option=orjson.OPT_SORT_KEYS)))
    assert sum(compressed) < 200 and first == second
