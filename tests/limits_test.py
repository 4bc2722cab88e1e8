"""The limits of docs/limits.md, and small files that ask for far too much."""

import os
import re
import resource
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

import plait

GIB = 1 << 30
MIB = 1 << 20
TERA = 1 << 40
# A guard that is broken must not take the machine with it.
ADDRESS_SPACE = 3 * GIB
MACHINE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
PAST_A_CAP = r"out of memory: .* and a cap of \d+"


def cli(command, model, *flags, address_space=ADDRESS_SPACE):
    return subprocess.run(
        [os.environ["PLAIT_CLI"], command, model, "--threads", "1", *flags],
        capture_output=True,
        text=True,
        check=False,
        timeout=300,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space)),
    )


def assert_refused(result, message):
    assert result.returncode == 1, result.stderr
    assert re.search(message, result.stderr), result.stderr
    assert len(result.stderr) < 2000


def builder(body):
    """`body` gets the builder and a float input of one element, and returns the result."""
    b = plait.Builder(opset=24)
    b.output(body(b, b.input("x", np.float32, [1])))
    return b


def saved(body, folder):
    builder(body).build().save(folder / "model.pb")
    return folder / "model.pb"


def run(body, **options):
    session = plait.Session(builder(body).build(), threads=1, **options)
    (result,) = session.run({"x": np.ones(1, np.float32)}).values()
    return result


def spread(b, x, *shape, to=None):
    return b.op("Expand", x if to is None else b.op("Cast", x, to=to), list(shape))


def loop(b, turns, step, *carried, gathers=0):
    """`step` gets the body and the carried values, and returns those and what is gathered."""
    body = b.block()
    body.input("turn")
    go = body.input("go")
    body.output(go, *step(body, *(body.input(f"carried{i}") for i in range(len(carried)))))
    return b.op("Loop", turns, True, *carried, body=body, out=len(carried) + gathers)[-1]


def text(b, x, length):
    """A string that is not known before the run."""
    empty = b.op("Cast", x, to=onnx.TensorProto.STRING)
    return b.op("StringConcat", empty, np.array(["a " * (length // 2)], object))


def test_rank():
    assert run(lambda b, x: b.op("Reshape", x, [1] * 32)).ndim == 32
    with pytest.raises(plait.Error, match="rank 33 is above the limit of 32"):
        run(lambda b, x: b.op("Reshape", x, [1] * 33))


def test_the_size_of_a_tensor():
    def size(elements):
        return run(lambda b, x: b.op("Size", spread(b, x, elements)))

    assert size(16 * TERA) == 16 * TERA
    with pytest.raises(plait.Error, match="larger than the limit of 64 TiB"):
        size(16 * TERA + 1)


def test_nesting():
    def nest(depth):
        def body(b, x):
            inner, plain = b.block(), b.block()
            inner.output(inner.op("Neg", x))
            plain.output(x)
            for _ in range(depth - 1):
                outer = b.block()
                outer.output(outer.op("If", True, then_branch=inner, else_branch=plain))
                inner = outer
            return b.op("If", True, then_branch=inner, else_branch=plain)

        return run(body)

    assert nest(64) == -1
    with pytest.raises(plait.Error, match="nested more than 64 deep"):
        nest(65)


def calls(folder, depth, width=1, top=1, operands=1):
    """Each function calls the next `width` times, and the graph calls the first `top` times."""

    def chain(op_type, count):
        return [
            helper.make_node(op_type, [f"v{i}"], [f"v{i + 1}"], domain="f") for i in range(count)
        ]

    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("f", 1)]
    bodies = [chain(f"F{i + 1}", width) for i in range(depth - 1)]
    bodies.append([helper.make_node("Max", ["v0"] * operands, ["v1"])])
    functions = [
        helper.make_function("f", f"F{i}", ["v0"], body[-1].output, body, opsets)
        for i, body in enumerate(bodies)
    ]
    x, y = (helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [1]) for i in (0, top))
    graph = helper.make_graph(chain("F0", top), "main", [x], [y])
    model = helper.make_model(graph, functions=functions, opset_imports=opsets, ir_version=10)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def test_the_depth_of_calls(tmp_path):
    assert cli("check", calls(tmp_path, 64)).returncode == 0
    assert_refused(cli("check", calls(tmp_path, 65)), "nested more than 64 deep")


@pytest.mark.parametrize(
    "form",
    [
        {"depth": 60, "width": 2},
        {"depth": 19, "width": 2, "top": 64},
        {"depth": 17, "width": 2, "operands": 2000},
    ],
    ids=["nested", "each_call_fits", "few_ops_of_many_operands"],
)
def test_functions_that_inline_exponentially(tmp_path, form):
    result = cli("check", calls(tmp_path, **form), address_space=GIB)
    assert_refused(result, "with its functions inlined, the model would take over 2 GiB")


def test_blocks_that_repeat_exponentially(tmp_path):
    def body(b, x):
        inner = b.block()
        inner.output(x)
        for _ in range(40):
            outer = b.block()
            outer.output(outer.op("If", True, then_branch=inner, else_branch=inner))
            inner = outer
        return b.op("If", True, then_branch=inner, else_branch=inner)

    assert_refused(cli("check", saved(body, tmp_path)), "repeat over a million ops")


def unrolled(b, x, steps, layers=1):
    """There is no kernel for a whole recurrence in float64."""
    sequence = spread(b, x, steps, 1, 1, to=np.float64)
    weights = np.ones((1, 4, 1))
    for _ in range(layers):
        y = b.op("LSTM", sequence, weights, weights, hidden_size=1)
        sequence = b.op("Squeeze", y, [1])
    return sequence


def test_the_steps_of_an_unrolled_recurrence():
    with pytest.raises(plait.Error, match="at most 65536 steps, not 65537"):
        run(lambda b, x: unrolled(b, x, 65537))


@pytest.mark.full
def test_the_longest_unrolled_recurrence_runs():
    assert run(lambda b, x: unrolled(b, x, 65536)).shape == (65536, 1, 1)


@pytest.mark.full
def test_the_ops_of_many_unrolled_recurrences(tmp_path):
    model = saved(lambda b, x: unrolled(b, x, 65536, layers=50), tmp_path)
    assert_refused(cli("check", model, address_space=6 * GIB), "the limit of 4194304 ops")


def test_the_elements_that_give_a_shape():
    def ones(b, count):
        return b.op("ConstantOfShape", [count], value=np.ones(1, np.int32))

    with pytest.raises(plait.Error, match="rank 4194304 is above"):
        run(lambda b, x: b.op("Expand", x, ones(b, 1 << 22)))
    with pytest.raises(plait.Error, match="at most 4194304 elements of an operand"):
        run(lambda b, x: b.op("Expand", x, ones(b, (1 << 22) + 1)))


MORE_THAN_MAPPINGS = 70_000


def sum_of_files(folder, elements):
    """Adds up weights that each have a file of their own, as `onnx.save` can write them."""
    (folder / "ones").write_bytes(np.ones(elements, np.float32).tobytes())
    names = [f"w{i}" for i in range(MORE_THAN_MAPPINGS)]
    result = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [elements])
    graph = helper.make_graph([helper.make_node("Sum", names, ["y"])], "sum", [], [result])
    for name in names:
        (folder / name).symlink_to("ones")
        weight = graph.initializer.add(name=name, data_type=onnx.TensorProto.FLOAT, dims=[elements])
        weight.data_location = onnx.TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=name)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_there_may_be_more_small_files_than_mappings(tmp_path):
    result = cli("run", sum_of_files(tmp_path, 3), "--output-dir", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert np.load(tmp_path / "out/y.npy").tolist() == [MORE_THAN_MAPPINGS] * 3


def test_too_many_large_files_are_refused_with_the_cause(tmp_path):
    assert_refused(cli("run", sum_of_files(tmp_path, 20_000)), r"vm\.max_map_count")


def sparse(b, x, side):
    return b.op("plait.SparseFromCoo", np.zeros((1, 2), np.int64), x, [side, side])


# Each makes a terabyte or more from `x`, which is a constant or an input.
VAST = {
    "ConstantOfShape": lambda b, x: b.op(
        "ConstantOfShape", b.op("Mul", b.op("Cast", x, to=np.int64), TERA)
    ),
    "Expand": lambda b, x: spread(b, x, TERA),
    "Tile": lambda b, x: b.op("Tile", x, [TERA]),
    "Range": lambda b, x: b.op("Range", b.op("Squeeze", x), float(TERA), 1.0),
    "Pad": lambda b, x: b.op("Pad", x, [0, TERA]),
    "Resize": lambda b, x: b.op("Resize", b.op("Reshape", x, [1] * 4), None, None, [1024] * 4),
    "OneHot": lambda b, x: b.op("OneHot", x, TERA, [0.0, 1.0]),
    "broadcast": lambda b, x: b.op("Add", spread(b, x, MIB, 1), spread(b, x, 1, MIB)),
    "MatMul": lambda b, x: b.op("MatMul", spread(b, x, MIB, 1), spread(b, x, 1, MIB)),
    "Gather": lambda b, x: b.op("Gather", spread(b, x, 2, MIB), spread(b, x, MIB, to=np.int64)),
    "Conv": lambda b, x: b.op(
        "Conv", spread(b, x, 1, 1, 1, 1), spread(b, x, 1, 1, 1, 1), pads=[MIB // 2] * 4
    ),
    "ConvTranspose": lambda b, x: b.op(
        "ConvTranspose", spread(b, x, 1, 1, 2, 2), spread(b, x, 1, 1, 1, 1), strides=[MIB] * 2
    ),
    "MaxUnpool": lambda b, x: b.op(
        "MaxUnpool",
        spread(b, x, 1, 1, 1, 1),
        np.zeros((1, 1, 1, 1), np.int64),
        kernel_shape=[MIB] * 2,
    ),
    "AffineGrid": lambda b, x: b.op("AffineGrid", spread(b, x, 1, 2, 3), [1, 1, MIB, MIB]),
    "CenterCropPad": lambda b, x: b.op("CenterCropPad", x, [TERA]),
    "DFT": lambda b, x: b.op("DFT", spread(b, x, 1, 1, 1), TERA),
    "HannWindow": lambda b, x: b.op("Mul", b.op("HannWindow", TERA), x),
    "MelWeightMatrix": lambda b, x: b.op(
        "Mul", b.op("MelWeightMatrix", MIB, 2 * MIB, 8000, 0.0, 4000.0), x
    ),
    "RandomNormal": lambda b, x: b.op("Mul", b.op("RandomNormal", shape=[TERA]), x),
    "Multinomial": lambda b, x: b.op("Multinomial", spread(b, x, 1, 2), sample_size=TERA),
    "RoiAlign": lambda b, x: b.op(
        "RoiAlign",
        spread(b, x, 1, 1, 1, 1),
        spread(b, x, 1, 4),
        [0],
        output_height=MIB,
        output_width=MIB,
    ),
    "SparseToDense": lambda b, x: b.op("plait.SparseToDense", sparse(b, x, MIB)),
    "SparseToCsr": lambda b, x: b.op(
        "plait.SparseToCsr",
        b.op("plait.SparseFromCoo", np.zeros((1, 2), np.int64), x, [TERA, 1]),
        out=4,
    )[0],
    "Unique": lambda b, x: b.op("Unique", spread(b, x, TERA, 0), axis=0),
    "StringConcat": lambda b, x: b.op(
        "StringConcat", text(b, x, MIB), spread(b, text(b, x, 0), MIB)
    ),
    "strings_moved": lambda b, x: spread(b, text(b, x, MIB), MIB),
    "ConcatFromSequence": lambda b, x: b.op(
        "ConcatFromSequence", b.op("SequenceConstruct", *[spread(b, x, 16 * MIB)] * 16384), axis=0
    ),
}


@pytest.mark.parametrize("known", [True, False], ids=["folding", "running"])
@pytest.mark.parametrize("op", VAST)
def test_a_terabyte_is_refused(tmp_path, op, known):
    model = saved(lambda b, x: VAST[op](b, b.constant([1.0]) if known else x), tmp_path)
    np.save(tmp_path / "x.npy", np.ones(1, np.float32))
    assert_refused(cli("run", model, "--input-dir", tmp_path), PAST_A_CAP)


def test_a_sparse_tensor_is_not_made_dense_unasked():
    with pytest.raises(plait.Error, match="1 GiB"):
        run(lambda b, x: b.op("Exp", sparse(b, x, 16385)))


def test_the_pieces_of_an_empty_tensor():
    with pytest.raises(plait.Error, match="at most 1048576 pieces"):
        run(lambda b, x: b.op("SplitToSequence", spread(b, x, TERA, 0)))


@pytest.mark.parametrize("command", ["run", "bench", "inspect", "check"])
def test_a_terabyte_of_state_is_refused(tmp_path, command):
    path = tmp_path / "model.pbtxt"
    state = f'state {{ name: "s" dtype: FLOAT32 shape: [{TERA}] }}'
    path.write_text(f'version: 1 opset: 21 {state} blocks {{ outputs: "s" }}')
    assert_refused(cli(command, path), f'state "s": cpu is {PAST_A_CAP}')


@pytest.mark.parametrize("command", ["bench", "inspect", "check"])
@pytest.mark.parametrize(
    ("count", "elements", "kind"),
    [
        (1, TERA, {}),
        (1, TERA, {"sequence": True}),
        (1, TERA, {"sparse": True}),
        (64, MACHINE // 32, {}),
    ],
)
def test_inputs_are_not_made_up_without_room_for_all(tmp_path, command, count, elements, kind):
    def body(b, x):
        for i in range(count):
            b.input(f"large{i}", np.uint8, [elements, 1], **kind)
        return x

    result = cli(command, saved(body, tmp_path))
    assert_refused(result, r'input "large\d+": cpu is out of memory: about')
    assert "made up" not in result.stderr


def kernels(body, folder):
    """The ops that are left to run."""
    result = cli("inspect", saved(body, folder))
    assert result.returncode == 0, result.stderr
    return set(re.findall(r" = ([\w.]+)", result.stdout))


def test_a_result_that_depends_on_a_shape_is_folded_up_to_its_limit(tmp_path):
    def body(elements):
        return lambda b, x: b.op("ConstantOfShape", b.op("Mul", b.op("Shape", x), elements))

    assert "ConstantOfShape" not in kernels(body(MIB), tmp_path)
    assert "ConstantOfShape" in kernels(body(MIB + 3), tmp_path)


def test_a_product_that_would_take_long_is_not_folded(tmp_path):
    def body(side):
        return lambda b, _: b.op("MatMul", *[b.op("ConstantOfShape", [side, side])] * 2)

    assert "plait.MatMul" not in kernels(body(64), tmp_path)
    assert "plait.MatMul" in kernels(body(2048), tmp_path)


@pytest.mark.full
def test_results_that_are_no_larger_than_their_input_do_not_pile_up(tmp_path):
    def body(b, _):
        large = b.op("ConstantOfShape", [64 * MIB])
        return b.op("Max", *(b.op("Add", large, float(i)) for i in range(200)))

    assert cli("inspect", saved(body, tmp_path), address_space=6 * GIB).returncode == 0


@pytest.mark.full
def test_a_chain_of_large_constants_is_folded_link_by_link(tmp_path):
    def body(b, _):
        large = b.op("ConstantOfShape", [64 * MIB])
        for i in range(9):
            large = b.op("Add", large, float(i))
        return b.op("Slice", large, [0], [1])

    result = cli("inspect", saved(body, tmp_path), address_space=2 * GIB)
    assert result.returncode == 0, result.stderr
    assert "Add" not in result.stdout


def test_a_shape_that_takes_too_much_to_work_out_is_refused():
    def body(b, x):
        large = b.op("ConstantOfShape", [3 * GIB], value=np.ones(1, np.uint8))
        return b.op("Reshape", x, b.op("Cast", b.op("ReduceMax", large), to=np.int64))

    with pytest.raises(plait.Error, match="the limit on folding constants"):
        run(body)


def appended(b, x, turns, item):
    def step(body, sequence):
        return [body.op("SequenceInsert", sequence, item(body))]

    return b.op("SequenceLength", loop(b, turns, step, b.op("SequenceConstruct", item(b))))


def doubled(op_type, **attributes):
    return lambda body, value: [body.op(op_type, value, value, **attributes)]


CAP = 2 * MIB

# With a `scale` of 1 each takes a little of the cap, and with 64 more than all of it. In each, what
# passes the cap is made between plans.
GROWING = {
    "NonZero": lambda b, x, n: b.op("NonZero", spread(b, x, *[1] * 7, 1024 * n, to=np.bool_)),
    "Unique": lambda b, x, n: b.op("Unique", spread(b, x, 1024 * n, to=np.uint8)),
    "NonMaxSuppression": lambda b, x, n: b.op(
        "NonMaxSuppression", spread(b, x, 1, 1, 4), spread(b, x, 1, 2048 * n, 1), 1
    ),
    "SplitToSequence": lambda b, x, n: b.op(
        "SequenceLength", b.op("SplitToSequence", spread(b, x, 512 * n, 0))
    ),
    "ConcatFromSequence": lambda b, x, n: b.op(
        "Size",
        b.op("ConcatFromSequence", b.op("SequenceConstruct", *[spread(b, x, 16384)] * n), axis=0),
    ),
    "sequence_of_one_item": lambda b, x, n: appended(b, x, 256 * n, lambda _: x),
    "sequence_of_strings": lambda b, x, n: appended(b, x, n, lambda body: text(body, x, 1 << 16)),
    "gathering_loop": lambda b, x, n: loop(b, 256 * n, lambda _: [x], gathers=1),
    "doubling_string": lambda b, x, n: loop(
        b, 15 + n.bit_length(), doubled("StringConcat"), text(b, x, 0)
    ),
    "doubling_tensor": lambda b, x, n: loop(b, 13 + n.bit_length(), doubled("Concat", axis=0), x),
    "StringSplit": lambda b, x, n: b.op("StringSplit", text(b, x, 4096 * n), out=2)[1],
    "StringNormalizer": lambda b, x, n: b.op(
        "StringNormalizer", text(b, x, 4096 * n), case_change_action="UPPER"
    ),
    "SparseToCsr": lambda b, x, n: b.op(
        "Size",
        b.op(
            "plait.SparseToCsr",
            b.op("plait.SparseFromCoo", np.zeros((1, 2), np.int64), x, [8192 * n, 1]),
            out=4,
        )[0],
    ),
    "packed_weights": lambda b, x, n: b.op(
        "MatMul", spread(b, x, 1, 128), b.op("ConstantOfShape", [128, 128 * n])
    ),
}


@pytest.mark.parametrize("name", GROWING)
def test_a_cap_holds(name):
    run(lambda b, x: GROWING[name](b, x, 1), memory_cap=CAP)
    program = builder(lambda b, x: GROWING[name](b, x, 64)).build()
    session = plait.Session(program, threads=1, memory_cap=CAP)
    with pytest.raises(plait.Error, match=f"out of memory: .* and a cap of {CAP}"):
        session.run({"x": np.ones(1, np.float32)})
    session.release_memory(plans=True)
    assert session.memory()["cpu"] < 1024
