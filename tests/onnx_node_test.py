"""ONNX's own conformance cases: each must give the right result, or be refused."""

import functools
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import plait
from tests.onnx_graphs import assert_same

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ("node", "simple", "pytorch-converted", "pytorch-operator")
CASES = [case for suite in SUITES for case in sorted((DATA / suite).glob("test_*"))]
DETERMINISTIC = 1806
LEAST_RIGHT = 1750

READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def saturated_product(*operands):
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (np.float64(x) for x in operands)
    y = np.rint((a - a_zero) @ (b - b_zero) * a_scale * b_scale / scale) + zero
    return np.int8(np.clip(y, -128, 127))


def inverse_transform(x, axis=1):
    y = np.fft.ifft(np.float64(x) @ [1, 1j], axis=int(axis))
    return np.float32(np.stack([y.real, y.imag], -1))


# The data of these contradicts the specification, as docs/ops.md says. They are held to the
# specification, and are not counted as right.
CONTRADICTED = {
    "test_dft_inverse": inverse_transform,
    "test_dft_inverse_opset19": inverse_transform,
    "test_qlinearmatmul_2D_int8_float16": saturated_product,
    "test_qlinearmatmul_2D_int8_float32": saturated_product,
    "test_qlinearmatmul_3D_int8_float16": saturated_product,
    "test_qlinearmatmul_3D_int8_float32": saturated_product,
}


def is_random(case):
    """These 12 are not counted. NumPy's generator gave their values, so only their types matter."""
    return "bernoulli" in case.name or "training_dropout" in case.name


def read_values(folder, prefix, declarations):
    values = {}
    for i, declared in enumerate(declarations):
        message, convert = READERS[declared.type.WhichOneof("value")]
        values[declared.name] = convert(
            message.FromString((folder / f"{prefix}_{i}.pb").read_bytes())
        )
    return values


@functools.cache
def data_sets(case):
    graph = onnx.load(case / "model.onnx").graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [declared for declared in graph.input if declared.name not in constants]
    return [
        (read_values(folder, "input", inputs), read_values(folder, "output", graph.output))
        for folder in sorted(case.glob("test_data_set_*"))
    ]


def run_case(case, kernels):
    session = plait.Session(case / "model.onnx", threads=1, kernels=kernels)
    assert data_sets(case)
    for feeds, outputs in data_sets(case):
        results = session.run(feeds)
        assert list(results) == list(outputs)
        specified = CONTRADICTED.get(case.name)
        wanted = [specified(*feeds.values())] if specified else outputs.values()
        for actual, expected in zip(results.values(), wanted, strict=True):
            if is_random(case) and "zero_ratio" not in case.name:
                assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
                continue
            # The tolerances of ONNX's own runner.
            coarse = isinstance(expected, np.ndarray) and expected.dtype.name == "bfloat16"
            assert_same(actual, expected, rtol=2**-6 if coarse else 1e-3, atol=1e-7)


@pytest.mark.parametrize("kernels", ["tuned", "portable", "reference"])
def test_each_case_is_right_or_refused(kernels):
    assert sum(not is_random(case) for case in CASES) == DETERMINISTIC
    right, refused, wrong = [], [], []
    for case in CASES:
        try:
            run_case(case, kernels)
            right += [] if is_random(case) or case.name in CONTRADICTED else [case.name]
        except plait.Error as error:
            (wrong if is_random(case) else refused).append(f"{case.name}: {error}")
        except AssertionError as error:
            wrong.append(f"{case.name}: {error}")
    print(f"{len(right)} right, {len(wrong)} wrong, {len(refused)} refused:", *refused, sep="\n")
    assert not wrong, "\n".join(wrong)
    assert len(right) >= LEAST_RIGHT
