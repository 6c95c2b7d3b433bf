"""Makes an edit of `resources.deviceClassMappings` a change that a plan can compare.

The rest of another Configuration counts both before and after the change, as what the manager runs
with. Other mappings change what running jobs are charged, so those are planned as a restart.
"""

from collections.abc import Mapping
from dataclasses import replace

from pykueue.api.objects import dig, merged
from pykueue.api.settings import DeviceMapping
from pykueue.planning.cluster_files import ClusterFiles, PlanningError


def with_own_mappings(
    files: ClusterFiles,
) -> tuple[ClusterFiles, Mapping[str, tuple[DeviceMapping, ...]] | None]:
    """Return the files with the manager's present mappings, and the new ones if those differ."""
    own, other = files.own_configuration, files.configuration
    if own is None or other is None:
        return files, None
    mappings = files.settings().device_mappings
    try:
        present = dig(own.obj, "resources", "deviceClassMappings")
        obj = merged(other.obj, {"resources": {"deviceClassMappings": present}})
        before = replace(files, configuration=other._replace(obj=obj))
        is_same = before.settings().device_mappings == mappings
    except (AttributeError, PlanningError):
        return files, None  # --config may be there to stand in for one that cannot be used.
    return (files, None) if is_same else (before, mappings)
