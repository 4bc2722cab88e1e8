import numpy as np
import pytest

from benchmarks import accuracy

EXPECTED = np.array([3000, 4000], np.float32)


def test_error_is_relative_to_the_norm_and_the_worst_of_the_outputs():
    close = EXPECTED + np.float32([0.25, 0])
    assert accuracy.check([EXPECTED, close], [EXPECTED, EXPECTED]) == pytest.approx(5e-5)


@pytest.mark.parametrize(
    "actual",
    [
        [EXPECTED + np.float32([1, 0])],
        [np.float32([3000, np.nan])],
        [EXPECTED[None]],
        [EXPECTED.astype(np.float64)],
        [],
    ],
    ids=["value", "nan", "shape", "dtype", "count"],
)
def test_refuses(actual):
    with pytest.raises(accuracy.MismatchError):
        accuracy.check(actual, [EXPECTED])
