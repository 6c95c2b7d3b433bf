"""The fields that queueing reads of a SparkApplication.

`sparkConf` often has passwords and keys, so only the properties that size or place pods are kept.
"""

import re
from typing import cast

from pykueue.api import names
from pykueue.api.objects import Obj
from pykueue.integrations.kinds.declared import value_at
from pykueue.integrations.kinds.spark_conf import OPAQUE_KEYS, SIZING_KEYS, language_of
from pykueue.planning.core_schemas import ANNOTATIONS, LABELS, POD_TEMPLATE
from pykueue.planning.pruning import BLANK, COUNT, FLAG, TEXT, Fields, ListOf, MapOf, Schema

_POD = cast(Fields, POD_TEMPLATE.known["spec"])
_AS_IN_A_POD = """affinity hostNetwork initContainers nodeSelector priorityClassName
    terminationGracePeriodSeconds tolerations"""
_ROLE = Fields(
    **{field: _POD.known[field] for field in _AS_IN_A_POD.split()},
    **dict.fromkeys(("coreRequest", "coreLimit", "memory", "memoryOverhead", "image"), TEXT),
    cores=COUNT,
    instances=COUNT,
    gpu=Fields(name=TEXT, quantity=COUNT),
    sidecars=_POD.known["containers"],
    volumeMounts=ListOf(Fields(name=TEXT)),
    labels=LABELS,
    annotations=ANNOTATIONS,
    template=POD_TEMPLATE,
)
_STATUS = Fields(applicationState=Fields(state=TEXT), executorState=MapOf(TEXT))
_METADATA_KEY = re.compile(r"spark\.kubernetes\.(?:driver|executor)\.(label|annotation)\.([^=]+)")


def spark_schema(job: Obj) -> Schema:
    """Return the schema of one SparkApplication. `with_language` completes what it keeps."""
    given = value_at(job, "spec.sparkConf")
    read = filter(_is_read, given if isinstance(given, dict) else ())
    spec = Fields(
        **dict.fromkeys(("type", "mode", "image", "memoryOverheadFactor"), TEXT),
        suspend=FLAG,
        driver=_ROLE,
        executor=_ROLE,
        nodeSelector=LABELS,
        volumes=_POD.known["volumes"],
        dynamicAllocation=Fields(enabled=FLAG),
        sparkConf=Fields(**dict.fromkeys(read, TEXT), **dict.fromkeys(OPAQUE_KEYS, BLANK)),
    )
    return Fields("spec", spec=spec, status=_STATUS)


def _is_read(key: object) -> bool:
    if not isinstance(key, str):
        return False
    if not (match := _METADATA_KEY.fullmatch(key)):
        return bool(SIZING_KEYS.fullmatch(key))
    field, name = match.groups()
    return (
        name.startswith(f"{names.GROUP}/")
        if field == "label"
        else bool(ANNOTATIONS.schema_of(name))
    )


def with_language(job: Obj, kept: Obj) -> Obj:
    """Return `kept` with only the extension of a Python or R main file, whose URL may be signed."""
    main_file = value_at(job, "spec.mainApplicationFile")
    if not (isinstance(main_file, str) and language_of(main_file)):
        return kept
    extension = main_file.rpartition(".")[2]
    return kept | {"spec": kept["spec"] | {"mainApplicationFile": f"{BLANK}.{extension}"}}
