import importlib.metadata
import os
import re
import subprocess
import sys
import zipfile

import pytest

from devtools import toolchain, wheel
from devtools.licenses_testing import assert_as_noticed


def test_the_record_lists_every_file(tmp_path):
    wheel.write_archive(tmp_path / "a.whl", {"a/empty.py": b""}, "a.dist-info/RECORD")
    with zipfile.ZipFile(tmp_path / "a.whl") as archive:
        assert archive.read("a.dist-info/RECORD").decode().splitlines() == [
            "a/empty.py,sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0",
            "a.dist-info/RECORD,,",
        ]


# It runs an op from each of the libraries that the package carries.
USE = """
import importlib.metadata, os, numpy as np, plait
b = plait.Builder(opset=21)
b.output(b.op("RegexFullMatch", b.input("s", str), pattern="a+", out="found"))
b.output(b.op("Conv", b.input("x"), np.ones((64, 36, 4, 4), "f4"), out="y"))
found, y = plait.Session(b.build()).run({"s": "aa", "x": np.ones((1, 36, 32, 32), "f4")}).values()
assert found and (y == 576).all()
assert "message Program" in open(plait.proto_path()).read()
assert {"py.typed", "_plait.pyi"} < set(os.listdir(*plait.__path__))
(backend,) = importlib.metadata.entry_points(group="torch_dynamo_backends", name="plait")
assert backend.value == "plait.torch:backend"
print(plait._plait.__file__)
"""


def assert_self_contained(python, folder, **variables):
    """The package that `python` finds works, and is in `folder` with all but the C runtime."""
    bare = {"env": {"PATH": os.defpath} | variables, "cwd": folder, "text": True}
    extension = subprocess.check_output([python, "-c", USE], **bare).strip()
    assert extension.startswith(str(folder))
    found = re.findall(r"(\S+) => (\S+)", subprocess.check_output(["ldd", extension], **bare))
    assert str(toolchain.CACHE) not in str(found)
    for name, path in found:
        assert path.startswith(str(folder)) or re.match(r"lib(c|m|dl|rt|pthread|gcc_s)\.so", name)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(wheel.build(folder)) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_needs_nothing_of_the_checkout_or_the_toolchain(site):
    assert_self_contained(sys.executable, site, PYTHONPATH=str(site))


def test_the_wheel_has_the_licences(site):
    (info,) = site.glob("*.dist-info")
    fields = importlib.metadata.Distribution.at(info).metadata
    assert fields["License-Expression"] == "Apache-2.0"
    assert fields.get_all("License-File") == ["LICENSE", "NOTICE"]
    assert_as_noticed(info / "licenses", "the wheel")
    # A package may have several texts of one name.
    assert len(list(info.glob("licenses/third_party/nanobind-*/**/LICENSE"))) == 2


@pytest.mark.full
def test_pip_installs_the_last_commit(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    # pip builds in a clone, which it then deletes.
    source = f"git+{toolchain.ROOT.as_uri()}"
    subprocess.run([tmp_path / "bin/pip", "install", "--quiet", source], check=True)
    assert "cpu" in subprocess.check_output([tmp_path / "bin/plait", "devices"], text=True)
    assert_self_contained(tmp_path / "bin/python", tmp_path)
