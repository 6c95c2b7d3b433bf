"""What the engine tells whoever runs it, for metrics and logs."""

from collections.abc import Hashable

import structlog

from pykueue.api.kinds import AnyKind
from pykueue.api.records.meta import Record
from pykueue.core.decisions import Decision
from pykueue.core.requests import Request, Write

_log = structlog.get_logger()


class Observer:
    """Logs refusals and exceptions. Subclass it to count or to record what the engine does."""

    def changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> None:
        """Take note that an object has changed in the store. The scheduler has already seen it."""

    def decision_written(self, decision: Decision) -> None:
        """Take note that the API server has answered the write of a decision with success."""

    def cycle_started(self) -> None:
        """Take note that a scheduling cycle begins."""

    def cycle_ended(self, admitted: bool) -> None:
        """Take note that the cycle is over, and whether it reserved quota for any Workload."""

    def refused(self, request: Request, message: str) -> None:
        """Log a request that the API server or our own validation refused. It is retried later."""
        if isinstance(request, Write):
            verb, key = str(request.verb), request.key
        else:
            verb, key = "read", (request.namespace, request.name)
        _log.warning("request refused", verb=verb, kind=request.kind.name, key=key, cause=message)

    def failed(self, key: Hashable, error: Exception) -> None:
        """Log an exception that was raised over one object. All other work goes on."""
        _log.error("cannot handle object", key=str(key), exc_info=error)
