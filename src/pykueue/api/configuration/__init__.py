"""Kueue's Configuration file, in both of its API versions.

`loading` reads the file and the --feature-gates flag into a `root.Configuration`, whose `settings`
method gives what the engine needs. Start with `root`. Its sections are in `policy` (queueing),
`devices` (the mappings of DeviceClasses), `process` (servers, client and Lease) and `left_out`
(accepted, with no effect). `v1beta1` rewrites an older file first.
"""

from pykueue.api.config_files import ConfigurationError
from pykueue.api.configuration.loading import load_configuration
from pykueue.api.configuration.root import Configuration

__all__ = ["Configuration", "ConfigurationError", "load_configuration"]
