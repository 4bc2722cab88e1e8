"""Plait and its peers behind one interface: NumPy arrays in, fresh NumPy arrays out.

Each library is imported only when its engine is prepared, so a process holds just those it uses.
"""

import abc
import functools
import importlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from numpy.typing import NDArray

from benchmarks.model_cache import Arrays

Outputs = list[NDArray[Any]]


@dataclass(frozen=True)
class Engine(abc.ABC):
    """A runtime at one setting."""

    NAME: ClassVar[str]  # Also that of its Python package.
    TITLE: ClassVar[str]

    threads: int

    @property
    def setting(self) -> str:
        return f"{self.threads} thread{'s' if self.threads > 1 else ''}"

    def library(self) -> ModuleType:
        return importlib.import_module(self.NAME)

    @abc.abstractmethod
    def load(self, model: Path) -> Callable[[Arrays], Any]:
        """Returns the library's own call, with no Python around it to add to its time."""

    def outputs(self, result: Mapping[Any, NDArray[Any]] | Iterable[NDArray[Any]]) -> Outputs:
        """Lists what that call returned, in the model's order."""
        return list(result.values() if isinstance(result, Mapping) else result)


class Plait(Engine):
    NAME = "plait"
    TITLE = "Plait"

    def load(self, model: Path) -> Callable[[Arrays], Any]:
        run: Callable[[Arrays], Any] = self.library().Session(model, threads=self.threads).run
        return run


@dataclass(frozen=True)
class OnnxRuntime(Engine):
    NAME = "onnxruntime"
    TITLE = "ONNX Runtime"

    # Whether the threads run different ops, or share each op.
    parallel: bool = False

    @property
    def setting(self) -> str:
        return "parallel" if self.parallel else super().setting

    def load(self, model: Path) -> Callable[[Arrays], Any]:
        onnxruntime = self.library()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if self.parallel else self.threads
        if self.parallel:
            options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
            options.inter_op_num_threads = self.threads
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return functools.partial(session.run, [output.name for output in session.get_outputs()])


class OpenVino(Engine):
    NAME = "openvino"
    TITLE = "OpenVINO"

    def load(self, model: Path) -> Callable[[Arrays], Any]:
        config = {
            "INFERENCE_NUM_THREADS": self.threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
        }
        compiled = self.library().Core().compile_model(model, "CPU", config)
        return functools.partial(compiled.create_infer_request().infer, share_inputs=True)


PEERS = (OnnxRuntime.NAME, OpenVino.NAME)


def peer_settings(peers: Iterable[str], threads: int) -> list[Engine]:
    """Every setting at which one of these peers might be at its best."""
    engines: list[Engine] = [OnnxRuntime(1)]
    if threads > 1:
        engines += [OnnxRuntime(threads), OnnxRuntime(threads, parallel=True)]
    return [engine for engine in [*engines, OpenVino(threads)] if engine.NAME in peers]
