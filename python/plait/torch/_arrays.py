"""Tensors from PyTorch to Plait and back, with no copy."""

from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray


class Exported:
    """A tensor for DLPack. Its own `__dlpack__` is far slower, and refuses parameters."""

    __slots__ = ("_tensor",)

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def __dlpack__(self, **_: object) -> object:
        # DLPack has no flag for a negation that is yet to be done.
        return torch.utils.dlpack.to_dlpack(self._tensor.resolve_neg())


def to_tensor(array: NDArray[Any]) -> torch.Tensor:
    """Shares the array's memory."""
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
