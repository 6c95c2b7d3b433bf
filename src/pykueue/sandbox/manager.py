"""Runs the manager as a local process, under its own ServiceAccount, in its Deployment's place."""

import base64
import json
import signal
from collections.abc import Sequence

import httpx

from pykueue.api.configuration.process import LeaderElection
from pykueue.api.objects import Obj, clone, dig, merged
from pykueue.sandbox.client import RequestError, answers, ref
from pykueue.sandbox.cluster import Cluster
from pykueue.sandbox.process import LOOPBACK, Process, free_port, python_module
from pykueue.sandbox.waiting import wait_until

COMMAND = (*python_module("pykueue"), "manager")
CONFIGURATION_VERSION = "config.kueue.x-k8s.io/v1beta2"
FRAMEWORKS = [
    "batch/job",
    "pod",
    "deployment",
    "statefulset",
    "kubeflow.org/pytorchjob",
    "leaderworkerset.x-k8s.io/leaderworkerset",
]


class ManagerProcess:
    """One replica of the manager, as a child process.

    Its Configuration is `base_config`, then the fields that tie it to the sandbox, then `config` as
    a merge patch over both.
    """

    def __init__(
        self,
        cluster: Cluster,
        command: Sequence[str] = COMMAND,
        name: str = "manager",
        base_config: Obj | None = None,
    ) -> None:
        self.cluster, self.command, self.name = cluster, command, name
        self.ports = {use: free_port() for use in ("webhook", "health", "metrics", "visibility")}
        self.process: Process | None = None
        self.base_config = base_config or {}
        self.config: Obj = {}
        self.feature_gates = ""
        self._certs = cluster.authority.issue(f"{name}-webhook")
        self._probes = httpx.Client(verify=cluster.kube.trust, trust_env=False)

    def install(self, manifests: list[Obj]) -> None:
        """Create all manifests but the Deployment, with webhooks and APIServices pointed here."""
        deployment = next(doc for doc in manifests if doc["kind"] == "Deployment")
        self.namespace: str = deployment["metadata"]["namespace"]
        docs = [clone(doc) for doc in manifests if doc is not deployment]
        aggregated = {d["spec"]["service"]["name"] for d in docs if d["kind"] == "APIService"}
        for doc in docs:
            self._point_at_loopback(doc, aggregated)
        self.cluster.create_all(docs)
        account = deployment["spec"]["template"]["spec"]["serviceAccountName"]
        token = self.cluster.token_for(ref("ServiceAccount", account, self.namespace))
        self.kubeconfig = self.cluster.write_kubeconfig(self.name, token)

    def replica(self, name: str) -> "ManagerProcess":
        """Return another replica, not yet started, with its own ports. Webhooks still go here."""
        other = ManagerProcess(self.cluster, self.command, name, self.base_config)
        other.namespace, other.kubeconfig = self.namespace, self.kubeconfig
        other.config, other.feature_gates = self.config, self.feature_gates
        return other

    def configure(self, config: Obj, feature_gates: str = "") -> None:
        """Run with these Configuration fields and gates, restarting only if need be."""
        unchanged = (config, feature_gates) == (self.config, self.feature_gates)
        if not (unchanged and self.process and self.process.running):
            self.config, self.feature_gates = config, feature_gates
            self.restart()

    def start(self, wait: bool = True) -> None:
        """Start the process, and with `wait` return only when it is ready."""
        path = self.cluster.folder / f"{self.name}-config.yaml"
        path.write_text(json.dumps(self.configuration()))
        if "leaderElection" not in self.config:
            self._delete_lease()
        argv = [*self.command, f"--config={path}", f"--kubeconfig={self.kubeconfig}"]
        argv += [f"--feature-gates={self.feature_gates}"] if self.feature_gates else []
        self.process = self.cluster.workspace.run(self.name, argv, {"NAMESPACE": self.namespace})
        if wait:
            wait_until(self.ready, f"{self.name} to be ready", self.process)

    def stop(self, number: int = signal.SIGKILL) -> int | None:
        """Send a signal, and return the exit code, or None if the process was never started."""
        return self.process.stop(number) if self.process else None

    def restart(self) -> None:
        """Kill the process, as in a crash, and start it again."""
        self.stop()
        self.start()

    def require_running(self) -> None:
        """Raise, with the end of its log, if the manager or any process of its cluster exited."""
        self.cluster.require_running()
        if self.process:
            self.process.require_running()

    def ready(self) -> bool:
        """Return whether the readiness probe succeeds and the API server reaches the webhooks."""
        self.require_running()
        path = dig(self.configuration(), "health", "readinessEndpointName") or "/readyz"
        if not answers(self._probes, f"http://{LOOPBACK}:{self.ports['health']}{path}"):
            return False
        try:
            probe: Obj = ref("ClusterQueue", "readiness-probe") | {"spec": {}}
            self.cluster.kube.create(probe, dryRun="All")
        except RequestError:
            return False
        return True

    def _delete_lease(self) -> None:
        """Delete the Lease of a killed manager, since waiting for it to run out only costs time."""
        name = dig(self.configuration(), "leaderElection", "resourceName")
        self.cluster.kube.delete(
            ref("Lease", name or LeaderElection().resource_name, self.namespace)
        )

    def _wiring(self) -> Obj:
        """Return the Configuration fields for this replica's loopback ports and certificate."""
        ports, certs = self.ports, str(self._certs)
        return {
            "namespace": self.namespace,
            "health": {"healthProbeBindAddress": f"{LOOPBACK}:{ports['health']}"},
            "metrics": {"bindAddress": f"{LOOPBACK}:{ports['metrics']}"},
            "webhook": {"host": LOOPBACK, "port": ports["webhook"], "certDir": certs},
            "visibilityServer": {"bindAddress": LOOPBACK, "bindPort": ports["visibility"]},
            "internalCertManagement": {"enable": False},
        }

    def configuration(self) -> Obj:
        defaults = {
            "apiVersion": CONFIGURATION_VERSION,
            "kind": "Configuration",
            "integrations": {"frameworks": FRAMEWORKS},
        }
        return merged(merged(defaults | self.base_config, self._wiring()), self.config)

    def _point_at_loopback(self, doc: Obj, aggregated: set[str]) -> None:
        """Edit a manifest in place, so that the API server calls this process and not a pod.

        `aggregated` has the names of the Services that APIServices refer to.
        """
        hooks = doc.get("webhooks") or [dig(doc, "spec", "conversion", "webhook")]
        for hook in filter(None, hooks):
            path = hook["clientConfig"]["service"].get("path", "")
            hook["clientConfig"] = {
                "url": f"https://{LOOPBACK}:{self.ports['webhook']}{path}",
                "caBundle": base64.b64encode(self.cluster.authority.pem).decode(),
            }
        if doc["kind"] == "APIService":
            # The API server would check the certificate for the Service's name.
            doc["spec"].pop("caBundle", None)
            doc["spec"]["insecureSkipTLSVerify"] = True
            doc["spec"]["service"]["port"] = self.ports["visibility"]
        if doc["kind"] == "Service" and doc["metadata"]["name"] in aggregated:
            doc["spec"] = {"type": "ExternalName", "externalName": "localhost"}
