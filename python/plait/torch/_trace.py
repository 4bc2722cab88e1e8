"""Drives PyTorch's exporter, with the state as inputs so that it cannot merge or rename any."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir
import torch
from torch import Tensor, nn

from plait._plait import Error
from plait.torch import _eager, _refusals
from plait.torch._objective import Objective, Tensors
from plait.torch._rewrites import Rewrites
from plait.torch._sizes import Sizes
from plait.torch._translations import TRANSLATIONS

OPSET = 20


@dataclass(frozen=True)
class Trace:
    model: ir.Model
    state: dict[str, ir.Value]
    feeds: dict[str, ir.Value]
    loss: ir.Value
    outputs: dict[str, ir.Value]
    new_buffers: dict[str, ir.Value]
    sizes: Sizes


class _Function(nn.Module):
    def __init__(self, function: Callable[[list[Tensor]], list[Tensor]]) -> None:
        super().__init__()
        self.function = function

    def forward(self, tensors: list[Tensor]) -> list[Tensor]:
        return self.function(tensors)


def _axes(feeds: Tensors, chosen: Mapping[str, Sequence[int]]) -> dict[str, Sequence[int]]:
    for name, axes in chosen.items():
        if name not in feeds:
            raise Error(f'dynamic_axes: there is no input "{name}", only {", ".join(feeds)}')
        if any(axis not in range(feeds[name].dim()) for axis in axes):
            raise Error(f'dynamic_axes: input "{name}" has {feeds[name].dim()} axes, not {axes}')
    return {name: chosen.get(name, range(min(1, value.dim()))) for name, value in feeds.items()}


def _read_sizes_from(arguments: list[ir.Value], graph: ir.Graph) -> None:
    """The exporter reads a size from any input that has it, but "predict" is given no labels."""
    sources = {size: (v, axis) for v in arguments for axis, size in enumerate(v.shape)}
    for node in graph:
        if node.op_type == "Shape" and node.inputs[0].is_graph_input():
            start, end = node.attributes.get_int("start", 0), node.attributes.get_int("end")
            if end == start + 1 and (source := sources.get(node.inputs[0].shape[start])):
                value, axis = source
                node.replace_input_with(0, value)
                node.attributes.add(ir.AttrInt64("start", axis))
                node.attributes.add(ir.AttrInt64("end", axis + 1))


def trace(
    objective: Objective, dynamic_axes: Mapping[str, Sequence[int]], *, training: bool
) -> Trace:
    examples = operator.or_(*_eager.copies(objective))
    axes = _axes(objective.feeds, dynamic_axes)
    shapes = [dict.fromkeys(axes.get(name, ()), torch.export.Dim.AUTO) for name in examples]
    buffers = list(objective.buffers) if training else []
    output_names: list[str] = []

    def step(tensors: list[Tensor]) -> list[Tensor]:
        named = {
            name: tensor if name in objective.parameters else tensor.clone()
            for name, tensor in zip(examples, tensors, strict=True)
        }
        state = {name: named.pop(name) for name in objective.state}
        with Rewrites([state[name] for name in objective.buffers]):
            outcome = objective(state, named, training=training)
        output_names[:] = outcome.outputs
        return [outcome.loss, *outcome.outputs.values(), *(outcome.state[name] for name in buffers)]

    try:
        # Otherwise an example of one sample would fix the batch size.
        with torch.fx.experimental._config.patch(backed_size_oblivious=True):
            program = torch.export.export(
                _Function(step), ([*examples.values()],), dynamic_shapes=(shapes,), strict=False
            )
        placeholders = program.graph.find_nodes(op="placeholder")[-len(examples) :]
        traced = {name: node.meta["val"] for name, node in zip(examples, placeholders, strict=True)}
        sizes = Sizes({name: traced[name] for name in objective.feeds})
        model = torch.onnx.export(
            program,
            dynamo=True,
            optimize=False,
            verbose=False,
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
        ).model
    except Error:
        raise
    except Exception as error:
        raise Error(f"PyTorch cannot export the model: {_refusals.reason(error)}") from error

    inputs = dict(zip(examples, model.graph.inputs, strict=True))
    _read_sizes_from([inputs[name] for name in objective.argument_names], model.graph)
    results = iter(model.graph.outputs)
    return Trace(
        model,
        state={name: inputs[name] for name in objective.state},
        feeds={name: inputs[name] for name in objective.feeds},
        loss=next(results),
        outputs={name: next(results) for name in output_names},
        new_buffers=dict(zip(buffers, results, strict=True)),
        sizes=sizes,
    )
