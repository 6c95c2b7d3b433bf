"""Writes crds/ and the table of pod types. Run it from the project's root."""

from pathlib import Path

import yaml

from pykueue.api.schema import custom_resource_definitions
from pykueue.api.schema.pod_types import pod_types_json

_HEADER = "# Generated from src/pykueue/api/models by `make generate`. Do not edit.\n"


def generated_files() -> dict[Path, str]:
    """Return the text of each generated file, by its path from the project's root."""
    documents = {
        f"{crd['spec']['names']['plural']}.yaml": crd for crd in custom_resource_definitions()
    }
    documents["kustomization.yaml"] = {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": sorted(documents),
    }
    return {
        Path("crds", name): _HEADER + yaml.safe_dump(document, sort_keys=False, width=120)
        for name, document in documents.items()
    } | {Path("src/pykueue/api/validation/pod_types.json"): pod_types_json()}


if __name__ == "__main__":
    if not Path("src/pykueue").is_dir():
        raise SystemExit("Run this from the root of a pykueue checkout.")
    for path, text in generated_files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
