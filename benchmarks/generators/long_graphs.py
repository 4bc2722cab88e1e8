"""Graphs of very many tiny ops, whose time is all scheduling and dispatch."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.generators import Example

OPS = 10_000
WIDTH = 16
WINDOW = 64
OPSET = 20
ARITY = {"Add": 2, "Sub": 2, "Max": 2, "Tanh": 1, "Neg": 1}


def _ops(rng: np.random.Generator, count: int) -> Iterator[tuple[str, int, str]]:
    """Each op's type, its number of operands and the name of its result."""
    for i in range(count):
        op = "Softmax" if i % 4 == 3 else str(rng.choice(list(ARITY)))
        yield op, ARITY.get(op, 1), f"v{i}"


def _row(rng: np.random.Generator) -> np.typing.NDArray[np.float32]:
    return rng.standard_normal((1, WIDTH), np.float32)


def _model(
    nodes: list[onnx.NodeProto], constants: list[onnx.TensorProto], output_width: int
) -> onnx.ModelProto:
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, WIDTH])
    y = helper.make_tensor_value_info(
        nodes[-1].output[0], onnx.TensorProto.FLOAT, [1, output_width]
    )
    graph = helper.make_graph(nodes, "main", [x], [y], constants)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


def chain(count: int = OPS) -> Example:
    """Each op reads the one before. A second operand is the input or a constant, evenly."""
    rng = np.random.default_rng(0)
    nodes, constants, previous = [], [], "x"
    for op, arity, result in _ops(rng, count):
        operands = [previous, "x"][:arity]
        if arity == 2 and rng.random() < 0.5:
            operands[1] = f"{result}_constant"
            constants.append(numpy_helper.from_array(_row(rng), operands[1]))
        nodes.append(helper.make_node(op, operands, [result]))
        previous = result
    return _model(nodes, constants, WIDTH), {"x": _row(rng)}


def dag(count: int = OPS) -> Example:
    """Each op reads any of the latest values. Those that none reads make up the output."""
    rng = np.random.default_rng(0)
    nodes, values = [], ["x"]
    for op, arity, result in _ops(rng, count):
        nodes.append(helper.make_node(op, rng.choice(values[-WINDOW:], arity).tolist(), [result]))
        values.append(result)
    read = {operand for node in nodes for operand in node.input}
    unread = [value for value in values if value not in read]
    nodes.append(helper.make_node("Concat", unread, ["output"], axis=1))
    return _model(nodes, [], WIDTH * len(unread)), {"x": _row(rng)}
