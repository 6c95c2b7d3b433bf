"""What stops the manager, and what it merely tries again."""


class ManagerError(Exception):
    """The manager cannot go on. The message names the cause and the remedy."""


class ClusterRolledBack(Exception):
    """etcd was restored or the cluster's clock was set back, so all that we hold is in doubt."""


class ApiError(Exception):
    """A request failed. Its status is 0 if no answer came."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
