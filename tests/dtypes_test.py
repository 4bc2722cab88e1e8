"""Strings, complex numbers and the narrow types: casts, moves, files and the string ops."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import plait
from tests.onnx_graphs import (
    TIERS,
    assert_like_onnxruntime,
    assert_same,
    model_of,
    one_op,
    run_plait,
)

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
NARROW = [*FLOAT8, "float8_e8m0fnu", "float4_e2m1fn", *INTEGERS]
STORED = [*NARROW, "complex64", "complex128", "object"]


def number_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def text(*words):
    return np.array(words, dtype=object)


def sample(dtype, shape):
    values = np.random.default_rng(0).uniform(0.5, 4, shape)
    if dtype == "object":
        return np.char.add("é", values.astype("U5")).astype(object)
    if dtype in INTEGERS:
        values = values.astype(int)
    return (values + 1j / values if "complex" in dtype else values).astype(dtype)


def assert_identical(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes()


@pytest.fixture
def run(tmp_path):
    def run_op(op_type, *inputs, opset=26, **attributes):
        results = run_plait(*one_op(op_type, inputs, opset=opset, **attributes), tmp_path)
        return results[0] if len(results) == 1 else results

    return run_op


@pytest.mark.parametrize("dtype", NARROW)
def test_every_narrow_element_widens_as_in_ml_dtypes(run, dtype):
    bits = (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits
    x = np.arange(1 << bits, dtype=np.uint8).view(dtype)
    assert_same(run("Cast", x, to=TensorProto.DOUBLE), x.astype(np.float64), rtol=0, atol=0)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", [*FLOAT8, "float4_e2m1fn"])
def test_every_float16_narrows_as_in_ml_dtypes(run, dtype, saturate):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = x[~np.isnan(x)]
    largest = float(ml_dtypes.finfo(dtype).max) if saturate else np.inf
    expected = np.clip(x.astype(np.float32), -largest, largest).astype(dtype)
    assert_identical(run("Cast", x, to=number_of(dtype), saturate=saturate), expected)
    assert_identical(run("CastLike", x, expected[:1], saturate=saturate), expected)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_narrow_integers_wrap(run, dtype):
    x = np.arange(-20, 20)
    narrow = x.astype(dtype)
    for wide in (x, x + (1 << 60), (x + np.sign(x) / 2).astype(np.float32)):
        assert_identical(run("Cast", wide, to=number_of(dtype)), narrow)
    assert_identical(run("Cast", narrow, to=TensorProto.UINT8), narrow.astype(int).astype(np.uint8))


def test_a_narrow_cast_is_not_fused_away(tmp_path):
    x = np.linspace(-3, 3, 5000, dtype=np.float32)
    nodes = [
        helper.make_node("Neg", ["x"], ["a"]),
        helper.make_node("Cast", ["a"], ["b"], to=TensorProto.FLOAT8E5M2),
        helper.make_node("Cast", ["b"], ["c"], to=TensorProto.FLOAT),
        helper.make_node("Neg", ["c"], ["y"]),
    ]
    for device in ("cpu", "opencl"):
        (y,) = run_plait(model_of(nodes, {"x": x}, ["y"]), {"x": x}, tmp_path, device=device)
        assert_identical(y, x.astype("float8_e5m2").astype(np.float32))


def test_numbers_become_strings_and_come_back(run):
    x = np.array([0.1, -1e6, 1e-5, np.nan, np.inf, -np.inf], np.float32)
    words = text("0.1", "-1000000", "0.00001", "NaN", "INF", "-INF")
    assert_identical(run("Cast", x, to=TensorProto.STRING), words)
    for x in (
        np.array([5e-324, -np.finfo(float).max, np.pi]),
        np.array([-(1 << 63), (1 << 63) - 1]),
        np.array([(1 << 64) - 1], np.uint64),
        np.array([True, False]),
        np.array([-8, 7], "int4"),
        sample("float8_e4m3fn", (2, 3)),
        sample("float16", (0, 3)),
    ):
        assert_identical(run("CastLike", run("Cast", x, to=TensorProto.STRING), x), x)
    assert run("Cast", text("100.5", "-1E2", "+7"), to=TensorProto.INT8).tolist() == [100, -100, 7]
    assert run("Cast", text("+inf", "0.5"), to=TensorProto.FLOAT).tolist() == [np.inf, 0.5]


def test_bit_cast_keeps_the_bits(run):
    x = sample("complex64", (3, 1))
    assert_identical(run("BitCast", x, to=TensorProto.INT64), x.view(np.int64))
    assert run("BitCast", np.array([-1], "int4"), to=TensorProto.UINT4).tolist() == [15]
    assert_identical(run("BitCast", np.uint8(2), to=TensorProto.BOOL), np.array(True))


@pytest.mark.parametrize("dtype", ["int4", "float8_e5m2", "complex64", "complex128", "object"])
def test_moves(dtype, tmp_path):
    x = sample(dtype, (5, 7))
    padded = np.full((6, 9), "" if dtype == "object" else 0, dtype)
    zero, padded[1:, :7] = padded[0, 0], x
    cases = [
        ("Transpose", ["x"], {}, x.T),
        ("Flatten", ["x"], {"axis": 0}, x.reshape(1, -1)),
        ("Concat", ["x", "x"], {"axis": 1}, np.concatenate([x, x], 1)),
        ("Slice", ["x", [-1], [0], [1], [-2]], {}, x[:, :0:-2]),
        ("Expand", ["x", [2, 1, 1]], {}, np.stack([x, x])),
        ("Tile", ["x", [1, 2]], {}, np.tile(x, 2)),
        ("Pad", ["x", [1, 0, 0, 2]], {}, padded),
        ("Pad", ["x", [1, 1, 1, 1]], {"mode": "edge"}, np.pad(x, 1, "edge")),
        ("Gather", ["x", [3, -1]], {"axis": 1}, x[:, [3, -1]]),
        ("GatherElements", ["x", [[4, 0]]], {}, x[[[4, 0]], [0, 1]]),
        ("GatherND", ["x", [[4, 6]]], {}, x[4, 6:]),
        ("Trilu", ["x"], {"upper": 0}, np.where(np.tri(5, 7, dtype=bool), x, zero).astype(dtype)),
        ("ConstantOfShape", [[3]], {"value": numpy_helper.from_array(x[0, :1])}, x[0, [0, 0, 0]]),
        ("Shape", ["x"], {}, np.array(x.shape)),
    ]
    nodes, constants = [], {}
    for i, (op_type, inputs, attributes, _) in enumerate(cases):
        constants |= {str(given): np.array(given) for given in inputs if given != "x"}
        nodes.append(helper.make_node(op_type, list(map(str, inputs)), [f"y{i}"], **attributes))
    outputs = [node.output[0] for node in nodes]
    models = [
        (model_of(nodes, {"x": x}, outputs, constants=constants), {"x": x}),
        (model_of(nodes, {}, outputs, constants=constants | {"x": x}), {}),
    ]
    for options in [*({"kernels": tier} for tier in TIERS), {"device": "opencl"}]:
        for model, feeds in models:
            for y, case in zip(run_plait(model, feeds, tmp_path, **options), cases, strict=True):
                assert_identical(y, case[-1])


@pytest.mark.parametrize("dtype", STORED)
def test_every_encoding_of_an_initializer(dtype, tmp_path):
    x = sample(dtype, (3, 3))
    model = model_of([], {}, ["raw", "typed"], constants={"raw": x})
    values = [word.encode() for word in x.flat] if dtype == "object" else x.ravel()
    model.graph.initializer.append(helper.make_tensor("typed", number_of(dtype), x.shape, values))
    results = run_plait(model, {}, tmp_path)
    onnx.save(model, tmp_path / "outside.onnx", save_as_external_data=True, size_threshold=0)
    for y in [*results, *plait.Session(tmp_path / "outside.onnx").run({}).values()]:
        assert_identical(y, x)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float4_e2m1fn", "complex64", "int4"])
def test_state_is_saved_or_refused(dtype, tmp_path):
    name = TensorProto.DataType.Name(number_of(dtype))
    (tmp_path / "m.pbtxt").write_text(f"""
        version: 2 opset: 21 state {{ name: "s" dtype: {name} shape: 4 }}
        blocks {{
          inputs {{ name: "x" dtype: {name} shape: 4 }}
          ops {{ type: "Identity" inputs: "x" outputs: "s" }}
          outputs: "s"
        }}""")
    first, second = (plait.Session(tmp_path / "m.pbtxt") for _ in range(2))
    first.run({"x": sample(dtype, 4)})
    if dtype == "int4":
        with pytest.raises(plait.Error, match="safetensors file cannot hold"):
            first.save_state(tmp_path / "state")
        return
    first.save_state(tmp_path / "state")
    second.load_state(tmp_path / "state")
    assert_identical(second.state["s"], sample(dtype, 4))


def test_constants_and_ranges(run):
    assert_identical(run("Constant", value_string="é"), np.array("é", object))
    assert_identical(run("Constant", value_strings=["a", ""]), text("a", ""))
    bounds = np.array([2048, 2056, 1], np.float16)
    expected = np.arange(2048, 2056).astype(np.float16)
    assert_identical(run("Range", *bounds, opset=27, stash_type=1), expected)


def test_string_concat_broadcasts(run):
    assert run("StringConcat", text(["a"], ["é"]), text("", "b")).tolist() == [
        ["a", "ab"],
        ["é", "éb"],
    ]
    assert run("StringConcat", text(), text("b")).shape == (0,)


@pytest.mark.parametrize("delimiter", ["", ",", ",a"])
@pytest.mark.parametrize("limit", [{}, {"maxsplit": 0}, {"maxsplit": 2}])
def test_string_split(delimiter, limit, tmp_path):
    random = np.random.default_rng(1)
    words = ["".join(random.choice(list("aé, \t"), size)).rstrip() for size in range(12)]
    x = text(*words).reshape(3, 4)
    model, feeds = one_op("StringSplit", [x], 2, delimiter=delimiter, **limit)
    assert_same(run_plait(model, feeds, tmp_path), ReferenceEvaluator(model).run(None, feeds))


def test_string_normalizer_knows_unicode(run):
    x = text(["École", "ПРИВЕТ", "", "Straße"])

    def normalized(**attributes):
        return run("StringNormalizer", x, **attributes).tolist()

    assert normalized(case_change_action="LOWER") == [["école", "привет", "", "straße"]]
    assert normalized(stopwords=["éCOLE", "привет"]) == [["", "Straße"]]
    assert normalized(stopwords=["école"], is_case_sensitive=1) == x.tolist()
    assert normalized(stopwords=x[0].tolist()) == [[""]]


def test_regex_full_match(tmp_path):
    x = text(["é1", "é1 "], ["", "ab"])
    assert_like_onnxruntime(*one_op("RegexFullMatch", [x], pattern=r"\pL\d|"), tmp_path)


@pytest.mark.parametrize("seed", range(9))
def test_tf_idf(seed, tmp_path):
    random = np.random.default_rng(seed)
    pool = np.array([0, 2, 0, 1, 2, 2, 1, 0, 0, 1, 2, 2, 2, 0])
    x = random.integers(0, 3, [(13,), (3, 9), (2, 1)][seed % 3])
    least = int(random.integers(1, 3))
    attributes = {
        "mode": ["TF", "IDF", "TFIDF"][seed // 3],
        "min_gram_length": least,
        "max_gram_length": int(random.integers(least, 4)),
        "max_skip_count": int(random.integers(0, 4)),
        "ngram_counts": [0, 2, 8],
        "ngram_indexes": random.permutation(7),
        "weights": random.uniform(1, 2, 7),
    }
    for given, tokens in [
        (x.astype([np.int32, np.int64][seed % 2]), {"pool_int64s": pool}),
        (x.astype(str).astype(object), {"pool_strings": pool.astype(str).tolist()}),
    ]:
        model, feeds = one_op("TfIdfVectorizer", [given], **attributes, **tokens)
        assert_like_onnxruntime(model, feeds, tmp_path)


TF = {
    "mode": "TF",
    "min_gram_length": 1,
    "max_gram_length": 2,
    "max_skip_count": 0,
    "ngram_counts": [0, 1],
    "ngram_indexes": [0, 1],
    "pool_strings": ["a", "a", "b"],
}


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "message"),
    [
        ("Cast", [text("1", "one")], {"to": 1}, '"one" is not a number'),
        ("Cast", [np.complex64(1)], {"to": 1}, "complex numbers are not cast"),
        ("Cast", [np.complex64(1)], {"to": 8}, "not complex"),
        ("Cast", [1.0], {"to": 24, "round_mode": "even"}, "unknown round_mode"),
        ("CastLike", [1.0, text("")], {}, "only Cast"),
        ("BitCast", [np.array(1, "int4")], {"to": 3}, "as many bits"),
        ("BitCast", [np.complex128(1)], {"to": 8}, "as many bits"),
        ("Neg", [np.array(1, "int4")], {}, "does not take this dtype"),
        ("StringConcat", [text("a", "b"), text("a", "b", "c")], {}, "do not broadcast"),
        ("StringConcat", [1.0, 1.0], {}, "expected str"),
        ("StringNormalizer", [text(["a"], ["b"])], {}, r"\[C\] or \[1,C\]"),
        ("StringNormalizer", [text("I")], {"locale": "tr_TR"}, "own rules"),
        ("RegexFullMatch", [text("a")], {"pattern": "(?=a)"}, "bad pattern"),
        ("TfIdfVectorizer", [[1]], TF, "expected str"),
        ("TfIdfVectorizer", [text("a")], TF | {"ngram_counts": [0, 2]}, "does not divide"),
        ("TfIdfVectorizer", [text("a")], TF | {"ngram_indexes": [0]}, "an index for each"),
        ("TfIdfVectorizer", [text("a")], TF | {"ngram_indexes": [0, -1]}, "out of range"),
        ("TfIdfVectorizer", [text("a")], TF | {"mode": "IDF", "weights": [1.0]}, "1 weights"),
    ],
)
def test_refusals(run, op_type, inputs, attributes, message):
    with pytest.raises(plait.Error, match=message):
        run(op_type, *inputs, **attributes)


def test_a_string_wraps_into_an_unsigned_type(tmp_path):
    model, feeds = one_op("Cast", [np.array(["-1", "300"], object)], to=TensorProto.UINT8)
    assert run_plait(model, feeds, tmp_path)[0].tolist() == [255, 44]


def test_a_number_must_fit_a_narrow_input(tmp_path):
    model, _ = one_op("Identity", [np.zeros((), ml_dtypes.float8_e4m3fn)])
    with pytest.raises(plait.Error, match="does not fit"):
        run_plait(model, {"x0": 1000.0}, tmp_path)
