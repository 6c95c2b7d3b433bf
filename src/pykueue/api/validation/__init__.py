"""The defaulting and validating webhooks of Kueue's own kinds."""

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
