"""Ops that the exporter cannot translate, or translates inexactly, in terms of others."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

aten = torch.ops.aten

_KEY_PADDING = 1


def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    projections = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    query, key, value = (
        functional.linear(*operands).unflatten(-1, (heads, width // heads)).transpose(1, 2)
        for operands in projections
    )
    scores = query @ key.mT * (width // heads) ** -0.5
    if mask is not None:
        mask = mask[:, None, None] if mask_type == _KEY_PADDING else mask
        # The fused op hides a key wherever the mask is not zero, even if it is a float.
        scores = scores.masked_fill(mask.bool(), -math.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ value).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, result.new_empty(0)
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        weights = in_weight, in_bias, out_weight, out_bias
        return _multi_head_attention(x, x, x, width, heads, *weights, mask, mask_type=mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        activation = functional.gelu if use_gelu else functional.relu
        hidden = activation(functional.linear(x, up_weight, up_bias))
        return functional.linear(hidden, down_weight, down_bias)

    for block, *affine in (
        (attend, norm_weight_1, norm_bias_1),
        (feed_forward, norm_weight_2, norm_bias_2),
    ):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), *affine, eps))
        else:
            x = functional.layer_norm(x + block(x), (width,), *affine, eps)
    return x


def _divmod(a: Tensor, b: Tensor | float, *, part: int) -> Any:
    """The exporter takes the floor of a rounded quotient, by which 1 // 0.1 is 10."""
    dtype = torch.result_type(a, b)
    if not dtype.is_floating_point:
        return NotImplemented
    divisor = b if isinstance(b, Tensor) else a.new_full((), b, dtype=dtype)
    rest = a.fmod(divisor)
    rest = torch.where((rest != 0) & ((rest < 0) != (divisor < 0)), rest + divisor, rest)
    ratio, floor = a / divisor, ((a - rest) / divisor).round()
    # A quotient of zero has the ratio's sign.
    floor = torch.where(floor == 0, ratio * 0, floor)
    return (torch.where(divisor == 0, ratio, floor), rest)[part]


def _divide(a: Tensor, b: Tensor | float, *, rounding_mode: str | None) -> Any:
    return _divmod(a, b, part=0) if rounding_mode == "floor" else NotImplemented


def angle(input: Tensor) -> Any:
    """The exporter's own does not go through the translation of `atan2`."""
    if not input.is_complex():
        return NotImplemented
    real, imaginary = torch.view_as_real(input).unbind(-1)
    return torch.atan2(imaginary, real)


def _stable_sort(x: Tensor, *, stable: bool, dim: int = -1, descending: bool = False) -> Any:
    """ONNX's sort is stable."""
    return aten.sort.default(x, dim, descending)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.angle.default: angle,
    aten.div.Tensor_mode: _divide,
    aten.floor_divide.default: functools.partial(_divmod, part=0),
    aten.remainder.Scalar: functools.partial(_divmod, part=1),
    aten.remainder.Tensor: functools.partial(_divmod, part=1),
    aten.sort.stable: _stable_sort,
    # What `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call in inference.
    aten._native_multi_head_attention.default: _multi_head_attention,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
