"""A real Prometheus on loopback, and the queries that config/monitoring puts to it."""

import json
import re

import httpx
import yaml

from e2e.support.waiting import eventually
from pykueue.sandbox import tools
from pykueue.sandbox.bundle import ROOT
from pykueue.sandbox.client import answers
from pykueue.sandbox.process import LOOPBACK, free_port

FOLDER = ROOT / "config/monitoring"
JOB = "kueue-controller-manager-metrics-service"
RULES = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["spec"]
ALERTS = {rule["alert"]: rule["expr"] for group in RULES["groups"] for rule in group["rules"]}
DASHBOARD = json.loads((FOLDER / "dashboard.json").read_text())
SELECTOR = re.compile(r"\b(up|(?:kueue|pykueue|process|leader)_\w+)(?:{([^}]*)})?")


class Prometheus:
    def __init__(self, workspace, scrape_config):
        port = free_port()
        folder = workspace.folder / f"prometheus-{port}"
        folder.mkdir()
        intervals = {"scrape_interval": "2s", "evaluation_interval": "1s"}
        config = {"global": intervals, "rule_files": ["rules"], "scrape_configs": [scrape_config]}
        (folder / "rules").write_text(yaml.safe_dump(RULES))
        (folder / "config").write_text(yaml.safe_dump(config))
        flags = [f"--config.file={folder}/config", f"--storage.tsdb.path={folder}/data"]
        flags.append(f"--web.listen-address={LOOPBACK}:{port}")
        self._process = workspace.run("prometheus", [str(tools.program("prometheus")), *flags])
        self._http = httpx.Client(base_url=f"http://{LOOPBACK}:{port}", trust_env=False, timeout=30)

    def __enter__(self):
        eventually(self._is_ready, 60)
        return self

    def __exit__(self, *_):
        self._http.close()
        self._process.stop()

    def api(self, path, **params):
        answer = self._http.get(f"/api/v1/{path}", params=params).json()
        assert answer["status"] == "success", (params, answer)
        return answer["data"]

    def query(self, expression, **params):
        """The labels of each series that it gives."""
        return [each["metric"] for each in self.api("query", query=expression, **params)["result"]]

    def values(self, expression):
        """The value of each series that it gives."""
        return [float(each["value"][1]) for each in self.api("query", query=expression)["result"]]

    def scrapes_its_target(self):
        targets = self.api("targets")["activeTargets"]
        assert [(each["health"], each["lastError"]) for each in targets] == [("up", "")]
        return True

    def _is_ready(self):
        self._process.require_running()
        return answers(self._http, "/-/ready")
