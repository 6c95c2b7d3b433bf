"""Converts objects between v1beta1 and v1beta2."""

from pykueue.api.conversion.objects import V1BETA1, ConversionError, convert

__all__ = ["V1BETA1", "ConversionError", "convert"]
