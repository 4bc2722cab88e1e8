"""RNN, GRU and LSTM against ONNX Runtime, on seeded random calls."""

import numpy as np
import pytest
from onnx import helper

import plait
from tests.onnx_graphs import assert_same, model_of, one_op, run_onnxruntime, run_plait, session_of

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATION_COUNTS = {"RNN": 1, "GRU": 2, "LSTM": 3}
# Each with how many parameters it takes.
ACTIVATIONS = {
    "Relu": 0,
    "Tanh": 0,
    "Sigmoid": 0,
    "Softsign": 0,
    "Softplus": 0,
    "LeakyRelu": 1,
    "Elu": 1,
    "ThresholdedRelu": 1,
    "HardSigmoid": 2,
    "Affine": 2,
    "ScaledTanh": 2,
}
OPTIONS = (
    {"kernels": "tuned", "threads": 1},
    {"kernels": "tuned", "threads": 3},
    {"kernels": "portable", "threads": 1},
    {"kernels": "reference"},
)
every_op = pytest.mark.parametrize("op", GATES)


def outputs_of(op):
    return 3 if op == "LSTM" else 2


def operands(op, random, steps=4, batch=3, depth=5, size=6, directions=1):
    """Every input, of which sequence_lens is number 4."""
    width = GATES[op] * size

    def draw(*shape):
        return (random.uniform(-1, 1, shape) / max(shape[-1], 1) ** 0.5).astype(np.float32)

    inputs = [
        random.normal(size=(steps, batch, depth)).astype(np.float32),
        draw(directions, width, depth),
        draw(directions, width, size),
        draw(directions, 2 * width),
        random.integers(min(steps, 1), steps + 1, batch, np.int32),
        draw(directions, batch, size),
    ]
    if op == "LSTM":
        inputs += [draw(directions, batch, size), draw(directions, 3 * size)]
    return inputs


def batch_first(inputs):
    return [
        x.swapaxes(0, 1).copy() if i in (0, 5, 6) and x is not None else x
        for i, x in enumerate(inputs)
    ]


def assert_right(op, inputs, folder, options=OPTIONS, **attributes):
    """In both layouts: one with weights that are inputs, and one with constants."""
    count = outputs_of(op)
    attributes["hidden_size"] = inputs[2].shape[2]
    model, feeds = one_op(op, inputs, count, **attributes)
    y, *states = expected = run_onnxruntime(model, feeds)
    turned, turned_feeds = one_op(op, batch_first(inputs), count, layout=1, **attributes)
    weights = {name: turned_feeds.pop(name) for name in ("x1", "x2")}
    node = turned.graph.node[0]
    turned = model_of([node], turned_feeds, node.output, constants=weights)
    for option in options:
        assert_same(run_plait(model, feeds, folder, **option), expected)
        assert_same(
            run_plait(turned, turned_feeds, folder, **option),
            [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)],
        )


@every_op
@pytest.mark.parametrize("seed", range(16))
def test_random_calls(op, seed, tmp_path):
    random = np.random.default_rng(seed)
    direction = ["forward", "reverse", "bidirectional"][seed % 3]
    directions = 2 if direction == "bidirectional" else 1
    inputs = operands(op, random, *random.integers(1, [6, 10, 20, 40]), directions)
    inputs[3:] = [x if random.random() < 0.6 else None for x in inputs[3:]]
    attributes = {"direction": direction}
    if random.random() < 0.4:
        attributes["clip"] = 0.4
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = seed % 2
    assert_right(op, inputs, tmp_path, **attributes)


@every_op
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(op, name, tmp_path):
    count = 2 * ACTIVATION_COUNTS[op]
    attributes = {"direction": "bidirectional", "activations": [name] * count}
    for parameter in ["activation_alpha", "activation_beta"][: ACTIVATIONS[name]]:
        attributes[parameter] = [0.2 + 0.1 * i for i in range(count)]
    inputs = operands(op, np.random.default_rng(0), steps=3, directions=2)
    assert_right(op, inputs, tmp_path, OPTIONS[::3], **attributes)


def test_parameters_go_to_the_activations_that_take_them(tmp_path):
    inputs = operands("LSTM", np.random.default_rng(0))
    names = ["Sigmoid", "LeakyRelu", "ScaledTanh"]
    parameters = {"activation_alpha": [0.3, 0.7], "activation_beta": [1.5]}
    assert_right("LSTM", inputs, tmp_path, activations=names, **parameters)


@every_op
@pytest.mark.parametrize("sizes", [(300, 1, 3, 17), (3, 261, 7, 9), (3, 2, 530, 515)], ids=str)
def test_sizes_past_each_block(op, sizes, tmp_path):
    assert_right(op, operands(op, np.random.default_rng(0), *sizes), tmp_path, OPTIONS[:2])


@every_op
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_dtypes(op, dtype, tmp_path):
    inputs = operands(op, np.random.default_rng(0))

    def cast(arrays, to):
        return [x.astype(to) if x.dtype.kind == "f" else x for x in arrays]

    inputs = cast(inputs, dtype)
    expected = run_onnxruntime(*one_op(op, cast(inputs, np.float32), 2, hidden_size=6))
    rtol = 1e-3 if dtype == np.float16 else 1e-4
    assert_same(run_plait(*one_op(op, inputs, 2), tmp_path), cast(expected, dtype), rtol)


@every_op
def test_opset_6_and_outputs_left_out(op, tmp_path):
    inputs = operands(op, np.random.default_rng(0))
    model, feeds = one_op(op, inputs, outputs_of(op), hidden_size=6)
    names = [""] * (outputs_of(op) - 1) + ["last"]
    node = helper.make_node(op, list(feeds), names, hidden_size=6, output_sequence=0)
    actual = run_plait(model_of([node], feeds, ["last"], opset=6), feeds, tmp_path)
    assert_same(actual, run_onnxruntime(model, feeds)[-1:])


@every_op
@pytest.mark.parametrize("options", OPTIONS[::3], ids=str)
@pytest.mark.parametrize("steps", [0, 4])
def test_an_empty_sequence_keeps_its_state(op, options, steps, tmp_path):
    inputs = operands(op, np.random.default_rng(0), steps)
    inputs[4][1] = 0
    inputs[0][:, 1] = np.nan
    y, *states = run_plait(*one_op(op, inputs, outputs_of(op)), tmp_path, **options)
    assert_same(y[:, 0, 1], np.zeros((steps, 6), np.float32), 0, 0)
    assert np.isfinite(y).all()
    assert_same([x[:, 1] for x in states], [x[:, 1] for x in inputs[5:7]], 0, 0)


@every_op
def test_no_samples_and_no_features(op, tmp_path):
    inputs = operands(op, np.random.default_rng(0), batch=0)
    assert run_plait(*one_op(op, inputs), tmp_path)[0].shape == (4, 1, 0, 6)
    inputs = operands(op, np.random.default_rng(0))
    x, w, *rest = inputs
    expected = run_onnxruntime(*one_op(op, [0 * x, w, *rest], hidden_size=6))
    assert_same(run_plait(*one_op(op, [x[..., :0], w[..., :0], *rest]), tmp_path), expected)


@pytest.mark.parametrize("options", OPTIONS[::3], ids=str)
@pytest.mark.parametrize("length", [-1, 5])
def test_a_bad_length_fails_the_run(options, length, tmp_path):
    inputs = operands("GRU", np.random.default_rng(0))
    inputs[4][2] = length
    with pytest.raises(plait.Error, match="sequence_lens must be from 0 to 4"):
        run_plait(*one_op("GRU", inputs), tmp_path, **options)


def test_only_an_unrolled_recurrence_has_a_longest_length(tmp_path):
    inputs = operands("RNN", np.random.default_rng(0), 70_000, 1, 1, 1)[:4]
    model, feeds = one_op("RNN", inputs, hidden_size=1)
    assert_same(run_plait(model, feeds, tmp_path), run_onnxruntime(model, feeds))
    with pytest.raises(plait.Error, match="at most 65536 steps"):
        session_of(model, tmp_path, kernels="reference").run(feeds)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"hidden_size": 7}, "hidden_size is 7"),
        ({"direction": "bidirectional"}, r"\[2,24,5\]"),
        ({"direction": "up"}, "direction"),
        ({"layout": 2}, '"layout" must be 0 or 1'),
        ({"clip": -1.0}, "clip must be above 0"),
        ({"activations": ["Tanh"]}, "expected 3 activations"),
        ({"activations": ["Tanh", "Tanh", "Gelu"]}, '"Gelu" is not supported'),
        ({"activations": ["ScaledTanh"] * 3}, "needs a value in activation_alpha"),
        ({"activations": ["Tanh", "Elu", "Tanh"], "activation_alpha": [1.0] * 3}, "take 1"),
    ],
)
def test_refusals(attributes, message, tmp_path):
    inputs = operands("LSTM", np.random.default_rng(0))
    with pytest.raises(plait.Error, match=message):
        run_plait(*one_op("LSTM", inputs, **attributes), tmp_path)
