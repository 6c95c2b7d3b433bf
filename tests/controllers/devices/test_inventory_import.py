"""A manager loads the CEL library only when it has a selector to evaluate."""

import subprocess
import sys

SCENARIO = """
import sys
import pykueue.manager.app
from tests import builders
from tests.controllers.devices.device_cluster import *

cluster = DeviceCluster(mappings=MAPPINGS[:1])
cluster.device_queue()
cluster.create(device_class(), resource_slice(4))
for name, wanted in ("any", want()), ("basic", want(model="basic")):
    cluster.create(claim_template(wanted, name=name))
    job = builders.job(name)
    job["spec"]["template"] = claiming(name)
    assert cluster.admitted_for(cluster.create(job)) == {GPU: 1}
    print(sum(each in sys.modules for each in ("cel_expr_python", "google.protobuf", "re2")))
"""


def test_devices_are_charged_without_the_library_until_a_request_has_a_selector(pytestconfig):
    command = [sys.executable, "-c", SCENARIO]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.stdout.split() == ["0", "3"], done.stderr
