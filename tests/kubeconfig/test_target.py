"""Pods, and the files that kubectl would answer by trying localhost:8080 or asking for a name."""

import os
import pwd

import pytest
from click.testing import CliRunner

from pykueue.cli.main import main
from pykueue.kubeconfig import files
from pykueue.kubeconfig.errors import KubeconfigError
from pykueue.kubeconfig.target import KubeconfigFlags, find_target
from pykueue.manager.kube.credentials import Credentials
from tests.kubeconfig.cases import bearer


def enter_pod(site, host="127.0.0.1"):
    site.serve(host)
    site.setenv("KUBERNETES_SERVICE_HOST", host)
    site.setenv("KUBERNETES_SERVICE_PORT", str(site.api.port))
    for name, text in {"token": "pod", "ca.crt": site.authority.pem, "namespace": "own"}.items():
        site.write(f"pod/{name}", text)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_command_in_a_pod_uses_its_account_and_still_impersonates(site, host):
    enter_pod(site, host)
    site.write("config", "")
    assert CliRunner().invoke(main, ["top", "-A", "--as=bob"]).exit_code == 0
    assert site.api.seen == [bearer("pod") | {"impersonate-user": "bob"}]


def test_only_the_manager_prefers_its_pod_to_the_home_folder(site):
    enter_pod(site)
    assert Credentials().authorization == "Bearer pod"
    assert find_target(KubeconfigFlags()).user.token == "s3cret"


async def test_the_rotated_token_of_a_pod_is_read(site):
    enter_pod(site)
    login = Credentials()
    site.write("pod/token", "next")
    await login.renew()
    assert login.authorization == "Bearer next"


def test_a_pod_needs_no_home_and_no_passwd_entry(site, monkeypatch):
    enter_pod(site)
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert find_target(KubeconfigFlags()).namespace == "own"


def test_the_namespace_is_the_contexts_and_then_the_pods(site):
    assert find_target(KubeconfigFlags()).namespace == "default"
    enter_pod(site)
    assert find_target(KubeconfigFlags()).namespace == "own"
    site.setenv("POD_NAMESPACE", "told")
    assert find_target(KubeconfigFlags()).namespace == "told"
    site.configure(namespace="default")
    assert find_target(KubeconfigFlags()).namespace == "default"


def test_a_pod_without_a_token_is_told_so(site):
    enter_pod(site)
    for name in ("pod/token", "config"):
        (site.folder / name).unlink()
    with pytest.raises(KubeconfigError, match="ServiceAccount's token mounted"):
        find_target(KubeconfigFlags())


def test_a_kubeconfig_may_come_through_a_pipe(site):
    reading, writing = os.pipe()
    os.write(writing, (site.folder / "config").read_bytes())
    os.close(writing)
    target = find_target(KubeconfigFlags(f"/dev/fd/{reading}"))
    assert target.read_again().user.token == "s3cret"
    os.close(reading)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
REFUSALS = {
    "empty": (lambda site: "", "no current-context"),
    "no such cluster": (lambda site: site.config() | {"clusters": []}, "undefined cluster 'c'"),
    "no such user": (lambda site: site.config() | {"users": []}, "undefined user 'u'"),
    "no server": (lambda site: site.config(cluster={"server": None}), "must be a URL"),
    "a bad port": (lambda site: site.config(cluster={"server": "https://a:s3cret"}), "be a URL"),
    "5,000 deep": (lambda site: "a: " + "[" * 5000 + "]" * 5000, "nest(ed|ing)"),
    "aliases that multiply": (lambda site: ALIASES, "alias"),
    "a password that is a tag": (lambda site: "password: !s3cret", "line 1.*needs quotes"),
    "Latin-1": (lambda site: "# é\n".encode("latin-1"), "not UTF-8"),
    "too large": (lambda site: "#" * (files.MAX_BYTES + 1), "larger than 16 MiB"),
}


@pytest.mark.parametrize(("content", "said"), REFUSALS.values(), ids=REFUSALS)
def test_a_named_file_that_is_unusable_is_refused_even_in_a_pod(site, content, said):
    enter_pod(site)
    file = site.write("named", content(site))
    with pytest.raises(KubeconfigError, match=said) as failure:
        find_target(KubeconfigFlags(str(file)))
    assert str(file) in str(failure.value)
    assert "s3cret" not in str(failure.value)
