import json
import os
import subprocess
import sys

import pytest

from benchmarks.gpu import model, step


@pytest.mark.full
def test_pytorch_agrees_with_plait_on_every_skeleton(tmp_path):
    subprocess.run([sys.executable, "-m", "benchmarks.gpu.skeleton", tmp_path], check=True)
    skeletons = sorted(tmp_path.glob("*.json"))
    assert skeletons
    for skeleton in skeletons:
        folder = skeleton.with_suffix("")
        if step.is_training(skeleton):
            step.Step(skeleton).write(folder)
            program, steps, module, count = "model.pb", step.CHECKED_STEP, "torch_trainer", 1
        else:
            model.Model(skeleton).write(folder, "float32")
            program, steps, module, count = "model.pbtxt", 1, "torch_peer", 2
        flags = ["--input-dir", folder, "--steps", str(steps), "--output-dir", folder / "out"]
        subprocess.run([os.environ["PLAIT_CLI"], "run", folder / program, *flags], check=True)
        (expected,) = (folder / "out").iterdir()
        peer = [sys.executable, "-m", f"benchmarks.gpu.{module}", skeleton, expected, "cpu", "1"]
        results = [json.loads(line) for line in subprocess.check_output(peer).splitlines()]
        assert ["ms" in result for result in results] == [True] * count, (skeleton.stem, results)
