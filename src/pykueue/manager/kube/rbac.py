"""Asks the API server what the manager may do, and logs the rights that it lacks."""

from collections.abc import Iterable, Iterator

import structlog

from pykueue.api.kinds import AnyKind
from pykueue.integrations.kinds.kind import JobKind
from pykueue.manager.errors import ApiError
from pykueue.manager.job_kind_manifests import needed_rights
from pykueue.manager.kube.client import ApiClient

REMEDY = "Add the kind to the chart's values, or apply what `pykueue job-kinds FILE` prints."

log = structlog.get_logger()


async def is_allowed(api: ApiClient, kind: AnyKind, verb: str, subresource: str = "") -> bool:
    """Return whether the manager may use a verb on a kind in every namespace. Raises ApiError."""
    asked = {"group": kind.group, "resource": kind.plural, "subresource": subresource, "verb": verb}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    review = await api.call("POST", path, {"spec": {"resourceAttributes": asked}})
    return bool(review["status"]["allowed"])


async def report_missing_rights(api: ApiClient, kinds: Iterable[JobKind]) -> None:
    """Log an error for each job kind on which the manager lacks a right that it needs."""
    for kind in kinds:
        try:
            missing = [
                f"{verb} {kind.api.plural}.{kind.api.group}/{subresource}".rstrip("/")
                for subresource, verb in _needed_verbs(kind)
                if not await is_allowed(api, kind.api, verb, subresource)
            ]
        except ApiError as error:
            log.warning("Cannot check our rights", framework=kind.framework, error=str(error))
            continue
        if missing:
            log.error("Rights are lacking", framework=kind.framework, rights=missing, remedy=REMEDY)


def _needed_verbs(kind: JobKind) -> Iterator[tuple[str, str]]:
    for subresource, verbs in needed_rights(kind.writes_status).items():
        for verb in verbs:
            yield subresource, verb
