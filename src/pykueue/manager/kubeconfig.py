"""What the manager and the commands both know about loading credentials."""

import kubernetes
import yaml

LOADING_ERRORS = (
    kubernetes.config.ConfigException,
    yaml.YAMLError,
    OSError,
    ValueError,
    TypeError,  # a file that is YAML but no kubeconfig
    AttributeError,
)
