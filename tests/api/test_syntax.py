import pytest

from pykueue.api import syntax

LONGEST = ".".join(["a" * 63] * 3 + ["a" * 61])
CASES = {
    syntax.dns_label_fault: (["a", "1-a", "a" * 63], ["", "A", "a.b", "-a", "a\n", "a" * 64]),
    syntax.dns_subdomain_fault: (["a.b-c", LONGEST], ["", "a..b", "a.", "a_b", "é", LONGEST + "a"]),
    syntax.label_key_fault: (
        ["A_b.c", "example.com/A", f"{LONGEST}/{'a' * 63}"],
        ["", "/a", "a/", "a/b/c", "A/b", "a b", "a/" + "b" * 64],
    ),
    syntax.label_value_fault: (["", "A_b.c-1", "a" * 63], ["a/b", "_a", "a\n", "a" * 64]),
}


@pytest.mark.parametrize("fault_of", CASES)
def test_names(fault_of):
    valid, invalid = CASES[fault_of]
    assert [text for text in valid + invalid if fault_of(text) is None] == valid


def test_a_users_text_is_escaped_and_cut_short():
    fault = syntax.label_value_fault("\x1b\n" + "a" * 10_000)
    assert fault.isprintable() and len(fault) < 200
