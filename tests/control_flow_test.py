"""If, Loop, Scan, sequences and data-dependent shapes, against ONNX Runtime where it has a view."""

import numpy as np
import onnx.parser
import pytest

import plait
from tests.onnx_graphs import assert_like_onnxruntime, assert_same, run_plait, session_of

X = np.arange(12, dtype=np.float32).reshape(4, 3) / 4 - 1


def parse(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {text}')


def session_from(text, **options):
    return plait.Session(plait.Program.from_text(f"version: 2 opset: 21 {text}"), **options)


BRANCHES = """(bool c, float[N,3] x) => (float[N,3] y, float[N,3] z) {
    t = Relu(x)
    y, z = If(c) <
        then_branch = a () => (p, q) { p = Identity(x)  q = Identity(x) },
        else_branch = b () => (p, q) {
            d = Not(c)
            p = If(d) <
                then_branch = e () => (r) { r = Add(t, x) },
                else_branch = f () => (r) { r = Neg(t) }>
            q = Constant <value = float[1,3] {1, 2, 3}> ()
        }>
}"""

RECURRENCE = """(int64 n, float[N,3] x) => (float[3] last, float[M,3] all)
<float[3,3] w = {1, 0.5, 0, -1, 0, 2, 0.25, 1, 1}, float[3] h0 = {0, 0, 1}, bool yes = {1}> {
    wt = Transpose(w)
    last, all = Loop(n, yes, h0) <body = b (int64 i, bool c, float[3] h)
    => (bool d, float[3] next, float[3] seen) {
        row = Gather(x, i)
        product = MatMul(h, wt)
        sum = Add(product, row)
        next = Tanh(sum)
        seen = Neg(next)
        d = Identity(c)
    }>
}"""

GROWING = """(float[N] x, float limit) => (float[M] y) <bool yes = {1}> {
    y = Loop("", yes, x) <body = b (int64 i, bool c, float[K] h) => (bool d, float[L] next) {
        next = Concat <axis = 0> (h, h)
        total = ReduceSum <keepdims = 0> (next)
        d = Less(total, limit)
    }>
}"""

WINDOWS = """(int64 n, float[N,3] x) => (float[M,3] y)
<bool yes = {1}, int64[1] one = {1}, int64[1] zero = {0}> {
    none = SequenceEmpty()
    rows = Loop(n, yes, none) <body = b (int64 i, bool c, seq(float[1,3]) s)
    => (bool d, seq(float[1,3]) t) {
        start = Unsqueeze(i, zero)
        end = Add(start, one)
        row = Slice(x, start, end)
        squared = Mul(row, row)
        t = SequenceInsert(s, squared)
        d = Identity(c)
    }>
    y = ConcatFromSequence <axis = 0> (rows)
}"""

SCAN = """(float[3] h0, float[3,N] x, float[N,3] u) => (float[3] h, float[3,N] y, float[N,3] z) {
    h, y, z = Scan(h0, x, u) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
        scan_input_directions = [1, 0], scan_output_axes = [1, 0], scan_output_directions = [0, 1],
        body = b (float[3] s, float[3] p, float[3] q) => (float[3] t, float[3] v, float[3] w) {
            v = Mul(p, q)
            t = Add(s, v)
            w = Identity(t)
        }>
}"""

COUNTED = """(float[N,3] x) => (float[M] y, float[K,3] z)
<int64 zero = {0}, int64 one = {1}, float half = {0.5}> {
    large = Greater(x, half)
    ones = Cast <to = 7> (large)
    count = ReduceSum <keepdims = 0> (ones)
    steps = Range(zero, count, one)
    y = Cast <to = 1> (steps)
    where = NonZero(large)
    rows = Gather(where, zero)
    z = Gather(x, rows)
}"""

GUARDED = """(float[N,3] x) => (float[N,3] y) <int64 zero = {0}> {
    none = SequenceEmpty()
    length = SequenceLength(none)
    any = Greater(length, zero)
    y = If(any) <
        then_branch = a () => (p) { p = SequenceAt(none, zero) },
        else_branch = b () => (q) { q = Neg(x) }>
}"""

PAIRS = """(int64 n, float[4,3] x) => (float[M,2,3] y) <bool yes = {1}, int64[1] two = {2}> {
    y = Loop(n, yes) <body = b (int64[1] i, bool c) => (bool d, float[2,3] pair) {
        end = Add(i, two)
        pair = Slice(x, i, end)
        d = Identity(c)
    }>
}"""


@pytest.mark.parametrize(
    ("text", "feeds"),
    [
        (BRANCHES, {"c": True, "x": X}),
        (BRANCHES, {"c": False, "x": X}),
        (RECURRENCE, {"n": 4, "x": X}),
        (RECURRENCE, {"n": 0, "x": X[:0]}),
        (RECURRENCE, {"n": -3, "x": X}),
        (GROWING, {"x": np.float32([1, 2]), "limit": np.float32(100)}),
        (WINDOWS, {"n": 4, "x": X}),
        (SCAN, {"h0": X[0], "x": X.T, "u": X}),
        (GUARDED, {"x": X}),
        (PAIRS, {"n": 3, "x": X}),
        (PAIRS, {"n": 0, "x": X}),
        (COUNTED, {"x": X}),
        (COUNTED, {"x": -abs(X)}),
    ],
)
def test_matches_onnxruntime(text, feeds, tmp_path):
    feeds = {name: np.asarray(value) for name, value in feeds.items()}
    assert_like_onnxruntime(parse(text), feeds, tmp_path)


def test_a_scan_of_nothing_keeps_its_types(tmp_path):
    results = run_plait(parse(SCAN), {"h0": X[0], "x": X[:0].T, "u": X[:0]}, tmp_path)
    assert_same(results, [X[0], X[:0].T, X[:0]])


def test_a_branch_that_returns_an_outer_value_gives_a_copy(tmp_path):
    x = X.copy()
    y, z = run_plait(parse(BRANCHES), {"c": True, "x": x}, tmp_path)
    y += 1
    assert_same([x, z], [X, X])


def test_a_constant_result_is_the_callers(tmp_path):
    session = session_of(parse(BRANCHES), tmp_path)
    session.run({"c": False, "x": X})["z"][:] = 0
    assert session.run({"c": False, "x": X})["z"].tolist() == [[1, 2, 3]]


def test_a_long_sequence_is_built_and_a_fault_names_its_iteration(tmp_path):
    x = np.arange(60_000, dtype=np.float32).reshape(-1, 3)
    assert_same(run_plait(parse(WINDOWS), {"n": len(x), "x": x}, tmp_path), [x * x])
    with pytest.raises(plait.Error, match=r"\(Loop\): iteration 4: .*\(Gather\)"):
        run_plait(parse(RECURRENCE), {"n": 5, "x": X}, tmp_path)


def test_an_endless_loop_meets_its_deadline(tmp_path):
    model = parse("""(float x) => (float y) {
        y = Loop("", "", x) <body = b (i, c, h) => (c, h) {}>
    }""")
    with pytest.raises(plait.Error, match="deadline"):
        session_of(model, tmp_path).run({"x": 1.0}, timeout=0.01)


def test_inserting_twice_into_one_sequence_leaves_it_alone(tmp_path):
    model = parse("""(float[3] a, float[3] b)
    => (seq(float[3]) p, seq(float[3]) q, seq(float[3]) r) {
        none = SequenceEmpty()
        one = SequenceInsert(none, a)
        two = SequenceInsert(one, a)
        p = SequenceInsert(two, a)
        q = SequenceInsert(two, b)
        shorter = SequenceErase(p)
        r = SequenceInsert(shorter, b)
    }""")
    assert_like_onnxruntime(model, {"a": X[0], "b": X[1]}, tmp_path)


@pytest.mark.parametrize("sizes", ["int64 n = {3}", "int64[2] n = {3, 1}"])
def test_a_split_that_is_read_at_a_known_position_checks_it(sizes, tmp_path):
    model = parse(f"""(float[N,3] x) => (float[M,3] y) <{sizes}, int64 one = {{1}}> {{
        pieces = SplitToSequence(x, n)
        y = SequenceAt(pieces, one)
    }}""")
    assert_like_onnxruntime(model, {"x": X}, tmp_path)
    with pytest.raises(plait.Error):
        run_plait(model, {"x": X[:3]}, tmp_path)


def test_a_tensor_op_refuses_a_sequence(tmp_path):
    model = parse("(seq(float[3]) s) => (y) { y = Relu(s) }")
    with pytest.raises(plait.Error, match=r'Relu.*"s" is sequence'):
        run_plait(model, {"s": [X[0]]}, tmp_path)


def loop_over(body, after="", declared=""):
    """`y` is `x` after `n` iterations of `body`, which carries it as `h`."""
    return f"""{declared}
        blocks {{
          inputs {{ name: "n" dtype: INT64 }}
          inputs {{ name: "x" dtype: FLOAT32 shape: [2] }}
          ops {{ type: "Loop" inputs: ["n", "", "x"] outputs: ["y", "each"]
                 attrs {{ key: "body" value {{ i: 1 }} }} }}
          {after}
          outputs: ["y", "each", "x"]
        }}
        blocks {{
          inputs {{ name: "i" }} inputs {{ name: "c" }} inputs {{ name: "h" }}
          {body}
          outputs: ["c", "h", "h"]
        }}"""


def op(op_type, inputs, output):
    return f'ops {{ type: "{op_type}" inputs: {list(inputs)} outputs: "{output}" }}'


TOTAL = 'state { name: "s" dtype: FLOAT32 shape: [2] floats: [1, 1] }'


def test_a_nested_assignment_hides_the_outer_variable_for_one_iteration():
    body = op("Add", "xx", "x") + op("Add", "hx", "h")
    results = session_from(loop_over(body)).run({"n": 3, "x": np.float32([1, 2])})
    assert results["y"].tolist() == [7, 14]
    assert results["x"].tolist() == [1, 2]


def test_a_block_reads_state_and_the_run_commits_all_or_nothing():
    body = op("Add", "hs", "h") + op("Gather", "xi", "unread") + op("Add", ["h", "unread"], "h")
    session = session_from(loop_over(body, op("Identity", "y", "s"), TOTAL))
    feeds = {"n": 2, "x": np.float32([0, 10])}
    assert session.run(feeds)["y"].tolist() == [12, 22]
    with pytest.raises(plait.Error, match="iteration 2"):
        session.run(feeds | {"n": 3})
    assert session.run(feeds)["y"].tolist() == [34, 64]


def test_each_iteration_and_each_run_draws_anew():
    text = loop_over(op("RandomUniformLike", "h", "h"))
    feeds = {"n": 5, "x": X[0, :2]}
    session = session_from(text, seed=3)
    draws = np.stack([session.run(feeds)["each"] for _ in range(2)])
    assert len(np.unique(draws)) == draws.size
    assert_same(session_from(text, seed=3).run(feeds)["each"], draws[0], 0, 0)


def test_a_shape_may_depend_on_state():
    session = session_from(f"""
        state {{ name: "n" dtype: INT64 shape: [1] ints: [1] }}
        blocks {{ {op("ConstantOfShape", "n", "y")} {op("Add", "nn", "n")}
        outputs: ["y", "n"] }}""")
    assert [session.run({})["y"].shape for _ in range(3)] == [(1,), (2,), (4,)]


def test_a_gradient_follows_a_selection_that_does_not_depend_on_it():
    session = session_from(f"""{TOTAL} blocks {{
        inputs {{ name: "x" dtype: FLOAT32 shape: [2] }}
        {op("Mul", "ss", "t")} {op("NonZero", "x", "k")} {op("Gather", "tk", "y")}
        {op("plait.Gradient", "ys", "g")} outputs: "g" }}""")
    assert session.run({"x": np.float32([0, 5])})["g"].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (loop_over(op("Add", "hh", "s"), declared=TOTAL), 'cannot assign to the state "s"'),
        (loop_over(op("plait.Gradient", "hx", "h")), "gradient .* nested block"),
        (loop_over(op("Add", "hq", "h")), r'\(Loop\): body: .*reads "q"'),
        (loop_over('inputs { name: "more" }'), "body must have 3 inputs"),
        (loop_over(op("Mul", "hh", "h"), op("plait.Gradient", "yx", "y")), r"Loop.*no gradient"),
    ],
)
def test_refuses_on_loading(text, message):
    with pytest.raises(plait.Error, match=message):
        session_from(text)
