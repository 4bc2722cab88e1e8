"""Counts the work that a model's matrix products and direct convolutions cannot avoid."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

import onnx

_SAVED = "work.json"


@dataclass(frozen=True)
class Work:
    flops: int
    weight_bytes: int


def _depth(node: onnx.NodeProto, shapes: dict[str, list[int]]) -> int:
    """How many multiply-adds go into each element of the result."""
    left, right = (shapes[name] for name in node.input[:2])
    if node.op_type == "Conv":
        return math.prod(right[1:])
    transposed = any(attribute.name == "transA" and attribute.i for attribute in node.attribute)
    return left[0] if transposed else left[-1]


def save(work: Work, folder: Path) -> None:
    """For the program in `folder`, whose work only its generator can count."""
    (folder / _SAVED).write_text(json.dumps(asdict(work)))


def count(model: Path) -> Work:
    """An ONNX model's shapes must be static, and declared for the operands of those ops."""
    if model.suffix != ".onnx":
        return Work(**json.loads(model.with_name(_SAVED).read_text()))
    graph = onnx.load(model).graph
    weights = {weight.name: weight for weight in graph.initializer}
    shapes = {name: list(weight.dims) for name, weight in weights.items()} | {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in [*graph.input, *graph.value_info, *graph.output]
    }
    products = [node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    operands = {name for node in products for name in node.input}
    return Work(
        flops=sum(2 * math.prod(shapes[n.output[0]]) * _depth(n, shapes) for n in products),
        weight_bytes=sum(len(weights[name].raw_data) for name in operands & weights.keys()),
    )
