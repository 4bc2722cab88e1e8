"""The GPU bundle, unpacked and run as on another machine, with PoCL for its device."""

import json
import os
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

from benchmarks.gpu.skeleton import skeleton
from devtools import gpu_bundle, toolchain
from devtools.licenses_testing import assert_as_noticed

MODEL = """
    <ir_version: 9, opset_import: ["" : 20]>
    main (float[4, 32] x) => (float[4, 32] y) {
        product = Gemm <transB = 1> (x, w)
        left = Tanh(product)
        right = Softmax <axis = -1> (x)
        y = Add(left, right)
    }
"""
SUITES = [
    "conformance_test",
    "kernels_test",
    "device_programs_test",
    "gradients_test",
    "device_training_test",
]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model(MODEL)
    weights = rng.standard_normal((32, 32), np.float32) / 6
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    bare = skeleton(model, {"x": rng.standard_normal((4, 32), np.float32)})
    (folder / "skeletons").mkdir()
    (folder / "skeletons/tiny.json").write_text(json.dumps(bare))
    with tarfile.open(gpu_bundle.pack(folder / "skeletons", folder)) as archive:
        archive.extractall(folder, filter="data")
    return folder / gpu_bundle.NAME


def run(root, folder, *arguments):
    """The exit status, the report, and the cells of each of its rows under the row's name."""
    environment = os.environ | {"PYTHONPATH": "", "PATH": os.defpath}
    command = [sys.executable, root / "run", "--quick", *arguments]
    status = subprocess.call(command, cwd=folder, env=environment)
    report = (folder / "report.md").read_text()
    rows = {}
    for line in report.splitlines():
        if line.startswith("| "):
            name, *cells = (cell.strip() for cell in line[1:-1].split("|"))
            rows.setdefault(name, []).append(cells)
    return status, report, rows


def test_it_needs_nothing_of_the_toolchain(unpacked):
    files = [*unpacked.glob("bin/*"), *unpacked.glob("lib/*")]
    listing = subprocess.check_output(["ldd", *files], text=True)
    assert str(toolchain.CACHE) not in listing
    assert "not found" not in listing


def test_it_has_the_licences(unpacked):
    assert_as_noticed(unpacked / "licenses", "the GPU bundle")


def test_it_passes_on_opencl(unpacked, tmp_path):
    status, report, rows = run(unpacked, tmp_path, "--device", "opencl")
    assert status == 0, report
    for suite in SUITES:
        ((result, passed, *_),) = rows[suite]
        assert result == "passed"
        assert int(passed) > 0
    assert len(rows["tiny"]) == 2
    for plait, one_stream, eager, graph, *_ in rows["tiny"]:
        assert min(float(plait), float(one_stream)) > 0
        assert eager == graph == "not measured"


def test_opencl_works_without_clblast(unpacked, tmp_path):
    root = shutil.copytree(unpacked, tmp_path / "copy", copy_function=os.link)
    (root / "lib/libclblast.so.1").unlink()
    status, report, rows = run(root, tmp_path, "--device", "opencl", "--no-tests")
    assert status == 0, report
    assert float(rows["tiny"][0][0]) > 0


def test_it_carries_on_past_a_hang_a_crash_and_a_wrong_result(unpacked, tmp_path):
    root = shutil.copytree(unpacked, tmp_path / "copy", copy_function=os.link)
    stand_ins = {
        "conformance_test": "sleep 600",
        "kernels_test": "echo last words; kill -KILL $$",
        **dict.fromkeys(SUITES[2:], "true"),
        # On the device, the result is the input.
        "plait": f"""case "$*" in
            *--device*) mkdir -p "$4/out" && cp "$4/x.npy" "$4/out/y.npy" ;;
            *) exec "{unpacked}/bin/plait" "$@" ;;
        esac""",
    }
    for name, script in stand_ins.items():
        (root / "bin" / name).unlink()
        (root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (root / "bin" / name).chmod(0o755)
    status, report, rows = run(root, tmp_path, "--device", "opencl", "--minutes", "0.6")
    assert status == 1
    assert [rows[name][0][0] for name in [*SUITES, "tiny"]] == ["FAILED"] * 6
    for words in ["stopped after", "last words", "no case ran", "the result is off by"]:
        assert words in report
