"""Respells, while a model is traced, the calls whose meaning PyTorch's exporter would change.

Each rewrite has the signature of the function that it stands for, and may return NotImplemented.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils import _pytree as pytree

from plait._plait import Error
from plait.torch._decompositions import angle
from plait.torch._recurrent import RECURRENT_REWRITES


def _plait_op(name: str, *inputs: Tensor, shape: Sequence[int], **attributes: Any) -> Tensor:
    return torch.onnx.ops.symbolic(
        f"plait::{name}", inputs, attributes, dtype=inputs[0].dtype, shape=shape, version=1
    )


def _stop_gradient(input: Tensor) -> Tensor:
    if not input.is_floating_point():
        return input
    return _plait_op("StopGradient", input, shape=input.shape)


def _detach_in_place(input: Tensor) -> Tensor:
    stopped = _stop_gradient(input)
    return stopped if input.is_leaf and input.requires_grad else input.copy_(stopped)


def _copy_of_data(*args: Any, **kwargs: Any) -> Any:
    """A tensor that is constructed from another has no history."""
    if not args or not isinstance(args[-1], Tensor) or "data" in kwargs:
        return NotImplemented
    return _stop_gradient(args[-1]).to(kwargs.get("dtype") or args[0].dtype, copy=True)


def _reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    return "none" if reduce is False else "sum" if size_average is False else "mean"


def _reduce(losses: Tensor, reduction: str) -> Tensor:
    return {"none": torch.clone, "sum": torch.sum, "mean": torch.mean}[reduction](losses)


def _embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    if max_norm is not None or scale_grad_by_freq:
        raise Error("an embedding with max_norm or scale_grad_by_freq cannot be exported")
    rows = functional.embedding(input, weight)
    if padding_idx is None:
        return rows
    is_padding = (input == padding_idx % weight.shape[0]).unsqueeze(-1)
    return torch.where(is_padding, _stop_gradient(rows), rows)


def _stretch(input: Tensor, eps: float) -> float:
    """ONNX rounds a norm's epsilon to float32. Scaling its input by this much makes up for that.

    The error is tiny, but Adam magnifies it wherever a gradient is near zero.
    """
    rounded = float(np.float32(eps))
    return math.sqrt(rounded / eps) if rounded and input.dtype == torch.float64 else 1


def _scale(input: Tensor, factor: float) -> Tensor:
    return input if factor == 1 else input * factor


def _norm(
    normalize: Callable[..., Tensor],
    input: Tensor,
    extent: object,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return normalize(_scale(input, _stretch(input, eps)), extent, weight, bias, eps)


def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    stretch = _stretch(input, eps)
    input = _scale(input, stretch)
    if not training:
        statistics = _scale(running_mean, stretch), _scale(running_var, stretch**2)
        return functional.batch_norm(input, *statistics, weight, bias, eps=eps)
    channels, wide = input.shape[1], torch.promote_types(input.dtype, torch.float32)
    weight = input.new_ones(channels) if weight is None else weight
    bias = input.new_zeros(channels) if bias is None else bias
    normalized, mean, variance = torch.onnx.ops.symbolic_multi_out(
        "plait::BatchNorm",
        (input, weight, bias),
        {"epsilon": float(eps)},
        dtypes=[input.dtype, wide, wide],
        shapes=[input.shape, [channels], [channels]],
        version=1,
    )
    if running_mean is not None and running_var is not None:
        count = torch.scalar_tensor(input.numel() // channels, dtype=torch.float64)
        mean, variance = _scale(mean, 1 / stretch), _scale(variance, stretch**-2)
        # One value to a channel has no variance, and leaves the statistics alone.
        alone = count == 1
        rate = torch.where(alone, 0 * count, torch.full_like(count, momentum)).to(wide)
        unbiased = variance * (count / torch.where(alone, count, count - 1)).to(wide)
        for running, current in ((running_mean, mean), (running_var, unbiased)):
            running.copy_(running * (1 - rate) + _stop_gradient(current) * rate)
    return normalized


def _cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    if input.dim() > 1 and not target.is_floating_point() and not label_smoothing:
        return NotImplemented
    reduction = _reduction(size_average, reduce, reduction)
    if input.dim() == 1:
        options = (weight, None, ignore_index, None, reduction, label_smoothing)
        return _batch_of_one(input, target, *options)
    classes = input.shape[1]
    surprise = -input.log_softmax(1)
    if weight is not None:
        surprise = surprise * weight.reshape(classes, *[1] * (input.dim() - 2))
    if target.is_floating_point():
        if label_smoothing:
            target = target * (1 - label_smoothing) + label_smoothing / classes
        return _reduce((surprise * target).sum(1), reduction)

    counted = target != ignore_index
    hard = functional.cross_entropy(
        input, target, weight, ignore_index=ignore_index, reduction="none"
    )
    uniform = surprise.mean(1).masked_fill(~counted, 0)
    losses = hard * (1 - label_smoothing) + uniform * label_smoothing
    if reduction != "mean":
        return _reduce(losses, reduction)
    shares = counted.to(input.dtype)
    if weight is not None:
        shares = shares * weight[target * counted]
    return losses.sum() / shares.sum()


def _batch_of_one(input: Tensor, target: Tensor, *options: Any) -> Tensor:
    arguments = (input.unsqueeze(0), target.unsqueeze(0), *options)
    loss = _cross_entropy(*arguments)
    return (functional.cross_entropy(*arguments) if loss is NotImplemented else loss).reshape(())


def _binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    def loss(target: Tensor, reduction: str) -> Tensor:
        shape = input.shape if reduction == "none" else ()
        return _plait_op("BinaryCrossEntropy", input, target, shape=shape, reduction=reduction)

    reduction, target = _reduction(size_average, reduce, reduction), target.to(input.dtype)
    if weight is None and pos_weight is None:
        return loss(target, reduction)
    losses = loss(target, "none")
    if pos_weight is not None:
        losses = losses + (pos_weight - 1) * target * loss(torch.ones_like(target), "none")
    return _reduce(losses if weight is None else losses * weight, reduction)


def _binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    def log(probability: Tensor) -> Tensor:
        """At least -100, as in PyTorch, and with a finite gradient at 0."""
        vanished = probability == 0
        return (
            probability.masked_fill(vanished, 1).log().masked_fill(vanished, -100).clamp(min=-100)
        )

    losses = -(target * log(input) + (1 - target) * log(1 - input))
    reduction = _reduction(size_average, reduce, reduction)
    return _reduce(losses if weight is None else losses * weight, reduction)


def _clamp(input: Tensor, min: Any = None, max: Any = None, out: Tensor | None = None) -> Any:
    """The gradient at a bound is Clip's for a number, and that of Max or Min for a tensor.

    The exporter chooses between them by the function's name.
    """
    if not input.is_floating_point():
        return NotImplemented
    if isinstance(min, Tensor) or isinstance(max, Tensor):
        result = input if min is None else torch.maximum(input, min)
        result = result if max is None else torch.minimum(result, max)
    else:
        bounds = [b if b is None else torch.scalar_tensor(b, dtype=input.dtype) for b in (min, max)]
        result = torch.onnx.ops.symbolic(
            "Clip", (input, *bounds), dtype=input.dtype, shape=input.shape
        )
    return result if out is None else out.copy_(result)


def _clamp_max(input: Tensor, max: Any, out: Tensor | None = None) -> Any:
    return _clamp(input, None, max, out)


def _in_place(rewrite: Callable[..., Any], input: Tensor, *args: Any, **kwargs: Any) -> Any:
    return rewrite(input, *args, **kwargs, out=input)


def _register_hook(self: Tensor, hook: object) -> None:
    raise Error("a gradient hook (Tensor.register_hook) cannot be exported")


_CLAMPS: dict[str, Callable[..., Any]] = {
    "clamp": _clamp,
    "clip": _clamp,
    "clamp_min": _clamp,
    "clamp_max": _clamp_max,
}
_REWRITES: dict[object, Callable[..., Any]] = {
    functional.embedding: _embedding,
    functional.batch_norm: _batch_norm,
    functional.group_norm: functools.partial(_norm, functional.group_norm),
    functional.layer_norm: functools.partial(_norm, functional.layer_norm),
    functional.cross_entropy: _cross_entropy,
    functional.binary_cross_entropy: _binary_cross_entropy,
    functional.binary_cross_entropy_with_logits: _binary_cross_entropy_with_logits,
    Tensor.angle: angle,
    torch.angle: angle,
    Tensor.detach_: _detach_in_place,
    torch.detach_: _detach_in_place,
    Tensor.new_tensor: _copy_of_data,
    torch.tensor: _copy_of_data,
    Tensor.register_hook: _register_hook,
    **RECURRENT_REWRITES,
    **{
        getattr(owner, name + suffix): functools.partial(_in_place, rewrite) if suffix else rewrite
        for name, rewrite in _CLAMPS.items()
        for owner in (torch, Tensor)
        for suffix in ("", "_")
    },
}


_DETACHES = (torch.detach, Tensor.detach, Tensor.data.__get__)


class Rewrites(torch.overrides.TorchFunctionMode):
    """A stopped gradient is a copy, so whatever may be written through is left as it is."""

    def __init__(self, buffers: list[Tensor]) -> None:
        super().__init__()
        self._buffers = buffers
        # Those made under `no_grad`, by id. Their gradient is stopped where they are read.
        self._views: dict[int, Tensor] = {}

    def _read(self, tensor: Tensor) -> Tensor:
        return _stop_gradient(tensor) if id(tensor) in self._views else tensor

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in _DETACHES:
            return args[0] if any(args[0] is b for b in self._buffers) else _stop_gradient(args[0])
        if not torch.is_grad_enabled():
            args = (*args[:1], *pytree.tree_map_only(Tensor, _stop_gradient, args[1:]))
        elif self._views:
            args, kwargs = pytree.tree_map_only(Tensor, self._read, (args, kwargs))
        result = _REWRITES[func](*args, **kwargs) if func in _REWRITES else NotImplemented
        if result is NotImplemented:
            result = func(*args, **kwargs)
        if torch.is_grad_enabled():
            return result
        operands = [leaf for leaf in pytree.tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]

        def stop(tensor: Tensor) -> Tensor:
            if not any(torch._C._is_alias_of(tensor, operand) for operand in operands):
                return _stop_gradient(tensor)
            of_buffer = any(torch._C._is_alias_of(tensor, buffer) for buffer in self._buffers)
            if not of_buffer and not any(tensor is operand for operand in operands):
                self._views[id(tensor)] = tensor
            return tensor

        return pytree.tree_map_only(Tensor, stop, result)
