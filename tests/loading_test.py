"""A back end's libraries load on first use, and one that is unavailable says why."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import plait
from tests.cli import plait as run_cli

EXAMPLES = Path(__file__).parents[1] / "examples"
RUN = ["run", EXAMPLES / "digits.pbtxt", "--input", f"image={EXAMPLES / 'pi.npy'}"]
BACK_END_LIBRARY = re.compile(r"lib(?:cuda|cublas|cudnn|nvrtc|OpenCL|clblast|pocl)")
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def cli(*arguments, status=0, **variables):
    return run_cli(*arguments, status=status, env=os.environ | variables)


def sought_libraries(*arguments):
    """Those that the loader looks for, whether they are linked or opened later."""
    return set(BACK_END_LIBRARY.findall(cli(*arguments, LD_DEBUG="files").stderr))


def test_a_run_loads_only_the_back_end_that_it_uses():
    assert sought_libraries(*RUN) == set()
    on_opencl = sought_libraries(*RUN, "--device", "opencl")
    assert {"libOpenCL", "libpocl"} <= on_opencl <= {"libOpenCL", "libpocl", "libclblast"}


def test_devices_describes_each_device():
    lines = cli("devices").stdout.splitlines()
    pattern = r"(opencl:\d) +\S.*, [\d.]+ GiB, OpenCL \d\.\d, \d+ compute units.*"
    described = [match[1] for line in lines if (match := re.fullmatch(pattern, line))]
    assert described == ["opencl:0", "opencl:1"]


def test_devices_says_why_a_back_end_is_unavailable(tmp_path):
    result = cli("devices", OCL_ICD_VENDORS=str(tmp_path), **NO_GPU)
    cpu, cuda, opencl = result.stdout.splitlines()
    assert cpu.startswith("cpu")
    assert re.match(r"cuda +unavailable: \w", cuda)
    assert re.match(r"opencl +unavailable: no OpenCL driver has a device", opencl)
    assert not result.stderr


@pytest.mark.parametrize(
    ("device", "has_drivers", "words"),
    [
        ("cuda", True, ["cuda"]),
        ("opencl:9", True, ["there is no device opencl:9", "opencl:0", "opencl:1"]),
        ("opencl", False, ["opencl", "no OpenCL driver has a device"]),
    ],
)
def test_an_absent_device_is_an_error_that_names_it(tmp_path, device, has_drivers, words):
    drivers = {} if has_drivers else {"OCL_ICD_VENDORS": str(tmp_path)}
    result = cli(*RUN, "--device", device, status=1, **NO_GPU, **drivers)
    assert not result.stdout
    (line,) = result.stderr.splitlines()
    for word in words:
        assert word in line


def test_python_runs_on_opencl():
    feeds = {"image": np.load(EXAMPLES / "pi.npy")}
    expected = plait.Session(EXAMPLES / "digits.pbtxt").run(feeds)
    session = plait.Session(EXAMPLES / "digits.pbtxt", device="opencl:1", streams=2, tf32=True)
    for name, value in session.run(feeds).items():
        np.testing.assert_allclose(value, expected[name], rtol=1e-4, atol=1e-6)
    with pytest.raises(plait.Error, match="tf32: expected a bool, got int"):
        plait.Session(EXAMPLES / "digits.pbtxt", tf32=1)
