"""Seeded generators of the workloads. Each returns an `Example` or a `training.Task`."""

import pkgutil
from typing import Any

import onnx

from benchmarks.model_cache import Arrays
from benchmarks.workloads import Workload

Example = tuple[onnx.ModelProto, Arrays]


def generate(workload: Workload, **changes: int) -> Any:
    """The same in every process. `changes` replace some of the workload's arguments."""
    import torch  # Not every generator needs it.

    generator = pkgutil.resolve_name(f"{__name__}.{workload.generator}")
    torch.manual_seed(0)
    return generator(**{**workload.arguments, **changes})
