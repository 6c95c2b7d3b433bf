"""What the engine tells whoever runs it, for metrics and logs."""

from collections.abc import Hashable

import structlog

from pykueue.api.kinds import AnyKind
from pykueue.api.records.meta import Record
from pykueue.core.decisions import Decision
from pykueue.core.requests import Request, Write

_log = structlog.get_logger()


class Observer:
    def changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> None:
        """The store took in a change, and the scheduler has seen it."""

    def decision_written(self, decision: Decision) -> None:
        """The write that held a decision succeeded."""

    def cycle_started(self) -> None: ...

    def cycle_ended(self, admitted: bool) -> None: ...

    def refused(self, request: Request, message: str) -> None:
        """The API server, or our own validation, turned a request down. It is tried again later."""
        if isinstance(request, Write):
            verb, key = str(request.verb), request.key
        else:
            verb, key = "read", (request.namespace, request.name)
        _log.warning("request refused", verb=verb, kind=request.kind.name, key=key, cause=message)

    def failed(self, key: Hashable, error: Exception) -> None:
        """One object could not be handled. All other work goes on."""
        _log.error("cannot handle object", key=str(key), exc_info=error)
