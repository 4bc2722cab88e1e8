"""Writes the workloads named on the command line into the cache."""

import fcntl
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch

from benchmarks import floors, model_cache
from benchmarks.generators import Example, generate
from benchmarks.generators.training import Task
from benchmarks.workloads import WORKLOADS, Workload


def _save_arrays(arrays: model_cache.Arrays, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, value in arrays.items():
        np.save(folder / f"{name}.npy", value)


def _save_model(example: Example, folder: Path) -> None:
    model, inputs = example
    onnx.save(model, folder / "model.onnx")
    _save_arrays(inputs, folder)


def _save_step(task: Task, folder: Path) -> None:
    task.export().save(folder / "model.pb")
    _save_arrays({name: batches[0].numpy() for name, batches in task.data.items()}, folder)
    _save_arrays({name: batches.numpy() for name, batches in task.data.items()}, folder / "batches")
    floors.save(task.work(), folder)


def write(workload: Workload, folder: Path) -> None:
    print(f"generating {workload.name} into {folder}", flush=True)
    save = _save_step if workload.group.is_training else _save_model
    with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
        save(generate(workload), Path(partial))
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
