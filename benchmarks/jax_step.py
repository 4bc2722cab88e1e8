"""A training task as one jitted JAX step with donated state.

The model is traced from its PyTorch definition, call for call, so that the two cannot drift apart.
Batch norms keep no running statistics, which spares JAX a little work.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from jax import Array, lax

from benchmarks.generators.training import Task
from benchmarks.model_cache import Arrays

Sizes = Sequence[int]


def _per_channel(vector: Array) -> Array:
    return vector[:, None, None]


class _Calls:
    """PyTorch's calls, under their ATen names, in the forms that the workloads use."""

    add = staticmethod(operator.add)
    getitem = staticmethod(operator.getitem)
    mul = staticmethod(operator.mul)
    arange = staticmethod(jnp.arange)
    cat = staticmethod(jnp.concatenate)
    chunk = staticmethod(jnp.split)
    hardtanh = staticmethod(jnp.clip)
    relu = staticmethod(jax.nn.relu)
    reshape = view = staticmethod(jnp.reshape)
    sigmoid = staticmethod(jax.nn.sigmoid)
    tanh = staticmethod(jnp.tanh)
    transpose = staticmethod(jnp.swapaxes)

    def __init__(self, key: Array) -> None:
        self._key = key

    def adaptive_avg_pool2d(self, x: Array, size: Sizes) -> Array:
        assert list(size) == [1, 1]
        return x.mean((2, 3), keepdims=True)

    def batch_norm(self, x: Array, scale: Array, bias: Array, *options: Any) -> Array:
        *_, epsilon, _ = options
        normal = jax.nn.standardize(x, (0, 2, 3), epsilon=epsilon)
        return normal * _per_channel(scale) + _per_channel(bias)

    def conv2d(
        self,
        x: Array,
        weight: Array,
        bias: Array | None = None,
        stride: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
    ) -> Array:
        """Channels-last, as JAX's own libraries have it. XLA cancels the transposes."""
        y = lax.conv_general_dilated(
            x.transpose(0, 2, 3, 1),
            weight,
            stride,
            [(pad, pad) for pad in padding],
            rhs_dilation=dilation,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=groups,
        )
        return (y if bias is None else y + bias).transpose(0, 3, 1, 2)

    def dropout(self, x: Array, rate: float, _training: bool = True) -> Array:
        if rate == 0:
            return x
        self._key, key = jax.random.split(self._key)
        return jnp.where(jax.random.bernoulli(key, rate, x.shape), 0, x / (1 - rate))

    def embedding(self, table: Array, indices: Array) -> Array:
        return table[indices]

    def flatten(self, x: Array, start: int) -> Array:
        return lax.collapse(x, start)

    def gelu(self, x: Array) -> Array:
        return jax.nn.gelu(x, approximate=False)

    def layer_norm(
        self, x: Array, _shape: Sizes, scale: Array, bias: Array, epsilon: float, *_: bool
    ) -> Array:
        return jax.nn.standardize(x, epsilon=epsilon) * scale + bias

    def linear(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        return x @ weight.T if bias is None else x @ weight.T + bias

    def max_pool2d(self, x: Array, size: Sizes, stride: Sizes, padding: Sizes = (0, 0)) -> Array:
        pads = [(pad, pad) for pad in (0, *padding, 0)]
        x = x.transpose(0, 2, 3, 1)
        y = lax.reduce_window(x, -jnp.inf, lax.max, (1, *size, 1), (1, *stride, 1), pads)
        return y.transpose(0, 3, 1, 2)

    def new_zeros(self, x: Array, shape: Sizes) -> Array:
        return jnp.zeros(shape, x.dtype)

    def scaled_dot_product_attention(
        self, query: Array, key: Array, value: Array, mask: None, rate: float, causal: bool
    ) -> Array:
        assert mask is None
        assert causal
        scores = query @ key.mT / math.sqrt(query.shape[-1])
        seen = jnp.tri(scores.shape[-1], dtype=bool)
        return self.dropout(jax.nn.softmax(jnp.where(seen, scores, -jnp.inf)), rate) @ value

    def select(self, x: Array, axis: int, index: int) -> Array:
        return lax.index_in_dim(x, index, axis, keepdims=False)

    def split(self, x: Array, size: int, axis: int) -> Sequence[Array]:
        parts: Sequence[Array] = jnp.split(x, x.shape[axis] // size, axis)
        return parts


def _evaluate(graph: torch.fx.Graph, inputs: Sequence[Array], key: Array) -> Array:
    calls = _Calls(key)
    values = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    for node in graph.nodes:
        if node.op == "call_function":
            name = node.target.__name__.partition(".")[0].rstrip("_")
            values[node] = getattr(calls, name)(*torch.fx.node.map_arg(node.args, values.get))
    return values[graph.output_node().args[0][0]]


def _optimizer(like: torch.optim.Optimizer) -> optax.GradientTransformation:
    rate, decay = like.defaults["lr"], like.defaults["weight_decay"]
    if isinstance(like, torch.optim.AdamW):
        return optax.adamw(rate, weight_decay=decay)
    if isinstance(like, torch.optim.Adam):
        update = optax.adam(rate)
    else:
        update = optax.sgd(rate, like.defaults["momentum"])
    return optax.chain(optax.add_decayed_weights(decay), update) if decay else update


def _array(tensor: torch.Tensor) -> Array:
    """The weights of a convolution go to the order that `conv2d` reads."""
    array = jnp.array(tensor.detach().numpy())
    return array.transpose(2, 3, 1, 0) if array.ndim == 4 else array


def stepper(task: Task) -> Callable[[Arrays], list[Any]]:
    """Takes a batch by name, and returns its loss."""
    exported = torch.export.export(task.model, tuple(task.batch(0)[:-1]))
    tensors = task.model.state_dict(keep_vars=True)
    held = [tensors[spec.target] for spec in exported.graph_signature.input_specs if spec.target]
    # By identity, so that tied weights are one.
    weights = {id(weight): _array(weight) for weight in task.model.parameters()}
    buffers = {id(buffer): _array(buffer) for buffer in task.model.buffers()}
    optimizer = _optimizer(task.optimizer(task.model.parameters()))

    def loss(weights: dict[int, Array], key: Array, *batch: Array) -> Array:
        inputs = [(buffers | weights)[id(tensor)] for tensor in held]
        logits = _evaluate(exported.graph, [*inputs, *batch[:-1]], key)
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch[-1]).mean()

    def step(state: Any, *batch: Array) -> tuple[Any, Array]:
        weights, moments, key = state
        key, draws = jax.random.split(key)
        value, gradients = jax.value_and_grad(loss)(weights, draws, *batch)
        changes, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, changes), moments, key), value

    jitted = jax.jit(step, donate_argnums=0)
    state = weights, optimizer.init(weights), jax.random.key(0)
    names = list(task.data)

    def run(batch: Arrays) -> list[Any]:
        nonlocal state
        state, value = jitted(state, *(batch[name] for name in names))
        return [np.asarray(value)]

    return run
