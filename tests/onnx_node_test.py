"""ONNX's own conformance cases: each must give the right result, or be refused."""

from pathlib import Path

import numpy as np
import onnx
import onnx.version_converter
import pytest

import plait

DATA = Path(onnx.__file__).parent / "backend/test/data"
OLDEST_OPSET = 7

# How many cases of each suite must be right, so that refusing everything does not pass.
FLOORS = {"node": 1100, "simple": 6, "pytorch-converted": 79, "pytorch-operator": 35}


def has_only_tensors(model):
    values = [*model.graph.input, *model.graph.output]
    return all(
        value.type.HasField("tensor_type")
        and value.type.tensor_type.elem_type != onnx.TensorProto.STRING
        for value in values
    )


def is_random(case):
    """Whether the expected values came from NumPy's generator, so that only their types count."""
    return "bernoulli" in case.name or (
        "training_dropout" in case.name and "zero_ratio" not in case.name
    )


def model_path(case, model, scratch):
    """Most of the PyTorch cases are in opset 6, which ONNX's converter can often bring up."""
    if all(opset.domain or opset.version >= OLDEST_OPSET for opset in model.opset_import):
        return case / "model.onnx"
    try:
        model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
    except RuntimeError:
        return case / "model.onnx"
    onnx.save(model, scratch / f"{case.name}.onnx")
    return scratch / f"{case.name}.onnx"


def load_tensors(folder, prefix):
    count = len(list(folder.glob(f"{prefix}_*.pb")))
    tensors = (onnx.load_tensor(folder / f"{prefix}_{i}.pb") for i in range(count))
    return [onnx.numpy_helper.to_array(tensor) for tensor in tensors]


def assert_matches(actual, expected, values_too):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if not values_too:
        return
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        # The tolerances of ONNX's own runner.
        rtol = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
        np.testing.assert_allclose(
            actual.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=1e-7
        )


def run_case(case, path, kernels):
    session = plait.Session(path, threads=1, kernels=kernels)
    for folder in sorted(case.glob("test_data_set_*")):
        feeds = dict(zip(session.input_names, load_tensors(folder, "input"), strict=True))
        outputs = session.run(feeds)
        for name, expected in zip(
            session.output_names, load_tensors(folder, "output"), strict=True
        ):
            assert_matches(outputs[name], expected, values_too=not is_random(case))


@pytest.mark.parametrize("kernels", ["tuned", "portable", "reference"])
@pytest.mark.parametrize("suite", FLOORS)
def test_each_case_is_right_or_refused(suite, kernels, tmp_path):
    right, refused, wrong = [], [], []
    for case in sorted((DATA / suite).glob("test_*")):
        model = onnx.load(case / "model.onnx")
        if not has_only_tensors(model):
            continue
        try:
            run_case(case, model_path(case, model, tmp_path), kernels)
            right.append(case.name)
        except plait.Error as error:
            refused.append(f"{case.name}: {error}")
        except AssertionError as error:
            wrong.append(f"{case.name}: {error}")
    print(f"{len(right)} right, {len(wrong)} wrong, {len(refused)} refused:", *refused, sep="\n")
    assert not wrong, "\n".join(wrong)
    assert len(right) >= FLOORS[suite]
