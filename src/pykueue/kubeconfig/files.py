"""Reads kubeconfig files, and merges them: the first file to define a name wins."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from pykueue.api.manifests import MAX_DEPTH, check_yaml_limits
from pykueue.kubeconfig.errors import KubeconfigError
from pykueue.kubeconfig.models import AuthInfo, ClusterInfo, ContextInfo, Kubeconfig

MAX_BYTES = 16 * 2**20


@dataclass
class MergedKubeconfig:
    """The contexts, clusters and users of several kubeconfigs, by name."""

    files: list[Path] = field(default_factory=list)  # those that exist
    current_context: str = ""
    contexts: dict[str, ContextInfo] = field(default_factory=dict)
    clusters: dict[str, ClusterInfo] = field(default_factory=dict)
    users: dict[str, tuple[AuthInfo, Path]] = field(default_factory=dict)  # each with its file


def merge(paths: Iterable[Path]) -> MergedKubeconfig:
    """Read and merge kubeconfigs, skipping the files that do not exist. Raises KubeconfigError."""
    merged = MergedKubeconfig()
    for path in paths:
        try:
            config = Kubeconfig.parse(read_document(path), str(path), path)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise KubeconfigError(f"Cannot read {path}: {error.strerror}.") from None
        _require_distinct_names(config, path)
        merged.files.append(path)
        merged.current_context = merged.current_context or config.current_context
        merged.contexts = {item.name: item.context for item in config.contexts} | merged.contexts
        merged.clusters = {item.name: item.cluster for item in config.clusters} | merged.clusters
        merged.users = {item.name: (item.user, path) for item in config.users} | merged.users
    return merged


def _require_distinct_names(config: Kubeconfig, path: Path) -> None:
    for section in ("clusters", "users", "contexts"):
        for name, count in Counter(item.name for item in getattr(config, section)).items():
            if count > 1:
                raise KubeconfigError(f"In {path}, {count} {section} are named {name!r}. Keep one.")


def read_document(path: Path) -> Any:
    """Parse a kubeconfig's YAML, within limits of size and depth.

    Like kubectl, this takes the first document, and the last value of a key that is repeated.
    """
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise KubeconfigError(f"{path} is larger than {MAX_BYTES >> 20} MiB.")
    try:
        check_yaml_limits(data)
        return next(filter(None, yaml.load_all(data, _KubeconfigLoader)), {})
    except RecursionError:
        raise KubeconfigError(f"In {path}, values are nested more than {MAX_DEPTH} deep.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # Only this error quotes the text, which may be a password that starts with "!".
        quoting = isinstance(error, yaml.constructor.ConstructorError)
        cause = "a value needs quotes" if quoting else error.problem
        raise KubeconfigError(f"In {path}, line {line} is not valid YAML: {cause}.") from None
    except yaml.reader.ReaderError as error:
        raise KubeconfigError(f"{path} is not UTF-8 text: {error.reason}.") from None
    except (ValueError, KeyError):
        raise KubeconfigError(f"In {path}, a YAML alias or tag cannot be expanded.") from None


class _KubeconfigLoader(yaml.CSafeLoader):
    """A YAML loader that, like kubectl, reads a name such as 2026-01-01 as text and not a date."""


_KubeconfigLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
