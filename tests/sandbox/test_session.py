import pytest

from pykueue.sandbox.errors import SandboxError
from pykueue.sandbox.session import read_config

HEAD = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"
REFUSED = {
    "a typo": (HEAD + "fairSharin: {}", "Did you mean fairSharing"),
    "the older version": (HEAD.replace("v1beta2", "v1beta1"), "The sandbox needs .*v1beta2"),
    "another kind": ("apiVersion: v1\nkind: ConfigMap", "of kind Configuration"),
    "no file": (None, "is not a regular file"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_a_faulty_configuration_is_named(tmp_path, text, message):
    path = tmp_path / "config.yaml"
    if text:
        path.write_text(text)
    with pytest.raises(SandboxError, match=message):
        read_config(path)


def test_a_configuration_saved_on_windows_is_read(tmp_path):
    path = tmp_path / "config.yaml"
    text = f"# ours\n---\n{HEAD}manageJobsWithoutQueueName: true\n---\n"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_config(path)["manageJobsWithoutQueueName"] is True
