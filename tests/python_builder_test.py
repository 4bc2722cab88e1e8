"""`plait.Builder`."""

import re

import numpy as np
import pytest

import plait

X = np.array([[1, -2], [3, 4]], np.float32)


def results(builder, feeds, **options):
    outputs = plait.Session(builder.build()).run(feeds, **options)
    return [value.tolist() for value in outputs.values()]


def text_of(program, folder):
    program.save(folder / "program.pbtxt")
    return (folder / "program.pbtxt").read_text()


def test_it_writes_what_the_text_format_says(tmp_path):
    b = plait.Builder(opset=20, name="main")
    b.constant([[1.5, 2]], "c")
    b.constant(["a\0", "é"], "words")
    b.state("s", np.int8(3))
    b.input("x", np.float16, [None, 2])
    b.input("q", "int64", sequence=True, optional=True)
    body = b.block()
    body.output(body.input("i"))
    b.op(
        "Any",
        *("x", None, 7),
        out=["y", ""],
        name="first",
        after=["other"],
        device="cuda:1",
        location="a.dsl:3",
        body=body,
        f=np.float32(0.5),
        floats=[1, 2.5],
        i=True,
        ints=(1, np.int64(-2)),
        s="text",
        strings=["a", b"b"],
        to=np.float16,
        value=np.arange(2),
    )
    b.output("y", "s")
    b.entry("read").output("s")
    expected = r"""
        version: 2 opset: 20
        constants { name: "c" dtype: FLOAT32 shape: [1, 2] floats: [1.5, 2] }
        constants { name: "words" dtype: STRING shape: 2 strings: ["a\0", "é"] }
        constants { name: "%0" dtype: INT64 ints: 7 }
        state { name: "s" dtype: INT8 ints: 3 }
        blocks {
          name: "main"
          inputs { name: "x" dtype: FLOAT16 shape: [-1, 2] }
          inputs { name: "q" dtype: INT64 any_rank: true sequence: true optional: true }
          ops {
            type: "Any" inputs: ["x", "", "%0"] outputs: ["y", ""]
            name: "first" after: "other" device: "cuda:1" location: "a.dsl:3"
            attrs { key: "body" value { i: 1 } }
            attrs { key: "f" value { f: 0.5 } }
            attrs { key: "floats" value { floats: [1, 2.5] } }
            attrs { key: "i" value { i: 1 } }
            attrs { key: "ints" value { ints: [1, -2] } }
            attrs { key: "s" value { s: "text" } }
            attrs { key: "strings" value { strings: ["a", "b"] } }
            attrs { key: "to" value { i: 10 } }
            attrs { key: "value" value { t { dtype: INT64 shape: 2 ints: [0, 1] } } }
          }
          outputs: ["y", "s"]
        }
        blocks { inputs { name: "i" } outputs: "i" }
        blocks { name: "read" outputs: "s" }
    """
    assert text_of(b.build(), tmp_path) == text_of(plait.Program.from_text(expected), tmp_path)


def test_values_are_copied_and_a_built_program_is_final():
    b, weights = plait.Builder(opset=21), X.copy()
    b.output(b.op("Neg", weights.T, out="y"))
    program = b.build()
    weights[:] = 0
    b.op("Abs", "y", out="y")
    np.testing.assert_array_equal(plait.Session(program).run({})["y"], -X.T)


def test_if_and_scan():
    b = plait.Builder(opset=21)
    x, flag = b.input("x"), b.input("flag", bool, [])
    yes, no, step = b.block(), b.block(), b.block()
    yes.output(yes.op("Mul", x, 2.0))
    no.output(x)
    total = step.op("Add", step.input("total"), step.input("row"))
    step.output(total, total)
    chosen = b.op("If", flag, then_branch=yes, else_branch=no)
    b.output(*b.op("Scan", [0.0, 0.0], chosen, body=step, num_scan_inputs=1, out=2))
    assert results(b, {"x": X, "flag": False}) == [[4, 2], [[1, -2], [4, 2]]]
    assert results(b, {"x": X, "flag": True})[0] == [8, 4]


def test_an_error_names_the_line_that_wrote_the_op():
    b = plait.Builder(opset=21)
    b.output(b.op("MatMul", b.input("x"), np.ones((3, 3), np.float32)))
    line = test_an_error_names_the_line_that_wrote_the_op.__code__.co_firstlineno + 2
    with pytest.raises(plait.Error, match=re.escape(f"(MatMul) at {__file__}:{line}:")):
        results(b, {"x": X})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: plait.Builder("21"), "opset: expected an int"),
        (lambda b: b.input("x", "quaternion"), "dtype: "),
        (lambda b: b.input("x", None), "dtype: expected a dtype"),
        (lambda b: b.input("x", shape=[-2]), "shape: expected a number from 0"),
        (lambda b: b.input("x", shape=3), "shape: expected a list"),
        (lambda b: b.constant([[1], [2, 3]]), "inhomogeneous"),
        (lambda b: b.constant(["a", 1]), "expected a str, got int"),
        (lambda b: b.state("s", None), "s: expected a NumPy array"),
        (lambda b: b.op("Neg", "x", after="first"), "after: expected a list of str"),
        (lambda b: b.op("Neg", "x", axis=2**70), "axis: "),
        (lambda b: b.op("Neg", "x", axes=[1, "2"]), "axes: "),
        (lambda b: b.op("Loop", body=plait.Builder(21).block()), "another builder"),
        (lambda b: b.output(["x"]), "output: expected a str, got list"),
    ],
)
def test_a_mistake_is_raised_at_once(mistake, message):
    with pytest.raises(plait.Error, match=re.escape(message)):
        mistake(plait.Builder(opset=21))


def test_an_attribute_may_be_none_or_a_numpy_vector():
    b = plait.Builder(opset=21)
    b.output(
        b.op("Transpose", X, perm=np.argsort([1, 0])),
        b.op("Flatten", X, axis=None),
        b.op("Constant", value_floats=np.array([0.5, 2])),
        b.op("ConstantOfShape", [2], value=np.array([7])),
    )
    assert results(b, {}) == [X.T.tolist(), X.tolist(), [0.5, 2], [7, 7]]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([2**63, -1], "int64"),
        (2**63, "int64"),
        ([[-(2**70)]], "int64"),
        (1e300, "float32"),
        ([0.5, 10**400], "float32"),
    ],
)
def test_a_constant_that_overflows_is_refused(value, dtype):
    with pytest.raises(plait.Error, match=f"overflows {dtype}"):
        plait.Builder(opset=21).constant(value)


def test_constants_at_the_limits():
    b = plait.Builder(opset=21)
    values = [[2**63 - 1, -(2**63)], [2**70, 0.5, np.inf], [np.uint64(2**63)]]
    b.output(*map(b.constant, values))
    assert results(b, {}) == values
