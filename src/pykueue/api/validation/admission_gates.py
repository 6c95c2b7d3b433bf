"""Checks the annotation kueue.x-k8s.io/admission-gated-by, on a Workload or a job."""

import re
from collections.abc import Iterator, Mapping

from pykueue.api.faults import Fault
from pykueue.api.names import ADMISSION_GATED_BY_ANNOTATION
from pykueue.api.syntax import dns_subdomain_fault, quoted

_FIELD = f"metadata.annotations[{ADMISSION_GATED_BY_ANNOTATION}]"
_PATH = re.compile(r"[A-Za-z0-9/\-._~%!$&'()*+;=:]+")
_MAX_CHARACTERS = 63


def admission_gate_faults(
    annotations: Mapping[str, str] | None, before: Mapping[str, str] | None
) -> Iterator[Fault]:
    """Check the gates of a new object, or that an update only removes gates.

    `before` has the stored annotations, and is None for a new object.
    """
    gates = _gates(annotations)
    if before is not None:
        if set(gates) - set(_gates(before)):
            yield Fault(_FIELD, "gates cannot be added after creation, only removed")
        return
    if len(set(gates)) < len(gates):
        yield Fault(_FIELD, "names a gate twice: remove the duplicate")
    for gate in dict.fromkeys(gates):
        domain, _, path = gate.partition("/")
        if len(gate) > _MAX_CHARACTERS or dns_subdomain_fault(domain) or not _PATH.fullmatch(path):
            yield Fault(
                _FIELD,
                f"{quoted(gate)} must be a domain-prefixed path such as example.com/approval, "
                f"of at most {_MAX_CHARACTERS} characters",
            )


def _gates(annotations: Mapping[str, str] | None) -> list[str]:
    text = annotations and annotations.get(ADMISSION_GATED_BY_ANNOTATION)
    return [gate.strip() for gate in text.split(",")] if text else []
