"""The one error that the sandbox's users see."""


class SandboxError(Exception):
    """Something could not be installed, started or requested. The message says what to do."""
