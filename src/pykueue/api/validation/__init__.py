"""The defaulting and validating webhooks of Kueue's own kinds.

They check what a CRD's schema and CEL rules cannot, on plain JSON and without reading any other
object. Start with `webhooks`, which has the entry points. The webhooks of jobs and pods are in
`integrations/`.
"""

from pykueue.api.validation.webhooks import (
    DEFAULTED_KINDS,
    VALIDATED_KINDS,
    default_object,
    object_warnings,
    validate_object,
)

__all__ = [
    "DEFAULTED_KINDS",
    "VALIDATED_KINDS",
    "default_object",
    "object_warnings",
    "validate_object",
]
