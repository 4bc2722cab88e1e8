"""The backend of `torch.compile`.

AOTAutograd turns each graph into a pure function of ATen ops, and afterwards makes its writes to
arguments and buffers. Plait runs that function. Since it is pure, PyTorch can run it again whenever
Plait fails.
"""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis
from torch._functorch.aot_autograd import make_boxed_func

from plait._plait import Error, Program, Session, with_state
from plait.torch import _check, _lowering, _partition, _refusals, _weights
from plait.torch._arrays import Exported, to_tensor


class FallbackWarning(UserWarning):
    """PyTorch runs a graph in Plait's place, for the reason given."""


def _warn(where: tuple[str, int], reason: object) -> None:
    message = f"Plait leaves this graph to PyTorch: {reason}"
    warnings.warn_explicit(message, FallbackWarning, *where)


class _Division(NamedTuple):
    """The sessions that have some arguments as state, and each other's name, index and kind."""

    sessions: _weights.Sessions
    fed: list[tuple[str, int, bool]]


class _Runner:
    """Runs the core of a graph. Its first call decides whether Plait does, by a comparison."""

    def __init__(
        self, core: fx.GraphModule, options: Mapping[str, Any], where: tuple[str, int]
    ) -> None:
        self._core, self._options, self._where = core, options, where
        model = _lowering.to_onnx(core)
        self._names = [value.name for value in model.graph.input]
        self._program = Program.from_onnx(model)
        nodes = core.graph.find_nodes(op="placeholder")
        self._weights = [i for i, node in enumerate(nodes) if _weights.is_worth_packing(node)]
        self._divisions: dict[tuple[int, ...], _Division] = {}
        self._run: Callable[[Sequence[Any]], list[Tensor]] = self._first

    def __call__(self, *arguments: object) -> list[Tensor]:
        return self._run(arguments)

    def _first(self, arguments: Sequence[Any]) -> list[Tensor]:
        expected = self._in_pytorch(arguments)
        try:
            results = self._in_plait(arguments)
            if not all(map(_check.agrees, results, expected)):
                raise Error("their first results differ")
        except Error as error:
            _warn(self._where, error)
            self._run = self._in_pytorch
            return expected
        self._run = self._later
        return results

    def _later(self, arguments: Sequence[Any]) -> list[Tensor]:
        try:
            return self._in_plait(arguments)
        except Error as error:
            reason = f"in this call, {error}"
        # If the arguments are at fault, this raises what the caller expects.
        results = self._in_pytorch(arguments)
        _warn(self._where, reason)
        return results

    def _divide(self, arguments: Sequence[Any], packed: Sequence[int]) -> _Division:
        """Sorts the arguments into state and inputs."""
        fed = [
            (name, index, isinstance(arguments[index], Tensor))
            for index, name in enumerate(self._names)
            if index not in packed
        ]
        state = [self._names[index] for index in packed]
        create = functools.partial(Session, with_state(self._program, state), **self._options)
        return _Division(_weights.Sessions(create, state), fed)

    def _in_plait(self, arguments: Sequence[Any]) -> list[Tensor]:
        # Instances that share this graph may differ in what can be packed.
        packed = tuple([index for index in self._weights if _weights.is_tracked(arguments[index])])
        if packed not in self._divisions:
            self._divisions[packed] = self._divide(arguments, packed)
        sessions, fed = self._divisions[packed]
        session = sessions.holding([arguments[index] for index in packed])
        feeds = {
            name: Exported(arguments[index]) if is_tensor else arguments[index]
            for name, index, is_tensor in fed
        }
        return list(map(to_tensor, session.run(feeds).values()))

    def _in_pytorch(self, arguments: Sequence[Any]) -> list[Tensor]:
        return list(self._core(*arguments))


def _refuse_gradients(*_: object) -> None:
    raise Error("it needs gradients. For inference, call it under torch.no_grad()")


def compile_graph(
    graph: fx.GraphModule, examples: Sequence[object], options: Mapping[str, Any]
) -> Any:
    options = {"threads": torch.get_num_threads(), **options}
    # A bad option is the caller's mistake, and no reason to fall back.
    Session(Program.from_text("version: 1 opset: 21 blocks {}"), **options)
    code = torch._guards.TracingContext.get_traced_code()[0]
    where = code.co_filename, code.co_firstlineno

    def compile_inference(module: fx.GraphModule, _: object) -> Any:
        runner = functools.partial(_Runner, options=options, where=where)
        return make_boxed_func(_partition.around(module, runner).forward)

    try:
        return aot_autograd(
            fw_compiler=_refuse_gradients,
            inference_compiler=compile_inference,
            decompositions=_lowering.decompositions,
        )(graph, examples)
    except RestartAnalysis:
        raise
    except Exception as error:
        _warn(where, _refusals.reason(error))
        return graph.forward
