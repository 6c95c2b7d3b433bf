"""Generates the CustomResourceDefinitions. `python -m pykueue.api.schema` writes them."""

from pykueue.api.schema.definitions import custom_resource_definitions

__all__ = ["custom_resource_definitions"]
