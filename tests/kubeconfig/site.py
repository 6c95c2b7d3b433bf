"""A user's machine and a cluster's API server, with a kubeconfig between them."""

import base64
import contextlib
import json
import os
import time

import pytest
import yaml

from tests.kubeconfig.certificates import Certificate
from tests.kubeconfig.servers import Api, Server

EXEC_V1 = "client.authentication.k8s.io/v1"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def jwt(subject, lasts):
    claims = json.dumps({"sub": subject, "exp": int(time.time() + lasts)})
    return f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.c2ln"


def credential(version=EXEC_V1, **status):
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})


class Site(contextlib.ExitStack):
    """A home folder with ~/.kube/config, an API server, and another working directory."""

    def __init__(self, folder, monkeypatch):
        super().__init__()
        self.folder, self.setenv, self.flags = folder / ".kube", monkeypatch.setenv, []
        for name in list(os.environ):
            if name.upper().endswith("_PROXY") or name.startswith(("KUBE", "POD_")):
                monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(folder))
        monkeypatch.chdir(folder)
        self.authority, self.proxy = Certificate(), None
        self.serve()
        self.configure()

    def serve(self, host="127.0.0.1"):
        try:
            self.api = self.start(Api, host)
        except OSError:
            pytest.skip(f"this machine has no {host}")
        self.present(self.authority.issue("api"))
        self.url = f"https://{f'[{host}]' if ':' in host else host}:{self.api.port}"

    def start(self, handler, host="127.0.0.1"):
        return self.enter_context(Server(handler, host))

    def present(self, certificate, server=None):
        (server or self.api).present(certificate, self.write("served.pem", ""), self.authority)

    def write(self, name, content):
        """Replace a file under ~/.kube in one step, as the kubelet replaces those of a pod."""
        path, draft = self.folder / name, self.folder / "draft"
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else yaml.safe_dump(content)
        draft.write_bytes(text.encode() if isinstance(text, str) else text)
        return draft.replace(path)

    def config(self, user=None, cluster=None, **context):
        known = {"server": self.url, "certificate-authority-data": encoded(self.authority.pem)}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "here",
            "clusters": [{"name": "c", "cluster": known | (cluster or {})}],
            "users": [{"name": "u", "user": user or {"token": "s3cret"}}],
            "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"} | context}],
        }

    def configure(self, user=None, cluster=None, **context):
        return self.write("config", self.config(user, cluster, **context))

    def trust(self, bundle, user=None):
        self.write("ca.crt", bundle)
        self.configure(
            user, {"certificate-authority-data": None, "certificate-authority": "ca.crt"}
        )

    def plugin(self, script, **fields):
        """Return a user with an exec plugin, which adds a line to the file `runs` each time."""
        self.write("bin/login", f"#!/bin/sh\necho >> '{self.folder}/runs'\n{script}\n").chmod(0o700)
        known = {"apiVersion": EXEC_V1, "command": "./bin/login", "interactiveMode": "IfAvailable"}
        return {"exec": known | fields}

    def plugin_runs(self):
        return len((self.folder / "runs").read_text())

    def certified(self, name):
        """Return a user with a new client certificate in files."""
        certificate = self.authority.issue(name)
        self.write("keys/user.crt", certificate.pem)
        self.write("keys/user.key", certificate.key())
        return {"client-certificate": "keys/user.crt", "client-key": "keys/user.key"}

    def provider(self, answer, **config):
        """Return a user with an OIDC provider, whose token endpoint is the function `answer`."""
        server = self.start(Api)
        self.present(self.authority.issue("issuer"), server)
        url = f"https://127.0.0.1:{server.port}"
        found = 200, {"token_endpoint": f"{url}/token"}
        server.answer = lambda request: answer(request) if request.path == "/token" else found
        known = {
            "idp-issuer-url": url,
            "idp-certificate-authority-data": encoded(self.authority.pem),
            "client-id": "kubectl",
            "id-token": jwt("old", -60),
            "refresh-token": "s3cret",
        }
        return {"auth-provider": {"name": "oidc", "config": known | config}}
