"""Small ONNX models for tests, run by Plait and by a peer."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import plait
from tests import cli

IR_VERSION = 10
TIERS = ("tuned", "reference")


def model_of(nodes, feeds, outputs, opset=21, constants=None):
    """A model whose inputs have the types of the arrays in `feeds`."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    graph = helper.make_graph(
        nodes,
        "test",
        inputs,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(x, name) for name, x in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def one_op(op_type, inputs, outputs=1, opset=21, **attributes):
    """The model and feeds of one op. None leaves an input out."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    feeds = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op_type, names, results, **attributes)
    return model_of([node], feeds, results, opset), feeds


def session_of(model, folder, **options):
    onnx.save(model, folder / "model.onnx")
    return plait.Session(folder / "model.onnx", **options)


def plan_of(model, folder):
    onnx.save(model, folder / "model.onnx")
    return cli.plait("inspect", folder / "model.onnx").stdout


def run_plait(model, feeds, folder, **options):
    return list(session_of(model, folder, **options).run(feeds).values())


def run_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    """For arrays, None, and lists of them."""
    if expected is None or isinstance(expected, list):
        assert type(actual) is type(expected)
        for pair in zip(actual or [], expected or [], strict=True):
            assert_same(*pair, rtol, atol)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biuO":
        np.testing.assert_array_equal(actual, expected)
    else:
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol, atol)


def assert_like_onnxruntime(model, feeds, folder, **tolerances):
    expected = run_onnxruntime(model, feeds)
    for kernels in TIERS:
        assert_same(run_plait(model, feeds, folder, kernels=kernels), expected, **tolerances)
