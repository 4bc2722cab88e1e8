"""Makes eager PyTorch use the random values that a program drew, so that the two can be compared.

A draw that the export lost, as of a dropout that it left inactive, then shows as a difference.
"""

from dataclasses import dataclass
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

# What a program's random ops yield as their last output.
_KINDS = {
    "Bernoulli": "mask",
    "Dropout": "mask",
    "RandomNormal": "normal",
    "RandomNormalLike": "normal",
    "RandomUniform": "uniform",
    "RandomUniformLike": "uniform",
}
# And the kinds that may stand for each of PyTorch's.
_SOURCES = {
    aten.bernoulli: ("mask", "uniform"),
    aten.bernoulli_: ("mask", "uniform"),
    aten.normal_: ("normal",),
    aten.rand: ("uniform",),
    aten.rand_like: ("uniform",),
    aten.randn: ("normal",),
    aten.randn_like: ("normal",),
    aten.uniform_: ("uniform",),
}


@dataclass(frozen=True)
class Draw:
    kind: str
    variable: str


def is_random(node: ir.Node) -> bool:
    return node.op_type in _KINDS


def expose_draws(nodes: list[ir.Node]) -> list[Draw]:
    """Gives each Dropout its mask, which the exporter leaves out when nothing reads it."""
    for node in nodes:
        if node.op_type == "Dropout" and len(node.outputs) == 1:
            node.resize_outputs(2)
            node.outputs[1].name = f"{node.outputs[0].name}.mask"
    return [Draw(_KINDS[n.op_type], n.outputs[-1].name) for n in nodes if is_random(n)]


class Replay(TorchDispatchMode):
    """Hands out the values in order. A call that the next one does not fit keeps its own."""

    def __init__(self, draws: list[Draw], values: dict[str, Tensor]) -> None:
        super().__init__()
        self._pending = [(draw.kind, values[draw.variable]) for draw in draws]
        self.unmatched: list[str] = []

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if (sources := _SOURCES.get(func.overloadpacket)) is None:
            return result
        kind, value = self._pending[0] if self._pending else (None, result)
        if kind not in sources or value.numel() != result.numel():
            self.unmatched.append(f"{func.overloadpacket.__name__}{list(result.shape)}")
            return result
        del self._pending[0]
        value = value.reshape(result.shape)
        if kind == "uniform" and "mask" in sources:
            in_place = func.overloadpacket is aten.bernoulli_
            probability = args[1] if len(args) > 1 else 0.5 if in_place else args[0]
            value = value < probability
        return result.copy_(value)
