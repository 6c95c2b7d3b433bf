import pytest

from e2e.docs.reader import Reader


@pytest.fixture
def reader(tmp_path):
    reader = Reader(tmp_path)
    yield reader
    if reader.sandbox:
        reader.sandbox.kill()
        reader.sandbox.wait()
