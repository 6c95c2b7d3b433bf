"""Every kind of suspended job: built in, declared by an admin, or installed as an adapter."""

from functools import cache
from importlib import metadata, resources

from pykueue.api.configuration import ConfigurationError
from pykueue.api.job_kinds import JobKindDeclaration, parse_declarations
from pykueue.api.manifests import read_manifests
from pykueue.api.settings import Settings
from pykueue.integrations.kinds.appwrapper import AppWrapper
from pykueue.integrations.kinds.batch import BatchJob
from pykueue.integrations.kinds.declared import DeclaredKind
from pykueue.integrations.kinds.jobset import JobSet
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.kinds.kubeflow import KubeflowJob
from pykueue.integrations.kinds.mpi import MPIJob
from pykueue.integrations.kinds.ray import RayCluster, RayJob
from pykueue.integrations.kinds.ray_service import RayService
from pykueue.integrations.kinds.spark import SparkApplication
from pykueue.integrations.kinds.trainjob.adapter import TrainJob

ENTRY_POINT_GROUP = "pykueue.job_kinds"

# The kinds in built_in.yaml that have a class of their own. The others are Kubeflow's.
_REFINED = {kind.__name__: kind for kind in (JobSet, MPIJob, RayCluster, RayJob, RayService)}
# No other kind builds on these, so a declared or installed adapter may take their place.
REPLACEABLE_FRAMEWORKS = {
    "ray.io/rayservice",
    "sparkoperator.k8s.io/sparkapplication",
    "trainer.kubeflow.org/trainjob",
}
_declared_kinds: dict[str, DeclaredKind] = {}  # by the JSON of the declaration


@cache
def built_in_kinds() -> tuple[JobKind, ...]:
    """Return the adapter of every built-in kind, whether it is enabled or not."""
    file = resources.files(__package__) / "built_in.yaml"
    declarations = parse_declarations(read_manifests(file.read_bytes(), file.name), file.name)
    declared = (
        _REFINED.get(declaration.job.kind, KubeflowJob)(declaration) for declaration in declarations
    )
    kinds = BatchJob(), *declared, SparkApplication()
    jobsets = next(kind for kind in kinds if isinstance(kind, JobSet))
    return *kinds, TrainJob(jobsets), AppWrapper(kinds)


@cache
def installed_kinds() -> tuple[JobKind, ...]:
    """Load the adapters that installed packages name as entry points.

    Raises ConfigurationError for an adapter that cannot be loaded.
    """
    kinds = []
    for entry in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda e: e.name):
        problem = f"The job adapter {entry.name} ({entry.value})"
        try:
            kind = entry.load()()
        except Exception as error:
            raise ConfigurationError(f"{problem} fails: {error}. Fix or uninstall it.") from error
        if not (isinstance(kind, JobKind) and hasattr(kind, "api") and hasattr(kind, "framework")):
            raise ConfigurationError(f"{problem} must be a JobKind class with api and framework.")
        kinds.append(kind)
    return tuple(kinds)


def _declared_kind(declaration: JobKindDeclaration) -> DeclaredKind:
    """Return the one adapter for a declaration, since the store tells kinds apart by identity."""
    text = declaration.model_dump_json()
    if text not in _declared_kinds:
        _declared_kinds[text] = DeclaredKind(declaration)
    return _declared_kinds[text]


def enabled_kinds(settings: Settings) -> list[JobKind]:
    """Return the adapters to run: the built-in ones in `frameworks`, and all declared or installed.

    Raises ConfigurationError if two of them are for one kind.
    """
    added = [*map(_declared_kind, settings.job_kinds), *installed_kinds()]
    replaced = REPLACEABLE_FRAMEWORKS.intersection(map(_framework_of, added))
    wanted = set(settings.frameworks) - replaced
    kinds = [kind for kind in built_in_kinds() if kind.framework in wanted] + added
    seen: set[tuple[str, str]] = set()
    for kind in kinds:
        if (identity := (kind.api.group, kind.api.name)) in seen:
            raise ConfigurationError(f"{kind.framework} has two adapters. Remove one of them.")
        seen.add(identity)
    return kinds


def _framework_of(kind: JobKind) -> str:
    """Return the name that Kueue would give a kind, whatever its adapter calls it."""
    return f"{kind.api.group}/{kind.api.name.lower()}"


def disabled_kinds(settings: Settings) -> list[JobKind]:
    """Return the built-in kinds that neither pykueue nor an external framework queues."""
    parts = (name.split(".", 2) for name in settings.external_frameworks)
    queued = {f"{group}/{kind.lower()}" for kind, _, group in parts}.union(settings.frameworks)
    queued.update(map(_framework_of, enabled_kinds(settings)))
    return [kind for kind in built_in_kinds() if kind.framework not in queued]
