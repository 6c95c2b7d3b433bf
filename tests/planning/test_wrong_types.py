"""A value of another type in any field either makes no difference, or is named in an error."""

import random

import pytest

from pykueue.api.objects import clone
from pykueue.explain import answer_why
from pykueue.explain.top.overview import OVERVIEWS
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import PlanningError
from tests import builders as b
from tests.planning.helpers import plan, state_of
from tests.planning.sample_objects import SWEEP, busy, from_kueue, parent_of, paths_in

VALUES = ["3", 3, 0.5, True, ["3"], [[]], {"a": 3}]
QUEUE_KINDS = "Namespace", "ResourceFlavor", "Topology", "ClusterQueue", "LocalQueue", "Node"


def fields_of(objects):
    """Return one example, as an object and a path, of each field of each kind."""
    return {
        (obj["kind"], *(step if isinstance(step, str) else 0 for step in path)): (obj, path)
        for obj in objects
        for path in paths_in(obj)
        if len(path) > 1 or path[0] not in ("apiVersion", "kind", "metadata")
    }.values()


def surroundings(obj, objects):
    """Return the queues and nodes, and an object's owners and dependants."""

    def uids(each):
        owners = each["metadata"].get("ownerReferences", ())
        return {each["metadata"]["uid"], *(owner["uid"] for owner in owners)}

    others = (each for each in objects if each is not obj)
    return [each for each in others if each["kind"] in QUEUE_KINDS or uids(each) & uids(obj)]


def with_wrong_type(obj, path, rng):
    obj = clone(obj)
    old = parent_of(obj, path)[path[-1]]
    parent_of(obj, path)[path[-1]] = rng.choice([v for v in VALUES if type(v) is not type(old)])
    return obj


def ask_everything(objects):
    copy = ClusterCopy(state_of(SWEEP, *objects), 0)
    for kind in copy.engine.reviewed_kinds:
        for record in copy.engine.store.all(kind):
            answer_why(copy.engine.explain_sources, kind, record.meta.key, copy.now, bool)
    for rows in OVERVIEWS.values():
        list(rows(copy.engine.explain_sources))
    return list(copy.observer.warnings)


def check(obj, path, action):
    """Assert that an action either works, or raises an error that names the kind and the field."""
    try:
        warnings = action()
    except PlanningError as error:
        field = [step for step in path if isinstance(step, str)][-1]
        assert obj["kind"] in str(error) and field in str(error), (path, error)
        assert error.__cause__ is None, (path, error)
    else:
        assert not [each for each in warnings if "could not handle" in each], path


def sample(objects, rng, size):
    fields = list(fields_of(objects))
    return rng.sample(fields, min(size, len(fields)))


@pytest.mark.parametrize("source", [lambda: busy()[1:], from_kueue], ids=["busy", "from Kueue"])
def test_in_a_dump(source, seed=0, size=120):
    objects, rng = source(), random.Random(seed)
    for obj, path in sample(objects, rng, size):
        given = [with_wrong_type(obj, path, rng), *surroundings(obj, objects)]
        check(obj, path, lambda given=given: ask_everything(given))


def test_in_a_manifest(seed=0, size=120):
    objects, rng = busy()[1:] + from_kueue(), random.Random(seed)
    queue = [SWEEP, b.flavor(), b.cluster_queue(), b.local_queue()]
    manifests = [{k: v for k, v in each.items() if k != "status"} for each in objects]
    for obj, path in sample([each for each in manifests if is_accepted(queue, each)], rng, size):
        given = with_wrong_type(obj, path, rng)
        check(obj, path, lambda given=given: plan(queue, given).warnings)


def is_accepted(cluster, manifest):
    try:
        plan(cluster, manifest)
    except PlanningError:
        return False
    return True


def test_the_error_names_the_file_the_object_the_field_and_the_remedy():
    workload = b.workload(count="3")
    workload["metadata"]["uid"] = "1"
    with pytest.raises(PlanningError) as error:
        ask_everything([workload])
    assert str(error.value) == (
        "file: Workload 'w' is malformed: spec.podSets[0].count: must be a whole number of at most "
        "32 bits, but is '3'. Mend it, or take it out of the file."
    )


def test_a_list_that_the_api_server_would_not_store_empty_is_named():
    workload = b.workload(podSets=[])
    workload["metadata"]["uid"] = "1"
    with pytest.raises(PlanningError, match=r"is malformed: spec.podSets: must not be empty"):
        ask_everything([workload])
