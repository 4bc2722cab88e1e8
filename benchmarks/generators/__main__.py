"""Writes the workloads named on the command line into the cache."""

import fcntl
import pkgutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch

from benchmarks import model_cache
from benchmarks.workloads import WORKLOADS, Workload


def write(workload: Workload, folder: Path) -> None:
    print(f"generating {workload.name} into {folder}", flush=True)
    generator = pkgutil.resolve_name(f"benchmarks.generators.{workload.generator}")
    torch.manual_seed(0)
    model, inputs = generator(**workload.arguments)
    with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
        onnx.save(model, Path(partial, "model.onnx"))
        for name, value in inputs.items():
            np.save(Path(partial, f"{name}.npy"), value)
        Path(partial).rename(folder)


def main() -> None:
    # Batch-norm statistics are sums, whose last bits would depend on the number of cores.
    torch.set_num_threads(1)
    for name in sys.argv[1:]:
        folder = model_cache.folder(name)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (folder.parent / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                write(WORKLOADS[name], folder)


if __name__ == "__main__":
    main()
