import subprocess
import sys
import zipfile

import pytest

from devtools import toolchain, wheel


def test_the_record_lists_every_file(tmp_path):
    wheel.write_archive(tmp_path / "a.whl", {"a/empty.py": b""}, "a.dist-info/RECORD")
    with zipfile.ZipFile(tmp_path / "a.whl") as archive:
        assert archive.read("a.dist-info/RECORD").decode().splitlines() == [
            "a/empty.py,sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0",
            "a.dist-info/RECORD,,",
        ]


@pytest.mark.full
def test_pip_installs_the_checkout(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", "--quiet", toolchain.ROOT], check=True)
    assert "cpu" in subprocess.check_output([tmp_path / "bin/plait", "devices"], text=True)
    (extension,) = tmp_path.glob("lib/python*/site-packages/plait/_plait.so")
    assert str(toolchain.CACHE) not in subprocess.check_output(["ldd", extension], text=True)
