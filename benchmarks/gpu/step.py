"""A training step, grown from its skeleton: the exported program, with large weights drawn anew."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import numpy as np

from benchmarks.gpu import model

# The loss that is checked is that of this step on one batch, so it shows the updates before it.
CHECKED_STEP = 5
KIND = "training"


def is_training(skeleton_file: Path) -> bool:
    return skeleton_file.with_suffix(".pb").exists()


class Step:
    def __init__(self, skeleton_file: Path) -> None:
        skeleton = json.loads(skeleton_file.read_text())
        rng = np.random.default_rng(0)
        self._program = skeleton_file.with_suffix(".pb")
        self._weights_file: str = skeleton["weights_file"]
        self.inputs = {name: model.draw(spec, rng) for name, spec in skeleton["inputs"].items()}
        self.weights = {name: model.draw(spec, rng) for name, spec in skeleton["weights"].items()}

    def write(self, folder: Path) -> None:
        """Makes `folder`, with model.pb, its weights, and NAME.npy for each input."""
        folder.mkdir()
        shutil.copy(self._program, folder / "model.pb")
        model.save_weights(folder / self._weights_file, self.weights, "float32")
        for name, value in self.inputs.items():
            np.save(folder / f"{name}.npy", value)
