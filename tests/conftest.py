import importlib.util
import tarfile

import pytest

from devtools import c_package

# These are all marked `full`, and cannot even be imported outside the peers' environment.
collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["torch_*_test.py"]


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def c_archive(tmp_path_factory):
    """The one that `./dev package` writes, alone in its folder."""
    return c_package.build(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="session")
def c_root(c_archive, tmp_path_factory):
    """That archive, unpacked and then moved."""
    folder = tmp_path_factory.mktemp("package")
    with tarfile.open(c_archive) as archive:
        archive.extractall(folder, filter="data")
    (unpacked,) = folder.iterdir()
    return unpacked.rename(folder / "moved")
