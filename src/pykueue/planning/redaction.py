"""Takes out of a snapshot the free text that queueing reads only to pass it on.

Pruning cannot do this, since a plan on a live cluster should still quote those messages.
"""

import re

from pykueue.api import kueue_messages
from pykueue.api.objects import Obj, dig
from pykueue.api.provisioning import AUTOSCALER_GROUP, REFUSED_CREATE
from pykueue.api.records.pod_problems import CONTAINER_STATUS_LISTS, UNSCHEDULABLE, problem_of
from pykueue.api.records.workload import DEACTIVATED_DUE_TO, EVICTED, PREEMPTED
from pykueue.planning.applying import is_kueue_kind

WITHHELD = "(a snapshot keeps no messages)"
_ONE_WORD = re.compile("[A-Za-z]{1,64}")

# These set up the manager's process. MultiKueue's can contain commands and credentials.
_PROCESS_SECTIONS = """clientConnection controller health internalCertManagement leaderElection
    metrics multiKueue pprofBindAddress tls visibilityServer webhook"""


def without_messages(obj: Obj) -> Obj:
    """Return a pruned object with the messages of its conditions and checks withheld.

    After pruning, only Kueue's kinds, pods and ProvisioningRequests have messages. None is safe to
    keep: even the manager's own quote those of jobs and of admission checks.
    """
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Pod") and "status" in obj:
        return obj | {"status": _without_pod_messages(obj)}
    if obj["apiVersion"].startswith(f"{AUTOSCALER_GROUP}/") and dig(obj, "status", "conditions"):
        return obj | {
            "status": {"conditions": list(map(_as_one_word, obj["status"]["conditions"]))}
        }
    status = obj.get("status", {}) if is_kueue_kind(obj) else {}
    lists = {
        field: [_without_message(entry) for entry in status[field]]
        for field in ("conditions", "admissionChecks")
        if field in status
    }
    return obj | {"status": status | lists} if lists else obj


def _without_pod_messages(pod: Obj) -> Obj:
    """Return a pod's status with no more of its problem than the one word of the reason.

    kube-scheduler's message can quote any plugin, and the kubelet's can name images and Secrets.
    """
    status = {k: v for k, v in pod["status"].items() if k not in CONTAINER_STATUS_LISTS}
    if "conditions" in status:
        status["conditions"] = list(map(_without_cause, status["conditions"]))
    problem = problem_of(pod)
    if problem and problem.reason != UNSCHEDULABLE:
        reason = problem.reason if _ONE_WORD.fullmatch(problem.reason) else "Error"
        status["containerStatuses"] = [{"state": {"waiting": {"reason": reason}}}]
    return status


def _as_one_word(condition: Obj) -> Obj:
    """Return an autoscaler's condition without its message, and with a reason that is one word."""
    reason = condition.get("reason", "")
    withheld = {"message": WITHHELD} if condition.get("message") else {}
    return condition | withheld | {"reason": reason if _ONE_WORD.fullmatch(reason) else ""}


def _without_cause(condition: Obj) -> Obj:
    dropped = ("message",) if condition.get("reason") == UNSCHEDULABLE else ("message", "reason")
    return {field: value for field, value in condition.items() if field not in dropped}


def _without_message(entry: Obj) -> Obj:
    """Return a condition or a check with its message replaced.

    `why` reads the preemptor, the cause of a deactivation, the end of a pod group and the refusal
    of a ProvisioningRequest from the message. So those keep a message that is built from names and
    figures, and has no free text.
    """
    if not entry.get("message") or kueue_messages.some_pods_failed(entry["message"]):
        return entry
    message, reason = WITHHELD, entry.get("reason", "")
    if entry.get("type") == PREEMPTED and (uid := kueue_messages.preemptor_uid(entry["message"])):
        cause = kueue_messages.preemption_reason(entry["message"])
        queue = kueue_messages.preemptor_queue(entry["message"])
        job_uid = kueue_messages.preemptor_job_uid(entry["message"])
        message = kueue_messages.preempted_stub(uid, cause, queue, job_uid)
    elif entry.get("type") == EVICTED and reason.startswith(DEACTIVATED_DUE_TO):
        detail = reason.removeprefix(DEACTIVATED_DUE_TO)
        message = kueue_messages.DEACTIVATED_DUE_TO_MESSAGE.format(detail=detail)
    elif "state" in entry and entry["message"].startswith(REFUSED_CREATE):
        message = f"{REFUSED_CREATE} {WITHHELD}"
    return entry | {"message": message}


def queueing_settings(configuration: Obj) -> Obj:
    """Return a Configuration without the sections that only set up the manager's process."""
    unread = _PROCESS_SECTIONS.split()
    return {name: value for name, value in configuration.items() if name not in unread}
