"""The manager starts without the packages that its libraries would import if they could."""

import gc
import os
import subprocess
import sys

import pytest

from pykueue.cli.lean_imports import lean_imports

START = """
import ssl, sys
from pykueue.cli.lean_imports import lean_imports
from pykueue.cli.main import main

trusted = ssl.create_default_context().cert_store_stats()
main.get_command(None, "manager")
with lean_imports():
    import pykueue.manager.app
print(sorted({"kopf", "structlog", "rich", "kubernetes"} & set(sys.modules)))
print(ssl.create_default_context().cert_store_stats() == trusted)
import rich
"""


def test_unused_packages_are_not_loaded_and_the_system_authorities_still_are():
    done = subprocess.run([sys.executable, "-c", START], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["['kopf', 'structlog']", "True"]


@pytest.mark.parametrize("bundle", [None, "/etc/company.pem"])
def test_all_is_as_before_after_an_import_has_failed(monkeypatch, bundle):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    if bundle:
        monkeypatch.setenv("SSL_CERT_FILE", bundle)
    with pytest.raises(ImportError), lean_imports():
        import pykube  # noqa: F401
    assert os.environ.get("SSL_CERT_FILE") == bundle
    assert "pykube" not in sys.modules
    assert gc.isenabled()
