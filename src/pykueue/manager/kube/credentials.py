"""The API server's address and the manager's credentials for it."""

import asyncio
from pathlib import Path

import structlog

from pykueue.kubeconfig.errors import KubeconfigError
from pykueue.kubeconfig.login import Login
from pykueue.kubeconfig.target import KubeconfigFlags, find_target
from pykueue.manager.errors import ManagerError

REFRESH_SECONDS = 30

log = structlog.get_logger()


class Credentials(Login):
    """The manager's login. It prefers the pod's ServiceAccount to ~/.kube/config, as Kueue does."""

    def __init__(
        self,
        kubeconfig: Path | None = None,
        as_user: str = "",
        as_uid: str = "",
        as_groups: tuple[str, ...] = (),
    ) -> None:
        flags = KubeconfigFlags(
            kubeconfig=str(kubeconfig or ""), as_user=as_user, as_uid=as_uid, as_groups=as_groups
        )
        try:
            super().__init__(find_target(flags, pod_first=True))
        except KubeconfigError as error:
            raise ManagerError(
                f"{error}\nThe manager takes its credentials from --kubeconfig, $KUBECONFIG, its "
                "pod or ~/.kube/config."
            ) from None

    async def keep_fresh(self) -> None:
        """Renew the credentials ahead of time, so that no request has to wait for a plugin."""
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            await self.renew(2 * REFRESH_SECONDS)

    def _report(self, fault: str) -> None:
        log.error("Cannot reload the credentials", error=fault)
