"""Replaces the exporter's translations to ONNX where they lose something, or need a rare op."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18 as op
from onnxscript.function_libs.torch_lib.ops import core, fft, nn
from onnxscript.onnx_types import TensorType

from plait.torch._numerics import NUMERICS, constant
from plait.torch._refusals import REFUSALS

aten = torch.ops.aten


def _dropout(input: TensorType, p: float, train: bool | None = True) -> Sequence[TensorType]:
    results: Sequence[TensorType] = op.Dropout(input, constant(p), train is not False)
    return results


def _diagonal(self: TensorType, offset: int = 0, dim1: int = 0, dim2: int = 1) -> TensorType:
    """The exporter's own multiplies by a mask, so an infinity off the diagonal gives NaN."""
    rank = len(self.shape)
    pair = [dim1 % rank, dim2 % rank]
    matrices = op.Transpose(self, perm=[*(axis for axis in range(rank) if axis not in pair), *pair])
    matrices = op.Slice(matrices, [max(-offset, 0), max(offset, 0)], [sys.maxsize] * 2, [-2, -1])
    rows, columns = op.Shape(matrices, start=-2, end=-1), op.Shape(matrices, start=-1)
    shape = op.Concat(op.Shape(matrices, end=-2), op.Mul(rows, columns), axis=0)
    end = op.Mul(op.Min(rows, columns), columns)
    return op.Slice(op.Reshape(matrices, shape, allowzero=1), [0], end, [-1], op.Add(columns, 1))


def _attention(
    query: TensorType,
    key: TensorType,
    value: TensorType,
    attn_mask: TensorType | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> TensorType:
    """The exporter's own has no dropout."""
    number = functools.partial(constant, dtype=query.dtype)
    if enable_gqa and query.shape[1] != key.shape[1]:
        key, value = nn._attention_repeat_kv_for_group_query(query, key, value)
    rank = len(query.shape)
    scores = op.MatMul(query, op.Transpose(key, perm=[*range(rank - 2), rank - 1, rank - 2]))
    if scale is None:
        width = op.Cast(op.Shape(query, start=-1), to=ir.DataType.DOUBLE)
        factor = op.Cast(op.Pow(op.Squeeze(width), constant(-0.5)), to=query.dtype)
    else:
        factor = number(scale)
    scores = op.Mul(scores, factor)
    blind = None
    if is_causal:
        square = op.Expand(number(-math.inf), op.Shape(scores, start=-2))
        scores = op.Add(scores, op.Trilu(square, 1, upper=1))
    elif attn_mask is not None:
        if attn_mask.dtype == ir.DataType.BOOL:
            attn_mask = op.Where(attn_mask, number(0), number(-math.inf))
        attn_mask = op.Cast(attn_mask, to=query.dtype)
        # A query that may see no key gets zeros, and no NaN reaches any gradient.
        blind = op.Equal(op.ReduceMax(attn_mask, [-1]), number(-math.inf))
        scores = op.Add(scores, op.Where(blind, number(0), attn_mask))
    weights = op.Softmax(scores, axis=-1)
    if dropout_p:
        weights, _ = _dropout(weights, dropout_p)
    result = op.MatMul(weights, value)
    return result if blind is None else op.Where(blind, number(0), result)


def _flash_attention(
    query: TensorType,
    key: TensorType,
    value: TensorType,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: TensorType | None = None,
    scale: float | None = None,
) -> tuple[TensorType, TensorType]:
    """What attention becomes under `torch.compile`. Only a gradient reads the second result."""
    result = _attention(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa=True)
    return result, constant(math.nan)


def _split_with_sizes(
    self: TensorType, split_sizes: Sequence[int], dim: int = 0
) -> list[TensorType]:
    pieces, start = [], op.Constant(value_ints=[0])
    for size in split_sizes:
        end = op.Add(start, size)
        pieces.append(op.Slice(self, start, end, [dim]))
        start = end
    return pieces


def _split(self: TensorType, split_size: int, dim: int = 0) -> list[TensorType]:
    return _split_with_sizes(self, [split_size] * math.ceil(self.shape[dim] / split_size), dim)


def _slice_scatter(
    self: TensorType,
    src: TensorType,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> TensorType:
    """What an assignment to a slice becomes."""
    if step != 1:
        return core.aten_slice_scatter(self, src, dim, start, end, step)
    before = core.aten_slice(self, dim, 0, 0 if start is None else start)
    after = core.aten_slice(self, dim, sys.maxsize if end is None else end)
    return op.Concat(before, src, after, axis=dim)


def _select_scatter(self: TensorType, src: TensorType, dim: int, index: int) -> TensorType:
    return _slice_scatter(self, op.Unsqueeze(src, [dim]), dim, index, index + 1 or None)


def _floor_divide(self: TensorType, other: TensorType) -> TensorType:
    """Of integers. The exporter's own, for sizes, rounds toward zero."""
    return op.Div(op.Sub(self, op.Mod(self, other)), other)


def _scatter_reduce(
    self: TensorType,
    dim: int,
    index: TensorType,
    src: TensorType,
    reduce: str,
    include_self: bool = True,
) -> TensorType:
    """The exporter's own takes the last value for the mean."""
    if reduce != "mean":
        return core.aten_scatter_reduce(self, dim, index, src, reduce, include_self)
    total = core.aten_scatter_reduce(self, dim, index, src, "sum", include_self)
    # In 16 bits, a count would soon stop growing.
    ones = [op.Expand(constant(1, ir.DataType.INT64), op.Shape(like)) for like in (self, src)]
    for value, like in zip(ones, (self, src), strict=True):
        value.dtype, value.shape = ir.DataType.INT64, like.shape
    count = core.aten_scatter_reduce(ones[0], dim, index, ones[1], "sum", include_self)
    divide = op.Div if self.dtype.is_floating_point() else _floor_divide
    return divide(total, op.Cast(count, to=self.dtype))


def _real_fft(
    self: TensorType, dim: Sequence[int], normalization: int, onesided: bool
) -> TensorType:
    """A bin that is its own conjugate is real. A rounding error there could make its angle -pi."""
    result = fft.aten__fft_r2c(self, dim, normalization, onesided)
    rank = len(self.shape)
    vanishes = op.Constant(value=ir.tensor([False, True], dtype=ir.DataType.BOOL))
    for axis in dim:
        size, bins = (op.Gather(op.Shape(value), axis) for value in (self, result))
        doubled = op.Mul(op.Range(0, bins, 1), 2)
        is_own = op.Or(op.Equal(doubled, 0), op.Equal(doubled, size))
        vanishes = op.And(vanishes, op.Unsqueeze(is_own, list(range(1, rank - axis + 1))))
    return op.Where(vanishes, constant(0, self.dtype), result)


def _with_exact_alpha(translate: Callable[..., Any]) -> Callable[..., Any]:
    def translation(self: TensorType, other: TensorType, alpha: float = 1) -> TensorType:
        return translate(self, other, alpha if alpha == 1 else constant(alpha))

    return translation


def _with_exact_numbers(translate: Callable[..., Any]) -> Callable[..., Any]:
    """For a translation that would round a Python float to float32 on its way to float64."""

    def exact(value: object) -> object:
        return constant(value) if isinstance(value, float) else value

    @functools.wraps(translate)
    def translation(*args: object, **kwargs: object) -> Any:
        return translate(*map(exact, args), **{name: exact(v) for name, v in kwargs.items()})

    return translation


TRANSLATIONS = {
    **NUMERICS,
    **REFUSALS,
    operator.floordiv: _floor_divide,
    aten._fft_r2c.default: _real_fft,
    aten._scaled_dot_product_flash_attention_for_cpu.default: _flash_attention,
    aten.add.Tensor: _with_exact_alpha(core.aten_add),
    aten.sub.Tensor: _with_exact_alpha(core.aten_sub),
    aten.diagonal.default: _diagonal,
    aten.scatter_reduce.two: _scatter_reduce,
    aten.select_scatter.default: _select_scatter,
    aten.slice_scatter.default: _slice_scatter,
    aten.unsafe_split.Tensor: _split,
    aten.native_dropout.default: _dropout,
    aten.scaled_dot_product_attention.default: _attention,
    aten.split.Tensor: _split,
    aten.split_with_sizes.default: _split_with_sizes,
} | {
    overload: _with_exact_numbers(translate)
    for overload, translate in {
        aten.clamp.default: core.aten_clamp,
        aten.clamp_max.default: core.aten_clamp_max,
        aten.clamp_min.default: core.aten_clamp_min,
        aten.full.default: core.aten_full,
        aten.full_like.default: core.aten_full_like,
        aten.masked_fill.Scalar: core.aten_masked_fill,
        aten.new_full.default: core.aten_new_full,
        aten.scalar_tensor.default: core.aten_scalar_tensor,
    }.items()
}
