"""Models in float16 and bfloat16, which the host computes in float32."""

import ml_dtypes
import numpy as np
import onnx.parser
import pytest

import plait
from benchmarks import accuracy
from tests import onnx_graphs
from tests.onnx_graphs import model_of, plan_of

HALVES = [np.float16, ml_dtypes.bfloat16]
# The shapes of `x` and of the constants, and the ops.
MODELS = {
    "convolutions": (
        {"x": (2, 3, 11, 9), "w": (7, 3, 3, 3), "b": (7,), "d": (7, 1, 3, 3), "hi": ()},
        """c = Conv<pads = [1, 1, 1, 1]>(x, w, b)
           r = Clip(c, "", hi)
           e = Conv<group = 7, pads = [1, 1, 1, 1]>(r, d)
           h = Softsign(e)
           j = Concat<axis = 1>(h, r)
           p = MaxPool<kernel_shape = [2, 2]>(j)
           y = GlobalAveragePool(p)""",
    ),
    "attention": (
        {"x": (3, 5, 19), "w": (19, 19), "g": (19,)},
        """n = LayerNormalization(x, g)
           q = MatMul(n, w)
           k = Transpose<perm = [0, 2, 1]>(n)
           s = MatMul(q, k)
           p = Softmax(s)
           v = MatMul(p, n)
           a = Gelu(v)
           t = MatMul(a, w)
           y = Add(t, x)""",
    ),
}


def parsed(ops, feeds, constants, outputs=("y",)):
    nodes = onnx.parser.parse_graph(f"g () => () {{ {ops} }}").node
    return model_of(nodes, feeds, outputs, constants=constants)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_rounded_once_and_has_tuned_kernels(name, dtype, tmp_path):
    shapes, ops = MODELS[name]
    rng = np.random.default_rng(0)
    halves = {key: np.asarray(rng.normal(0, 0.5, shape), dtype) for key, shape in shapes.items()}
    floats = {key: np.asarray(value, np.float32) for key, value in halves.items()}
    feeds, wide_feeds = {"x": halves.pop("x")}, {"x": floats.pop("x")}
    [exact] = onnx_graphs.run_onnxruntime(parsed(ops, wide_feeds, floats), wide_feeds)
    model, step = parsed(ops, feeds, halves), float(ml_dtypes.finfo(dtype).eps)

    [y] = onnx_graphs.run_plait(model, feeds, tmp_path)
    assert y.dtype == dtype
    onnx_graphs.assert_same(np.float32(y), exact, rtol=step / 2 + 1e-4, atol=1e-5)
    [y] = onnx_graphs.run_plait(model, feeds, tmp_path, kernels="reference")
    accuracy.check([np.float32(y)], [exact], 3 * step)
    assert " reference " not in plan_of(model, tmp_path)


@pytest.mark.parametrize("kernels", onnx_graphs.TIERS)
def test_casts_comparisons_and_steps_see_rounded_values(kernels, tmp_path):
    feeds = {"x": np.float16([2048, 0.1])}
    constants = {"b": np.float16([1, 0]), "c": np.float16([1, 10]), "e": np.float16([2048, 1])}
    ops = """s = Add(x, b)
             p = Mul(s, c)
             cast = Cast<to = 1>(p)
             equal = Equal(p, e)
             floor = Floor(p)"""
    model = parsed(ops, feeds, constants, ["cast", "equal", "floor"])
    results = onnx_graphs.run_plait(model, feeds, tmp_path, kernels=kernels)
    assert [result.tolist() for result in results] == [[2048, 1], [True, True], [2048, 1]]


@pytest.mark.parametrize(
    "ops",
    [
        "f = Floor(s) d = Sub(s, f) y = Sqrt(d)",
        "t = Transpose(s) g = LessOrEqual(t, one) d = Sub(one, s) r = Sqrt(d) y = Where(g, r, nil)",
        "m = MatMul(x, w) f = Floor(m) d = Sub(m, f) y = Sqrt(d)",
    ],
)
def test_a_guard_and_what_it_guards_see_one_value(ops, tmp_path):
    feeds = {"x": np.float16([1, 3])}
    constants = {"b": np.float16([2e-4, -2e-4]), "w": np.float16([[1, -2e-4], [1e-4, 1]])}
    constants |= {"one": np.float16(1), "nil": np.float16(0)}
    [y] = onnx_graphs.run_plait(parsed(f"s = Add(x, b) {ops}", feeds, constants), feeds, tmp_path)
    assert y.tolist() == [0, 0]


def test_a_long_cache_is_not_widened_for_one_new_row(tmp_path):
    feeds = {"past": np.ones((99, 4), np.float16), "x": np.ones((1, 4), np.float16)}
    plan = plan_of(parsed("e = Exp(x) y = Concat<axis = 0>(past, e)", feeds, {}), tmp_path)
    assert "f32[100,4]" not in plan


def test_a_cast_to_float16_rounds(tmp_path):
    feeds = {"x": np.float32([2049, 1e5])}
    model = parsed("h = Cast<to = 10>(x) n = Neg(h) y = Cast<to = 1>(n)", feeds, {})
    assert onnx_graphs.run_plait(model, feeds, tmp_path)[0].tolist() == [-2048, -np.inf]


def test_weights_are_widened_before_shapes_are_known_and_a_table_is_not(tmp_path):
    feeds = {"ids": np.int64([3, 1])}
    # Too large to be folded for each shape.
    constants = {name: np.ones((1500, 1500), np.float16) for name in ("table", "w")}
    plan = plan_of(parsed("x = Gather(table, ids) y = MatMul(x, w)", feeds, constants), tmp_path)
    casts = [line for line in plan.splitlines() if "= Cast(" in line]
    assert len(casts) == 2
    assert all("[2,1500]" in line for line in casts)


def test_weights_of_another_dtype_are_refused(tmp_path):
    feeds = {"x": np.ones((2, 2), np.float32)}
    model = parsed("y = MatMul(x, w)", feeds, {"w": np.ones((2, 2), np.float16)})
    with pytest.raises(plait.Error, match=r'MatMul.*the weights are f16, but "x" is f32\[2,2\]'):
        onnx_graphs.run_plait(model, feeds, tmp_path)
