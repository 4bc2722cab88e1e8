"""Translations of elementwise ops that hold over the whole range of finite operands.

The exporter's own follow the textbook's formulas, which overflow, cancel or lose a zero's sign.
"""

import functools
import math

import onnx_ir as ir
import torch
from onnxscript import opset18 as op
from onnxscript.onnx_types import TensorType

aten = torch.ops.aten


def constant(value: float, dtype: ir.DataType = ir.DataType.DOUBLE) -> TensorType:
    return op.Constant(value=ir.tensor(value, dtype=dtype))


def _expm1(self: TensorType) -> TensorType:
    half, one = (constant(value, self.dtype) for value in (0.5, 1))
    return op.Mul(op.Tanh(op.Mul(self, half)), op.Add(op.Exp(self), one))


def _log1p(self: TensorType) -> TensorType:
    low, high, zero, one = (constant(value, self.dtype) for value in (-0.5, 0.5, 0, 1))
    small = op.Clip(self, low, high)
    rounded = op.Add(small, one)
    error = op.Div(op.Sub(op.Sub(rounded, one), small), rounded)
    return op.Where(op.Equal(self, zero), self, op.Sub(op.Log(op.Add(self, one)), error))


def _log_sigmoid(self: TensorType) -> TensorType:
    return op.Neg(op.Softplus(op.Neg(self)))


def _log_add_exp(self: TensorType, other: TensorType, base: float) -> TensorType:
    zero, scale = (constant(value, self.dtype) for value in (0, math.log(base)))
    # Equal infinities have no difference.
    gap = op.Where(op.Equal(self, other), zero, op.Abs(op.Sub(self, other)))
    return op.Add(op.Max(self, other), op.Div(op.Softplus(op.Neg(op.Mul(gap, scale))), scale))


def _atan2(self: TensorType, other: TensorType) -> TensorType:
    """The angle of the nearest half-axis, plus the angle from there."""
    number = functools.partial(constant, dtype=self.dtype)
    y, x, zero = self, other, number(0)
    # The reciprocal shows the sign of a zero.
    below, left = (op.Less(op.Add(v, op.Reciprocal(v)), zero) for v in (y, x))
    steep = op.Greater(op.Abs(y), op.Abs(x))
    axis = op.Where(steep, number(math.pi / 2), op.Where(left, number(math.pi), zero))
    across, along = op.Where(steep, op.Neg(x), y), op.Where(steep, y, x)
    slope = op.Div(across, op.Where(op.Equal(along, zero), number(1), along))
    return op.Add(op.Where(below, op.Neg(axis), axis), op.Atan(slope))


NUMERICS = {
    aten.atan2.default: _atan2,
    aten.expm1.default: _expm1,
    aten.log1p.default: _log1p,
    aten.log_sigmoid.default: _log_sigmoid,
    aten.logaddexp.default: lambda self, other: _log_add_exp(self, other, math.e),
    aten.logaddexp2.default: lambda self, other: _log_add_exp(self, other, 2),
}
