"""From a file and a flag to a Configuration, or to an error that lists every faulty field."""

from pathlib import Path

from pykueue.api import feature_gates
from pykueue.api.config_files import (
    ConfigurationError,
    parse_section,
    read_documents,
    refuse_if_faulty,
)
from pykueue.api.configuration import v1beta1
from pykueue.api.configuration.root import Configuration
from pykueue.api.faults import Fault
from pykueue.api.objects import Obj
from pykueue.api.syntax import quoted

_V1BETA1, _V1BETA2 = "config.kueue.x-k8s.io/v1beta1", "config.kueue.x-k8s.io/v1beta2"


def load_configuration(
    path: Path | None, feature_gates: str = "", namespace: str | None = None
) -> Configuration:
    """Read the Configuration, or give the defaults without a path. Raise ConfigurationError.

    `feature_gates` is the value of the flag, and `namespace` that of the manager's pod.
    """
    source = str(path) if path else "the default Configuration"
    document = only_configuration(read_documents(path, "--config"), source) if path else {}
    return parse_configuration(document, source, feature_gates, namespace)


def parse_configuration(
    document: Obj, source: str, feature_gates: str = "", namespace: str | None = None
) -> Configuration:
    """Do as `load_configuration` for a parsed document. `source` names its file in errors."""
    document = dict(document)
    differences = v1beta1.Differences()
    if document.get("apiVersion") == _V1BETA1:
        refuse_if_faulty(source, v1beta1.newer_field_faults(document))
        differences = parse_section(v1beta1.Differences, document, source)
        document = differences.upgrade(document)
    if feature_gates.strip():
        if document.get("featureGates") is not None:
            refuse_if_faulty(
                source, [Fault("featureGates", "cannot go with --feature-gates. Keep one.")]
            )
        document["featureGates"] = _flag_gates(feature_gates)
    if namespace and document.get("namespace") in (None, ""):
        document["namespace"] = namespace
    config = parse_section(Configuration, document, source)
    election = config.leader_election
    election.resource_namespace = election.resource_namespace or namespace or config.namespace
    config.feature_gates |= differences.gates()
    for note in differences.warnings():
        config.note(note)
    return config


def only_configuration(documents: list[Obj], source: str) -> Obj:
    """Return a file's one document, or raise ConfigurationError if that is no Configuration."""
    found = [(document["kind"], document["apiVersion"]) for document in documents]
    if found not in ([("Configuration", _V1BETA1)], [("Configuration", _V1BETA2)]):
        described = ", ".join(f"kind {quoted(k)} of apiVersion {quoted(v)}" for k, v in found[:3])
        raise ConfigurationError(
            f"{source} must hold one object, of kind Configuration and apiVersion {_V1BETA2} or "
            f"v1beta1, but it holds {described or 'nothing'}"
        )
    return documents[0]


def _flag_gates(flag: str) -> dict[str, bool]:
    try:
        given = feature_gates.parse_gates(flag)
    except ValueError as error:
        raise ConfigurationError(f"--feature-gates: {error}") from None
    refuse_if_faulty("the command line", feature_gates.gate_faults("--feature-gates", given))
    return given
