"""Times PyTorch on a training step of the workload's own module: eager, and as a CUDA graph.

Usage: as `torch_peer`.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from benchmarks.gpu import model, step, torch_peer
from benchmarks.workloads import WORKLOADS

# The generators import these, but need them only to export.
_ABSENT = ["onnx", "plait", "plait.torch", "benchmarks.floors", "benchmarks.model_cache"]


@functools.cache
def _generators() -> Any:
    sys.modules.update({module: mock.MagicMock() for module in _ABSENT})
    importlib.import_module("benchmarks.generators.training")
    # PyTorch looks for some of them.
    for module in _ABSENT:
        del sys.modules[module]
    return sys.modules["benchmarks.generators"]


def _task(name: str, source: step.Step, device: str) -> Any:
    """Its small parameters come from the seed that the exported program's did."""
    task = _generators().generate(WORKLOADS[name])
    weights = {key: torch.from_numpy(value) for key, value in source.weights.items()}
    task.model.load_state_dict(weights, strict=False)
    task.model.to(device)
    return task


def _eager(task: Any, batch: list[Tensor], device: str) -> Callable[[], Tensor]:
    train = task.stepper(task.loss)

    def run() -> Tensor:
        return train(*(value.to(device) for value in batch)).cpu()

    for _ in range(torch_peer.WARM_UP_RUNS):
        run()
    return run


def _graph(task: Any, batch: list[Tensor], device: str) -> Callable[[], Tensor]:
    task = dataclasses.replace(task, optimizer=functools.partial(task.optimizer, capturable=True))
    return torch_peer.captured(task.stepper(task.loss), batch, device)


def main() -> None:
    skeleton, expected, device, runs = sys.argv[1:]
    torch_peer.set_up(device)
    source = step.Step(Path(skeleton))
    modes = {"eager": _eager, "graph": _graph} if device.startswith("cuda") else {"eager": _eager}
    for mode, prepare in modes.items():
        line: dict[str, Any] = {"kind": step.KIND, "mode": mode}
        try:
            task = _task(Path(skeleton).stem, source, device)
            batch = [torch.from_numpy(source.inputs[name]) for name in task.data]
            run = prepare(task, batch, device)
            for _ in range(step.CHECKED_STEP - torch_peer.WARM_UP_RUNS):
                loss = run().numpy()
            line["error"] = model.check(loss, model.load_floats(Path(expected)), step.KIND)
            line["ms"] = torch_peer.median_ms(run, int(runs))
        except (RuntimeError, ValueError) as error:
            line["failure"] = str(error)
        print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
