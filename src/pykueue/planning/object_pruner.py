"""Reduces an object to what queueing reads of it.

Every object passes through here on its way into a snapshot or into a copy of a cluster. So a field
that nobody has thought of stays out of snapshots, however deep or secret it is, and the engine
meets no value of the wrong type. A field that the engine starts to read must join the schemas.
"""

from pykueue.api import json_text, names
from pykueue.api.faults import Fault
from pykueue.api.models import KINDS
from pykueue.api.models.base import VERSIONS
from pykueue.api.objects import Obj
from pykueue.api.settings import Settings
from pykueue.integrations.kinds.appwrapper import AppWrapper
from pykueue.integrations.kinds.catalog import installed_kinds
from pykueue.integrations.kinds.spark import SparkApplication
from pykueue.planning import job_schemas
from pykueue.planning.adapter_schemas import adapter_schema
from pykueue.planning.core_schemas import BY_GROUP_AND_KIND, LAST_APPLIED, METADATA, kueue_schema
from pykueue.planning.pruning import TEXT, Fields, Schema, pruned, union
from pykueue.planning.spark_schemas import spark_schema, with_language
from pykueue.planning.trainjob_schemas import TRAINER_SCHEMAS

_HEADER = Fields(apiVersion=TEXT, kind=TEXT, metadata=METADATA)
_SPARK = SparkApplication.api.group, SparkApplication.api.name


class ObjectPruner:
    """Picks the schema for an object's kind, and prunes the object by it.

    Of a kind without a schema, only `apiVersion`, `kind` and the pruned metadata are kept.
    """

    def __init__(self, settings: Settings) -> None:
        declarations = *job_schemas.built_in_declarations(), *settings.job_kinds
        self._declared = {
            (declaration.job.group, declaration.job.kind): declaration
            for declaration in declarations
        }
        self._schemas = BY_GROUP_AND_KIND | TRAINER_SCHEMAS
        self._schemas |= {
            name: job_schemas.declared_schema(declaration)
            for name, declaration in self._declared.items()
        }
        self._adapters = {(kind.api.group, kind.api.name): kind for kind in installed_kinds()}

    def prune(self, obj: Obj) -> tuple[Obj, list[Fault]]:
        """Return a pruned copy, and a fault for each field that has a wrong type or is missing."""
        kept, faults = self._pruned(obj)
        annotations = kept.get("metadata", {}).get("annotations", {})
        if earlier := self._last_applied(annotations.pop(LAST_APPLIED, ""), obj):
            annotations[LAST_APPLIED] = earlier
        return kept, faults

    def _last_applied(self, text: str, obj: Obj) -> str | None:
        """Prune the manifest in kubectl's last-applied annotation, or return None if it is garbled.

        The annotation says which fields the next apply removes, so it must stay. But it is a whole
        manifest, with every secret that the object has.
        """
        try:
            earlier = json_text.decode(text.encode()) if text else None
        except ValueError:
            return None
        if not isinstance(earlier, dict):
            return None
        # Only the names of Kueue's own fields differ by version.
        is_older = earlier.get("apiVersion") == f"{names.GROUP}/v1beta1"
        header = {"apiVersion": (earlier if is_older else obj)["apiVersion"], "kind": obj["kind"]}
        kept, _ = self._pruned(earlier | header | {"status": None})
        kept.get("metadata", {}).get("annotations", {}).pop(LAST_APPLIED, None)
        return json_text.encode(kept).decode()

    def _pruned(self, obj: Obj) -> tuple[Obj, list[Fault]]:
        group, _, version = obj["apiVersion"].rpartition("/")
        name = group, obj["kind"]
        kept, faults = pruned(obj, union(self._schema(name, version, obj), _HEADER))
        if declaration := self._declared.get(name):
            kept = job_schemas.tested_status(declaration, obj, kept)
        elif name == _SPARK:
            kept = with_language(obj, kept)
        return kept, faults

    def _schema(self, name: tuple[str, str], version: str, obj: Obj) -> Schema:
        group, kind = name
        if group == names.GROUP and kind in KINDS and version in VERSIONS:
            return kueue_schema(kind, version)
        if adapter := self._adapters.get(name):
            return adapter_schema(adapter, obj)
        if name == (AppWrapper.api.group, AppWrapper.api.name):
            return job_schemas.app_wrapper_schema(obj)
        if name == _SPARK and name not in self._declared:
            return spark_schema(obj)
        return self._schemas.get(name, Fields())
