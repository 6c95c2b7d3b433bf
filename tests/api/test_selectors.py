import pytest

from pykueue.api.selectors import (
    matches_node_terms,
    matches_requirement,
    selects,
    tolerates,
    untolerated_taint,
)

LABELS = {"pool": "a", "gpus": "8", "blank": "", "odd": "1_0"}


def rule(text):
    key, operator, *values = text.split()
    return {"key": key, "operator": operator, "values": values}


MET = ["pool In a b", "pool NotIn b", "none NotIn a", "blank Exists", "none DoesNotExist"]
MET += ["gpus Gt 7", "gpus Lt 10", "gpus Gt -1"]
UNMET = ["pool In b", "none In a", "pool NotIn a", "none Exists", "blank DoesNotExist"]
UNMET += [
    "gpus Gt 8",
    "gpus Lt 8",
    "none Lt 1",
    "pool Gt 0",
    "odd Gt 1",
    "gpus Gt 1 2",
    "pool Is a",
]


def test_requirements():
    assert [text for text in MET + UNMET if matches_requirement(rule(text), LABELS)] == MET


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        (None, False),
        ({}, True),
        ({"matchLabels": {"pool": "a", "blank": ""}}, True),
        ({"matchLabels": {"none": ""}}, False),
        ({"matchLabels": {"pool": "a"}, "matchExpressions": [rule("gpus In 4")]}, False),
    ],
)
def test_label_selectors(selector, selected):
    assert selects(selector, LABELS) == selected


IN_POOL = {"matchExpressions": [rule("pool In a")]}
ELSEWHERE = {"matchFields": [rule("metadata.name In other")]}


@pytest.mark.parametrize(
    ("terms", "matched"),
    [
        ([], False),
        ([{}], False),
        ([ELSEWHERE, IN_POOL], True),
        ([ELSEWHERE | IN_POOL], False),
        ([{"matchFields": [rule("metadata.name In node")]}], True),
    ],
)
def test_a_node_needs_all_of_any_term(terms, matched):
    assert matches_node_terms(terms, LABELS, "node") == matched


TAINT = {"key": "tier", "value": "5", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"operator": "Exists"}, True),
        ({"operator": "Exists", "key": "other"}, False),
        ({"operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "tier", "value": "5"}, True),
        ({"key": "tier"}, False),
        ({"key": "tier", "operator": "Gt", "value": "4"}, True),
        ({"key": "tier", "operator": "Lt", "value": "5"}, False),
        ({"key": "tier", "operator": "Like", "value": "5"}, False),
    ],
)
def test_tolerations(toleration, tolerated):
    assert tolerates(toleration, TAINT) == tolerated


def test_the_first_binding_taint_that_is_not_tolerated_is_named():
    taints = [
        {"key": "a", "effect": "PreferNoSchedule"},
        TAINT,
        {"key": "b", "effect": "NoExecute"},
    ]
    assert untolerated_taint(taints, []) == TAINT
    assert untolerated_taint(taints, iter([TAINT])) == taints[2]
    assert untolerated_taint(taints, [{"operator": "Exists"}]) is None
