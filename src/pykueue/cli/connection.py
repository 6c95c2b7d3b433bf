"""The cluster as kubectl would reach it, and its failures as messages for a person."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import click
import orjson

from pykueue.api.objects import EMPTY, Obj
from pykueue.cli.output import printable

JSON = "application/json"
PAGE_SIZE = 500
TIMEOUT_SECONDS = 10, 60  # to connect, and to answer
POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class ClusterError(click.ClickException):
    """Its status is 0 if no answer came."""

    def __init__(self, message: str, status: int = 0, details: Obj | None = None) -> None:
        super().__init__(printable(message))
        self.status, self.details = status, details or {}


class Connection:
    """Reads no kubeconfig until it is used, so that commands with --from need none."""

    def __init__(
        self,
        kubeconfig: str | None = None,
        context: str | None = None,
        namespace: str | None = None,
    ) -> None:
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
        self._context, self.chosen_namespace = context, namespace

    @property
    def namespace(self) -> str:
        """That of -n, or else the context's."""
        return self.chosen_namespace or self._loaded[1]

    def get(self, path: str, params: Mapping[str, str] = EMPTY, accept: str = JSON) -> Obj:
        return self._request("GET", path, params, {"Accept": accept})

    def list(self, path: str, params: Mapping[str, str] = EMPTY) -> Iterator[Obj]:
        """A page at a time, each item with its apiVersion and kind."""
        query = {**params, "limit": str(PAGE_SIZE)}
        while True:
            page = self.get(path, query)
            header = {"apiVersion": page["apiVersion"], "kind": page["kind"].removesuffix("List")}
            yield from (header | item for item in page.get("items") or ())
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def patch(self, path: str, change: Obj, params: Mapping[str, str] = EMPTY) -> Obj:
        headers = {"Accept": JSON, "Content-Type": "application/merge-patch+json"}
        return self._request("PATCH", path, params, headers, change)

    def _request(
        self,
        method: str,
        path: str,
        params: Mapping[str, str],
        headers: Obj,
        body: Obj | None = None,
    ) -> Obj:
        from importlib.metadata import version

        from kubernetes.client import ApiException
        from kubernetes.config import ConfigException
        from urllib3.exceptions import HTTPError

        client = self._loaded[0]
        server = client.configuration.host.rstrip("/")
        url = server + path + (f"?{urlencode(params)}" if params else "")
        headers = headers | {"User-Agent": f"pykueue/{version('pykueue')}"}
        try:
            if token := client.configuration.get_api_key_with_prefix("BearerToken"):
                headers["Authorization"] = token.strip()
            response = client.request(method, url, headers, body, None, TIMEOUT_SECONDS)
            return _answer(response.status, response.read(), server)
        except (HTTPError, ApiException, ConfigException, OSError) as error:
            cause = getattr(error, "reason", None) or error
            raise ClusterError(
                f"Cannot reach the API server at {server}: {cause}\n"
                "Check that the cluster is up, and --kubeconfig and --context."
            ) from None

    @cached_property
    def _loaded(self) -> tuple[Any, str]:
        import kubernetes  # slow, and not needed for --help

        from pykueue.manager.kubeconfig import LOADING_ERRORS

        source = kubernetes.client.Configuration()
        source.retries = 1
        try:
            namespace = self._load(source)
        except LOADING_ERRORS as error:
            raise ClusterError(
                f"No usable cluster in {self._kubeconfig or '~/.kube/config'}: {error}\n"
                "Name one with --kubeconfig, $KUBECONFIG or --context."
            ) from None
        return kubernetes.client.rest.RESTClientObject(source), namespace

    def _load(self, source: Any) -> str:
        """Fill in the client's configuration, and return the default namespace."""
        from kubernetes import config

        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
        named = self._kubeconfig or self._context or Path("~/.kube/config").expanduser().exists()
        if in_pod and not named:
            config.load_incluster_config(source)
            return POD_NAMESPACE.read_text().strip()
        files = config.kube_config.KubeConfigMerger(self._kubeconfig or "~/.kube/config")
        if files.config is None:
            raise FileNotFoundError("there is no such file")
        # The library takes the last file's current context, and kubectl the first's.
        current = (content.get("current-context") for content in files.config_files.values())
        context = self._context or next(filter(None, current), None)
        loader = config.kube_config.KubeConfigLoader(files.config, context)
        loader.load_and_set(source)
        return str(loader.current_context["context"].get("namespace") or "default")


def _answer(status: int, data: bytes, server: str) -> Obj:
    try:
        answer: Obj = dict(orjson.loads(data))
    except (ValueError, TypeError):
        text = data[:200].decode(errors="replace").strip()
        raise ClusterError(f"{server} answered with HTTP {status}: {text}", status) from None
    if status == 401:
        raise ClusterError(f"{server} does not accept your credentials. Log in again.", status)
    if status >= 300:
        message = answer.get("message") or f"HTTP {status}"
        raise ClusterError(str(message), status, answer.get("details"))
    return answer
