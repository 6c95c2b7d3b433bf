"""The fields that queueing reads of a TrainJob and of its runtime."""

from pykueue.integrations.kinds.trainjob.adapter import TRAIN_JOB
from pykueue.integrations.kinds.trainjob.runtimes import OLDER_OVERRIDES, RUNTIME_KINDS
from pykueue.planning.core_schemas import LABELS, POD_TEMPLATE
from pykueue.planning.job_schemas import JOBSET_SPEC, STAGE_STATUSES
from pykueue.planning.pruning import (
    COUNT,
    FLAG,
    NUMBER,
    TEXT,
    Fields,
    ListOf,
    Schema,
    at_path,
    pod_type,
    union,
)

_JOB_TEMPLATE = Fields(metadata=Fields(labels=LABELS), spec=Fields(template=POD_TEMPLATE))
_STAGE = Fields("name", name=TEXT, template=_JOB_TEMPLATE)
_PATCH = Fields(
    "manager",
    manager=TEXT,
    trainingRuntimeSpec=at_path("template.spec.replicatedJobs", ListOf(_STAGE)),
)
_TRAIN_JOB = Fields(
    "spec",
    spec=Fields(
        "runtimeRef",
        runtimeRef=Fields("name", apiGroup=TEXT, kind=TEXT, name=TEXT),
        runtimePatches=ListOf(_PATCH),
        trainer=Fields(
            image=TEXT, numNodes=COUNT, resourcesPerNode=pod_type("ResourceRequirements")
        ),
        suspend=FLAG,
        activeDeadlineSeconds=NUMBER,
        **dict.fromkeys(OLDER_OVERRIDES, ListOf(Fields())),
    ),
    status=Fields(conditions=ListOf(Fields(type=TEXT, status=TEXT)), jobsStatus=STAGE_STATUSES),
)
_STAGES = Fields(replicatedJobs=ListOf(union(_STAGE, Fields(replicas=COUNT))))
_RUNTIME = Fields(
    "spec",
    spec=Fields(
        mlPolicy=Fields(numNodes=COUNT, mpi=Fields(runLauncherAsNode=FLAG)),
        template=Fields(spec=union(JOBSET_SPEC, _STAGES)),
    ),
)

TRAINER_SCHEMAS: dict[tuple[str, str], Schema] = {
    (TRAIN_JOB.group, TRAIN_JOB.name): _TRAIN_JOB,
    **{(kind.group, kind.name): _RUNTIME for kind in RUNTIME_KINDS},
}
