"""The schemas follow the engine. A field that they lack would be missing only offline."""

import ast
from itertools import pairwise

from pykueue.api.models import KINDS
from pykueue.api.settings import Settings
from pykueue.planning import core_schemas, job_schemas
from pykueue.planning.object_pruner import ObjectPruner
from pykueue.planning.pruning import Fields
from pykueue.planning.spark_schemas import spark_schema
from pykueue.planning.trainjob_schemas import TRAINER_SCHEMAS
from tests import builders as b
from tests.planning.sample_objects import ROOT, wrapper

READERS = (
    "integrations",
    "lifecycle",
    "scheduling",
    "engine",
    "controllers",
    "explain",
    "core",
    "api/records",
)
# A pod's message is only passed on, and managedFields matter only to writes to a real server.
# The autoscaler's details are copied to a check as it becomes Ready, and are kept there.
# A TrainJob's initializer only sets variables, which no template keeps.
NOT_NEEDED = {
    ("spec", "initializer"),
    ("status", "message"),
    ("fieldsV1", "f:status"),
    ("status", "provisioningClassDetails"),
}


def steps_in(schema, parent=None):
    """Yield each field of a schema, after the name of the field that it lies in."""
    if isinstance(schema, Fields):
        for name, inner in schema.known.items():
            yield parent, name
            yield from steps_in(inner, name)
    elif not isinstance(schema, str | frozenset):
        for inner in schema if isinstance(schema, tuple) else [schema.entry]:
            yield from steps_in(inner, parent)


def steps_read():
    """Yield the same pairs for every `dig(obj, "a", "b")` in the source."""
    files = (f for folder in READERS for f in (ROOT / "src/pykueue" / folder).rglob("*.py"))
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_text()))):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dig":
            path = [getattr(each, "value", None) for each in node.args[1:]]
            yield from (pair for pair in pairwise(path) if {*map(type, pair)} == {str})


def test_every_field_that_the_engine_digs_for_is_kept():
    schemas = [
        Fields(metadata=core_schemas.METADATA),
        *core_schemas.BY_GROUP_AND_KIND.values(),
        *(core_schemas.kueue_schema(kind, "v1beta2") for kind in KINDS),
        *map(job_schemas.declared_schema, job_schemas.built_in_declarations()),
        job_schemas.app_wrapper_schema(wrapper()),
        spark_schema({}),
        *TRAINER_SCHEMAS.values(),
    ]
    keys = core_schemas.ANNOTATIONS
    read = {(x, y) for x, y in steps_read() if not (x == "annotations" and keys.schema_of(y))}
    assert ("status", "startTime") in read
    assert read - {step for each in schemas for step in steps_in(each)} - NOT_NEEDED == set()


def test_deadlines_are_kept():
    deadline, status = {"activeDeadlineSeconds": 60}, {"startTime": "2030-01-02T15:04:05Z"}
    pruner = ObjectPruner(Settings())
    for api, kind, spec in [
        ("kubeflow.org/v1", "PyTorchJob", {"runPolicy": deadline}),
        ("ray.io/v1", "RayJob", deadline),
    ]:
        job = b.obj(api, kind, "job", spec=spec, status=status)
        assert pruner.prune(job) == (job, [])
