"""The errors that end the manager, that restart it, and that it merely retries."""


class ManagerError(Exception):
    """The manager cannot go on. The message names the cause and the remedy."""


class ClusterRolledBack(Exception):
    """etcd was restored or the cluster's clock was set back, so the manager must start afresh."""


class ApiError(Exception):
    """A request to the API server failed. `status` is the HTTP status, or 0 without an answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
