"""Keeps generated workloads in the user's cache, as NAME/model.onnx and NAME/INPUT.npy.

A training step has NAME/model.pb instead, and all its batches stacked in NAME/batches/INPUT.npy.
The folder's name holds a hash of all that decides its contents, so it is never stale.
"""

import hashlib
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import WORKLOADS
from devtools import toolchain

Arrays = dict[str, NDArray[Any]]


def folder(name: str) -> Path:
    """Where a workload is kept. It exists only once it is whole."""
    package = Path(__file__).parent
    sources = [
        package / "workloads.py",
        *sorted(package.glob("generators/*.py")),
        toolchain.PINS / "test.txt",
        toolchain.PINS / "peers.txt",
    ]
    if WORKLOADS[name].group.is_training:
        sources += sorted(toolchain.ROOT.glob("python/plait/torch/*.py"))
        sources += [toolchain.ROOT / "python/training.cc", toolchain.ROOT / "train/optimizer.cc"]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    return toolchain.CACHE / f"models-{digest[:12]}" / name


def generate_missing(names: Iterable[str]) -> None:
    """Generates in another process, so that this one never carries PyTorch or its threads."""
    if missing := [name for name in names if not folder(name).exists()]:
        command = [sys.executable, "-m", "benchmarks.generators", *missing]
        subprocess.run(command, check=True, cwd=toolchain.ROOT, stdout=sys.stderr)


def model(name: str) -> Path:
    return folder(name) / ("model.pb" if WORKLOADS[name].group.is_training else "model.onnx")


def _arrays(folder: Path) -> Arrays:
    return {path.stem: np.load(path) for path in sorted(folder.glob("*.npy"))}


def inputs(name: str) -> Arrays:
    return _arrays(folder(name))


def batches(name: str) -> list[Arrays]:
    """The inputs that calls rotate through."""
    if not WORKLOADS[name].group.is_training:
        return [inputs(name)]
    stacked = _arrays(folder(name) / "batches")
    return [dict(zip(stacked, row, strict=True)) for row in zip(*stacked.values(), strict=True)]
