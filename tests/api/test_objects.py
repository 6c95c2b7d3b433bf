import pytest

from pykueue.api.objects import merge_patch, merged

CASES = {
    "a nested change": ({"a": {"b": 1, "c": 2}}, {"a": {"b": 3, "c": 2}}, {"a": {"b": 3}}),
    "a removal": ({"a": {"b": 1}, "c": 1}, {"a": {}}, {"a": {"b": None}, "c": None}),
    "a list is replaced whole": ({"a": [1, 2]}, {"a": [1]}, {"a": [1]}),
    "no change": ({"a": {"b": [1]}}, {"a": {"b": [1]}}, {}),
}


@pytest.mark.parametrize(("old", "new", "patch"), CASES.values(), ids=CASES)
def test_a_merge_patch_contains_only_the_change_and_reproduces_it(old, new, patch):
    assert merge_patch(old, new) == patch
    assert merged(old, patch) == new
