"""The one error of this package."""


class KubeconfigError(Exception):
    """The cluster or the credentials cannot be found or used. The message has no secret in it."""
