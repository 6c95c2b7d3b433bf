"""Takes out of a snapshot the free text that queueing reads only to pass it on.

Pruning cannot do this, since a plan on a live cluster should still quote those messages.
"""

from pykueue.api import kueue_messages
from pykueue.api.objects import Obj
from pykueue.api.records.workload import DEACTIVATED_DUE_TO, EVICTED, PREEMPTED
from pykueue.planning.applying import is_kueue_kind

WITHHELD = "(a snapshot keeps no messages)"


# These set up the manager's process. MultiKueue's can contain commands and credentials.
_PROCESS_SECTIONS = """clientConnection controller health internalCertManagement leaderElection
    metrics multiKueue pprofBindAddress tls visibilityServer webhook"""


def without_messages(obj: Obj) -> Obj:
    """Return a pruned object with the messages of its conditions and checks withheld.

    After pruning, only Kueue's kinds have messages. None is safe to keep: even the manager's own
    quote those of jobs and of admission checks.
    """
    status = obj.get("status", {}) if is_kueue_kind(obj) else {}
    lists = {
        field: [_without_message(entry) for entry in status[field]]
        for field in ("conditions", "admissionChecks")
        if field in status
    }
    return obj | {"status": status | lists} if lists else obj


def _without_message(entry: Obj) -> Obj:
    """Return a condition or a check with its message replaced.

    `why` reads the preemptor and the cause of a deactivation from the message. So those two get a
    new message that is built from a UID or from the reason, and has no free text.
    """
    if not entry.get("message"):
        return entry
    message, reason = WITHHELD, entry.get("reason", "")
    if entry.get("type") == PREEMPTED and (uid := kueue_messages.preemptor_uid(entry["message"])):
        message = kueue_messages.preempted_stub(uid)
    elif entry.get("type") == EVICTED and reason.startswith(DEACTIVATED_DUE_TO):
        detail = reason.removeprefix(DEACTIVATED_DUE_TO)
        message = kueue_messages.DEACTIVATED_DUE_TO_MESSAGE.format(detail=detail)
    return entry | {"message": message}


def queueing_settings(configuration: Obj) -> Obj:
    """Return a Configuration without the sections that only set up the manager's process."""
    unread = _PROCESS_SECTIONS.split()
    return {name: value for name, value in configuration.items() if name not in unread}
