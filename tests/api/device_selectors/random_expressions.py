"""Makes up selectors over the device of `cases`, with odd values and now and then a wrong type."""

import re

from tests.api.device_selectors.cases import DRIVER

# A word in angle brackets stands for an expression of that type. The first list has no such words.
_GRAMMAR = {
    "bool": (
        ["true", "false", "$A.healthy", "has($A.model)", "has($A.none)"],
        """<bool> && <bool>; <bool> || <bool>; !<bool>; <bool> ? <bool> : <bool>; <any> == <any>;
        <any> != <any>; <text> == <text>; <text> != <text>; <text> < <text>; <int> <= <int>;
        <int> == <int>; <any> > <any>; <text> in <list>; <any> in <list>; <name> in <map>;
        <domain> in device.attributes; has(<map>.index); <text>.matches(<text>);
        <text>.contains(<text>); <text>.startsWith(<text>); <text>.endsWith(<text>);
        <optional>.hasValue(); <list>.all(x, <bool>); <list>.exists(x, x == <any>);
        <list>.exists_one(x, <bool>); <map>.exists(x, x == <name>); <map>.all(k, x, x != <any>);
        <list>.exists(k, x, <bool>); cel.bind(x, <any>, <bool>);
        cel.bind(x, <map>, x.zero == <text>);
        isQuantity(<text>); isSemver(<text>, <bool>); <quantity>.isLessThan(<quantity>);
        <quantity> == <quantity>; <version>.isGreaterThan(<version>); bool(<any>)""",
    ),
    "int": (
        ["0", "1", "3", "-1", "17", "9223372036854775807", "-9223372036854775808", "$A.index"],
        """<int> + <int>; <int> - <int>; <int> * <int>; <int> / <int>; <int> % <int>; -<int>;
        size(<text>); size(<list>); <map>.size(); int(<any>); <text>.indexOf(<text>);
        <text>.indexOf(<text>, <int>); <text>.lastIndexOf(<text>); sign(<quantity>);
        <text>.lastIndexOf(<text>, <int>); <version>.minor(); <version>.compareTo(<version>)""",
    ),
    "text": (
        [
            *[
                "''",
                "'0'",
                "'1'",
                "'yes'",
                "'1.2.3'",
                "'1Gi'",
                "' a '",
                "'é😀é'",
                r"'a\x00b'",
                "'.'",
            ],
            *["$A.model", "$A.zero", "$A.empty", "$A.qualified", "$A.none", "device.driver"],
        ],
        """<text> + <text>; string(<any>); <text>.lowerAscii(); <text>.upperAscii(); <text>.trim();
        <text>.charAt(<int>); <text>.substring(<int>); <text>.substring(<int>, <int>);
        <text>.replace(<text>, <text>); <text>.replace(<text>, <text>, <int>); <text>.find(<text>);
        <map>[<name>]; <map>[?<name>].orValue(<text>); <bool> ? <text> : <text>""",
    ),
    "name": (["'model'", "'zero'", "'index'", "'beta'", "'none'"], "<text>"),
    "domain": ([f"'{DRIVER}'", "'resource.kubernetes.io'", "'none'", "device.driver"], "<text>"),
    "list": (
        ["[]", "['0', 'yes']", "[1, 3]"],
        """[<text>, <text>]; [<any>]; [?<optional>]; <list> + <list>; <list>.map(x, <any>);
        <list>.filter(x, <bool>); <text>.split(<text>); <text>.split(<text>, <int>)""",
    ),
    "map": (
        ["$A", "{}", "device.attributes.none"],
        """device.attributes[<domain>]; device.capacity[<domain>]; {<any>: <any>};
        {?<name>: <optional>}; device.attributes[?<domain>].orValue(<map>)""",
    ),
    "optional": (
        ["$A.?model", "$A.?none", "optional.none()"],
        """optional.of(<any>); optional.ofNonZeroValue(<any>); <map>[?<name>]; <list>[?<int>];
        <optional>.or(<optional>); <optional>.optMap(x, <any>);
        device.attributes[?<domain>].zero""",
    ),
    "quantity": (
        ["$M", "quantity('80Gi')"],
        "quantity(<text>); <quantity>.add(<int>); <quantity>.sub(<quantity>)",
    ),
    "version": (["$A.beta", "$A.driverVersion"], "semver(<text>); semver(<text>, true)"),
    "any": (
        ["null", "1.5", "1e308", "3u", "$A.one", "$A.beta", "$A.zero"],
        """<bool>; <int>; <text>; <list>; <map>; <optional>; <quantity>; <version>; uint(<any>);
        double(<any>); <optional>.value(); <optional>.orValue(<any>); <list>[<int>];
        <map>[<any>]""",
    ),
}


def random_expression(random, depth=4):
    text = _expand("bool", depth, random).replace("$A", f"device.attributes['{DRIVER}']")
    return text.replace("$M", f"device.capacity['{DRIVER}'].memory")


def _expand(kind, depth, random):
    if random.random() < 0.04:
        return f"dyn({_expand('any', depth, random)})"
    leaves, forms = _GRAMMAR[kind]
    if depth <= 0 or random.random() < (0.8 if kind in ("name", "domain") else 0.6 / depth):
        leaf = random.choice(leaves)
        return f"({leaf})" if leaf.startswith("-") else leaf
    form = random.choice(forms.split(";")).strip()
    return "(" + re.sub(r"<(\w+)>", lambda word: _expand(word[1], depth - 1, random), form) + ")"
