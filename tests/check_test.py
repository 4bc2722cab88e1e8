"""`plait check` and `Session.check` name the op that a NaN comes from."""

import numpy as np
import pytest

import plait
from tests.cli import plait as cli
from tests.drawn_programs import countdown


def floats(*rows):
    return np.array(rows, np.float32)


def chain(*types):
    """Each op is named after its type."""
    b = plait.Builder(opset=21)
    x = b.input("x", np.float32, [None, 3])
    for op_type in types:
        x = b.op(op_type, x, name=op_type.lower(), out=op_type[0].lower(), location="m.py:3")
    b.output(x)
    return b.build()


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_one_op_of_a_fused_kernel_is_named(device):
    session = plait.Session(chain("Neg", "Log", "Tanh", "Softmax"), device=device)
    assert "Tanh(Log(Neg(" in session.inspect().text
    report = session.check({"x": floats([-1, -2, -3], [-4, 5, 6])})
    assert report.nan.splitlines() == [
        'op "log" (Log) at m.py:3 yields the first NaN: '
        "2 of the 6 elements of l, the first at [1,1]",
        "  operand n is from -6 to 4",
    ]
    assert (bool(report), report.failures) == (False, [])
    report = session.check({"x": floats([-1, -2, -3])})
    assert (report.ok, report.nan) == (True, None)


def test_an_overflow_behind_it_is_named_too():
    report = plait.Session(chain("Exp", "Neg", "Flatten", "Cos")).check({"x": floats([0, 99, 1])})
    assert report.nan.startswith('op "cos" (Cos)')
    assert report.nan.endswith(
        'from -inf to -1; its first infinity comes from op "exp" (Exp) at m.py:3'
    )


def test_a_nan_that_came_in_is_no_ops_fault():
    report = plait.Session(chain("Flatten", "Tanh")).check({"x": floats([0, 1, np.nan])})
    assert report.ok
    assert report.nan == (
        "an input holds NaN before any op reads it: 1 of the 3 elements of x, the first at [0,2]"
    )


def test_a_nan_that_is_masked_gives_way_to_one_that_spreads():
    b = plait.Builder(opset=21)
    x = b.input("x", np.float32, [3])
    root = b.op("Softmax", b.op("Sqrt", x, name="masked"))
    safe = b.op("Where", b.op("IsNaN", root), 0.0, root, out="safe")
    b.output(b.op("Reshape", b.op("Div", safe, safe, name="ratio"), [3, 1]))
    session, feeds = plait.Session(b.build()), {"x": floats(-1, 1, 4)}
    assert session.check(feeds).nan.startswith('op "ratio"')
    report = session.check(feeds, fetch=["safe"])
    assert report.ok
    assert report.nan.startswith('op "masked"')
    assert report.nan.endswith("no result holds that NaN")


def test_a_nan_that_came_in_does_not_hide_one_that_an_op_makes():
    b = plait.Builder(opset=21)
    b.output(b.op("Add", b.op("Neg", b.input("x")), b.op("Log", b.input("y"), name="log")))
    report = plait.Session(b.build()).check({"x": floats(np.nan, 1), "y": floats(1, -1)})
    assert not report.ok
    assert report.nan.startswith('op "log"')


@pytest.mark.parametrize("earlier", ["Sqrt", "Neg"])
def test_nor_does_one_that_an_earlier_segment_drops(earlier):
    b = plait.Builder(opset=21)
    first = b.op(earlier, b.input("x", np.float32, [3]))
    kept = b.op("Compress", first, b.op("Equal", first, first))
    b.output(b.op("Log", b.op("Sub", kept, 9.0), name="real"))
    report = plait.Session(b.build()).check({"x": floats(-1, 4, np.nan if earlier == "Neg" else 1)})
    assert not report.ok
    assert 'op "real"' in report.nan


def test_one_that_only_reaches_the_state_of_a_dynamic_function():
    b = plait.Builder(opset=21)
    x = b.input("x", np.float32, [2])
    b.op("Log", x, out=b.state("w", floats(0, 0)), name="log")
    b.output(b.op("NonZero", x))
    report = plait.Session(b.build()).check({"x": floats(-1, 1)})
    assert not report.ok
    assert report.nan.startswith('op "log"')


def test_one_that_comes_of_folding_constants():
    b = plait.Builder(opset=21)
    x = b.input("x", np.float32, [1, 1, 2, 2])
    b.output(b.op("Add", x, b.op("Log", floats(-1, 1), name="log"), out="sum"))
    image = b.op("Conv", x, np.ones((1, 1, 1, 1), np.float32))
    b.op("BatchNormalization", image, [1.0], [0.0], [0.0], [-1.0], name="norm", out="normed")
    session, feeds = plait.Session(b.build()), {"x": np.ones((1, 1, 2, 2), np.float32)}
    for fetched, op in [("sum", 'op "log"'), ("normed", 'op "norm"')]:
        report = session.check(feeds, fetch=[fetched])
        assert not report.ok
        assert op in report.nan


def test_one_in_eight_bits():
    b = plait.Builder(opset=21)
    b.output(b.op("Cast", b.input("x"), to=17, saturate=0, name="narrow"))
    report = plait.Session(b.build()).check({"x": floats(1, 1e6)})
    assert not report.ok
    assert report.nan.startswith('op "narrow"')


def test_a_late_iteration_of_a_loop():
    session, x = plait.Session(countdown()), floats(1e6, 5)
    assert session.check({"n": 3, "x": x}).nan is None
    report = session.check({"n": 6, "x": x})
    assert not report.ok
    assert report.nan.startswith('op "root" (Sqrt)')
    assert "1 of the 2 elements" in report.nan


def test_a_step_that_fails_on_its_gradient_says_why():
    b = plait.Builder(opset=21)
    w = b.state("w", floats(0, 1))
    scaled = b.op("Mul", w, b.input("x", np.float32, [2]), name="scale")
    loss = b.op("ReduceSum", b.op("Sqrt", scaled, name="root"), keepdims=0)
    b.op("Sub", w, b.op("plait.Gradient", loss, w), out=w)
    b.output(loss)
    session = plait.Session(b.build())
    with pytest.raises(plait.Error, match=r'(?s)not finite.*"scale".*first NaN.*infinity.*"root"'):
        session.check({"x": floats(0, 1)})
    with pytest.raises(plait.Error, match=r'(?s)not finite.*"root" \(Sqrt\).*yields the first NaN'):
        session.check({"x": floats(1, -1)})
    assert session.state.version == 0


def test_the_command_fails_unless_the_inputs_were_made_up(tmp_path):
    chain("Neg", "Log").save(model := tmp_path / "m.pb")
    np.save(tmp_path / "x.npy", floats([1, -1, -1]))
    failed = cli("check", model, "--input-dir", tmp_path, status=1)
    assert f'{model}: op "log" (Log) at m.py:3 yields the first NaN' in failed.stderr
    excused = cli("check", model, "--shape", "x=50x3").stdout
    assert excused.startswith("ok: ")
    assert 'op "log"' in excused
    assert "the made-up inputs may be to blame" in excused
