import pytest

from e2e.install.site import Site
from pykueue.sandbox.cluster import Cluster


@pytest.fixture
def site(tmp_path):
    with Cluster(logs=tmp_path) as cluster:
        print(f"logs in {tmp_path}")
        cluster.start_api()
        yield Site(cluster)
