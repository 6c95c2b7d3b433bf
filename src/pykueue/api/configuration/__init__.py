"""Kueue's Configuration file and feature gates."""

from pykueue.api.configuration.loading import ConfigurationError, load_configuration
from pykueue.api.configuration.root import Configuration

__all__ = ["Configuration", "ConfigurationError", "load_configuration"]
