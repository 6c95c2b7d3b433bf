"""Runs etcd, kube-apiserver, kube-controller-manager and kube-scheduler, all bound to loopback."""

import json
import os
import re
import secrets
import subprocess
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pykueue.api.objects import Obj
from pykueue.sandbox import tools
from pykueue.sandbox.certs import Authority
from pykueue.sandbox.client import Client, answers, ref
from pykueue.sandbox.errors import SandboxError
from pykueue.sandbox.process import LOOPBACK, Process, Workspace, free_port, python_module
from pykueue.sandbox.simulated.lws_webhook import POD_WEBHOOK
from pykueue.sandbox.waiting import wait_until

# The node controllers are left out: they would evict from nodes that send no heartbeat.
CONTROLLERS = (
    "clusterrole-aggregation,cronjob,deployment,garbagecollector,job,namespace,"
    "persistentvolume-binder,podgc,pv-protection,pvc-protection,replicaset,"
    "resourceclaim-controller,statefulset,ttl-after-finished"
)
# The parts of dynamic resource allocation that Kueue counts, and that are alpha in Kubernetes 1.34.
DEVICE_GATES = ("DRAExtendedResource", "DRAPartitionableDevices")
CONTEXT = "pykueue-sandbox"
TOKEN_SECONDS = 365 * 24 * 3600
_AGGREGATED_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Cluster:
    """A control plane that lasts for a `with` block. Its logs outlast it only in a given folder.

    Call `start_api`, create the CRDs, and then call `start_controllers`.
    """

    def __init__(self, logs: Path | None = None) -> None:
        self.programs = tools.control_plane()
        self.workspace = Workspace(logs)
        self.folder = self.workspace.folder
        self.authority = Authority(self.folder)
        self.processes: dict[str, Process] = {}
        self.token = secrets.token_hex(16)
        self._port = free_port()
        self.url = f"https://{LOOPBACK}:{self._port}"
        self.kube = Client(self.url, self.token, self.authority.file)
        self.kubeconfig = self.write_kubeconfig("admin", self.token)
        # The flags that all three Kubernetes servers get.
        self.shared_flags: dict[str, object] = {"feature-gates": self._device_gates()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.workspace.close()

    def start_api(self) -> None:
        """Start etcd and the API server, and wait until the API server is ready."""
        etcd, peer = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        self._run("etcd", {
            "data-dir": self.folder / "etcd", "quota-backend-bytes": 8 << 30,
            "unsafe-no-fsync": "true",  # the data never outlives the process
            "listen-client-urls": etcd, "advertise-client-urls": etcd,
            "listen-peer-urls": peer, "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        })  # fmt: skip
        serving, proxy = self.authority.issue("apiserver"), self.authority.issue("front-proxy")
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        self._run("kube-apiserver", self.shared_flags | {
            "etcd-servers": etcd, "secure-port": self._port,
            "bind-address": LOOPBACK, "advertise-address": LOOPBACK,
            "endpoint-reconciler-type": "none", "service-cluster-ip-range": "10.96.0.0/16",
            "tls-cert-file": serving / "tls.crt", "tls-private-key-file": serving / "tls.key",
            "token-auth-file": tokens, "client-ca-file": self.authority.file,
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url,
            "service-account-key-file": serving / "tls.key",
            "service-account-signing-key-file": serving / "tls.key",
            "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
            "requestheader-client-ca-file": self.authority.file,
            "requestheader-allowed-names": "front-proxy",
            "requestheader-username-headers": "X-Remote-User",
            "requestheader-group-headers": "X-Remote-Group",
            "requestheader-extra-headers-prefix": "X-Remote-Extra-",
            "proxy-client-cert-file": proxy / "tls.crt", "proxy-client-key-file": proxy / "tls.key",
        })  # fmt: skip
        self._wait_for_api()

    def start_controllers(self, *, complete: bool = False) -> None:
        """Start the controller manager, the scheduler and the simulators.

        Call this once the CRDs exist, as the garbage collector looks for new kinds only every 30 s.
        With `complete`, the autoscaler, Trainer and JobSet are played too, and need their CRDs.
        """
        common = {"kubeconfig": self.kubeconfig, "secure-port": 0, "leader-elect": "false"}
        common |= {"kube-api-qps": 2000, "kube-api-burst": 4000} | self.shared_flags
        self._run("kube-controller-manager", common | {"controllers": CONTROLLERS})
        self._run("kube-scheduler", common)
        certs = self.authority.issue("simulators")
        argv = [*python_module("pykueue.sandbox.simulated"), self.url, str(certs), str(free_port())]
        self.processes["simulators"] = self.workspace.run(
            "simulators", argv, {"SANDBOX_TOKEN": self.token, "SANDBOX_COMPLETE": str(complete)}
        )
        wait_until(
            self._controllers_are_up, "the controllers", self.processes["kube-controller-manager"]
        )

    def restart_api(self) -> None:
        """Kill the API server and start it again. A watch from an old version gets 410 Gone."""
        self.processes["kube-apiserver"].stop()
        self.processes["kube-apiserver"].start()
        self._wait_for_api()

    def require_running(self) -> None:
        """Raise SandboxError, with the end of its log, if any of the processes has exited."""
        for process in self.processes.values():
            process.require_running()

    def create_all(self, objects: list[Obj]) -> None:
        """Create the objects, namespaces first, and wait until the CRDs among them are served."""
        for obj in sorted(objects, key=lambda obj: obj["kind"] != "Namespace"):
            self.kube.create(obj)
        crds = {o["metadata"]["name"] for o in objects if o["kind"] == "CustomResourceDefinition"}
        wait_until(lambda: crds <= self._served_resources(), "the CRDs to be served")

    def version(self) -> tuple[int, ...]:
        """Return the API server's version, such as (1, 34, 3)."""
        text = self.kube.request("GET", "/version")["gitVersion"]
        return tuple(int(number) for number in re.findall(r"\d+", text)[:3])

    def environment(self) -> dict[str, str]:
        """Return an environment in which `kubectl` and `pykueue` are found and use this cluster."""
        folders = [str(self.programs["kubectl"].parent), *os.get_exec_path()]
        folders.append(sysconfig.get_path("scripts"))
        return os.environ | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.folder / "kubectl"),
            "PATH": os.pathsep.join(folders),
        }

    def kubectl(self, *args: str, stdin: str | None = None) -> str:
        """Run kubectl as the admin, and return its output. Raise SandboxError if it fails."""
        done = subprocess.run(
            [self.programs["kubectl"], *args],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env=self.environment(),
        )
        if done.returncode:
            raise SandboxError(f"kubectl {' '.join(args)}: {done.stderr.strip()}")
        return done.stdout

    def token_for(self, account: Obj) -> str:
        """Return a token for a ServiceAccount that lasts longer than any sandbox."""
        request = {"spec": {"expirationSeconds": TOKEN_SECONDS}}
        granted = self.kube.request("POST", self.kube.path(account, "token"), json=request)
        return str(granted["status"]["token"])

    def write_kubeconfig(self, name: str, token: str) -> Path:
        server = {"server": self.url, "certificate-authority": str(self.authority.file)}
        path = self.folder / f"{name}.kubeconfig"
        path.touch(0o600)
        path.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": CONTEXT,
            "clusters": [{"name": CONTEXT, "cluster": server}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": name}}],
        }))  # fmt: skip
        return path

    def _device_gates(self) -> str:
        """Turn on those of DEVICE_GATES that this version has, since an unknown gate is fatal."""
        argv = [str(self.programs["kube-apiserver"]), "--help"]
        usage = subprocess.run(argv, capture_output=True, encoding="utf-8").stdout
        return ",".join(f"{gate}=true" for gate in DEVICE_GATES if f"{gate}=" in usage)

    def _run(self, program: str, flags: Mapping[str, object]) -> None:
        argv = [str(self.programs[program]), *(f"--{f}={value}" for f, value in flags.items())]
        self.processes[program] = self.workspace.run(program, argv)

    def _wait_for_api(self) -> None:
        def ready() -> bool:
            self.require_running()
            return answers(self.kube.http, "/readyz")

        wait_until(ready, "kube-apiserver", self.processes["kube-apiserver"])

    def _controllers_are_up(self) -> bool:
        """Return whether the roles are aggregated and the simulators' webhook is registered."""
        self.require_running()
        aggregated = self.kube.get(ref("ClusterRole", "admin")).get("rules")
        return bool(aggregated and self.kube.find(POD_WEBHOOK))

    def _served_resources(self) -> set[str]:
        groups = self.kube.request("GET", "/apis", headers={"Accept": _AGGREGATED_DISCOVERY})
        return {
            f"{resource['resource']}.{group['metadata']['name']}"
            for group in groups["items"]
            for version in group["versions"]
            for resource in version.get("resources", [])
        }
