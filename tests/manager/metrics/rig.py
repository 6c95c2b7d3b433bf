"""The in-memory cluster with metrics attached, read back through a Prometheus parser."""

from prometheus_client.parser import text_string_to_metric_families

from pykueue.api.configuration import Configuration
from pykueue.api.kinds import WORKLOAD
from pykueue.engine.engine import Engine
from pykueue.manager.metrics import Metrics
from tests.engine.harness import Cluster, Strict

STANDALONE = {"leaderElection": {"leaderElect": False}}
FRAMEWORKS = {"integrations": {"frameworks": ["batch/job", "pod"]}}
RESOURCES = {"metrics": {"enableClusterQueueResources": True}}


def pieces_of(metrics):
    """Take all the steps of a scrape at once, and return its pieces."""
    return next(filter(None, metrics.scrape()))


class StrictMetrics(Strict, Metrics):
    pass


class MeteredCluster(Cluster):
    """The engine's test cluster, with the metrics of a leader that has this Configuration."""

    blocked_reasons = ()

    def __init__(self, **fields):
        self.config = Configuration.model_validate(STANDALONE | FRAMEWORKS | fields)
        settings = self.config.settings()
        super().__init__(**{name: getattr(settings, name) for name in settings.__slots__})

    def restart(self):
        self.metrics = self._observer = StrictMetrics(
            self.config, lambda: self.now, lambda: self.blocked_reasons
        )
        super().restart()
        self.metrics.attach(self.engine)
        self.metrics.lead()

    def follower(self, loaded=True):
        """Another replica that has seen every object, with its engine."""
        metrics = Metrics(self.config, lambda: self.now, lambda: self.blocked_reasons)
        engine = Engine(self.config.settings(), metrics)
        metrics.attach(engine)
        for kind in engine.kinds:
            objects = self.api.all(kind)
            for obj in objects:
                engine.observe(kind, obj)
            if loaded or kind is not WORKLOAD:
                engine.listed(kind, [obj["metadata"]["uid"] for obj in objects], self.api.version)
        return metrics, engine

    def set_condition(self, workload, kind, reason):
        conditions = [c for c in self.get(workload)["status"]["conditions"] if c["type"] != kind]
        added = {"type": kind, "status": "True", "reason": reason, "message": ""}
        self.patch(workload, {"status": {"conditions": [*conditions, added]}})

    def value(self, metric, /, **labels):
        """The sum over the series of kueue_<metric> with these labels, or None without one."""
        found = [
            sample.value
            for sample in samples(self.metrics)
            if sample.name == f"kueue_{metric}" and labels.items() <= sample.labels.items()
        ]
        return sum(found) if found else None

    def names(self):
        return {family.name.removeprefix("kueue_") for family in families(self.metrics)}


def families(metrics):
    return list(text_string_to_metric_families(b"".join(pieces_of(metrics)).decode()))


def samples(metrics):
    return [sample for family in families(metrics) for sample in family.samples]
