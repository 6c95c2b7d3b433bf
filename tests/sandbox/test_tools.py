import pytest

from pykueue.sandbox import tools
from pykueue.sandbox.errors import SandboxError
from pykueue.sandbox.tools import CONTROL_PLANE, VERSION_VARIABLE

ENVTEST = ("etcd", "kube-apiserver", "kubectl")


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """The packages of each download, none of which is made."""
    asked = []

    async def download(packages, prefix):
        asked.append(list(packages))
        prefix.mkdir()

    monkeypatch.setattr(tools, "_download", download)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.delenv(VERSION_VARIABLE, raising=False)
    return asked


def provide(monkeypatch, folder, variable, names):
    folder.mkdir()
    for name in names:
        (folder / name).touch(0o755)
    monkeypatch.setenv(variable, str(folder))


SOURCES = {
    "nothing installed": ((), (), "", {"pykueue/kubernetes-1.34.3/bin"}),
    "all on the PATH": ((), CONTROL_PLANE, "", {"path"}),
    "assets come first": (CONTROL_PLANE, CONTROL_PLANE, "", {"assets"}),
    "the PATH completes the assets": (ENVTEST, CONTROL_PLANE, "", {"assets", "path"}),
    "a part is not mixed in": (ENVTEST, (), "", {"pykueue/kubernetes-1.34.3/bin"}),
    "a version wins": (CONTROL_PLANE, (), "v1.30", {"pykueue/kubernetes-1.30/bin"}),
}


@pytest.mark.parametrize(("assets", "path", "version", "folders"), SOURCES.values(), ids=SOURCES)
def test_where_programs_come_from(downloads, tmp_path, monkeypatch, assets, path, version, folders):
    provide(monkeypatch, tmp_path / "assets", "KUBEBUILDER_ASSETS", assets)
    provide(monkeypatch, tmp_path / "path", "PATH", path)
    monkeypatch.setenv(VERSION_VARIABLE, version)
    programs = tools.control_plane()
    assert tuple(programs) == CONTROL_PLANE
    assert {str(p.parent.relative_to(tmp_path)) for p in programs.values()} == folders


def test_assets_that_are_passed_over_are_reported(downloads, tmp_path, monkeypatch, capsys):
    provide(monkeypatch, tmp_path / "assets", "KUBEBUILDER_ASSETS", ENVTEST)
    tools.control_plane()
    assert "lack kube-controller-manager, kube-scheduler" in capsys.readouterr().err


@pytest.mark.parametrize("version", ["latest", "1", "1.30/../x", ">=1.30"])
def test_a_malformed_version_is_refused(downloads, monkeypatch, version):
    monkeypatch.setenv(VERSION_VARIABLE, version)
    with pytest.raises(SandboxError, match=VERSION_VARIABLE):
        tools.control_plane()
    assert not downloads


def test_a_package_is_installed_once(downloads):
    first = tools.program("helm", "kubernetes-helm=3")
    assert tools.program("helm", "kubernetes-helm=3") == first
    assert downloads == [["kubernetes-helm=3"]]


def test_an_interrupted_installation_starts_over(downloads):
    half = tools.cache_folder() / "kustomize" / "bin"
    half.mkdir(parents=True)
    tools.program("kustomize")
    assert downloads == [["kustomize"]]
    assert not half.exists()
