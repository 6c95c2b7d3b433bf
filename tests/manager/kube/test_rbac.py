from structlog.testing import capture_logs

from pykueue.integrations.kinds.catalog import built_in_kinds
from pykueue.manager.kube.rbac import report_missing_rights
from tests.manager.fake_api import FakeApi


async def test_each_missing_right_is_named():
    async with FakeApi() as api:
        api.forbidden = {"delete rayjobs", "update rayjobs/finalizers", "patch rayclusters/status"}
        with capture_logs() as records:
            await report_missing_rights(api.client, built_in_kinds())
    (record,) = records
    assert record["rights"] == ["delete rayjobs.ray.io", "update rayjobs.ray.io/finalizers"]
