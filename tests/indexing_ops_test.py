"""Scatters, sorts, selections and the rarer formulas, against ONNX Runtime or NumPy."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import plait
from tests.onnx_graphs import (
    TIERS,
    assert_like_onnxruntime,
    assert_same,
    model_of,
    one_op,
    run_plait,
    session_of,
)

NAN, INF = float("nan"), float("inf")


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def text(values):
    return np.array(values, object)


def normal(*shape):
    return f32(np.random.default_rng(shape).normal(size=shape))


def whole(low, high, *shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def case(op_type, inputs, *expected, **options):
    return pytest.param(op_type, inputs, options, list(expected), id=op_type)


WORDS = text([["b", "", "é"], ["b", "a longer word than fits in place", ""]])
REDUCTIONS = ("none", "add", "mul", "max", "min")

AS_ONNXRUNTIME = [
    *(
        case("ScatterElements", [x, whole(-4, 4, 2, 7, 5), x[:2, [0, 1, 2, 3, 0, 1, 2]] + 1], **how)
        for x in (normal(3, 4, 5), whole(-9, 9, 3, 4, 5, dtype=np.int32))
        for how in ({"axis": -2, "reduction": name} for name in REDUCTIONS)
    ),
    *(
        case("ScatterND", [normal(3, 4, 5), whole(-3, 3, 2, 6, depth), updates], reduction=name)
        for depth, updates in [(1, normal(2, 6, 4, 5)), (2, normal(2, 6, 5)), (3, normal(2, 6))]
        for name in REDUCTIONS
    ),
    case("ScatterND", [normal(3, 4), whole(0, 1, 0, 1), normal(0, 4)]),
    case("ScatterND", [WORDS, i64([[1, 0], [0, -1]]), text(["x", "y"])]),
    case("ScatterElements", [WORDS, i64([[1, 0]]), text([["x", "y"]])]),
    case("Scatter", [normal(4, 3), whole(0, 4, 2, 2, dtype=np.int32), normal(2, 2)], opset=9),
    *(case("OneHot", [whole(-7, 7, 3, 5), i64(4), f32([2, 3])], axis=a) for a in (0, 1, -1)),
    case("OneHot", [f32([1, 3, 0]), f32([3]), f32([0, 1])], opset=9),
    case("OneHot", [whole(0, 1, 0, 2), i64(4), i64([0, 1])]),
    case("OneHot", [i64([1, 5]), i64(2), text(["off", "on"])]),
    case("MaxUnpool", [normal(2, 3, 2), i64(np.arange(12) * 2).reshape(2, 3, 2)], kernel_shape=[3]),
    case(
        "MaxUnpool",
        [normal(1, 1, 2, 2), i64([[[[1, 6], [9, 15]]]]), i64([1, 1, 4, 4])],
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1, 1, 1, 1],
    ),
    case("Col2Im", [normal(2, 9, 5), i64([7]), i64([3])]),
    case(
        "Col2Im",
        [normal(2, 18, 15), i64([5, 7]), i64([2, 3])],
        dilations=[1, 2],
        strides=[2, 1],
        pads=[1, 0, 0, 2],
    ),
    case("Col2Im", [normal(1, 8, 18), i64([3, 4, 3]), i64([1, 2, 2])]),
    case("ReverseSequence", [normal(5, 3, 2), i64([5, 0, 2])]),
    case("ReverseSequence", [WORDS, i64([3, 2])], batch_axis=0, time_axis=1),
    *(case("EyeLike", [normal(3, 5)], k=k) for k in (-4, -1, 0, 3, 9)),
    case("EyeLike", [normal(0, 2)], dtype=TensorProto.INT64),
    *(
        case("TopK", [x, i64([k])], outputs=2, axis=axis, largest=largest)
        for x in (normal(9, 301, 9), whole(-5, 5, 9, 301, 9))
        for axis, k, largest in [(1, 1, 1), (1, 17, 0), (1, 200, 1), (0, 9, 0), (-1, 0, 1)]
    ),
    case("TopK", [normal(3, 7)], outputs=2, opset=9, k=2),
    *(case("Hardmax", [whole(0, 3, 2, 3, 4, dtype=np.float32)], opset=n) for n in (11, 13)),
    case("Hardmax", [normal(2, 3, 4)], axis=0),
    case("Hardmax", [normal(2, 0)]),
    *(
        case("Unique", [x], outputs=4, sorted=order, **axis)
        for x in (whole(-1, 1, 7, 2, 2), whole(0, 2, 2, 9, 1, dtype=np.float32), WORDS)
        for axis in ({}, {"axis": 0}, {"axis": 1})
        for order in (0, 1)
    ),
    case("Unique", [normal(0)]),
    *(case("NonZero", [whole(0, 2, *s, dtype=bool)]) for s in [(9,), (3, 1, 5), (2, 0)]),
    case("NonZero", [f32([[0, -0.0], [NAN, 1e-40]])]),
    case("Compress", [normal(3, 4, 2), np.array([True, False, True])], axis=-2),
    case("Compress", [normal(3, 4), np.array([False, False])], axis=0),
    case("Compress", [WORDS, np.array([True, False, True, False, True])]),
    case("Equal", [WORDS, text(["b", "", "e"])]),
    case("Where", [np.array([[True], [False]]), WORDS, text("else")]),
    *(
        case(f"Bitwise{name}", [whole(-99, 99, 3, 1, dtype=t), whole(-99, 99, 5, dtype=t)])
        for name in ("And", "Or", "Xor")
        for t in (np.int8, np.uint64)
    ),
    case("BitwiseNot", [whole(-99, 99, 7, dtype=np.uint16)]),
    *(case("Celu", [normal(37)], alpha=alpha) for alpha in (0.3, 1.0, 2.0)),
    case("ThresholdedRelu", [f32([-1, 0.5, 0.6, INF])], alpha=0.5),
    case("Shrink", [normal(37)], lambd=0.3, bias=0.1),
    case("Shrink", [whole(-4, 4, 21, dtype=np.int8)], lambd=1.5, bias=-2.0),
    case("Det", [normal(2, 3, 7, 7)]),
    case("ReduceL2", [whole(-99, 99, 5, 7, dtype=np.int32), i64([1])], opset=18),
    case("ReduceLogSum", [whole(1, 999, 5, 7)], opset=13, axes=[0]),
]


@pytest.mark.parametrize(("op_type", "inputs", "options", "_"), AS_ONNXRUNTIME)
def test_agrees_with_onnxruntime(op_type, inputs, options, _, tmp_path):
    assert_like_onnxruntime(*one_op(op_type, inputs, **options), tmp_path)


BIG = 2**63
ODD = f32([1, NAN, -0.0, INF, 0, NAN])
COMPLEX = np.array([1j, 0, 2, 1j], np.complex64)

# Where ONNX Runtime has no kernel, or ONNX leaves a choice.
KNOWN = [
    case("ScatterElements", [f32([0, 0]), i64([1, 1, 1]), f32([1, 2, 3])], f32([0, 3])),
    case(
        "ScatterND",
        [f32([1, NAN]), i64([[0], [1]]), f32([NAN, 2])],
        f32([NAN] * 2),
        reduction="max",
    ),
    case(
        "ScatterND",
        [np.array([False, True]), i64([[0], [1]]), np.array([True, True])],
        np.array([True, True]),
        reduction="add",
    ),
    case("ScatterND", [COMPLEX, i64([[1]]), COMPLEX[:1]], COMPLEX[[0, 0, 2, 3]]),
    case("ScatterND", [f32([1, 2]), whole(0, 1, 0), f32([3, 4])], f32([3, 4])),
    case("OneHot", [i64([-1, 1]), i64(2), i64([0, 1])], i64([[0, 0], [0, 1]]), opset=9),
    case("TopK", [ODD, i64([6])], ODD[[1, 5, 3, 0, 2, 4]], i64([1, 5, 3, 0, 2, 4]), outputs=2),
    case("TopK", [ODD, i64([2])], f32([0, 0]), i64([2, 4]), outputs=2, largest=0),
    case(
        "TopK",
        [np.array([BIG, 1, BIG + 1], np.uint64), i64([1])],
        np.array([BIG + 1], np.uint64),
        i64([2]),
        outputs=2,
    ),
    case("Unique", [ODD], f32([0, 1, INF, NAN]), i64([2, 0, 3, 1]), outputs=2),
    case("Unique", [COMPLEX], COMPLEX[[1, 0, 2]]),
    case("Unique", [normal(3, 0)], normal(1, 0), axis=0),
    case("NonZero", [f32(1)], whole(0, 1, 0, 1)),
    case("NonZero", [COMPLEX + COMPLEX.imag], i64([[0, 2, 3]])),
    case("NonZero", [WORDS], i64([[0, 0, 1, 1], [0, 2, 0, 1]])),
    case("Where", [np.array([True, False]), COMPLEX[:2], COMPLEX[2:3]], COMPLEX[[0, 2]]),
    case(
        "BitShift", [np.uint8([129]), np.uint8([1, 8, 64])], np.uint8([2, 0, 0]), direction="LEFT"
    ),
    case("BitShift", [np.uint64([BIG]), np.uint64([63, 64])], np.uint64([1, 0]), direction="RIGHT"),
    case("Shrink", [i64([2**62 + 1, 0])], i64([2**62, 0]), bias=1.0),
    case(
        "CumProd", [i64([[2, -3, 4]]), i64(1)], i64([[-12, 4, 1]]), opset=26, exclusive=1, reverse=1
    ),
    case("Det", [f32([[[0, 1], [1, 0]], [[0, 1], [0, 2]], [[0, NAN], [0, 1]]])], f32([-1, 0, NAN])),
    case("Det", [normal(2, 0, 0)], f32([1, 1])),
    case("ReduceL2", [np.float16([300, 400])], np.float16([500])),
    case("ReduceLogSumExp", [i64([1000, 1000, 1000])], i64([1001])),
]


@pytest.mark.parametrize(("op_type", "inputs", "options", "expected"), KNOWN)
def test_gives(op_type, inputs, options, expected, tmp_path):
    assert_same(run_plait(*one_op(op_type, inputs, **options), tmp_path), expected)


@pytest.mark.parametrize(
    "name", ["Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"]
)
def test_a_function_is_accurate_near_zero_and_beyond(name, tmp_path):
    x = f32([1e-30, -1e-8, 1e-3, -0.7, 1, 1.001, -30, 1e20, INF, NAN])
    with np.errstate(all="ignore"):
        expected = f32(getattr(np, name.replace("A", "arc").lower())(x.astype(np.float64)))
    assert_same(run_plait(*one_op(name, [x]), tmp_path), [expected], rtol=2e-7, atol=0)


REFUSED = [
    case("ScatterElements", [normal(2), i64([2]), normal(1)], "index 2 is out of range"),
    case("ScatterElements", [normal(2, 1), i64([[0, 0]]), normal(1, 2)], "no larger except"),
    case("ScatterND", [normal(2, 3), i64([[0, -4]]), normal(1)], "axis 1 takes -3 to 2"),
    case("ScatterND", [normal(2, 3), i64([[0]]), normal(3)], r"expected shape \[1,3\]"),
    case("ScatterND", [normal(2), i64([[0, 0]]), normal(1)], "at most 1"),
    case("ScatterND", [normal(2), i64([[0]]), normal(1)], "unknown reduction", reduction="mean"),
    case("ScatterND", [WORDS, i64([0]), WORDS[0]], "a reduction needs", reduction="add"),
    case("OneHot", [i64([0]), f32(NAN), f32([0, 1])], "is not a size"),
    case("OneHot", [i64([0]), i64(2**50), f32([0, 1])], "larger than the limit"),
    case("MaxUnpool", [normal(1, 1, 1), i64([[[2]]])], "index 2 is out", kernel_shape=[2]),
    case(
        "MaxUnpool", [normal(1, 1, 1), i64([[[0]]]), i64([1, 1, 3])], "disagree", kernel_shape=[2]
    ),
    case("Col2Im", [normal(1, 4, 3), i64([3, 3]), i64([2, 2])], r"channels\*4,4"),
    case("Col2Im", [normal(1, 4, 3), i64([2**40, 2**40]), i64([2, 2])], "image_shape"),
    *(case("ReverseSequence", [normal(2, 1), i64([n])], "not from 0 to 2") for n in (-1, 3)),
    case("ReverseSequence", [normal(2, 2), i64([1, 1])], "in either order", batch_axis=0),
    case("EyeLike", [normal(2)], "expected a matrix"),
    case("TopK", [normal(2), i64([3])], "k must be from 0 to 2", outputs=2),
    case("TopK", [normal(2), i64([1])], 'attribute "k"', outputs=2, opset=9),
    case("Unique", [normal(2)], "axis 1 is out of range", axis=1),
    case("Compress", [normal(1), np.array([True, True])], "holds at position 1"),
    case("Equal", [COMPLEX, COMPLEX], "a plain type or str"),
    case("BitShift", [i64([1]), i64([1])], "unsigned", direction="LEFT"),
    case("Shrink", [i64([1])], "floating-point", bias=0.5),
    case("Det", [normal(2, 3)], "square"),
    *(case("Multinomial", [f32([row])], "row 0") for row in ([0, NAN], [INF, 0], [-INF])),
]


@pytest.mark.parametrize(("op_type", "inputs", "options", "messages"), REFUSED)
def test_refuses(op_type, inputs, options, messages, tmp_path):
    with pytest.raises(plait.Error, match=messages[0]):
        run_plait(*one_op(op_type, inputs, **options), tmp_path)


@pytest.mark.parametrize("kernels", TIERS)
def test_a_scatter_spares_data_that_is_still_needed(kernels, tmp_path):
    feeds = {"x": f32([1, 2, 3]), "i": i64([[2], [0], [1]])}
    nodes = [
        helper.make_node("Neg", ["x"], ["a"]),
        helper.make_node("ScatterND", ["a", "i", "a"], ["b"]),
        helper.make_node("ScatterND", ["b", "i", "x"], ["c"], reduction="mul"),
        helper.make_node("ScatterND", ["c", "i", "x"], ["d"], reduction="add"),
        helper.make_node("Sub", ["d", "b"], ["y"]),
    ]
    results = run_plait(model_of(nodes, feeds, ["y"]), feeds, tmp_path, kernels=kernels)
    assert_same([*results, feeds["x"]], [f32([0, -3, 1]), f32([1, 2, 3])])


def test_multinomial_follows_its_weights_and_the_seed(tmp_path):
    weights = np.array([[0, 0.25, 0.75, 0], [0.5, 0, 0.1, 0.4]])
    with np.errstate(divide="ignore"):
        model, feeds = one_op("Multinomial", [np.log(weights) + 1000], sample_size=10000)
    session = session_of(model, tmp_path, seed=1)
    first, second = (session.run(feeds)["y0"] for _ in range(2))
    shares = np.array([np.bincount(row, minlength=4) for row in first]) / 10000
    assert first.dtype == np.int32
    np.testing.assert_allclose(shares, weights, rtol=0.1)
    assert not np.array_equal(first, second)
    assert_same(run_plait(model, feeds, tmp_path, seed=1), [first])


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "x", "expected"),
    [
        ("CumProd", ["x", 0], {}, [2, 0, 3, 0], [1, 8, 0, 0]),
        (
            "ScatterElements",
            [[2.0, 3.0], [0, 0, 1, 1], "x"],
            {"reduction": "mul"},
            [0, 5, 0, 0],
            [10, 0, 0, 0],
        ),
        (
            "ScatterElements",
            [[2.0, 3.0], [0, 0, 1, 1], "x"],
            {"reduction": "max"},
            [2, 1, 4, 4],
            [0.5, 0, 0.5, 0.5],
        ),
    ],
)
def test_a_gradient_at_zeros_and_ties(op_type, operands, attributes, x, expected):
    b = plait.Builder(opset=26)
    b.input("x")
    b.output(b.op("plait.Gradient", b.op(op_type, *operands, **attributes), "x", out="dx"))
    assert_same(plait.Session(b.build()).run({"x": f32(x)})["dx"], f32(expected))


@pytest.mark.parametrize("opset", [9, 11])
def test_no_class_is_hot_for_nan(opset, tmp_path):
    inputs = [np.float32([np.nan, 1]), np.int64(2), np.float32([0, 1])]
    (hot,) = run_plait(*one_op("OneHot", inputs, opset=opset), tmp_path)
    assert hot.tolist() == [[0, 0], [0, 1]]
