"""Sparse tensors, from SciPy and ONNX, against what their dense forms give."""

import itertools
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy import sparse

import plait
from tests.cli import plait as cli

TIERS = ["tuned", "portable", "reference"]
LAYOUTS = ["coo", "csr", "csc"]


def messy(rng, shape, layout="coo", dtype=np.float32, index=np.int32, count=None):
    """Unsorted, with repeats, also within the lines of CSR and CSC. Its sums are exact."""
    count = rng.integers(3 * max(shape) + 1) * (0 not in shape) if count is None else count
    axes = [rng.integers(max(size, 1), size=count) for size in shape]
    values = rng.integers(-4, 5, count).astype(dtype)
    if layout == "coo":
        a = sparse.coo_array((values, tuple(axes)), shape)
        a.coords = tuple(axis.astype(index) for axis in a.coords)
        return a
    major = LAYOUTS.index(layout) - 1
    indptr = np.cumsum([0, *np.bincount(axes[major], minlength=shape[major])])
    a = getattr(sparse, f"{layout}_array")((values, axes[1 - major], indptr), shape)
    a.indices, a.indptr = a.indices.astype(index), a.indptr.astype(index)
    return a


def numbers(rng, shape, dtype=np.float32):
    return rng.integers(-4, 5, shape).astype(dtype)


def build(body, constant=(), **operands):
    """`body(builder, *variables)` returns the results. Gives the program and its feeds."""
    b = plait.Builder(opset=21)
    names = [
        b.constant(value, name)
        if name in constant
        else b.input(name, value.dtype, [None] * value.ndim, sparse=sparse.issparse(value))
        for name, value in operands.items()
    ]
    results = body(b, *names)
    b.output(*([results] if isinstance(results, str) else results))
    return b.build(), {name: v for name, v in operands.items() if name not in constant}


def run(body, constant=(), options=None, **operands):
    program, feeds = build(body, constant, **operands)
    results = list(plait.Session(program, **options or {}).run(feeds).values())
    return results[0] if len(results) == 1 else results


def op(op_type, **attributes):
    return lambda b, *inputs: b.op(op_type, *inputs, **attributes)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("seed", range(150))
def test_a_product_and_its_gradients_are_the_dense_ones(seed):
    rng = np.random.default_rng(seed)
    dtype, index = rng.choice([np.float32, np.float64]), rng.choice([np.int32, np.int64])
    shape = tuple(rng.choice([0, 1, 2, 5, 17, 40], 2, p=[0.05, 0.1, 0.1, 0.25, 0.25, 0.25]))
    a = messy(rng, shape, rng.choice(LAYOUTS), dtype, index)
    transposed, on_right = rng.random(2) < 0.5
    dense = a.toarray().T if transposed else a.toarray()
    other = [*rng.integers(1, 4, rng.integers(2)), rng.choice([1, 3, 16, 70])][: rng.integers(3)]
    other.insert(len(other) if on_right else max(len(other) - 1, 0), dense.shape[not on_right])
    x = numbers(rng, other, dtype)
    expected = x @ dense if on_right else dense @ x
    dy = numbers(rng, expected.shape, dtype)

    def body(b, a, x, dy):
        factor = b.op("Transpose", a) if transposed else a
        y = b.op("MatMul", *([x, factor] if on_right else [factor, x]))
        return [y, *b.op("plait.Gradient", y, dy, a, x, out=2)]

    constant = ["a"] if rng.random() < 0.5 else []
    options = {"kernels": str(rng.choice(TIERS))}
    y, da, dx = run(body, constant, options, a=a, x=x, dy=dy)
    _, dense_da, dense_dx = run(body, a=a.toarray(), x=x, dy=dy)
    assert_same(y, expected)
    assert_same(dx, dense_dx)
    assert (da.format, da.shape, da.nnz) == (a.format, a.shape, a.nnz)
    assert_same(da.data, dense_da[a.tocoo().coords])


@pytest.mark.parametrize("seed", range(40))
def test_a_product_of_any_ranks_is_the_dense_one(seed):
    rng = np.random.default_rng(seed)
    left, right = (2, 3, 4)[rng.integers(3) :], [(4,), (4, 5), (2, 4, 5), (3, 1, 4, 5)][seed % 4]
    a, x = messy(rng, left), messy(rng, right)
    expected = a.toarray() @ x.toarray()
    for operands in ((a, x.toarray()), (a.toarray(), x), (a, x)):
        assert_same(run(op("MatMul"), a=operands[0], x=operands[1]), np.asarray(expected))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", [*LAYOUTS, "bsr", "dia", "dok", "lil"])
def test_every_class_of_scipy_is_taken(kind, layout):
    rng = np.random.default_rng(0)
    a = getattr(sparse, f"{layout}_{kind}")(messy(rng, (6, 4), count=9))
    x = numbers(rng, (4, 3))
    for constant in ([], ["a"]):
        assert_same(run(op("MatMul"), constant, a=a, x=x), a.toarray() @ x)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint64])
def test_integers_multiply_and_wrap(dtype):
    rng = np.random.default_rng(0)
    a, x = messy(rng, (5, 6), dtype=dtype, count=60), numbers(rng, (6, 2), dtype) * dtype(30)
    assert_same(run(op("MatMul"), a=a, x=x), a.toarray() @ x)


def test_gemm_takes_either_operand_sparse():
    rng = np.random.default_rng(0)
    a, x, c = messy(rng, (5, 3), "csr"), messy(rng, (4, 5)), numbers(rng, 4)
    gemm = op("Gemm", transA=1, transB=1, alpha=0.5, beta=2.0)
    expected = 0.5 * a.toarray().T @ x.toarray().T + 2 * c
    assert_same(run(gemm, a=a, x=x.toarray(), c=c), expected)
    assert_same(run(gemm, ["x"], a=a.toarray(), x=x, c=c), expected)


def test_one_session_takes_any_layout_and_size():
    rng = np.random.default_rng(0)
    session = plait.Session(build(op("MatMul"), a=messy(rng, (2, 2)), x=numbers(rng, 2))[0])
    for layout in LAYOUTS * 3:
        a = messy(rng, (4, 4), layout, count=rng.choice([0, 5]))
        x = numbers(rng, 4)
        assert_same(*session.run({"a": a, "x": x}).values(), a @ x)


def test_a_position_with_no_entry_spreads_no_nan():
    a = sparse.csr_array(np.array([[2, 0], [0, 0], [0, 1]], np.float32))
    for width in (1, 3, 20):
        x = np.array([[1], [np.inf]], np.float32).repeat(width, 1)
        assert_same(run(op("MatMul"), a=a, x=x), a @ x)


def test_the_dense_shape_may_be_beyond_any_tensor():
    size = 10_000_000
    a = sparse.coo_array((np.float32([2, 3]), ([size - 1, 0], [1, size - 1])), (size, size))
    y = run(op("MatMul"), a=a, x=np.arange(size, dtype=np.float32))
    assert (y[0], y[-1], np.count_nonzero(y)) == (3 * (size - 1), 2, 2)
    vast = sparse.coo_array(([1.0], ([2**40 - 1], [5])), (2**40, 2**20))
    flipped, shape = run(lambda b, a: [b.op("Transpose", a), b.op("Shape", a)], a=vast)
    assert (flipped.row.tolist(), flipped.col.tolist()) == ([5], [2**40 - 1])
    assert tuple(shape) == vast.shape


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("width", [1, 5, 24])
def test_the_bits_depend_on_neither_the_run_nor_the_threads(layout, width):
    rng = np.random.default_rng(0)
    a = messy(rng, (3000, 2000), layout, count=100_000)
    a.data /= 7
    x = rng.standard_normal((2000, width), np.float32)
    first, *others = (run(op("MatMul"), options={"threads": n}, a=a, x=x) for n in (1, 2, 2, 5))
    np.testing.assert_allclose(first, a @ x, atol=1e-4)
    assert all(first.tobytes() == other.tobytes() for other in others)


def test_a_device_runs_the_product_on_the_host():
    rng = np.random.default_rng(0)
    a, x = messy(rng, (6, 5), "csr", count=12), numbers(rng, (5, 3))

    def body(b, a, x):
        y = b.op("Relu", b.op("MatMul", a, b.op("Neg", x)))
        return [y, b.op("plait.Gradient", y, x)]

    for constant in ([], ["a"]):
        results = run(body, constant, {"device": "opencl"}, a=a, x=x)
        for actual, expected in zip(results, run(body, a=a.toarray(), x=x), strict=True):
            assert_same(actual, expected)


@pytest.mark.parametrize("shape", [(7,), (5, 6), (0, 3), (2, 3, 4)])
@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.bool_])
def test_conversions(shape, dtype):
    a = messy(np.random.default_rng(1), shape, dtype=dtype)
    dense = a.toarray()
    assert_same(run(op("plait.SparseToDense"), a=a), dense)
    found = run(op("plait.SparseFromDense"), a=dense)
    assert (found.format, found.nnz) == (
        "csr" if len(shape) == 2 else "coo",
        np.count_nonzero(dense),
    )
    assert_same(found.toarray(), dense)

    coordinates, values, sizes = run(op("plait.SparseToCoo", out=3), a=a)
    assert_same(coordinates, np.stack(a.coords, 1).astype(np.int64))
    again = run(op("plait.SparseFromCoo"), i=coordinates, v=values, s=sizes)
    assert_same(again.toarray(), dense)

    indptr, indices, values, sizes = run(op("plait.SparseToCsr", out=4), a=a)
    csr = a.reshape(int(np.prod(shape[:-1])), shape[-1]).tocsr()
    assert (indptr.tolist(), indices.tolist()) == (csr.indptr.tolist(), csr.indices.tolist())
    again = run(op("plait.SparseFromCsr"), p=indptr, i=indices, v=values, s=sizes)
    assert_same(again.toarray(), dense)


@pytest.mark.parametrize("constant", [[], ["a"]])
def test_ops_keep_a_tensor_sparse_or_see_it_dense(constant):
    a = messy(np.random.default_rng(0), (4, 5), "csr", count=9)
    dense = a.toarray()
    for body, expected in [
        (op("Identity"), dense),
        (op("Neg"), -dense),
        (op("Transpose", perm=[1, 0]), dense.T),
        (op("Cast", to=np.float64), dense.astype(np.float64)),
    ]:
        result = run(body, constant, a=a)
        assert_same(result.toarray(), expected)
        assert not np.shares_memory(result.data, a.data)
    for body in [
        op("Relu"),
        op("Shape", start=-1),
        op("Size"),
        op("Cast", to=np.bool_),
        op("Transpose", perm=[0, 1]),
        lambda b, a: b.op("Concat", a, a, axis=0),
        lambda b, a: b.op("CastLike", 3, a),
        lambda b, a: b.op("ConstantOfShape", b.op("Shape", a)),
        lambda b, a: b.op("Abs", b.op("Neg", a, name="first"), after=["first"]),
    ]:
        assert_same(run(body, constant, a=a), run(body, a=dense))
    cube = messy(np.random.default_rng(0), (2, 3, 4), count=9)
    assert_same(run(op("Transpose"), constant, a=cube), cube.toarray().T)


@pytest.mark.parametrize("constant", [[], ["a"]])
def test_a_loop_reads_a_matrix_that_could_not_be_dense(constant):
    size = 100_000
    shift = sparse.eye_array(size, k=1, dtype=np.float32, format="csr")

    def body(b, a, x):
        flipped = b.op("Transpose", a)
        step = b.block()
        step.input("i")
        step.output(step.input("go"), step.op("MatMul", flipped, step.input("v")))
        return b.op("Loop", 3, None, x, body=step)

    x = np.arange(size, dtype=np.float32)
    assert_same(
        run(body, constant, a=shift, x=x), np.concatenate([np.zeros(3, np.float32), x[:-3]])
    )


def test_an_optional_input_may_be_sparse():
    b = plait.Builder(opset=21)
    a = b.input("a", shape=[2, 2], sparse=True, optional=True)
    given, absent = b.block(), b.block()
    given.output(given.op("MatMul", given.op("OptionalGetElement", a), [1.0, 2.0]))
    absent.output(absent.op("Neg", [1.0, 2.0]))
    b.output(
        b.op("If", b.op("OptionalHasElement", a), then_branch=given, else_branch=absent, out="y")
    )
    session = plait.Session(b.build())
    assert session.run({})["y"].tolist() == [-1, -2]
    assert session.run({"a": sparse.eye_array(2, dtype=np.float32)})["y"].tolist() == [1, 2]


@pytest.mark.parametrize("kernels", TIERS)
def test_the_values_of_a_fixed_pattern_can_be_trained(kernels):
    rng = np.random.default_rng(0)
    a = messy(rng, (30, 20), count=100)
    a.sum_duplicates()
    order = rng.permutation(a.nnz)
    x = rng.standard_normal((20, 64), np.float32)
    b = plait.Builder(opset=21)
    values = b.state("values", np.zeros(a.nnz, np.float32))
    guess = b.op("plait.SparseFromCoo", np.stack(a.coords, 1)[order], values, a.shape)
    loss = b.op("plait.SquaredError", b.op("MatMul", guess, b.input("x")), a @ x)
    b.op("plait.Sgd", values, b.op("plait.Gradient", loss, values), 8.0, 0.0, out=values)
    b.output(loss)
    session = plait.Session(b.build(), kernels=kernels)
    for _ in range(60):
        session.run({"x": x})
    np.testing.assert_allclose(session.state["values"], a.data[order], atol=1e-3)


def damaged(layout, part, position, value, index=np.int32):
    a = messy(np.random.default_rng(0), (300, 200), layout, index=index, count=1000)
    getattr(a, part)[position] = value
    return a


@pytest.mark.parametrize(
    ("a", "message"),
    [
        (damaged("coo", "row", 700, 300), "row index 300 of entry 700 .* 0 to 299"),
        (damaged("coo", "col", 999, -1), "column index -1 of entry 999"),
        (damaged("csr", "indices", 0, -(2**31)), "column index -2147483648 of entry 0"),
        (damaged("csr", "indices", 5, 2**32, np.int64), "column index 4294967296 of entry 5"),
        (damaged("csc", "indices", 128, 300), "row index 300 of entry 128"),
        (damaged("csr", "indptr", 0, 1), "indptr must go from 0 to .* 1000"),
        (damaged("csr", "indptr", -1, 1001), "indptr must go from 0 to .* 1000"),
        (damaged("csr", "indptr", 9, 2**31 - 1), "indptr must never fall"),
        (damaged("csc", "indptr", 9, -(2**31)), "indptr must never fall"),
    ],
)
def test_a_bad_index_is_refused_by_name(a, message):
    x = np.ones(200, np.float32)

    def sampled(b, a, x):
        y = b.op("MatMul", a, x)
        return b.op("plait.SparseToCoo", b.op("plait.Gradient", y, a, check_finite=0), out=2)[1]

    uses = [(op("MatMul"), np.ones((200, width), np.float32)) for width in (0, 1, 3, 100)]
    uses += [(lambda b, a, x: b.op("MatMul", x, a), np.ones((n, 300), np.float32)) for n in (1, 9)]
    uses += [(sampled, x), (op("Add"), x), (lambda b, a, x: a, x)]
    uses += [(lambda b, a, x: b.op("plait.SparseToCsr", a, out=3), x)]
    uses += [(lambda b, a, x: b.op("plait.SparseToCoo", a), x)]
    for (body, other), kernels in itertools.product(uses, TIERS):
        with pytest.raises(plait.Error, match=f'input "edges": {message}'):
            run(body, options={"kernels": kernels}, edges=a, x=other)
    with pytest.raises(plait.Error, match=f"edges: {message}"):
        run(op("MatMul"), ["edges"], edges=a, x=x)


@pytest.mark.parametrize(
    ("op_type", "indices", "shape", "message"),
    [
        ("Coo", [[[0, 0], [1, 3]]], [2, 3], '"i0": axis 1 index 3 of entry 1'),
        ("Coo", [[0, 6]], [2, 3], "linear index 6"),
        ("Coo", [[0, 1, 2]], [2, 3], r"\[3\]"),
        ("Coo", [[[0], [1]]], [2, 3], r"\[count,2\]"),
        ("Coo", [[0, 1]], [2, -3], "negative size"),
        ("Coo", [[0, 1]], [2**40, 2**40], "2\\^62"),
        ("Csr", [[0, 1, 2], [0, 3]], [2, 3], '"i1": column index 3'),
        ("Csr", [[0, 3, 2], [0, 1]], [2, 3], "indptr must never fall"),
        ("Csr", [[0, 2], [0, 1]], [2, 3], r"\[3\]"),
    ],
)
def test_bad_parts_are_refused(op_type, indices, shape, message):
    parts = {f"i{i}": np.array(index) for i, index in enumerate(indices)}
    parts |= {"v": np.ones(2, np.float32), "s": np.array(shape)}

    def body(b, *names):
        return b.op("MatMul", b.op(f"plait.SparseFrom{op_type}", *names), [1.0, 2.0, 3.0])

    for constant in ([], list(parts)):
        with pytest.raises(plait.Error, match=message):
            run(body, constant, **parts)


def test_the_wrong_kind_of_value_is_refused():
    a, x = sparse.eye_array(3, dtype=np.float32, format="csr"), np.ones(3, np.float32)
    session = plait.Session(build(op("MatMul"), a=a, x=x)[0])
    short = a.copy()
    short.indices = short.indices[:2]
    for feeds, message in [
        ({"a": a.toarray(), "x": x}, '"a": expected .* scipy.sparse'),
        ({"a": a, "x": a}, '"x": expected a dense tensor'),
        (
            {"a": a.astype(float), "x": x},
            r"expected sparse f32\[\?,\?\], but got sparse f64\[3,3\]",
        ),
        ({"a": short, "x": x}, r'"a": expected indices to be i32\[3\]'),
        ({"a": a, "x": x[:2]}, r"inner dimensions differ: .* f32\[3,3\]"),
    ]:
        with pytest.raises(plait.Error, match=message):
            session.run(feeds)
    with pytest.raises(plait.Error, match="expected a sparse tensor"):
        run(op("plait.SparseToCoo", out=2), x=x)
    with pytest.raises(plait.Error, match="state holds only numbers"):
        run(lambda b: b.state("s", a))


def test_nothing_large_is_made_dense_unasked():
    a = sparse.eye_array(20_000, dtype=np.float32, format="csr")
    with pytest.raises(plait.Error, match=r"\(Exp\).* sparse f32\[20000,20000\] .* 1 GiB"):
        plait.Session(build(op("Exp"), ["a"], a=a)[0])
    with pytest.raises(plait.Error, match="1 GiB"):
        run(op("Exp"), a=a)


@pytest.mark.parametrize("name", ["m.pb", "m.pbtxt"])
@pytest.mark.parametrize("count", [0, 5, 2000])
def test_a_saved_program_keeps_them(tmp_path, name, count):
    rng = np.random.default_rng(0)
    held = {layout: messy(rng, (50, 40), layout, count=count) for layout in LAYOUTS}
    held["cube"] = messy(rng, (3, 4, 5), count=count)
    given = messy(rng, (2, 2), count=3)

    def body(b, *names):
        return [*names, b.op("Constant", sparse_value=held["csr"])]

    program, feeds = build(body, held, **held, given=given)
    program.save(tmp_path / name)
    results = plait.Session(tmp_path / name).run(feeds).values()
    for actual, expected in zip(results, [*held.values(), given, held["csr"]], strict=True):
        assert actual.nnz == expected.nnz
        assert_same(actual.toarray(), expected.toarray())


def test_only_a_program_that_needs_it_is_version_3(tmp_path):
    x = np.eye(2, dtype=np.float32)
    for version, program in [
        (1, build(op("Neg"), x=x)),
        (3, build(op("Neg"), x=sparse.csr_array(x))),
        (3, build(op("Neg"), ["x"], x=sparse.csr_array(x))),
        (3, build(op("plait.SparseFromDense"), x=x)),
    ]:
        program[0].save(tmp_path / "m.pbtxt")
        assert f"version: {version}\n" in (tmp_path / "m.pbtxt").read_text()


def test_a_saved_index_out_of_range_is_refused_on_loading():
    text = """
        version: 3 opset: 21
        constants {
          name: "w" dtype: FLOAT32 shape: [2, 3]
          sparse {
            values { dtype: FLOAT32 shape: [1] floats: [5] }
            indices { dtype: INT64 shape: [1, 2] ints: [0, 3] }
          }
        }
        blocks { outputs: "w" }"""
    with pytest.raises(plait.Error, match='constant "w": axis 1 index 3'):
        plait.Program.from_text(text)


def sparse_proto(dense, linear):
    positions = np.flatnonzero(dense)
    indices = positions if linear else np.argwhere(dense)
    values = numpy_helper.from_array(dense.ravel()[positions], "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(indices), dense.shape)


def onnx_model(nodes, inputs=(), outputs=("y",), initializers=()):
    outputs = [
        helper.make_tensor_value_info(y, TensorProto.FLOAT, None) if isinstance(y, str) else y
        for y in outputs
    ]
    graph = helper.make_graph(nodes, "g", inputs, outputs, sparse_initializer=initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("shape", [(6,), (3, 6), (2, 3, 6), (2, 1, 3, 6)])
@pytest.mark.parametrize("in_a_node", [False, True])
def test_onnx_constants_mean_their_dense_tensors(linear, shape, in_a_node):
    rng = np.random.default_rng(0)
    w, x = messy(rng, shape, count=7).toarray(), numbers(rng, (6, 2))
    proto = sparse_proto(w, linear)
    nodes = [
        helper.make_node("MatMul", ["w", "x"], ["product"]),
        helper.make_node("Relu", ["w"], ["positive"]),
        helper.make_node("Transpose", ["w"], ["flipped"]),
    ]
    if in_a_node:
        nodes.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=proto))
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)]
    expected = {"product": w @ x, "positive": np.maximum(w, 0), "flipped": w.T, "w": w}
    for outputs in (list(expected)[:3], list(expected)):
        model = onnx_model(nodes, inputs, outputs, [] if in_a_node else [proto])
        for name, actual in zip(outputs, plait.backend.run_model(model, [x]), strict=True):
            assert_same(actual, expected[name])


@pytest.mark.parametrize("dense", [np.array(["", "é", ""], object), np.array([0, 1j], "c8")])
def test_an_onnx_constant_may_have_any_dtype(dense):
    node = helper.make_node("Concat", ["w", "w"], ["y"], axis=0)
    model = onnx_model([node], initializers=[sparse_proto(dense, linear=True)])
    assert_same(*plait.backend.run_model(model, []), np.tile(dense, 2))


def test_onnx_may_declare_inputs_and_outputs_sparse():
    a, y = (helper.make_sparse_tensor_value_info(n, TensorProto.FLOAT, [3, 3]) for n in "ay")
    model = onnx_model([helper.make_node("Transpose", ["a"], ["y"])], [a], [y])
    given = messy(np.random.default_rng(0), (3, 3), count=4)
    assert_same(plait.backend.run_model(model, [given])[0].toarray(), given.toarray().T)
    node = helper.make_node("MatMul", ["a", "x"], ["y"])
    x = np.ones(3, np.float32)
    assert_same(*plait.backend.run_node(node, [given, x]), given @ x)


def test_a_bad_onnx_initializer_is_refused_by_name():
    proto = sparse_proto(np.eye(3, dtype=np.float32), linear=True)
    proto.dims[0] = 2
    with pytest.raises(plait.Error, match='initializer "w": linear index 8 of entry 2'):
        plait.Program.from_onnx(onnx_model([], outputs=["w"], initializers=[proto]))


def test_training_a_model_keeps_its_sparse_initializer(tmp_path):
    rng = np.random.default_rng(0)
    w, x = messy(rng, (4, 6), count=12).toarray(), numbers(rng, (32, 4))
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"]),
        helper.make_node("MatMul", ["h", "head.weight"], ["y"]),
    ]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 4])]
    model = onnx_model(nodes, inputs, initializers=[sparse_proto(w, linear=False)])
    head = numpy_helper.from_array(rng.standard_normal((6, 2), np.float32), "head.weight")
    model.graph.initializer.append(head)
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/x.npy", x)
    np.save(tmp_path / "data/labels.npy", (x[:, 0] > 0).astype(np.int64))
    cli("train", "m.onnx", "--input-dir", "data", "--output-dir", "out", cwd=tmp_path)
    trained = onnx.load(tmp_path / "out/trained.onnx").graph
    assert trained.sparse_initializer == model.graph.sparse_initializer
    assert trained.initializer[0].raw_data != head.raw_data


@pytest.mark.parametrize(("layout", "shape"), [*((f, (5, 4)) for f in LAYOUTS), ("coo", (2, 3, 4))])
def test_the_command_line_takes_what_scipy_saves(in_an_empty_folder, layout, shape):
    rng = np.random.default_rng(0)
    a, x = messy(rng, shape, layout, count=8), numbers(rng, (4, 2))

    def body(b, a, x):
        return [b.op("MatMul", a, x, out="y"), b.op("Neg", a, out="minus")]

    build(body, ["x"], a=a, x=x)[0].save("m.pb")
    sparse.save_npz("a.npz", a)
    shutil.unpack_archive("a.npz", "in/a", "zip")
    summary = cli("run", "m.pb", "--input-dir", "in", "--output-dir", "out").stdout
    assert "sparse f32[" in summary
    assert_same(np.load("out/y.npy"), a.toarray() @ x)
    with zipfile.ZipFile("minus.npz", "w") as archive:
        for path in Path("out/minus").iterdir():
            archive.write(path, path.name)
    assert_same(sparse.load_npz("minus.npz").toarray(), -a.toarray())
    cli("check", "m.pb", "--input", "a=in/a")
    made_up = cli("check", "m.pb", "--shape", "a=" + "x".join(map(str, shape)))
    assert "an entry in each row" in made_up.stderr


def test_scipy_is_not_needed_until_a_result_is_sparse():
    script = """
import sys
sys.modules["scipy"] = None
import plait
b = plait.Builder(opset=21)
s = b.op("plait.SparseFromCoo", [1], [2.0], [2, 2], out="s")
b.output(b.op("MatMul", s, [1.0, 3.0], out="y"))
session = plait.Session(b.build())
print(session.run({})["y"])
try:
    session.run({}, fetch=["s"])
except plait.Error as error:
    print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.startswith("[6. 0.]\na sparse result needs SciPy")
