"""Splits a functional ATen graph into the tensors that Plait computes and what PyTorch keeps.

PyTorch keeps what moves no elements: arithmetic on sizes, assertions, and the views that end a
graph. So sizes follow Python's rules, and results have the strides and aliases that they would have
had.
"""

import operator
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, fx
from torch._prims_common import compute_elementwise_output_logical_to_physical_perm
from torch.utils import _pytree

aten = torch.ops.aten


def is_view(node: fx.Node) -> bool:
    source = node.args[0] if node.target is operator.getitem else node
    return bool(getattr(source.target, "is_view", False))


def _makes_tensors(node: fx.Node) -> bool:
    return any(isinstance(leaf, Tensor) for leaf in _pytree.tree_leaves(node.meta.get("val")))


def _known_beforehand(graph: fx.Graph) -> set[fx.Node]:
    """The arguments, the constant tensors, and the numbers that follow from them alone."""
    known = set(graph.find_nodes(op="placeholder"))
    for node in graph.nodes:
        is_constant = node.op == "get_attr" and _makes_tensors(node)
        is_number = node.op == "call_function" and not _makes_tensors(node)
        if is_constant or (is_number and known.issuperset(node.all_input_nodes)):
            known.add(node)
    return known


def _ancestors(roots: Sequence[fx.Node], stop: Callable[[fx.Node], bool]) -> set[fx.Node]:
    found, pending = set(), list(roots)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += [] if stop(node) else node.all_input_nodes
    return found


def _memory_order(node: fx.Node) -> list[int] | None:
    """The axes of a dense tensor from the outermost in memory, unless they are in that order."""
    order, _ = compute_elementwise_output_logical_to_physical_perm(node.meta["val"])
    return None if order == sorted(order) else list(order)


def _core(
    module: fx.GraphModule, nodes: set[fx.Node], feeds: list[fx.Node], results: list[fx.Node]
) -> fx.GraphModule:
    """Each result has its axes in the order of memory."""
    graph, copies = fx.Graph(), {}
    for feed in feeds:
        copies[feed] = graph.placeholder(feed.name)
        copies[feed].meta["val"] = feed.meta["val"]
    for node in module.graph.nodes:
        if node in nodes and node not in copies:
            copies[node] = graph.node_copy(node, copies.__getitem__)
    for result in results:
        if order := _memory_order(result):
            copies[result] = graph.call_function(aten.permute.default, (copies[result], order))
            copies[result].meta["val"] = result.meta["val"].permute(order)
    graph.output([copies[result] for result in results])
    return fx.GraphModule(module, graph)


def around(
    module: fx.GraphModule, compile_core: Callable[[fx.GraphModule], Callable[..., list[Tensor]]]
) -> fx.GraphModule:
    """An equal module, which calls what `compile_core` returns for its tensors."""
    nodes = list(module.graph.nodes)
    known = _known_beforehand(module.graph)

    def is_computed(node: fx.Node) -> bool:
        return node not in known and _makes_tensors(node) and not is_view(node)

    # The output and the assertions.
    ends = [node for node in nodes if not node.users and not _makes_tensors(node)]
    kept = _ancestors(ends, stop=is_computed)
    results = [node for node in nodes if node in kept and is_computed(node)]
    if not results:
        return module
    core = _ancestors(results, stop=known.__contains__)
    feeds = [node for node in nodes if node in core and node in known]
    run = compile_core(_core(module, core, feeds, results))

    def call(*arguments: object) -> list[Tensor]:
        return run(*arguments)

    graph = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    for node in filter(known.__contains__, nodes):
        copies[node] = graph.node_copy(node, copies.__getitem__)
    computed = graph.call_function(call, tuple(copies[feed] for feed in feeds))
    for index, result in enumerate(results):
        copies[result] = graph.call_function(operator.getitem, (computed, index))
        if order := _memory_order(result):
            inverse = sorted(range(len(order)), key=order.__getitem__)
            copies[result] = graph.call_method("permute", (copies[result], inverse))
    for node in nodes:
        if node in kept and node not in copies:
            copies[node] = graph.node_copy(node, copies.__getitem__)
    return fx.GraphModule(module, graph)
