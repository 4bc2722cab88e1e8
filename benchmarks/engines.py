"""Plait and its peers behind one interface: NumPy arrays in, fresh NumPy arrays out.

Each library is imported only when its engine is prepared, so a process holds just those it uses.
"""

import abc
import functools
import importlib
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from numpy.typing import NDArray

from benchmarks.model_cache import Arrays
from benchmarks.workloads import WORKLOADS, Group

Outputs = list[NDArray[Any]]


@dataclass(frozen=True)
class Engine(abc.ABC):
    """A runtime at one setting."""

    NAME: ClassVar[str]
    TITLE: ClassVar[str]
    # How much longer than the time-out it may take to load.
    COMPILE_SECONDS: ClassVar[float] = 0

    threads: int

    @property
    def setting(self) -> str:
        return f"{self.threads} thread{'s' if self.threads > 1 else ''}"

    def library(self) -> ModuleType:
        return importlib.import_module(package(self.NAME))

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


class PyTorch(Engine):
    """A whole training step, with the fused optimizer."""

    NAME = "torch"
    TITLE = "PyTorch"

    def load(self, model: Path) -> Callable[[Arrays], Any]:
        from benchmarks.generators import generate

        torch = self.library()
        torch.set_num_threads(self.threads)
        task = generate(WORKLOADS[model.parent.name])
        step = task.stepper(self._prepare(task.loss))
        names = list(task.data)
        return lambda batch: [step(*(torch.from_numpy(batch[name]) for name in names)).numpy()]

    def _prepare(self, loss: Callable[..., Any]) -> Callable[..., Any]:
        return loss


class CompiledPyTorch(PyTorch):
    """Inductor compiles the model with its loss, forward and backward."""

    NAME = "torch.compile"
    TITLE = "torch.compile"
    COMPILE_SECONDS = 900

    def _prepare(self, loss: Callable[..., Any]) -> Callable[..., Any]:
        # A pool of compiling processes would linger through the other engines' turns.
        options = {"compile_threads": 1}
        compiled: Callable[..., Any] = self.library().compile(loss, dynamic=False, options=options)
        return compiled


class Jax(Engine):
    NAME = "jax"
    TITLE = "JAX"
    COMPILE_SECONDS = 300

    def load(self, model: Path) -> Callable[[Arrays], Any]:
        # XLA has no setting for its threads: it takes one for each core that it may use.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: self.threads])
        from benchmarks import jax_step
        from benchmarks.generators import generate

        return jax_step.stepper(generate(WORKLOADS[model.parent.name]))


def peers_of(group: Group) -> tuple[type[Engine], ...]:
    """The first is the one that the others' results, and Plait's, are checked against."""
    return (PyTorch, CompiledPyTorch, Jax) if group.is_training else (OnnxRuntime, OpenVino)


PEERS = tuple(dict.fromkeys(peer.NAME for group in Group for peer in peers_of(group)))


def package(name: str) -> str:
    """The Python package of the engine of this name."""
    return name.partition(".")[0]


def peer_settings(peers: Iterable[str], threads: int, group: Group) -> list[Engine]:
    """Every setting at which one of these peers might be at its best."""
    first, *others = peers_of(group)
    engines = [first(1)]
    if threads > 1:
        engines.append(first(threads))
        if first is OnnxRuntime:
            engines.append(OnnxRuntime(threads, parallel=True))
    engines += [other(threads) for other in others]
    return [engine for engine in engines if engine.NAME in peers]
