"""A TrainJob's `spec.runtimePatches`: the entries of others, and the one that carries an admission.

Each entry belongs to a manager, and patches some stages. Later entries win, so a start puts ours
last. A stop empties it, and does not remove it, since Kueue starts no TrainJob that lacks it.
"""

from collections.abc import Iterable, Iterator, Mapping

from pykueue.api import names
from pykueue.api.objects import Obj, dig, ensure
from pykueue.integrations.kinds.declared import value_at
from pykueue.integrations.kinds.trainjob.strategic_merge import strategically_merged

MANAGER = f"{names.GROUP}/manager"


def own_entry(job: Obj) -> Obj | None:
    return next(filter(_is_ours, _entries(job)), None)


def others_patches(job: Obj, stage: str) -> list[Obj]:
    """Return the patches of other managers to the Job template of one stage, in order."""
    others = (entry for entry in _entries(job) if not _is_ours(entry))
    return [patch for name, patch in _stage_patches(others) if name == stage]


def injected_templates(job: Obj) -> dict[str, Obj]:
    """Return what our entry adds to each stage's pod template, as later entries leave it."""
    templates: dict[str, Obj] = {}
    for entry in _entries(job):
        for name, patch in _stage_patches([entry]):
            if _is_ours(entry) or name in templates:
                templates[name] = strategically_merged(templates.get(name, {}), pod_template(patch))
    return templates


def write_own_entry(job: Obj, templates: Mapping[str, Obj]) -> None:
    """Make our entry the last, with these patches of pod templates by stage, in place."""
    stages = [
        {"name": name, "template": {"spec": {"template": template}}}
        for name, template in templates.items()
    ]
    spec = {"replicatedJobs": stages} if stages else {}
    _put(job, {"manager": MANAGER, "trainingRuntimeSpec": {"template": {"spec": spec}}}, before=0)


def keep_own_entry(job: Obj, old: Obj) -> None:
    """Give an updated job our entry as it was, in place.

    Trainer refuses any change to the patches of a running job, even in their order.
    """
    if entry := own_entry(old):
        _put(job, entry, before=_entries(old)[::-1].index(entry))


def pod_template(job_template: Obj) -> Obj:
    """Return the pod template in the template of a Job, or in a patch of one."""
    return dig(job_template, "spec", "template") or {}


def _put(job: Obj, entry: Obj, before: int) -> None:
    """Replace our entry, and put the new one ahead of the last `before` of the others."""
    if not isinstance(value_at(job, "spec.runtimePatches") or [], list):
        return  # The validating webhook refuses it.
    entries = [each for each in _entries(job) if not _is_ours(each)]
    entries.insert(max(0, len(entries) - before), entry)
    ensure(job, "spec")["runtimePatches"] = entries


def _entries(job: Obj) -> list[Obj]:
    return found if isinstance(found := value_at(job, "spec.runtimePatches"), list) else []


def _is_ours(entry: Obj) -> bool:
    return bool(value_at(entry, "manager") == MANAGER)


def _stage_patches(entries: Iterable[Obj]) -> Iterator[tuple[str, Obj]]:
    """Yield the name of each stage that the entries patch, with the patch of its Job template."""
    for entry in entries:
        for stage in value_at(entry, "trainingRuntimeSpec.template.spec.replicatedJobs") or ():
            yield str(value_at(stage, "name")), value_at(stage, "template") or {}
