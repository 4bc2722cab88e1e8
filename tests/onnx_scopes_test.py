"""Functions and subgraphs of ONNX models, from the file to the result."""

import numpy as np
import onnx
import onnx.parser
import pytest

import plait
from tests.onnx_graphs import assert_like_onnxruntime, run_plait

X = np.float32(np.arange(8).reshape(2, 2, 2))


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18, "local": 1]> {text}')


def test_functions_that_loop_and_call_one_another(tmp_path):
    model = parsed("""
        m (float[2,2,2] x) => (float[2,2,2] y) {
            t = local.Repeat <times = 3> (x)
            y = local.Repeat(t)
        }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Repeat <times: int = 2> (t) => (x) {
            n = Constant <value_int: int = @times> ()
            x = Loop(n, , t) <body = b (int64 i, bool c, float[2,2,2] v) => (bool d, y) {
                d = Identity(c)
                y = local.Step(v, t)
            }>
        }
        <domain: "local", opset_import: ["": 18]>
        Step (x, y) => (t) { n = Add(x, y)  t = Sqrt(n) }""")
    assert_like_onnxruntime(model, {"x": X}, tmp_path)


def test_a_function_keeps_its_own_opset_when_it_is_saved(tmp_path):
    model = parsed("""
        m (float[2,2,2] x) => (float[2,2,2] y) { y = local.Old(x) }
        <domain: "local", opset_import: ["": 11]>
        Old (x) => (y) { y = Softmax(x) }""")
    (y,) = run_plait(model, {"x": X}, tmp_path)
    np.testing.assert_allclose(y.sum((1, 2)), 1, rtol=1e-6)
    plait.Program.from_onnx(model).save(tmp_path / "a.pb")
    np.testing.assert_array_equal(plait.Session(tmp_path / "a.pb").run({"x": X})["y"], y)


@pytest.mark.parametrize("condition", [False, True])
def test_the_weights_of_a_branch_are_its_own_and_go_in_the_weights_file(condition, tmp_path):
    branch = "b () => (float[4096] z) { z = Identity(w) }"
    model = parsed(f"""m (bool c) => (float[4096] y) {{
        y = If(c) <then_branch = {branch}, else_branch = {branch}> }}""")
    w = np.arange(4096, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    model.graph.node[0].attribute[0].g.initializer.append(onnx.numpy_helper.from_array(-w, "w"))
    plait.Program.from_onnx(model).save(tmp_path / "a.pb")
    assert (tmp_path / "a.pb").stat().st_size < w.nbytes
    y = plait.Session(tmp_path / "a.pb").run({"c": np.array(condition)})["y"]
    np.testing.assert_array_equal(y, -w if condition else w)
