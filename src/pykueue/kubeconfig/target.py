"""Picks the cluster, user and namespace, from flags, kubeconfigs or the pod's ServiceAccount."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from yarl import URL

from pykueue.kubeconfig.errors import KubeconfigError
from pykueue.kubeconfig.files import MergedKubeconfig, merge
from pykueue.kubeconfig.models import AuthInfo, ClusterInfo

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REMEDY = "Name a cluster with --kubeconfig or $KUBECONFIG."


@dataclass(frozen=True)
class KubeconfigFlags:
    """The connection flags of the command line. An empty value means that a flag is not given."""

    kubeconfig: str = ""
    context: str = ""
    as_user: str = ""
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class ClusterTarget:
    """The cluster, user and namespace that were picked, and where to read them again."""

    source: str  # where it was found, for messages
    server: URL = field(repr=False)
    cluster: ClusterInfo
    user: AuthInfo  # with the flags applied
    namespace: str
    flags: KubeconfigFlags  # with `context` set to the one that was picked
    files: tuple[Path, ...] = ()
    user_name: str = ""
    user_file: Path | None = None  # the file that defines the user, where OIDC tokens are saved

    def read_again(self) -> "ClusterTarget":
        """Return the target as its files describe it now. Raises KubeconfigError.

        The context and the server must stay the same, so that another cluster's credentials never
        reach this one.
        """
        if not (self.files and all(map(os.path.isfile, self.files))):  # a pipe can be read once
            return self
        fresh = _in_context(merge(self.files), self.flags)
        if fresh.server.with_user(None) != self.server.with_user(None):
            raise KubeconfigError(f"The {self.source} now names another server. Start again.")
        return fresh


def find_target(flags: KubeconfigFlags, pod_first: bool = False) -> ClusterTarget:
    """Pick the target from --kubeconfig, $KUBECONFIG, ~/.kube/config or the pod, in that order.

    With `pod_first`, the pod's ServiceAccount goes before ~/.kube/config, as in Kueue's manager.
    Raises KubeconfigError.
    """
    listed = os.environ.get("KUBECONFIG", "").split(os.pathsep)
    names = [flags.kubeconfig] if flags.kubeconfig else list(filter(None, listed))
    if not names and not (pod_first and _in_pod()):
        names = [os.path.expanduser("~/.kube/config")]  # Path's method raises without a home
    merged = merge(Path(name).absolute() for name in dict.fromkeys(names))
    if merged.files and (context := flags.context or merged.current_context):
        return _in_context(merged, replace(flags, context=context))
    if _in_pod() and not (flags.kubeconfig or flags.context):
        return _of_pod(flags)
    if merged.files:
        raise KubeconfigError(f"There is no current-context in {_listed(merged)}. {_REMEDY}")
    cause = f"Cannot read {' or '.join(names)}: there is no such file."
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not flags.kubeconfig:
        cause += f" Nor is a ServiceAccount's token mounted in {SERVICE_ACCOUNT}."
    raise KubeconfigError(f"{cause} {_REMEDY}")


def pod_namespace() -> str | None:
    """Return the namespace of the pod that this process runs in, or None outside a pod."""
    file = SERVICE_ACCOUNT / "namespace"
    return file.read_text().strip() if os.path.isfile(file) else None


def _in_context(merged: MergedKubeconfig, flags: KubeconfigFlags) -> ClusterTarget:
    """Build the target for the context that `flags` names."""
    files = _listed(merged)
    if not (context := merged.contexts.get(flags.context)):
        raise KubeconfigError(
            f"There is no context {flags.context!r} in {files}. "
            "`kubectl config get-contexts` lists those that there are."
        )
    source = f"context {flags.context!r} of {files}"
    if not (cluster := merged.clusters.get(context.cluster)):
        raise KubeconfigError(f"The {source} names the undefined cluster {context.cluster!r}.")
    server = _server(cluster.server, source)
    user, user_file = merged.users.get(context.user, (AuthInfo(), None))
    if context.user and not user_file and server.scheme == "https":
        raise KubeconfigError(f"The {source} names the undefined user {context.user!r}.")
    return ClusterTarget(
        source=source,
        server=server,
        cluster=cluster,
        user=_with_flags(user, flags),
        namespace=context.namespace or _default_namespace(),
        flags=flags,
        files=tuple(merged.files),
        user_name=context.user,
        user_file=user_file,
    )


def _of_pod(flags: KubeconfigFlags) -> ClusterTarget:
    """Build the target for the pod's own cluster and ServiceAccount."""
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    address = f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"
    authority = str(SERVICE_ACCOUNT / "ca.crt")
    cluster = ClusterInfo(server=f"https://{address}", certificate_authority=authority)
    user = _with_flags(AuthInfo(token_file=str(SERVICE_ACCOUNT / "token")), flags)
    source = "pod's ServiceAccount"
    server = _server(cluster.server, source)
    return ClusterTarget(source, server, cluster, user, _default_namespace(), flags)


def _in_pod() -> bool:
    address = map(os.environ.get, ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"))
    return all(address) and os.path.isfile(SERVICE_ACCOUNT / "token")


def _default_namespace() -> str:
    return (_in_pod() and (os.environ.get("POD_NAMESPACE") or pod_namespace())) or "default"


def _server(text: str, source: str) -> URL:
    with suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        if url.host and url.scheme in ("http", "https"):
            return url.with_query(None).with_fragment(None)
    raise KubeconfigError(f"The server of the {source} must be a URL, such as https://host:6443.")


def _with_flags(user: AuthInfo, flags: KubeconfigFlags) -> AuthInfo:
    given = {"as_user": flags.as_user, "as_uid": flags.as_uid, "as_groups": flags.as_groups}
    return user.model_copy(update={name: value for name, value in given.items() if value})


def _listed(merged: MergedKubeconfig) -> str:
    return os.pathsep.join(map(str, merged.files))
