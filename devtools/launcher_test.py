import json
import os
import subprocess

import pytest

from devtools import launcher, toolchain


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda root: (root / "a/x.cc").write_text("edited"), id="edited"),
        pytest.param(lambda root: (root / "a/x.cc").unlink(), id="deleted"),
        pytest.param(lambda root: (root / "absent.cc").touch(), id="created"),
    ],
)
def test_only_a_change_to_a_source_outdates_the_record(tmp_path, change):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/x.cc").write_text("code")
    record = tmp_path / "record.json"
    assert not launcher.is_current(tmp_path, record)
    record.write_text(json.dumps(launcher.record_of(tmp_path, ["a", "a/x.cc", "absent.cc"])))
    (tmp_path / "y.npy").touch()
    assert launcher.is_current(tmp_path, record)
    change(tmp_path)
    assert not launcher.is_current(tmp_path, record)


def test_it_runs_through_a_link_in_the_callers_folder_and_is_then_silent(tmp_path):
    link = tmp_path / "my plait"
    link.symlink_to(toolchain.ROOT / "plait")
    (tmp_path / "a b.pbtxt").write_text("version: 1 opset: 21 blocks {}")
    subprocess.run([link, "convert", "a b.pbtxt", "c.pb"], cwd=tmp_path, check=True)
    assert (tmp_path / "c.pb").exists()
    again = subprocess.run([link, "devices"], capture_output=True, text=True, check=True)
    assert "cpu" in again.stdout
    assert again.stderr == ""


def test_opencl_is_the_users_choice_or_else_the_machines_or_else_pocl(tmp_path):
    assert launcher.opencl_variables({}, tmp_path) == toolchain.pocl_variables()
    assert "POCL_DEVICES" not in launcher.opencl_variables({"POCL_DEVICES": "cpu"}, tmp_path)
    (tmp_path / "gpu.icd").touch()
    assert launcher.opencl_variables({}, tmp_path) == {"OCL_ICD_VENDORS": str(tmp_path)}
    assert launcher.opencl_variables({"OCL_ICD_VENDORS": "mine"}, tmp_path) == {}


@pytest.mark.parametrize("cache", ["file", "a space"])
def test_an_unusable_cache_gives_one_plain_line(tmp_path, cache):
    (tmp_path / "file").touch()
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / cache)}
    result = subprocess.run(
        [toolchain.ROOT / "plait"], env=environment, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("plait: ")
    assert str(tmp_path / cache) in line
