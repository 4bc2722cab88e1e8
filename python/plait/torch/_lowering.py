"""Translates a functional ATen graph to ONNX, with the later stages of PyTorch's exporter.

The whole exporter would trace the graph again, and might then assume things about its sizes that
`torch.compile` does not guard.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import version_converter
from torch import fx
from torch.onnx._internal.exporter import _core, _decomp, _fx_passes, _ir_passes, _registration

from plait._plait import Error
from plait.torch._decompositions import DECOMPOSITIONS
from plait.torch._partition import is_view
from plait.torch._trace import OPSET
from plait.torch._translations import TRANSLATIONS

aten = torch.ops.aten

_DECOMPOSED = (
    # The exporter keeps a biased running variance.
    aten._native_batch_norm_legit_functional.default,
    # ONNX's lose every digit of a small negative operand.
    aten.celu.default,
    aten.elu.default,
    # The number of pieces may depend on a size.
    aten.split.Tensor,
    aten.unsafe_split.Tensor,
)
# Their meaning depends on how their operand lies in memory, which ONNX does not know.
_STRIDED = (aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default)


@functools.cache
def _registry() -> Any:
    registry = _registration.ONNXRegistry.from_torchlib(OPSET)
    for overload, translation in TRANSLATIONS.items():
        registry.register_op(overload, translation)
    for overload in _DECOMPOSED:
        registry.functions.pop(overload.name(), None)
    return registry


def _is_random(overload: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(overload, "tags", ())


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """For the ops that have no good translation."""
    # AOTAutograd makes constants of `lift_fresh` itself.
    kept = {*_decomp.get_onnx_implemented_overloads(_registry()), aten.lift_fresh.default}
    table = torch._decomp.decomposition_table | torch._decomp.core_aten_decompositions()
    missing = {op: rule for op, rule in table.items() if op not in kept and not _is_random(op)}
    return missing | DECOMPOSITIONS


def _is_dense_from_its_start(node: fx.Node) -> bool:
    return node.op != "placeholder" and not is_view(node) and node.meta["val"].is_contiguous()


def _obstacle(node: fx.Node) -> str | None:
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor):
        if value.device.type != "cpu" or value.layout != torch.strided:
            return "tensors that are sparse or not on the CPU"
        crosses = node.op == "placeholder" or any(user.op == "output" for user in node.users)
        if value.is_complex() and crosses:
            return "complex arguments or results"
    if node.op != "call_function":
        return None
    # Attention is marked as random, but this kind has no dropout.
    attention = aten._scaled_dot_product_flash_attention_for_cpu.default
    if _is_random(node.target) and node.target is not attention:
        return f"{node.target}, which draws from PyTorch's generator"
    if node.target in _STRIDED and not _is_dense_from_its_start(node.args[0]):
        return f"{node.target} of an argument or a view"
    return None if _registry().is_registered(node.target) else str(node.target)


def _cast_for(user: fx.Node, number: fx.Node) -> None:
    """Gives an elementwise op, whose tensors have been promoted, a tensor in place of `number`."""
    is_comparison = user.meta["val"].dtype == torch.bool
    dtype = (user.args[0] if is_comparison else user).meta["val"].dtype
    with user.graph.inserting_before(user):
        tensor = user.graph.call_function(aten.scalar_tensor.default, (number,), {"dtype": dtype})
    tensor.meta["val"] = torch.empty((), dtype=dtype, device="meta")
    user.replace_input_with(number, tensor)
    if user.target._overloadname == "Scalar":
        user.target = getattr(user.target.overloadpacket, "Tensor", user.target)


def _make_numbers_tensors(graph: fx.Graph) -> None:
    """The exporter takes a Python float for a float32, and a scalar operand for a constant."""
    for number in graph.find_nodes(op="placeholder"):
        if isinstance(number.meta["val"], torch.Tensor):
            continue
        if isinstance(number.meta["val"], float | torch.SymFloat):
            number.meta["val"] = torch.empty((), dtype=torch.float64, device="meta")
        for user in list(number.users):
            if torch.Tag.pointwise in getattr(user.target, "tags", ()):
                _cast_for(user, number)


def _translate(module: fx.GraphModule, model: ir.Model, into: Any, path: str) -> None:
    """The branches and bodies of control flow are submodules, and become functions."""
    functions = {}
    for name, child in module.named_children():
        body = ir.Graph((), (), nodes=())
        function = ir.Function("local", f"{path}_{name}", graph=body, attributes=())
        _translate(child, model, function, function.name)
        functions[name] = model.functions[function.identifier()] = function
    for node in module.graph.nodes:
        # Or the exporter logs a warning.
        node.meta.setdefault("nn_module_stack", {})
    _core._translate_fx_graph(
        module.graph,
        model,
        graph_like=into,
        owned_graphs=functions,
        lower="at_conversion",
        registry=_registry(),
    )


def to_onnx(module: fx.GraphModule) -> Any:
    """A model whose inputs are the module's, in order. Raises an error that lists what stops it."""
    module = copy.deepcopy(module)
    nodes = [node for part in module.modules() for node in part.graph.nodes]
    if obstacles := dict.fromkeys(filter(None, map(_obstacle, nodes))):
        raise Error("it has " + "; ".join(obstacles))

    fake_mode = torch._guards.TracingContext.get().fake_mode
    with fake_mode.shape_env.ignore_fresh_unbacked_symbols():
        _fx_passes.insert_type_promotion_nodes(module)
    _make_numbers_tensors(module.graph)

    model = ir.Model(ir.Graph((), (), nodes=()), ir_version=10)
    _translate(module, model, model.graph, "graph")
    # Two results may be one value, but each needs a name and memory of its own.
    for index, value in enumerate(model.graph.outputs):
        model.graph.append(node := ir.node("Identity", [value]))
        node.outputs[0].name = f"result/{index}"
        model.graph.outputs[index] = node.outputs[0]
    _ir_passes.add_opset_imports(model)
    version_converter.convert_version(model, OPSET)
    passes.NameFixPass()(model)
    return ir.to_proto(model)
