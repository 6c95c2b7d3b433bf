"""Runs a credential plugin, such as those of EKS, GKE and AKS, by the ExecCredential protocol."""

import base64
import json
import math
import os
import subprocess
import sys
import threading
from collections import deque
from typing import Any, Literal

import yaml
from pydantic import AwareDatetime, Field

from pykueue.kubeconfig.errors import KubeconfigError
from pykueue.kubeconfig.issued import IssuedCredential
from pykueue.kubeconfig.models import ClusterInfo, ExecPlugin, KubeconfigModel

GROUP = "client.authentication.k8s.io"
API_VERSIONS = (f"{GROUP}/v1", f"{GROUP}/v1beta1")
TIMEOUT_SECONDS = 600  # enough to log in with a browser
_LAST_LINES = 5


class _ExecCredentialStatus(KubeconfigModel):
    """The credential in a plugin's output."""

    token: str = ""
    certificate: str = Field("", alias="clientCertificateData")
    key: str = Field("", alias="clientKeyData")
    expiry: AwareDatetime | None = Field(None, alias="expirationTimestamp")


class _ExecCredential(KubeconfigModel):
    api_version: str = Field(alias="apiVersion")
    kind: Literal["ExecCredential"] = "ExecCredential"
    status: _ExecCredentialStatus


def run_plugin(plugin: ExecPlugin, cluster: ClusterInfo) -> IssuedCredential:
    """Run a plugin, and return the credential that it prints. Raises KubeconfigError.

    This blocks, for minutes if the plugin waits for a user to log in.
    """
    if not plugin.command:
        raise KubeconfigError("The exec plugin has no command.")
    name = f"The exec plugin {plugin.command}"
    if plugin.api_version not in API_VERSIONS:
        raise KubeconfigError(f"{name} needs the apiVersion {' or '.join(API_VERSIONS)}.")
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise KubeconfigError(f"{name} has interactiveMode: Always, and there is no terminal.")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    environment = os.environ | {item.name: item.value for item in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = json.dumps(request, default=str)
    try:
        return _parse(_output(plugin, environment, interactive), plugin)
    except FileNotFoundError:
        hint = plugin.install_hint.strip() or "Install it, or correct its command."
        raise KubeconfigError(f"{name} was not found. {hint}") from None
    except (OSError, ValueError) as error:
        raise KubeconfigError(f"{name} cannot be run: {error}.") from None
    except subprocess.TimeoutExpired:
        raise KubeconfigError(f"{name} gave no answer in {TIMEOUT_SECONDS} s.") from None


def _cluster_info(cluster: ClusterInfo) -> dict[str, Any]:
    """Return what a plugin with `provideClusterInfo` is told about the cluster."""
    extensions = {item.name: item.extension for item in cluster.extensions}
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(cluster.authorities() or b"").decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    given = {name: value for name, value in fields.items() if value}
    return given | {"config": extensions.get(f"{GROUP}/exec")}


def _output(plugin: ExecPlugin, environment: dict[str, str], interactive: bool) -> bytes:
    """Run the plugin, and return its standard output.

    Its standard error is shown as it comes, since it may give the address at which to log in.
    """
    last_lines: deque[str] = deque(maxlen=_LAST_LINES)
    reading, writing = os.pipe()
    relay = threading.Thread(target=_relay, args=(reading, last_lines), daemon=True)
    relay.start()
    try:
        done = subprocess.run(
            [plugin.command, *plugin.args],
            env=environment,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive else writing,
            timeout=TIMEOUT_SECONDS,
        )
    finally:
        os.close(writing)
        relay.join(1)  # a browser that the plugin has started may keep the pipe open
    if done.returncode:
        failure = f"The exec plugin {plugin.command} failed with exit code {done.returncode}."
        raise KubeconfigError(f"{failure} {''.join(last_lines)}".strip())
    return done.stdout


def _relay(descriptor: int, last_lines: deque[str]) -> None:
    """Copy a pipe to our standard error, and keep its last lines for an error message."""
    with open(descriptor, errors="replace") as messages:
        for line in messages:
            last_lines.append(line)
            sys.stderr.write(line)


def _parse(output: bytes, plugin: ExecPlugin) -> IssuedCredential:
    source = f"the output of the exec plugin {plugin.command}"
    try:
        document = yaml.safe_load(output.replace(b"\t", b" "))  # JSON may be indented with tabs
    except (yaml.YAMLError, ValueError, RecursionError):
        raise KubeconfigError(f"There is no ExecCredential in {source}.") from None
    answer = _ExecCredential.parse(document, source)
    if answer.api_version != plugin.api_version:
        raise KubeconfigError(
            f"The apiVersion is {answer.api_version} in {source}, and {plugin.api_version} in the "
            "kubeconfig. Make them agree."
        )
    status = answer.status
    if bool(status.certificate) != bool(status.key) or not (status.token.strip() or status.key):
        raise KubeconfigError(f"There is no token, nor a certificate with its key, in {source}.")
    return IssuedCredential(
        token=status.token,
        client_certificate=status.certificate.encode() or None,
        client_key=status.key.encode() or None,
        expires_at=status.expiry.timestamp() if status.expiry else math.inf,
    )
