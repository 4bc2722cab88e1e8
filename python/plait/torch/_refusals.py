"""Refuses the calls that the exporter would translate wrongly, and that have no better translation.

The comparison with PyTorch cannot be left to find them, since they are right for many values.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from onnxscript.function_libs.torch_lib.ops import core, nn, special

from plait._plait import Error

aten = torch.ops.aten


def _always(**_: object) -> bool:
    return True


def _has_divisor(divisor_override: int | None = None, **_: object) -> bool:
    return divisor_override is not None


def _never_repeats(num_samples: int, replacement: bool = False, **_: object) -> bool:
    return not replacement and num_samples != 1


def _may_round_size(self: Any, align_corners: bool, **arguments: Any) -> bool:
    """The exporter samples at the ratio of the sizes, where PyTorch does at the given scale."""
    scales = [scale for name, scale in arguments.items() if name.startswith("scales")]
    return not align_corners and any(
        scale is not None and scale * (size if isinstance(size, int) else 1) % 1
        for size, scale in zip(self.shape[2:], scales, strict=False)
    )


def _refusing(
    overload: object, translate: Any, is_wrong: Callable[..., bool], case: str = ""
) -> Callable[..., Any]:
    function = getattr(translate, "func", None) or translate.function

    @functools.wraps(function)
    def translation(*args: object, **kwargs: object) -> Any:
        if is_wrong(**inspect.signature(function).bind(*args, **kwargs).arguments):
            raise Error(f"{overload}{case} has no exact translation to ONNX")
        return translate(*args, **kwargs)

    return translation


_DIVISOR = _has_divisor, " with divisor_override"
_SCALE = _may_round_size, " with a scale_factor that may not give a whole size"

_RULES: dict[Any, tuple[Any, ...]] = {
    aten._upsample_bicubic2d_aa.default: (nn.aten__upsample_bicubic2d_aa, *_SCALE),
    aten._upsample_bilinear2d_aa.default: (nn.aten__upsample_bilinear2d_aa, *_SCALE),
    aten.allclose.default: (core.aten_allclose, _always),
    aten.avg_pool2d.default: (nn.aten_avg_pool2d, *_DIVISOR),
    aten.avg_pool3d.default: (nn.aten_avg_pool3d, *_DIVISOR),
    aten.erfc.default: (special.aten_special_erfc, _always),
    aten.logcumsumexp.default: (core.aten_logcumsumexp, _always),
    aten.multinomial.default: (core.aten_multinomial, _never_repeats, " without replacement"),
    aten.special_erfc.default: (special.aten_special_erfc, _always),
    aten.special_erfcx.default: (special.aten_special_erfcx, _always),
    aten.unique_consecutive.default: (core.aten_unique_consecutive, _always),
    aten.upsample_bicubic2d.default: (nn.aten_upsample_bicubic2d, *_SCALE),
    aten.upsample_bilinear2d.default: (nn.aten_upsample_bilinear2d, *_SCALE),
    aten.upsample_linear1d.default: (nn.aten_upsample_linear1d, *_SCALE),
    aten.upsample_trilinear3d.default: (nn.aten_upsample_trilinear3d, *_SCALE),
}
REFUSALS = {overload: _refusing(overload, *rule) for overload, rule in _RULES.items()}


def reason(error: BaseException) -> str:
    """Why the exporter failed. It wraps a refusal in several errors of its own."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, Error):
        cause = cause.__cause__
    other = error.__cause__ or error
    return str(cause) if cause else f"{type(other).__name__}: {other}"
