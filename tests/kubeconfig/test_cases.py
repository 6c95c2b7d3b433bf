"""The commands and the manager make of each kubeconfig what kubectl does."""

import pytest
import uvloop
from click.testing import CliRunner

from pykueue.cli.main import main
from pykueue.manager.errors import ApiError, ManagerError
from pykueue.manager.kube.client import ApiClient
from pykueue.manager.kube.credentials import Credentials
from tests.kubeconfig.cases import CASES, check

WITHOUT_FLAGS = {name: prepare for name, prepare in CASES.items() if "--" not in name}


@pytest.mark.parametrize("prepare", CASES.values(), ids=CASES)
def test_a_command(site, prepare):
    expected = prepare(site)
    done = CliRunner().invoke(main, ["top", "-A", *site.flags], catch_exceptions=False)
    check(site, expected, done.exit_code == 0, done.output)


@pytest.mark.parametrize("prepare", WITHOUT_FLAGS.values(), ids=WITHOUT_FLAGS)
def test_the_manager(site, prepare):
    async def ask():
        client = ApiClient(Credentials())
        try:
            await client.call("GET", "/version")
        finally:
            await client.close()

    expected = prepare(site)
    try:
        uvloop.run(ask())
    except (ManagerError, ApiError) as error:
        check(site, expected, False, str(error))
    else:
        check(site, expected, True)
