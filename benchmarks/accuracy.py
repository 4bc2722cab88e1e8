"""What it means for two runtimes to agree."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-4
# Training amplifies rounding, so each of its first losses is held to less.
LOSS_TOLERANCE = 1e-2
CHECKED_STEPS = 20


class MismatchError(Exception):
    pass


def check(
    actual: Iterable[NDArray[Any]], expected: Iterable[NDArray[Any]], tolerance: float = TOLERANCE
) -> float:
    """Returns the largest error of any output, as a fraction of the norm of the expected one.

    Raises MismatchError if that is beyond `tolerance` or not a number, or a type or shape differs.
    """
    actual, expected = list(actual), list(expected)
    got, wanted = ([f"{a.dtype}{list(a.shape)}" for a in arrays] for arrays in (actual, expected))
    if got != wanted:
        raise MismatchError(f"the outputs are {got}, not {wanted}")
    errors = [
        float(np.linalg.norm(a.astype(np.float64) - e) / np.linalg.norm(e.astype(np.float64)))
        for a, e in zip(actual, expected, strict=True)
    ]
    for index, error in enumerate(errors):
        if not error <= tolerance:
            raise MismatchError(f"output {index} is off by {error:.1e} of its norm")
    return max(errors)
