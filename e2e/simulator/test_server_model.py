"""Every write of some simulated histories goes to a real API server too, with no controllers."""

import json
import re

import pytest

from pykueue.api.manifests import read_manifests
from pykueue.sandbox.client import API_VERSION, RequestError, ref
from pykueue.sandbox.cluster import Cluster
from tests.simulator import history, raw
from tests.simulator.cluster.server import Rejection, patch

SEEDS = [*range(16), 19, 26, 33, 40]  # 5, 12 and the last four have elastic Jobs
DEFINITIONS = ("crds/*s.yaml", "src/pykueue/sandbox/simulated/*crd*.yaml")
API_VERSIONS = API_VERSION | {"JobSet": "jobset.x-k8s.io/v1alpha2"}
FORMS = {"patch": "application/merge-patch+json", "apply": "application/apply-patch+yaml"}
METADATA = ("finalizers", "ownerReferences", "annotations", "deletionGracePeriodSeconds")
CLUSTER_KINDS = [
    "Node",
    "ClusterQueue",
    "Cohort",
    "ResourceFlavor",
    "Topology",
    "AdmissionCheck",
    "WorkloadPriorityClass",
    "ProvisioningRequestConfig",
    "DeviceClass",
    "ResourceSlice",
]


@pytest.fixture(scope="module")
def kube(tmp_path_factory, pytestconfig):
    with Cluster(logs=tmp_path_factory.mktemp("logs")) as cluster:
        cluster.start_api()
        for path in (path for each in DEFINITIONS for path in pytestconfig.rootpath.glob(each)):
            cluster.create_all(read_manifests(path.read_bytes(), str(path)))
        for name in raw.NAMESPACES:
            cluster.kube.create(ref("Namespace", name))
        yield cluster.kube


@pytest.mark.parametrize("seed", SEEDS)
def test_the_model_answers_as_a_real_server_does(kube, seed):
    twin = Twin(kube)
    try:
        assert history.from_seed(seed, twin.join).violation is None
    finally:
        twin.clear()
    assert twin.compared > 20


class Twin:
    """Sends each call to both servers. UIDs and versions are translated on the way."""

    def __init__(self, kube):
        self.compared = 0
        self._kube = kube
        self._uids, self._versions, self._made = {}, {}, {}
        self._reviewed = None

    def join(self, world):
        self._model = model = world.server
        self._send, webhooks = model.send, model.webhooks

        def note_review(*review):
            self._reviewed = webhooks(*review)
            return self._reviewed

        model.send, model.webhooks = self._send_to_both, note_review

    def _send_to_both(self, call, by):
        self._reviewed, before = None, self._model.get(call.kind, call.key)
        try:
            answer = self._send(call, by)
        except Rejection as rejection:
            if rejection.code != 403:  # which a webhook gives, and the real server has none
                self._compare(call, before, rejection.code, None)
            raise
        self._compare(call, before, 200, answer)
        return answer

    def _compare(self, call, before, code, answer):
        namespace, name = raw.split(call.key)
        namespace = None if call.kind in CLUSTER_KINDS else namespace
        address = ref(call.kind, name, namespace, API_VERSIONS[call.kind])
        real_code, real_answer = self._ask(call, before, address)
        assert real_code == code, f"{call}: {real_answer}"
        model, real = self._model.get(call.kind, call.key), self._kube.find(address)
        assert (model is None) == (real is None), call
        if answer:
            assert _deletion_signs(answer) == _deletion_signs(real_answer), call
        if model:
            self._made[call.kind, call.key] = address
            assert self._uids.setdefault(raw.uid(model), raw.uid(real)) == raw.uid(real)
            version, real_version = (each["metadata"]["resourceVersion"] for each in (model, real))
            is_new = version not in self._versions
            assert is_new == (real_version not in self._versions.values()), call
            self._versions[version] = real_version
            _assert_alike(self._translated(model), real, call)
        self.compared += 1

    def _ask(self, call, before, address):
        body, kube = call.body, self._kube
        if self._reviewed and call.verb == "create":
            body = self._reviewed
        elif self._reviewed:
            body = patch(before, raw.difference(before, self._reviewed)).body
        method, path, form = "POST", kube.path(address, call.subresource), "application/json"
        params = {"fieldManager": call.field_manager}
        if call.verb == "create":
            path = path.rpartition("/")[0]
        elif call.verb == "bind":
            path += "/binding"
        elif call.verb == "delete":
            method, params = "DELETE", {}
        else:
            method, form = "PATCH", FORMS[call.verb]
            params |= {"force": "true"} if call.verb == "apply" else {}
        content, headers = json.dumps(self._translated(body)), {"Content-Type": form}
        try:
            answer = kube.request(method, path, content=content, headers=headers, params=params)
        except RequestError as error:
            return error.code, error.message
        return 200, kube.get(address) if call.verb == "bind" else answer

    def _translated(self, obj):
        text = re.sub(r"uid-[\w-]+?-\d+-x", lambda m: self._uids.get(m[0], m[0]), json.dumps(obj))
        pattern = r'(?<="resourceVersion": ")\d+'
        return json.loads(re.sub(pattern, lambda m: self._versions[m[0]], text))

    def clear(self):
        for address in self._made.values():
            if self._kube.find(address):
                self._kube.patch(address, {"metadata": {"finalizers": None}})
                self._kube.delete(address, grace=0)


def _deletion_signs(answer):
    """What tells the manager whether the object is gone."""
    if answer["kind"] == "Status":
        return "Status"
    grace = answer["metadata"].get("deletionGracePeriodSeconds")
    return raw.deleting(answer), grace, raw.finalizers(answer)


def _assert_alike(model, real, call):
    assert model["apiVersion"] == API_VERSIONS[model["kind"]]
    for field in METADATA:
        assert (model["metadata"].get(field) or None) == (real["metadata"].get(field) or None), call
    assert raw.deleting(model) == raw.deleting(real), call
    if model["kind"] not in ("Pod", "Deployment"):  # of which nothing reads the generation
        assert model["metadata"].get("generation") == real["metadata"].get("generation"), call
    for field in ("spec", "status", "template"):
        assert _covers(real.get(field), model.get(field)), (call, real.get(field), model.get(field))
    if model["kind"] == "Workload":
        assert _covers(model.get("status"), real.get("status")), (call, real["status"])
        assert _owned_fields(model) == _owned_fields(real), call


def _covers(whole, part):
    """The real server fills in defaults that the model does not, and drops empty values."""
    if not part or not whole:
        return not part
    if isinstance(part, dict):
        return all(_covers(whole.get(field), value) for field, value in part.items())
    if isinstance(part, list):
        return all(any(_covers(entry, each) for entry in whole) for each in part)
    return whole == part


def _owned_fields(workload):
    return {
        (entry["manager"], entry["operation"], field)
        for entry in workload["metadata"].get("managedFields", ())
        for field in raw.at(entry, "fieldsV1", "f:status") or ()
        if field != "."
    }
