"""Finds and renders the manifests that the sandbox applies."""

from pathlib import Path

import yaml

from pykueue.api.objects import Obj
from pykueue.sandbox.cluster import Cluster

_HERE = Path(__file__).parent
# A wheel carries config/ and crds/ in here. An editable install finds them in its checkout.
ROOT = _HERE / "files" if (_HERE / "files").is_dir() else _HERE.parents[2]
DEFAULT_MANIFESTS = ROOT / "config" / "default"
SAMPLES = ROOT / "config" / "samples"
SIMULATED_CRDS = _HERE / "simulated" / "crds.yaml"
AUTOSCALER_CRD = _HERE / "simulated" / "autoscaler_crd.yaml"
TRAINER_CRDS = _HERE / "simulated" / "trainer_crds.yaml"
TRAINER_RUNTIME = _HERE / "simulated" / "trainer_runtime.yaml"


def render(cluster: Cluster, source: Path) -> list[Obj]:
    """Return the objects of a kustomize folder or a YAML file."""
    text = cluster.kubectl("kustomize", str(source)) if source.is_dir() else source.read_bytes()
    documents = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return [obj for doc in documents for obj in (doc["items"] if doc["kind"] == "List" else [doc])]
