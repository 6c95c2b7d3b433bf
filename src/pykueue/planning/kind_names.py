"""Tells a misspelt kind or apiVersion from a kind that has nothing to do with queueing.

No API server is asked, so only what is certain, or close to a kind that can be queued, is refused.
Other operators have kinds of their own that are called Job, Node or Workload.
"""

from collections.abc import Iterable
from difflib import SequenceMatcher

from pykueue.api import names
from pykueue.api.kinds import DEVICE_CLASS, AnyKind
from pykueue.api.models import KINDS
from pykueue.api.provisioning import AUTOSCALER_GROUP
from pykueue.api.syntax import quoted
from pykueue.api.volumes import PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM
from pykueue.integrations.kinds.catalog import built_in_kinds
from pykueue.integrations.pods.serving_objects import SERVING_KINDS

# Every kind of these groups is known, so any other is a mistake.
_CLOSED = {
    "v1": """Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node
        PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota
        Secret Service ServiceAccount""",
    "apps/v1": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
    "batch/v1": "CronJob Job",
    f"{names.GROUP}/v1beta2": " ".join(KINDS),
}
# By group, one more version that is accepted.
_OLDER_VERSIONS = {
    names.GROUP: "v1beta1",
    "ray.io": "v1alpha1",
    AUTOSCALER_GROUP: "v1beta1",
    DEVICE_CLASS.group: "v1beta2",
}
# In these groups the fields have moved between versions, so an object in another would be misread.
_VERSIONED_GROUPS = names.GROUP, DEVICE_CLASS.group
_NAMESAKES = {("scheduling.k8s.io", "Workload")}  # real kinds that would look like a mistake
_ALIKE, _SOMEWHAT_ALIKE = 0.88, 0.6  # similarity from 0 to 1; the lower is for closed groups


class KindChecker:
    """Checks an apiVersion and a kind against the kinds that are watched or well known."""

    def __init__(self, watched: Iterable[AnyKind]) -> None:
        kinds = *(each.api for each in built_in_kinds()), *SERVING_KINDS.values(), *watched
        self._versions = {
            (_group(api_version), kind): api_version
            for api_version, listed in _CLOSED.items()
            for kind in listed.split()
        } | {
            (kind.group, kind.name): kind.api_version
            for kind in (*kinds, PERSISTENT_VOLUME_CLAIM, PERSISTENT_VOLUME)
        }
        self._queueing = {kind.name for kind in kinds} | KINDS.keys()

    def fault(self, api_version: str, kind: str, any_version: bool = False) -> str | None:
        """Return what is wrong and how to mend it, or None for a right or an unrelated kind.

        With `any_version`, a known kind outside Kueue's and DRA's groups may be in any version.
        """
        group, _, version = api_version.rpartition("/")
        if right := self._versions.get((group, kind)):
            if api_version == right or version == _OLDER_VERSIONS.get(group):
                return None
            if any_version and group not in _VERSIONED_GROUPS:
                return None
            served = "is not served" if right in _CLOSED else "is not the one that is queued"
            if group in (DEVICE_CLASS.group, AUTOSCALER_GROUP):
                served = "is not one that pykueue reads"
            return f"apiVersion: version {quoted(version)} {served}. Write apiVersion: {right}."
        closed = group in map(_group, _CLOSED)
        meant = self._meant(group, kind, closed)
        if not (meant or closed):
            return None
        cause = f"there is no kind {quoted(kind)} in apiVersion {quoted(api_version)}."
        if meant is None:
            return f"{cause} `kubectl api-resources` lists those that there are."
        meant_group, meant_kind = meant
        if meant_group == group:
            return f"{cause} Did you mean {meant_kind}?"
        return f"{cause} Did you mean {meant_kind} of {self._versions[meant]}?"

    def _meant(self, group: str, kind: str, closed: bool) -> tuple[str, str] | None:
        """Return the known group and kind that were probably meant, or None.

        `closed` says that every kind of the given group is known, so that any other is a mistake.
        """
        if (group, kind) in _NAMESAKES:
            return None
        # A group without a dot is no CRD's, and a known group is no other operator's. In either
        # case, a kind that is like a queued one is a mistake.
        is_familiar = "." not in group or any(group == known for known, _ in self._versions)
        likeness = {
            (known_group, known): max(_likeness(kind, known), _likeness(kind, f"{known}s"))
            for known_group, known in self._versions
            if closed or (known in self._queueing and (is_familiar or _akin(group, known_group)))
        }
        # Of two kinds that are equally alike, the one in the given group wins.
        best = max(likeness, key=lambda known: (likeness[known], known[0] == group), default=None)
        return best if best and likeness[best] >= (_SOMEWHAT_ALIKE if closed else _ALIKE) else None


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _akin(group: str, known: str) -> bool:
    """Return whether a group looks like a slip for a known one, as kueue.sh or kueu.x-k8s.io do.

    The same first word is not enough for Kubernetes' own groups, since many others begin as they
    do.
    """
    begins_alike = group.split(".")[0] == known.split(".")[0]
    is_operators = "." in known and not known.endswith(".k8s.io")
    return (begins_alike and is_operators) or _likeness(group, known) >= _ALIKE


def _likeness(given: str, known: str) -> float:
    return SequenceMatcher(None, given[:253].strip().lower(), known.lower()).ratio()
