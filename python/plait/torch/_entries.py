"""Cuts the entries of a training program out of the traces of its model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import onnx
import onnx_ir as ir
from onnx import helper

from plait.torch._draws import Draw, expose_draws, is_random
from plait.torch._objective import Objective
from plait.torch._sizes import Sizes
from plait.torch._trace import OPSET, Trace, trace

STATE_DICT = "state_dict"


@dataclass(frozen=True)
class Entry:
    name: str
    # A model whose nodes read state variables by name.
    onnx: bytes
    outputs: list[str]
    # The variable that each of these state variables takes its value from at the end.
    assignments: dict[str, str] = field(default_factory=dict)
    draws: list[Draw] = field(default_factory=list)
    sizes: Sizes = field(default_factory=lambda: Sizes({}))


def _serialize(
    nodes: list[onnx.NodeProto],
    inputs: list[onnx.ValueInfoProto],
    constants: list[onnx.TensorProto],
    outputs: Mapping[str, str],
) -> bytes:
    """`outputs` gives the variable that each output is another name for."""
    copies = [helper.make_node("Identity", [v], [name]) for name, v in outputs.items() if v != name]
    declared = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes + copies, "entry", inputs, declared, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    return bytes(model.SerializeToString())


def _origin(value: ir.Value) -> ir.Value:
    while (node := value.producer()) is not None and node.op_type == "Identity":
        value = node.inputs[0]
    return value


def _needed(graph: ir.Graph, results: Iterable[ir.Value]) -> tuple[list[ir.Node], set[ir.Value]]:
    nodes, values = [], set(results)
    for node in reversed(graph):
        if values.intersection(node.outputs):
            nodes.append(node)
            values.update(node.inputs)
    return nodes[::-1], values


def _entry(name: str, traced: Trace, inputs: Iterable[str], outputs: dict[str, ir.Value]) -> Entry:
    graph = traced.model.graph
    # The entry's name keeps the exporter's names apart from the user's and from other entries'.
    computed = [value for node in graph for value in node.outputs]
    for value in [*graph.initializers.values(), *computed]:
        value.name = f"{name}/{value.name.rpartition('/')[2]}"
    for variable, value in (traced.state | traced.feeds).items():
        value.name = variable

    changed = {
        buffer: value
        for buffer, value in traced.new_buffers.items()
        if _origin(value) is not traced.state[buffer]
    }
    # The check hands out the draws in order, so it needs even those that the loss does not.
    drawn = [node.outputs[0] for node in graph if is_random(node) and "loss" in outputs]
    nodes, values = _needed(graph, [*outputs.values(), *changed.values(), *drawn])
    draws = expose_draws(nodes)
    model = _serialize(
        [ir.to_proto(node) for node in nodes],
        [ir.to_proto(traced.feeds[feed]) for feed in inputs],
        [ir.to_proto(v.const_value) for v in graph.initializers.values() if v in values],
        {output: value.name for output, value in outputs.items()},
    )
    assignments = {buffer: value.name for buffer, value in changed.items()}
    return Entry(name, model, list(outputs), assignments, draws, traced.sizes)


def _state_dict_entry(objective: Objective) -> Entry:
    """As an entry, the names of tied tensors are saved with the program."""
    names = {id(t): name for name, t in (objective.parameters | objective.buffers).items()}
    keys = objective.model.state_dict(keep_vars=True)
    outputs = {key: names[id(value)] for key, value in keys.items() if id(value) in names}
    return Entry(STATE_DICT, _serialize([], [], [], outputs), list(outputs))


def export(objective: Objective, dynamic_axes: Mapping[str, Sequence[int]]) -> list[Entry]:
    """The first is "train", which so far only computes the loss and updates the buffers."""
    training = trace(objective, dynamic_axes, training=True)
    inference = trace(objective, dynamic_axes, training=False)
    return [
        _entry("train", training, objective.feeds, {"loss": training.loss}),
        _entry(
            "evaluate", inference, objective.feeds, {"loss": inference.loss} | inference.outputs
        ),
        _entry("predict", inference, objective.argument_names, inference.outputs),
        _state_dict_entry(objective),
    ]
