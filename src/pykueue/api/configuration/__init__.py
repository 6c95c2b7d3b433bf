"""Kueue's Configuration file and feature gates."""

from pykueue.api.config_files import ConfigurationError
from pykueue.api.configuration.loading import load_configuration
from pykueue.api.configuration.root import Configuration

__all__ = ["Configuration", "ConfigurationError", "load_configuration"]
