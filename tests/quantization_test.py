"""The quantized ops, against ONNX's reference, ONNX Runtime and exact integers."""

import ml_dtypes
import numpy as np
import onnx.reference
import pytest
from onnx import TensorProto, helper

import plait
from tests import onnx_graphs
from tests.onnx_graphs import assert_same, model_of, one_op, plan_of

BYTE_PAIRS = [(a, b) for a in (np.uint8, np.int8) for b in (np.uint8, np.int8)]
INTEGERS = [np.uint8, np.int8, np.uint16, np.int16]
INTEGERS += [ml_dtypes.uint4, ml_dtypes.int4, ml_dtypes.uint2, ml_dtypes.int2]
FLOATS = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2]
FLOATS += [ml_dtypes.float8_e5m2fnuz, ml_dtypes.float4_e2m1fn]
# The shapes of the input and of the scale, and the attributes.
GRANULARITIES = [
    ((), (), {}),
    ((3, 37), (1,), {}),
    ((2, 5, 19), (5,), {}),
    ((2, 5, 19), (19,), {"axis": -1}),
    ((7,), (7,), {"axis": 0}),
    ((3, 8, 5), (3, 2, 5), {"block_size": 4}),
    ((3, 7), (3, 3), {"axis": -1, "block_size": 3}),
    ((5, 2), (1, 2), {"axis": 0, "block_size": 9}),
    ((0, 3), (3,), {}),
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def levels(rng, dtype, shape=()):
    limits = ml_dtypes.iinfo(dtype)
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(rng, shape=(), size=1.0):
    return np.asarray(rng.uniform(size / 2, size, shape), np.float32)


def with_constants(model, feeds):
    """The same model, with all inputs but the first as initializers."""
    first, *rest = feeds
    outputs = [output.name for output in model.graph.output]
    opset = model.opset_import[0].version
    constants = {name: feeds[name] for name in rest}
    feeds = {first: feeds[first]}
    return model_of(model.graph.node, feeds, outputs, opset, constants), feeds


def assert_gives(case, expected, folder):
    for (model, feeds), kernels in [
        (case, "reference"),
        (case, "tuned"),
        (with_constants(*case), "tuned"),
    ]:
        actual = onnx_graphs.run_plait(model, feeds, folder, kernels=kernels)
        assert_same(actual, [np.asarray(x) for x in expected], rtol=0, atol=0)


def assert_like_reference(case, folder):
    model, feeds = case
    assert_gives(case, onnx.reference.ReferenceEvaluator(model).run(None, feeds), folder)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_conversions_at_each_granularity(dtype, rng, tmp_path):
    for shape, scale_shape, attributes in GRANULARITIES:
        x = np.asarray(rng.normal(0, 1, shape) * 10.0 ** rng.integers(0, 6, shape), np.float32)
        scale = scales(rng, scale_shape)
        zero = np.zeros(scale_shape, dtype) if dtype in FLOATS else levels(rng, dtype, scale_shape)
        model, feeds = case = one_op("QuantizeLinear", [x, scale, zero], opset=25, **attributes)
        assert_like_reference(case, tmp_path)
        [y] = onnx_graphs.run_plait(model, feeds, tmp_path)
        for inputs in [y, scale, zero], [y, scale]:
            case = one_op("DequantizeLinear", inputs, opset=25, **attributes)
            assert_like_reference(case, tmp_path)


@pytest.mark.parametrize(
    ("dtype", "scale_dtype", "attributes"),
    [
        (np.float16, np.float16, {}),
        (np.int32, np.int32, {"output_dtype": TensorProto.INT16}),
        (np.float32, ml_dtypes.float8_e8m0fnu, {"output_dtype": TensorProto.INT8}),
        (np.float32, np.float32, {"output_dtype": TensorProto.FLOAT8E4M3FN, "saturate": 0}),
    ],
)
def test_types_of_quantizing(dtype, scale_dtype, attributes, rng, tmp_path):
    inputs = [rng.normal(0, 900, 500).astype(dtype), np.array(3.3).astype(scale_dtype)]
    assert_like_reference(one_op("QuantizeLinear", inputs, opset=25, **attributes), tmp_path)


@pytest.mark.parametrize(
    ("scale", "precision", "expected"),
    [
        (np.float32(1), 0, 2049),
        (np.float16(1), 0, 2048),
        (np.float32(1), TensorProto.FLOAT16, 2048),
        (np.float16(1), TensorProto.FLOAT, 2049),
    ],
)
def test_precision_of_the_division(scale, precision, expected, tmp_path):
    inputs = [np.float32(2049), scale, np.int16(0)]
    case = one_op("QuantizeLinear", inputs, opset=25, precision=precision)
    assert_gives(case, [np.int16(expected)], tmp_path)


def test_types_of_dequantizing(rng, tmp_path):
    for x, scale, to in [
        (levels(rng, np.int32, 9), scales(rng), np.float32),
        (levels(rng, np.uint16, 99), np.float16(0.01), np.float16),
        (levels(rng, np.int8, 99), scales(rng), ml_dtypes.bfloat16),
        (levels(rng, np.int8, 9), ml_dtypes.float8_e8m0fnu(0.25), np.float32),
    ]:
        number = 0 if scale.dtype == to else helper.np_dtype_to_tensor_dtype(np.dtype(to))
        case = one_op("DequantizeLinear", [x, scale], opset=25, output_dtype=number)
        assert_gives(case, [(np.float32(x) * np.float32(scale)).astype(to)], tmp_path)


@pytest.mark.parametrize("opset", [10, 13, 19])
def test_ties_go_to_even_before_the_zero_point_is_added(opset, tmp_path):
    x = np.array([0.5, 1.5, -0.5, -2.5, np.inf, -np.inf, np.nan], np.float32)
    case = one_op("QuantizeLinear", [x, np.float32(1), np.int8(1)], opset=opset)
    assert_gives(case, [np.array([1, 3, 1, -1, 127, -128, 0], np.int8)], tmp_path)


@pytest.mark.parametrize("shape", [(), (0, 2), (1,), (7, 129)])
def test_dynamic_quantization(shape, rng, tmp_path):
    x = np.asarray(rng.normal(0, 3, shape), np.float32)
    for values in x, abs(x), -abs(x), 0 * x:
        case = one_op("DynamicQuantizeLinear", [values], outputs=3, opset=11)
        assert_gives(case, onnx_graphs.run_onnxruntime(*case), tmp_path)


def requantized(sums, multiplier, zero):
    limits = np.iinfo(zero.dtype)
    steps = np.rint(np.asarray(sums, np.float32) * multiplier) + zero
    return np.clip(steps, limits.min, limits.max).astype(zero.dtype)


@pytest.mark.parametrize(("left", "right"), BYTE_PAIRS)
def test_matrix_products_are_exact(left, right, rng, tmp_path):
    # The shapes of each side, and of its scale and zero point.
    for a_shape, per_row, b_shape, per_column in [
        ((5, 1031), (), (1031, 70), ()),
        ((4, 9), (4,), (9, 4), (4,)),
        ((2, 1, 5, 9), (2, 1, 5, 1), (3, 9, 7), (3, 1, 7)),
        ((9,), (1,), (2, 9, 3), (3,)),
        ((2, 3, 9), (), (9,), (1,)),
        ((9,), (), (9,), ()),
        ((3, 0), (), (0, 2), (2,)),
        ((0, 3), (), (3, 2), ()),
    ]:
        a, a_zero = levels(rng, left, a_shape), levels(rng, left, per_row)
        b, b_zero = levels(rng, right, b_shape), levels(rng, right, per_column)
        rows = (-1, 1) if per_row == (4,) else per_row
        sums = (a.astype(np.int32) - a_zero.reshape(rows)) @ (b.astype(np.int32) - b_zero)
        assert_gives(one_op("MatMulInteger", [a, b, a_zero, b_zero]), [sums], tmp_path)
        assert_gives(one_op("MatMulInteger", [a, b]), [a.astype(np.int32) @ b], tmp_path)

        a_scale, b_scale = scales(rng, per_row), scales(rng, per_column)
        y_scale, y_zero = scales(rng, size=900), levels(rng, right)
        case = one_op("QLinearMatMul", [a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero])
        multiplier = a_scale.reshape(rows) * b_scale / y_scale
        assert_gives(case, [requantized(sums, multiplier, y_zero)], tmp_path)


def test_matrix_product_of_float8(rng, tmp_path):
    dtype = ml_dtypes.float8_e4m3fn
    a, b = (rng.integers(-8, 9, shape).astype(dtype) for shape in [(3, 5), (5, 4)])
    half, zero = np.float32(0.5), dtype(0)
    case = one_op("QLinearMatMul", [a, half, zero, b, half, zero, half, zero])
    assert_gives(case, [(a.astype(np.float32) @ b.astype(np.float32) / 2).astype(dtype)], tmp_path)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "attributes"),
    [
        ((2, 17, 6, 7), (21, 17, 3, 2), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((1, 16, 5, 5), (1, 16, 1, 1), {}),
        ((1, 16, 5, 5), (3, 16, 1, 1), {"strides": [2, 2]}),
        ((2, 36, 9), (6, 18, 3), {"group": 2, "dilations": [2], "pads": [2, 1]}),
        ((1, 16, 3, 4, 5), (5, 16, 2, 2, 2), {"auto_pad": "SAME_LOWER"}),
        ((1, 3, 9, 8), (8, 3, 3, 3), {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
        ((2, 5, 6, 6), (5, 1, 3, 3), {"group": 5, "pads": [1, 1, 1, 1]}),
        ((1, 2, 20, 20), (2, 1, 17, 17), {"group": 2}),
        ((1, 19, 7, 23), (19, 1, 5, 3), {"group": 19, "pads": [6, 0, 0, 4], "strides": [1, 2]}),
        ((3, 33, 11), (33, 1, 4), {"group": 33, "dilations": [3], "auto_pad": "VALID"}),
        ((1, 4, 1, 1), (4, 1, 1, 1), {"group": 4}),
        ((1, 3, 4, 4), (6, 1, 2, 2), {"group": 3}),
        ((0, 16, 3, 3), (2, 16, 2, 2), {}),
    ],
)
def test_convolutions_are_exact(x_shape, w_shape, attributes, rng, tmp_path):
    by_filter = (-1,) + (1,) * (len(w_shape) - 2)
    for (left, right), filters in zip(BYTE_PAIRS, [(), w_shape[:1]] * 2, strict=True):
        x, x_zero = levels(rng, left, x_shape), levels(rng, left)
        w, w_zero = levels(rng, right, w_shape), levels(rng, right, filters)
        # These sums stay below 2^24, where float32 is exact.
        centered = [np.float32(x) - x_zero, np.float32(w) - w_zero.reshape(*by_filter, 1)]
        [sums] = onnx_graphs.run_onnxruntime(*one_op("Conv", centered, **attributes))
        case = one_op("ConvInteger", [x, w, x_zero, w_zero], **attributes)
        assert_gives(case, [sums.astype(np.int32)], tmp_path)

        x_scale, w_scale = scales(rng), scales(rng, filters)
        y_scale, y_zero = scales(rng, size=3000), levels(rng, left)
        inputs = [x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero]
        if left == np.uint8:
            inputs.append(rng.integers(-50000, 50000, w_shape[0], np.int32))
            sums += inputs[-1].reshape(by_filter)
        expected = requantized(sums, (x_scale * w_scale / y_scale).reshape(by_filter), y_zero)
        assert_gives(one_op("QLinearConv", inputs, **attributes), [expected], tmp_path)


@pytest.mark.parametrize("taps", [258, 259])
def test_convolution_is_exact_where_float32_ends(taps, tmp_path):
    x = np.full((1, 2, taps), 255, np.uint8)
    case = one_op("ConvInteger", [x, x.reshape(2, 1, taps)], group=2)
    assert_gives(case, [np.full((1, 2, 1), 255 * 255 * taps, np.int32)], tmp_path)


@pytest.mark.parametrize(("shape", "total"), [((1, 0, 3), 0), ((1, 2, 2, 2, 2, 2), 32)])
def test_convolution_over_no_channels_or_many_axes(shape, total, tmp_path):
    x = np.ones(shape, np.uint8)
    assert_gives(one_op("ConvInteger", [x, x]), [np.full([1] * x.ndim, total, np.int32)], tmp_path)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_max_pool_of_bytes(dtype, rng, tmp_path):
    x = levels(rng, dtype, (2, 19, 9, 8))
    case = one_op("MaxPool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    assert_gives(case, onnx_graphs.run_onnxruntime(*case), tmp_path)


@pytest.mark.parametrize(
    ("op", "x_shape", "w_shape", "axis", "attributes", "in_integers"),
    [
        ("MatMul", (2, 5, 19), (19, 7), 1, {}, True),
        ("MatMul", (19,), (19, 7), None, {}, True),
        ("Gemm", (5, 19), (7, 19), -2, {"transB": 1}, True),
        ("Conv", (2, 3, 9, 8), (7, 3, 3, 2), 0, {"pads": [1, 0, 2, 1]}, True),
        ("Conv", (1, 7, 9), (7, 1, 3), None, {"group": 7}, True),
        # Scales that differ within a sum cannot be taken out of it.
        ("MatMul", (5, 7), (7, 7), 0, {}, False),
        ("Gemm", (5, 7), (7, 7), 1, {"transB": 1}, False),
        ("Conv", (1, 7, 4), (7, 7, 2), 1, {}, False),
    ],
)
def test_product_of_dequantized_operands(
    op, x_shape, w_shape, axis, attributes, in_integers, rng, tmp_path
):
    per_axis = () if axis is None else w_shape[axis]
    biases = [] if op == "MatMul" else ["bias"]
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "x_scale", "x_zero"], ["x"]),
        helper.make_node("QuantizeLinear", ["real", "scale", "zero"], ["levels"], axis=axis),
        helper.make_node("DequantizeLinear", ["levels", "scale", "zero"], ["w"], axis=axis),
        helper.make_node("DequantizeLinear", ["steps", "x_scale"], ["bias"]),
        helper.make_node(op, ["x", "w", *biases], ["y"], **attributes),
    ]
    for left, right in BYTE_PAIRS:
        constants = {
            "x_scale": scales(rng, size=0.01),
            "x_zero": levels(rng, left),
            "real": np.float32(rng.normal(size=w_shape)),
            "scale": scales(rng, per_axis, 0.02),
            "zero": levels(rng, right, per_axis),
            "steps": rng.integers(-99, 99, 7, np.int32),
        }
        feeds = {"q": levels(rng, left, x_shape)}
        model = model_of(nodes, feeds, ["y"], constants=constants)
        onnx_graphs.assert_like_onnxruntime(model, feeds, tmp_path)
    assert ("plait.IntegerMatMul" in plan_of(model, tmp_path)) == in_integers


@pytest.mark.parametrize(("again", "quantizations"), [("scale", 0), ("other", 1)])
def test_what_was_only_moved_is_not_quantized_again(again, quantizations, rng, tmp_path):
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["x"]),
        helper.make_node("Transpose", ["x"], ["t"]),
        helper.make_node("QuantizeLinear", ["t", again, "zero"], ["levels"]),
        helper.make_node("DequantizeLinear", ["levels", again, "zero"], ["y"]),
    ]
    constants = {"scale": scales(rng), "other": scales(rng), "zero": levels(rng, np.uint8)}
    feeds = {"q": np.arange(256, dtype=np.uint8).reshape(8, 32)}
    model = model_of(nodes, feeds, ["y"], constants=constants)
    onnx_graphs.assert_like_onnxruntime(model, feeds, tmp_path, rtol=0, atol=0)
    assert plan_of(model, tmp_path).count("= plait.Quantize(") == quantizations


def test_constant_weights_are_dequantized_before_shapes_are_known(rng, tmp_path):
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "scale"], ["w"]),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    # Too large to be folded for each shape.
    constants = {"q": levels(rng, np.int8, (1500, 1500)), "scale": scales(rng, 1500)}
    model = model_of(nodes, {"x": np.zeros((1, 1500), np.float32)}, ["y"], constants=constants)
    plan = plan_of(model, tmp_path)
    assert "plait.MatMul" in plan
    assert "plait.Dequantize" not in plan


def test_shared_weights_are_packed_once(rng, tmp_path):
    def bytes_held(products):
        nodes = [helper.make_node("DequantizeLinear", ["q", "scale"], ["w"])]
        for i in range(products):
            nodes += [
                helper.make_node("QuantizeLinear", [f"x{i}", "scale", "zero"], [f"l{i}"]),
                helper.make_node("DequantizeLinear", [f"l{i}", "scale", "zero"], [f"d{i}"]),
                helper.make_node("Gemm", [f"d{i}", "w"], [f"x{i + 1}"], transB=1),
            ]
        constants = {"q": levels(rng, np.int8, (256, 256)), "scale": ONE, "zero": ZERO}
        feeds = {"x0": np.zeros((1, 256), np.float32)}
        model = model_of(nodes, feeds, [f"x{products}"], constants=constants)
        assert plan_of(model, tmp_path).count("= plait.IntegerMatMul(") == products
        session = plait.Session(plait.Program.from_onnx(model))
        session.run(feeds)
        return sum(session.memory().values())

    assert bytes_held(8) < 1.5 * bytes_held(1)


F, U, S = (np.ones((2, 3), dtype) for dtype in (np.float32, np.uint8, np.int8))
ONE, ZERO = np.float32(1), np.uint8(0)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("QuantizeLinear", [F, F[:, 0]], {}, r"expected shape \[3\]"),
        ("QuantizeLinear", [F, F[0], ZERO], {}, r"expected shape \[3\]"),
        ("QuantizeLinear", [F, ONE, U[0]], {}, "expected one element"),
        ("QuantizeLinear", [F, F[0]], {"axis": 2}, "axis"),
        ("QuantizeLinear", [F, F], {"block_size": 2}, r"expected shape \[2,2\]"),
        ("QuantizeLinear", [F, F], {"block_size": -1}, "cannot be negative"),
        ("QuantizeLinear", [F, ONE, ZERO], {"output_dtype": 3}, "output_dtype is i8"),
        ("QuantizeLinear", [F, ONE], {"output_dtype": 1}, "cannot quantize to f32"),
        ("QuantizeLinear", [F, ONE], {"precision": 6}, "precision i32"),
        ("DequantizeLinear", [S, ONE, ZERO], {}, "element types differ"),
        ("DequantizeLinear", [F, ONE], {}, "a quantized type"),
        ("DequantizeLinear", [U, ONE], {"output_dtype": 2}, "floating-point type, not u8"),
        ("MatMulInteger", [U, U], {}, "inner dimensions differ"),
        ("MatMulInteger", [F, U.T], {}, "u8 or i8"),
        ("MatMulInteger", [U, U.T, U[0]], {}, "one for each row"),
        ("MatMulInteger", [U, U.T, None, U.T], {}, "one for each column"),
        ("QLinearMatMul", [U, ONE, ZERO, U.T, ONE, ZERO, F, ZERO], {}, "expected one element"),
        ("ConvInteger", [U[None], U[None]], {"group": 2}, "channels do not match"),
        ("ConvInteger", [U[None], U[None], U[:, 0]], {}, "expected one element"),
        ("ConvInteger", [U[None], U[None], None, U[0]], {}, "one for each filter"),
        ("QLinearConv", [U[None], ONE, ZERO] * 2 + [ONE, ZERO, F[0, :1]], {}, "expected i32"),
    ],
)
def test_bad_calls_are_refused(op, inputs, attributes, message, tmp_path):
    with pytest.raises(plait.Error, match=message):
        onnx_graphs.run_plait(*one_op(op, inputs, opset=25, **attributes), tmp_path)
