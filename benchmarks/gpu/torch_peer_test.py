import json
import os
import subprocess
import sys

import pytest

from benchmarks.gpu import model


@pytest.mark.full
def test_pytorch_agrees_with_plait_on_every_skeleton(tmp_path):
    subprocess.run([sys.executable, "-m", "benchmarks.gpu.skeleton", tmp_path], check=True)
    skeletons = sorted(tmp_path.glob("*.json"))
    assert skeletons
    for skeleton in skeletons:
        folder = skeleton.with_suffix("")
        model.Model(skeleton).write(folder, "float32")
        call = [
            "run",
            folder / "model.pbtxt",
            "--input-dir",
            folder,
            "--output-dir",
            folder / "out",
        ]
        subprocess.run([os.environ["PLAIT_CLI"], *call], check=True)
        (expected,) = (folder / "out").iterdir()
        peer = [sys.executable, "-m", "benchmarks.gpu.torch_peer", skeleton, expected, "cpu", "1"]
        results = [json.loads(line) for line in subprocess.check_output(peer).splitlines()]
        assert ["ms" in result for result in results] == [True, True], (skeleton.stem, results)
