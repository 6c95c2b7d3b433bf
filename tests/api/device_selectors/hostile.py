"""Expressions that try to take as much time or memory as they can, for a size that is given."""

from pykueue.api.device_selectors import compile_selector
from pykueue.api.device_selectors.verdicts import Outcome
from tests.device_slices import GPU


def _numbers(size):
    return str([1] * size).replace(" ", "")


def _bound(first, step, last, size):
    """Bind `a` to `first`, and then again and again to `step`."""
    return f"cel.bind(a, {first}, " + f"cel.bind(a, {step}, " * size + last + ")" * (size + 1)


def _in_loops(body, size):
    return f"cel.bind(l, {_numbers(size)}, l.all(x, l.all(y, ({body}) || x > 0)))"


def _with_text(body, size):
    return f"cel.bind(s, '{'a' * 4000}', {_numbers(size)}.all(x, ({body}) || x > 0))"


# Each is cheap for a size of 1, and far too costly for the size that follows it.
HOSTILE = {
    "nested loops": (lambda n: "[1,1,1,1,1,1].all(x, " * n + "true" + ")" * n, 14),
    "a long body": (lambda n: _in_loops(" && ".join(["x + y > 0"] * 100), n), 1000),
    "errors": (lambda n: _in_loops(" || ".join([f"{GPU}.none == 1"] * 50), n), 1000),
    "wrong types": (lambda n: _in_loops(" || ".join(["dyn(x) > 'a'"] * 50), n), 1000),
    "lists in loops": (lambda n: _in_loops("l.map(z, [z, {z: z}]) == []", n), 1000),
    "doubled strings": (lambda n: _bound("'aaaaaaaa'" + " + 'b'", "a + a", "a != ''", n), 28),
    "doubled long strings": (lambda n: _bound(f"'{'é' * 2000}'", "a + a", "size(a) > 0", n), 28),
    "doubled lists": (lambda n: _bound(_numbers(99), "a + a", "!(2 in a)", n), 28),
    "shared lists": (lambda n: _bound("[1]", "[a, a, a, a, a, a]", "a == a", n), 25),
    "shared maps": (lambda n: _bound("{1: 1}", "{1: a, 2: a, 3: a}", "a == a", n), 25),
    "nested optionals": (
        lambda n: _bound("1", "optional.of(" * 9 + "a" + ")" * 9, _in_loops("a != a", 60), n),
        18,
    ),
    "chained maps": (lambda n: "['a']" + ".map(a, a + a + a + a)" * n + " != []", 25),
    "replacements": (lambda n: _bound("'aaaa'", "a.replace('', a)", "a != ''", n), 8),
    "splits": (lambda n: _with_text("size(s.substring(3900).split('')) < 0", n), 2000),
    "searches": (lambda n: _with_text(f"s.indexOf('{'a' * 20}b') > 0", n), 2000),
    "case changes": (lambda n: _with_text("s.upperAscii() == ''", n), 2000),
    "long keys": (lambda n: _with_text("{1: 1}[s] == 1", n), 2000),
    "quantities": (lambda n: _in_loops("sign(quantity(string(x) + 'e60').add(y)) < 0", n), 1000),
    "bad versions": (lambda n: _in_loops("semver('1.x', true).major() < 0", n), 1000),
    "unsupported calls": (lambda n: _in_loops("isURL('a')", n) + " && (isIP('') || true)", 1000),
    "many patterns": (
        lambda n: f"{list(range(n))}.all(x, !'a'.matches('(b|c){{99}}' + string(x)))",
        900,
    ),
    "Unicode classes": (lambda n: "!'1'.matches(r'(?i)[" + r"\pL" * n + "]')", 3000),
    "a repeating pattern": (lambda n: f"!'{'ab' * 400}'.matches('(.*a.{{{n}}})c')", 999),
    "many terms": (lambda n: f"{_numbers(n)} != []", 5000),
    "parentheses": (lambda n: "(" * n + "true" + ")" * n, 5000),
    "a long sum": (lambda n: "1+" * n + "1 > 0", 5000),
    "a huge exponent": (lambda n: f"sign(quantity('1e{n}')) > 0", 999_999_999),
    "a long quantity": (lambda n: f"isQuantity('{'9' * n}')", 10_000),
    "a long version": (lambda n: f"isSemver('1.0.0-{'a.' * n}a')", 5000),
}


def largest_judged(make, too_large):
    """Return the largest expression of a kind that gets a verdict."""
    size = 1
    while too_large - size > 1:
        middle = (size + too_large) // 2
        if compile_selector(make(middle)).judge(())[0].outcome is Outcome.UNJUDGED:
            too_large = middle
        else:
            size = middle
    return make(size)
