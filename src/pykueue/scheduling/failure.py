"""An exception inside the scheduler, with the object that it was working on."""

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Key


class SchedulerFailure(Exception):
    """A bug in the scheduler, which is this exception's `__cause__`.

    A lasting change may be half made, so the caller must rebuild the scheduler before using it.
    """

    def __init__(self, kind: AnyKind, key: Key) -> None:
        super().__init__(f"{kind.name} {'/'.join(filter(None, key))}")
        self.kind, self.key = kind, key
