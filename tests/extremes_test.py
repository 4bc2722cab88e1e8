"""Small models that ask for unusual sizes or lose their significant digits."""

import numpy as np
import onnx
import pytest

import plait
from tests import cli


def save(folder, signature, body):
    path = folder / "model.onnx"
    header = '<ir_version: 9, opset_import: ["" : 20]>'
    onnx.save(onnx.parser.parse_model(f"{header} model {signature} {{ {body} }}"), path)
    return path


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("window", [(32, 32), (224, 224), (1024, 1024), (1000, 1024)])
def test_an_average_over_a_large_window_does_not_drift(tmp_path, device, window):
    pool = f"y = AveragePool<kernel_shape = {list(window)}>(x)"
    path = save(tmp_path, "(float[1,2,H,W] x) => (float[1,2,A,B] y)", pool)
    image = np.full((1, 2, window[1], window[1]), 0.1, np.float32)
    (y,) = plait.Session(path, device=device).run({"x": image}).values()
    assert y.shape == (1, 2, window[1] - window[0] + 1, 1)
    np.testing.assert_allclose(y, 0.1, rtol=2e-5)


def test_a_window_over_a_vast_image_is_refused_for_its_memory(tmp_path):
    body = """size = Constant<value_ints = [1, 1, 1099511627776]>()
              wide = Expand(x, size)
              y = MaxPool<kernel_shape = [2]>(wide)"""
    session = plait.Session(save(tmp_path, "(float[1] x) => (float[1,1,N] y)", body))
    with pytest.raises(plait.Error, match="out of memory"):
        session.run({"x": np.ones(1, np.float32)})


def test_a_shape_may_depend_on_a_large_input(tmp_path):
    body = """ones = Cast<to = 7>(mask)
              count = ReduceSum<keepdims = 0>(ones)
              zero = Constant<value_int = 0>()
              one = Constant<value_int = 1>()
              y = Range(zero, count, one)"""
    session = plait.Session(save(tmp_path, "(bool[N,N] mask) => (int64[M] y)", body))
    np.testing.assert_array_equal(session.run({"mask": np.eye(1024, dtype=bool)})["y"], range(1024))


@pytest.mark.parametrize(
    ("op", "row"),
    [
        ("LayerNormalization(x, scale)", np.full(37, 0.1)),
        ("ReduceMean(x)", np.sin(np.arange(37)) - np.sin(np.arange(37)).mean()),
    ],
)
def test_check_allows_for_terms_that_cancel(tmp_path, op, row):
    path = save(tmp_path, "(float[37] x, float[37] scale) => (float[N] y)", f"y = {op}")
    np.save(tmp_path / "x.npy", row.astype(np.float32))
    np.save(tmp_path / "scale.npy", np.ones(37, np.float32))
    cli.plait("check", path, "--input-dir", tmp_path)
