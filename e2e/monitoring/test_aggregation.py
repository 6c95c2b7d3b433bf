"""The visibility API as the API server and kubectl take it."""

import httpx

from e2e.support.operations import account, pending_path
from e2e.support.waiting import eventually

GROUP = "visibility.kueue.x-k8s.io"


def test_the_api_server_publishes_both_kinds_of_openapi(world):
    def paths(document):
        return world.kube.request("GET", document)["paths"]

    path = f"/apis/{GROUP}/v1beta2/clusterqueues/{{name}}/pendingworkloads"
    eventually(lambda: path in paths(f"/openapi/v3/apis/{GROUP}/v1beta2"), 150)
    eventually(lambda: path in paths("/openapi/v2"), 150)


def test_the_short_names_of_queues_still_mean_the_real_ones(world):
    world.queue()
    listed = world.cluster.kubectl("get", "clusterqueues", "--output=name")
    assert f"clusterqueue.kueue.x-k8s.io/{world.name('main')}" in listed.split()


def test_a_direct_caller_needs_a_token_whatever_its_headers_say(world):
    def status(**headers):
        # The certificate is not the sandbox's on a machine that has one at Kueue's fixed path.
        with httpx.Client(verify=False, trust_env=False, timeout=20) as client:
            return client.get(url, headers=forged | headers).status_code

    world.queue()
    url = f"https://127.0.0.1:{world.manager.ports['visibility']}{pending_path(world, 'main')}"
    forged = {"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}
    admin = account(world, "admin", "kueue-batch-admin-role", everywhere=True)
    eventually(lambda: status(Authorization=f"Bearer {admin}") == 200)
    assert status() == 401
    assert status(Authorization=f"Bearer {account(world, 'stranger')}") == 403
