import re
from decimal import ROUND_UP, Context, Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pykueue.api.quantity import (
    QuantityError,
    format_amount,
    format_quantity,
    parse_quantity,
    to_amount,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

EXACT = Context(prec=200, rounding=ROUND_UP)
FACTORS = {
    **{suffix: f"1e{3 * n - 9}" for n, suffix in enumerate([*"num", "", *"kMGTPE"])},
    **{f"{letter}i": str(1024**n) for n, letter in enumerate("KMGTPE", 1)},
    **{f"{e}{power}": f"1e{power}" for e in "eE" for power in ("-12", "-3", "0", "+2", "21")},
}
# The productions of Kubernetes' grammar: <signedNumber><suffix>.
SIGNED_NUMBER = r"[+-]?([0-9]+|[0-9]+\.[0-9]+|[0-9]+\.|\.[0-9]+)"
SUFFIX = r"(Ki|Mi|Gi|Ti|Pi|Ei|n|u|m||k|M|G|T|P|E|[eE][+-]?[0-9]+)"
digits = st.text("0123456789", min_size=1, max_size=20)
numbers = st.builds(
    lambda sign, form, whole, part: sign + form.format(whole, part),
    st.sampled_from(["", "+", "-"]),
    st.sampled_from(["{0}", "{0}.{1}", "{0}.", ".{1}"]),
    digits,
    digits,
)


@seeded
@given(numbers, st.sampled_from(sorted(FACTORS)))
def test_every_quantity_of_the_grammar_has_its_exact_value(number, suffix):
    value = EXACT.multiply(Decimal(number), Decimal(FACTORS[suffix]))
    expected = Fraction(EXACT.quantize(value, Decimal("1e-9")))
    if suffix.endswith("i"):
        expected = max(1 - 2**63, min(expected, 2**63 - 1))
    assert parse_quantity(number + suffix) == expected


@seeded
@given(st.lists(st.sampled_from([*"01.+-eEimkK _\n٣", "Mi"]), max_size=4).map("".join))
def test_nothing_else_is_accepted(text):
    if re.fullmatch(SIGNED_NUMBER + SUFFIX, text):
        assert isinstance(parse_quantity(text), Fraction)
    else:
        with pytest.raises(QuantityError):
            parse_quantity(text)


@seeded
@given(
    st.sampled_from(["cpu", "memory", "hugepages-2Mi", "nvidia.com/gpu"]),
    st.integers(-5000, 10**12),
    st.sampled_from([1, 1000, 2**10, 2**30, 10**18, 2**60]),
)
def test_an_amount_is_written_without_loss(resource, amount, scale):
    assert to_amount(resource, format_amount(resource, amount * scale)) == amount * scale


@pytest.mark.parametrize(
    "text", ["", "Gi", "1K", "1ki", "1GB", "1 Gi", "1e", "1e1.5", "0x10", "1e65", "1" * 65, True]
)
def test_near_misses_and_sizes_past_the_limits_are_refused(text):
    with pytest.raises(QuantityError, match="is not a quantity"):
        parse_quantity(text)


@pytest.mark.parametrize(
    ("resource", "quantity", "amount", "written"),
    [
        ("cpu", 0.1, 100, "100m"),
        ("cpu", "1.5", 1500, "1500m"),
        ("cpu", "1n", 1, "1m"),
        ("cpu", 2000, 2_000_000, "2k"),
        ("memory", "1.5Gi", 3 << 29, "1536Mi"),
        ("memory", "1e9", 10**9, "1G"),
        ("memory", "1024k", 1_024_000, "1000Ki"),
        ("memory", "100m", 1, "1"),
        ("memory", "9Ei", 2**63 - 1, "9223372036854775807"),
        ("example.com/vram", "1Ki", 1024, "1024"),
        ("pods", "1E", 10**18, "1E"),
        ("pods", "-0", 0, "0"),
    ],
)
def test_amounts_round_up_and_are_written_as_kueue_does(resource, quantity, amount, written):
    assert to_amount(resource, quantity) == amount
    assert format_amount(resource, amount) == written


def test_a_fraction_is_written_in_decimal():
    assert format_quantity(Fraction(1, 2), binary=True) == "500m"
