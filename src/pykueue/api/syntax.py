"""Kubernetes' rules for names, labels and selectors.

Throughout `api/`, a function named `..._fault` returns a message or None for one value, and one
named `..._faults` gives a `Fault` for each field that is wrong. Those of `pod_resources` give plain
messages.
"""

import re
from collections.abc import Iterator, Mapping

from pykueue.api.faults import Fault
from pykueue.api.objects import Obj

DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
DNS_SUBDOMAIN = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
LABEL_NAME = r"([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
MAX_ANNOTATION_BYTES = 256 * 1024
# The spellings that Go's strconv.ParseBool accepts, and so Kueue does in flags and annotations.
GO_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}

_DNS_LABEL, _DNS_SUBDOMAIN, _LABEL_NAME = map(re.compile, (DNS_LABEL, DNS_SUBDOMAIN, LABEL_NAME))
_SHOWN = 80  # characters of a user's value in a message


def quoted(value: object) -> str:
    """Return a user's value for a message: in quotes, escaped, and cut short."""
    text = repr(value)
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "..."


def escaped(key: str) -> str:
    """Return a map's key as `quoted` does but without the quotes, for a path like labels[team]."""
    return quoted(key)[1:-1]


def _fault(text: str, form: re.Pattern[str], limit: int, what: str, characters: str) -> str | None:
    if len(text) > limit:
        return f"{quoted(text)} must be no more than {limit} characters"
    if form.fullmatch(text):
        return None
    return (
        f"{quoted(text)} is not {what}: use {characters}, and start and end with a letter or digit"
    )


def dns_label_fault(text: str) -> str | None:
    characters = "lower-case letters, digits and '-'"
    return _fault(text, _DNS_LABEL, 63, "a lowercase RFC 1123 label", characters)


def dns_subdomain_fault(text: str) -> str | None:
    characters = "lower-case letters, digits, '-' and '.'"
    return _fault(text, _DNS_SUBDOMAIN, 253, "a lowercase RFC 1123 subdomain", characters)


def _label_part_fault(text: str, what: str) -> str | None:
    return _fault(text, _LABEL_NAME, 63, what, "letters, digits, '-', '_' and '.'")


def label_key_fault(text: str) -> str | None:
    """Check a label's key. Resource names and annotation keys have this form too."""
    prefix, slash, name = text.rpartition("/")
    if slash and (fault := dns_subdomain_fault(prefix)):
        return f"in {quoted(text)}, the prefix {fault}"
    fault = _label_part_fault(name, "a valid name")
    return f"in {quoted(text)}, the name part {fault}" if fault and slash else fault


def label_value_fault(text: str) -> str | None:
    return _label_part_fault(text, "a valid label value") if text else None


def at(field: str, *messages: str | None) -> Iterator[Fault]:
    """Yield a fault of a field for each message that is not None."""
    return (Fault(field, message) for message in messages if message)


def labels_faults(field: str, labels: Mapping[str, str | None] | None) -> Iterator[Fault]:
    for key, value in (labels or {}).items():
        yield from at(field, label_key_fault(key), label_value_fault(value or ""))


def annotations_faults(field: str, annotations: Mapping[str, str | None] | None) -> Iterator[Fault]:
    size = 0
    for key, value in (annotations or {}).items():
        yield from at(field, label_key_fault(key.lower()))
        size += len(key) + len((value or "").encode())
    if size > MAX_ANNOTATION_BYTES:
        yield Fault(field, f"may not be more than {MAX_ANNOTATION_BYTES} bytes in all")


def selector_faults(field: str, selector: Obj | None) -> Iterator[Fault]:
    if not selector:
        return
    yield from labels_faults(f"{field}.matchLabels", selector.get("matchLabels"))
    for index, rule in enumerate(selector.get("matchExpressions") or ()):
        path = f"{field}.matchExpressions[{index}]"
        operator, values = rule.get("operator"), rule.get("values") or ()
        if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            message = f"{quoted(operator)} is not one of In, NotIn, Exists and DoesNotExist"
            yield Fault(f"{path}.operator", message)
        elif bool(values) != (operator in ("In", "NotIn")):
            need = "may not be" if values else "must be"
            yield Fault(f"{path}.values", f"{need} specified when the operator is {operator}")
        yield from at(f"{path}.key", label_key_fault(rule.get("key") or ""))
        yield from at(f"{path}.values", *map(label_value_fault, values))


def toleration_faults(field: str, tolerations: list[Obj] | None) -> Iterator[Fault]:
    """Check the keys of tolerations. The CRDs' CEL rules check the rest."""
    for index, toleration in enumerate(tolerations or ()):
        if toleration.get("key"):
            yield from at(f"{field}[{index}].key", label_key_fault(toleration["key"]))
