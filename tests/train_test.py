"""`plait train`, as a user meets it. Expected values are worked out with NumPy."""

import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli import command, plait
from tests.training_cli import (
    arguments,
    figures,
    listed,
    model,
    predict,
    read_safetensors,
    save,
    train,
    write_safetensors,
)

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

RNG = np.random.default_rng(0)
X, W, B = RNG.normal(size=(10, 4)), RNG.normal(size=(4, 3)), RNG.normal(size=3)
CLASSES = np.arange(10) % 3
ONE_HOT = np.eye(3)[CLASSES]
ONE_SGD_STEP = ["--optimizer", "sgd", "--lr", 0.5]


def linear(ending="Identity(z)", labels=CLASSES, opset=21):
    body = f"p = MatMul(x, w) z = Add(p, b) y = {ending}"
    model(f"(double[N, 4] x) => (double[N, 3] y) {{ {body} }}", opset, w=W, b=B)
    save(x=X, labels=labels)


def network():
    """Has batch norm and dropout, and 23 samples."""
    rng = np.random.default_rng(1)
    tensors = {
        "w1": rng.normal(size=(4, 128)),
        "scale": rng.uniform(1, 2, 128),
        "shift": rng.normal(size=128),
        "mean": rng.normal(size=128),
        "variance": rng.uniform(1, 2, 128),
        "w2": rng.normal(size=(128, 3)) / 8,
        "ratio": 0.25,
    }
    tensors = {name: np.float32(value) for name, value in tensors.items()}
    body = """h = MatMul(x, w1) n = BatchNormalization(h, scale, shift, mean, variance)
              r = Relu(n) d = Dropout(r, ratio) y = MatMul(d, w2)"""
    model(f"(float[N, 4] x) => (float[N, 3] y) {{ {body} }}", **tensors)
    x = np.float32(rng.normal(size=(23, 4)))
    save(x=x, labels=np.arange(23) % 3)
    return x, tensors


def softmax(z):
    return np.exp(z) / np.exp(z).sum(-1, keepdims=True)


def cross_entropy(z, targets):
    return -(targets * np.log(softmax(z))).sum(-1).mean(), (softmax(z) - targets) / len(z)


def binary_cross_entropy(z, targets):
    return (np.logaddexp(0, z) - targets * z).mean(), (1 / (1 + np.exp(-z)) - targets) / z.size


def squared_error(z, targets):
    return ((z - targets) ** 2).mean(), 2 * (z - targets) / z.size


def assert_one_step(result, loss=cross_entropy, targets=ONE_HOT):
    value, slope = loss(X @ W + B, targets)
    assert figures(result, "loss") == [pytest.approx(value, rel=1e-5)]
    weights = read_safetensors()
    np.testing.assert_allclose(weights["w"], W - 0.5 * X.T @ slope, atol=1e-12)
    np.testing.assert_allclose(weights["b"], B - 0.5 * slope.sum(0), atol=1e-12)


def assert_refused(*flags, saying):
    result = train(*flags, status=1)
    assert saying in result.stderr
    assert not Path("out").exists()


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("ending", "flags", "loss"),
    [
        ("Identity(z)", [], cross_entropy),
        ("Softmax(z)", [], cross_entropy),
        ("LogSoftmax(z)", ["--loss", "cross_entropy"], cross_entropy),
        ("Identity(z)", ["--loss", "binary_cross_entropy"], binary_cross_entropy),
        ("Sigmoid(z)", [], binary_cross_entropy),
        ("Identity(z)", ["--loss", "mse"], squared_error),
    ],
)
@pytest.mark.parametrize("opset", [9, 21])
def test_each_loss_takes_the_right_step(ending, flags, loss, opset):
    linear(ending, ONE_HOT, opset)
    assert_one_step(train(*ONE_SGD_STEP, *flags), loss)


@pytest.mark.parametrize(
    "labels",
    [CLASSES, np.uint8(CLASSES), np.float32(CLASSES), CLASSES[:, None], ONE_HOT.astype(bool)],
)
def test_takes_labels_as_they_are_saved(labels):
    linear("Softmax(z)", labels)
    assert_one_step(train(*ONE_SGD_STEP))


def test_passes_over_an_output_that_has_no_gradient():
    body = "y = Gemm(x, w, b) best = ArgMax <axis = 1> (y)"
    model(f"(double[N, 4] x) => (int64[N, 1] best, double[N, 3] y) {{ {body} }}", w=W, b=B)
    save(x=X, labels=CLASSES)
    assert_one_step(train(*ONE_SGD_STEP))


def test_a_column_of_predictions_is_not_broadcast_against_a_row_of_labels():
    model("(double[N, 4] x) => (double[N, 1] y) { y = MatMul(x, w) }", w=W[:, :1])
    save(x=X, labels=X[:, 0])
    result = train("--loss", "mse")
    assert figures(result, "loss") == [pytest.approx(((X @ W[:, 0] - X[:, 0]) ** 2).mean(), 1e-5)]


@pytest.mark.parametrize("classes_last", [True, False])
def test_a_label_for_each_token_or_pixel(classes_last):
    order = "[0, 1, 2]" if classes_last else "[0, 2, 1]"
    body = f"z = Gather(table, x) y = Transpose <perm = {order}> (z)"
    model(f"(int64[N, 5] x) => (double[N, A, B] y) {{ {body} }}", table=W)
    x, labels = np.arange(30).reshape(6, 5) % 4, np.arange(30).reshape(6, 5) % 3
    labels[:2, 3:] = -100
    save(x=np.int32(x), labels=labels)
    result = train("--lr", 0, "--batch-size", 4, "--val-input-dir", ".")
    logits, kept = W[x][labels >= 0], labels[labels >= 0]
    loss, _ = cross_entropy(logits, np.eye(3)[kept])
    assert figures(result, "val_loss") == [pytest.approx(loss, rel=1e-5)]
    accuracy = 100 * (logits.argmax(1) == kept).mean()
    assert figures(result, "val_accuracy") == [pytest.approx(accuracy, abs=0.01)]


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
@pytest.mark.parametrize("batches", [[], ["--batch-size", 4, "--accumulate", 3]])
def test_optimizers_with_decay_clipping_and_accumulation(optimizer, batches):
    linear()
    flags = ["--optimizer", optimizer, "--lr", 0.1, "--weight-decay", 0.2, "--clip-norm", 0.3]
    train(*flags, *batches, "--epochs", 4, *(["--momentum", 0.9] if optimizer == "sgd" else []))
    inputs, p = np.c_[X, np.ones(10)], np.r_[W, [B]]
    mean = square = 0
    for step in range(1, 5):
        g = inputs.T @ cross_entropy(inputs @ p, ONE_HOT)[1]
        g *= min(1, 0.3 / (np.linalg.norm(g) + 1e-6))
        p, g = (p * (1 - 0.1 * 0.2), g) if optimizer == "adamw" else (p, g + 0.2 * p)
        if optimizer == "sgd":
            mean = 0.9 * mean + g
            p = p - 0.1 * mean
        else:
            mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
            p = p - 0.1 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    weights = read_safetensors()
    np.testing.assert_allclose(np.r_[weights["w"], [weights["b"]]], p, atol=1e-12)


def test_an_epoch_has_every_sample_once_with_a_short_last_batch():
    linear()
    result = train("--lr", 0, "--batch-size", 3, "--epochs", 2)
    assert figures(result, "step") == [4, 8]
    assert (
        figures(result, "loss") == [pytest.approx(cross_entropy(X @ W + B, ONE_HOT)[0], 1e-5)] * 2
    )


def test_data_in_any_form_gives_the_same_weights():
    linear()
    write_safetensors("all.safetensors", x=X, labels=CLASSES)
    write_safetensors("one.safetensors", anything=X)
    save(fortran=np.asfortranarray(X).astype(">f8"), padded=X[:, None])
    for flags in [
        ["--data", "all.safetensors"],
        ["--input", "x=one.safetensors", "--labels", "all.safetensors"],
        ["--input", "x=fortran.npy", "--labels", "labels.npy"],
        ["--input", "x=padded.npy", "--labels", "labels.npy"],
    ]:
        result = plait(
            "train", "m.onnx", *flags, *ONE_SGD_STEP, "--output-dir", "out", "--overwrite"
        )
        assert_one_step(result)


@pytest.mark.parametrize(
    ("arrays", "flags", "saying"),
    [
        ({"labels": CLASSES + 1}, [], "labels.npy: sample 2 has the value 3"),
        ({"labels": CLASSES - 1}, [], "from 0 to 2"),
        ({"labels": CLASSES / 2}, [], "sample 1 has the value 0.5"),
        ({"labels": CLASSES[:9]}, [], "has 10 samples, but ./labels.npy has 9"),
        ({"labels": ONE_HOT[:, :2]}, [], "the output is f64[?,3], and ./labels.npy is f64[10,2]"),
        ({"labels": ONE_HOT / 2}, [], "add up to 0.5"),
        ({}, ["--loss", "mse"], "one label for each value of the output"),
        ({"labels": 2 * ONE_HOT - 1}, ["--loss", "binary_cross_entropy"], "from 0 to 1"),
        ({"labels": ONE_HOT * np.nan}, ["--loss", "mse"], "the value nan"),
        ({"x": X[:, :3]}, [], 'input "x" is f64[?,4], but ./x.npy is f64[10,3]'),
        ({"x": np.where(X[7, 1] == X, np.nan, X)}, [], "sample 7 has the value nan"),
        ({"x": np.where(X[7, 1] == X, -np.inf, X)}, [], "sample 7 has the value -inf"),
        ({"labels": np.full(10, -100)}, [], "every label to train on is -100"),
        ({"x": X[:0]}, [], "no samples"),
        ({}, ["--val-split", 0.01], "leaves none to validate on"),
        ({}, ["--val-labels", "labels.npy"], "--val-input x=FILE.npy"),
        ({}, ["--freeze", "nothing*"], '--freeze "nothing*" matches no weight'),
        ({}, ["--freeze", "*"], "nothing to train"),
        ({}, ["--momentum", 0.9], "--optimizer sgd"),
        ({}, ["--output", "z"], 'there is no output "z"'),
    ],
)
def test_refuses_before_training(arrays, flags, saying):
    linear()
    save(**arrays)
    assert_refused(*flags, saying=saying)


def test_refuses_a_loss_that_the_last_op_contradicts():
    linear("Softmax(z)", ONE_HOT)
    assert_refused("--loss", "binary_cross_entropy", saying="ends in Softmax")


@pytest.mark.parametrize(
    "flags",
    [["--lr", "nan"], ["--batch-size", 0], ["--loss", "hinge"], ["--resume", "--overwrite"]],
)
def test_bad_usage(flags):
    train(*flags, status=2)


@pytest.mark.parametrize("frozen", [False, True])
def test_batch_norm_follows_the_batch_unless_it_is_frozen(frozen):
    x, before = network()
    result = train(*(["--freeze", "s*"] if frozen else []))
    after, hidden = read_safetensors(), x @ before["w1"]
    rate = 0 if frozen else 0.1
    for name, batch in [("mean", hidden.mean(0)), ("variance", hidden.var(0, ddof=1))]:
        assert listed(result)[name] == ("frozen" if frozen else "statistic")
        np.testing.assert_allclose(after[name], (1 - rate) * before[name] + rate * batch, atol=1e-5)
    assert np.array_equal(after["scale"], before["scale"]) == frozen
    assert "ratio" not in after


def test_a_last_batch_of_one_leaves_the_statistics_alone():
    network()
    train("--batch-size", 22, "--steps", 1, out="first")
    train("--batch-size", 22)
    first = read_safetensors("first/weights.safetensors")
    np.testing.assert_array_equal(read_safetensors()["variance"], first["variance"])


@pytest.mark.parametrize(("opset", "dropout"), [(9, "<ratio = 0.75> (z)"), (21, "(z, ratio)")])
def test_dropout_is_on_only_in_training(opset, dropout):
    text = f"(float[N, 1] x) => (float[N, 100] y) {{ z = MatMul(x, w) y = Dropout {dropout} }}"
    model(text, opset, w=np.ones((1, 100), np.float32), ratio=np.float32(0.75))
    save(x=np.ones((200, 1)), labels=np.zeros((200, 100)))
    result = train("--loss", "mse", "--lr", 0, "--val-input-dir", ".")
    assert figures(result, "loss") == [pytest.approx(4, rel=0.05)]
    assert figures(result, "val_loss") == [1]


def test_a_shared_weight_is_marked_and_gets_both_gradients():
    body = "alias = Identity(w) p = MatMul(x, w) q = MatMul(x, alias) y = Add(p, q)"
    model(f"(double[N, 4] x) => (double[N, 3] y) {{ {body} }}", w=W)
    save(x=X, labels=CLASSES)
    assert "shared by 2 ops" in train(*ONE_SGD_STEP).stdout
    slope = cross_entropy(2 * X @ W, ONE_HOT)[1]
    np.testing.assert_allclose(predict(x=X), 2 * X @ (W - X.T @ slope), atol=1e-12)


@pytest.mark.parametrize("external", [False, True])
def test_onnxruntime_runs_the_trained_model_as_plait_validated_it(external):
    x, _ = network()
    original = onnx.load("m.onnx")
    onnx.helper.set_model_props(original, {"author": "someone"})
    onnx.save(original, "m.onnx", save_as_external_data=external, location="m.data")
    before = {path: path.read_bytes() for path in Path().glob("m.*")}
    result = train("--epochs", 3, "--lr", 0.01, "--val-input-dir", ".")
    assert all(path.read_bytes() == data for path, data in before.items())
    assert Path("out/trained.onnx.data").exists() == external
    onnx.checker.check_model("out/trained.onnx", full_check=True)
    assert onnx.load("out/trained.onnx").metadata_props == original.metadata_props
    logits = predict(x=x)
    loss, _ = cross_entropy(logits, np.eye(3)[np.arange(23) % 3])
    assert figures(result, "val_loss")[-1] == pytest.approx(loss, rel=1e-4)
    plait("run", "out/trained.onnx", "--input-dir", ".", "--output-dir", "run")
    np.testing.assert_allclose(np.load("run/y.npy"), logits, atol=1e-5)


@pytest.mark.parametrize("target", [[1, 4], [1, -1]])
def test_a_fixed_batch_size_is_lifted(target):
    body = "flat = Reshape(x, target) y = Gemm(flat, w, b)"
    model(f"(double[1, 2, 2] x) => (double[1, 3] y) {{ {body} }}", w=W, b=B, target=target)
    save(x=X.reshape(10, 2, 2), labels=CLASSES)
    assert_one_step(train(*ONE_SGD_STEP))


def test_a_fixed_batch_size_that_cannot_be_lifted_says_what_to_do():
    body = "t = Transpose(x) r = Reshape(t, target) u = Transpose(r) y = Gemm(u, w, b)"
    model(f"(double[2, 4] x) => (double[2, 3] y) {{ {body} }}", w=W, b=B, target=[4, 2])
    save(x=X, labels=CLASSES)
    assert_refused("--batch-size", 5, saying="dynamic first axis")
    assert_one_step(train(*ONE_SGD_STEP, "--accumulate", 5))


@pytest.mark.parametrize("stop", [1, 5, 7])
@pytest.mark.parametrize("accumulate", [1, 2])
def test_resuming_gives_the_same_bits(stop, accumulate):
    network()
    flags = ["--batch-size", 4, "--accumulate", accumulate, "--epochs", 3, "--val-split", 0.2]
    whole = train(*flags, out="whole")
    train(*flags, "--steps", stop)
    resumed = train(*flags, "--resume")
    assert contents("out") == contents("whole")
    assert figures(resumed, "loss")[-1] == figures(whole, "loss")[-1]


def test_the_seed_decides_the_order():
    linear()
    for seed, out in [(1, "a"), (1, "b"), (2, "c")]:
        train("--batch-size", 3, "--seed", seed, out=out)
    a, b, c = (contents(out)["weights.safetensors"] for out in "abc")
    assert a == b != c


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_by_a_signal_resumes_with_the_same_bits(how):
    network()
    flags = ["--batch-size", 4, "--checkpoint-every", 1 if how == signal.SIGKILL else 10**9]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(*arguments(*flags, "--epochs", 10**9)), **pipes) as process:
        next(line for line in process.stdout if line.startswith("epoch 2/"))
        process.send_signal(how)
        _, errors = process.communicate()
    if how != signal.SIGKILL:
        assert process.returncode == 1
        assert "interrupted" in errors
    steps = read_safetensors("out/checkpoint.safetensors")["step"] + 5
    train(*flags, "--steps", steps, "--resume")
    train("--batch-size", 4, "--checkpoint-every", 10**9, "--steps", steps, out="whole")
    assert contents("out") == contents("whole")


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--lr", 0.5], "--lr: was 0.001; is now 0.5"),
        (["--optimizer", "sgd"], "--optimizer: was adam; is now sgd"),
        (["--batch-size", 2], "--batch-size"),
        (["--seed", 1], "--seed"),
        (["--freeze", "b"], "--freeze"),
        (["--val-split", 0.2], "--val-split: was not given"),
        (["--labels", "other.npy"], 'the data for "labels"'),
        (["--steps", 1], "is at step 2"),
    ],
)
def test_a_resume_that_differs_is_refused_by_name(flags, saying):
    linear()
    save(other=CLASSES[::-1])
    train("--epochs", 2)
    before = contents("out")
    assert saying in train("--epochs", 3, "--resume", *flags, status=1).stderr
    assert contents("out") == before


def test_a_resume_with_another_model_or_a_damaged_checkpoint_is_refused():
    linear()
    train()
    linear("Softmax(z)")
    assert "the model: was" in train("--resume", status=1).stderr
    data = bytearray(Path("out/checkpoint.safetensors").read_bytes())
    data[-1] ^= 1
    Path("out/checkpoint.safetensors").write_bytes(data)
    assert "damaged" in train("--resume", status=1).stderr


def test_replaces_nothing_unless_told_to():
    linear()
    assert "starts from the beginning" in train("--resume").stderr
    before = contents("out")
    assert "--resume" in train("--lr", 1, status=1).stderr
    assert "is the model" in train("--overwrite", model="out/trained.onnx", status=1).stderr
    assert contents("out") == before
    assert_one_step(train(*ONE_SGD_STEP, "--overwrite"))


def test_never_replaces_a_file_that_it_reads():
    def assert_safe(*flags, **places):
        before = contents("out")
        assert "is read by this run" in train("--overwrite", *flags, status=1, **places).stderr
        assert contents("out") == before

    x, _ = network()
    Path("out").mkdir()
    external = {"save_as_external_data": True, "location": "trained.onnx.data"}
    onnx.save(onnx.load("m.onnx"), "out/first.onnx", **external)
    assert_safe(model="out/first.onnx")
    assert "trained.onnx.data exists" in train(status=1).stderr
    write_safetensors("out/weights.safetensors", x=x)
    assert_safe("--input", "x=out/weights.safetensors")
    assert_safe("--val-input", "x=out/weights.safetensors", "--val-labels", "labels.npy")

    train("--save-program", "out/trained.pb", out="other")
    assert list(Path("out").glob("trained.pb.*.safetensors"))
    Path("out/copy.pb").write_bytes(Path("out/trained.pb").read_bytes())
    assert_safe(model="out/copy.pb")
    assert_safe("--save-program", "out/trained.pb", model="out/copy.pb", out="other")


def test_a_saved_program_replaces_a_file_only_if_told_to():
    linear()
    Path("step.pb").write_bytes(b"mine")
    assert_refused("--save-program", "step.pb", saying="step.pb exists")
    assert "left as it is" in train("--save-program", "step.pb", "--resume").stderr
    assert Path("step.pb").read_bytes() == b"mine"
    train("--save-program", "step.pb", "--overwrite")
    train(model="step.pb", out="again")


@pytest.mark.parametrize("kept", range(3))
@pytest.mark.parametrize("accumulate", [1, 3])
def test_a_batch_of_ignored_labels_counts_for_nothing(kept, accumulate):
    linear()
    flags = ["--batch-size", 1, "--weight-decay", 0.1, "--epochs", 2]
    save(x=X[kept : kept + 1], labels=[2])
    alone = train(*flags, out="alone")
    save(x=X[:3], labels=np.where(np.arange(3) == kept, 2, -100))
    assert figures(train(*flags, "--accumulate", accumulate), "loss") == figures(alone, "loss")
    np.testing.assert_equal(read_safetensors(), read_safetensors("alone/weights.safetensors"))


def test_an_overflow_in_the_last_step_is_not_saved():
    network()
    result = train("--optimizer", "sgd", "--lr", 3e38, "--weight-decay", 100, status=1)
    assert "is no longer finite" in result.stderr
    assert os.listdir("out") == []


@pytest.mark.parametrize(
    ("ending", "opset", "axis"),
    [
        ("y = Softmax <axis = 1> (z)", 21, 1),
        ("y = Softmax(z)", 21, 2),
        ("y = Softmax <axis = 2> (z)", 11, 2),
        ("s = Softmax(z) y = Transpose <perm = [0, 2, 1]> (s)", 21, 1),
        ("y = Softmax(z)", 11, None),
        ("y = Softmax <axis = 0> (z)", 21, None),
    ],
)
def test_the_classes_lie_along_the_axis_of_a_final_softmax(ending, opset, axis):
    model(f"(double[N, 3, 4] x) => (double[N, 3, 3] y) {{ z = MatMul(x, w) {ending} }}", opset, w=W)
    x, labels = X[:9].reshape(3, 3, 4), CLASSES[:9].reshape(3, 3)
    save(x=x, labels=labels)
    if axis is None:
        assert_refused(saying="not along one axis")
        return
    assert_refused("--class-axis", 3 - axis, saying=f"ends in Softmax along axis {axis}")
    chances = np.take_along_axis(predict("m.onnx", x=x), np.expand_dims(labels, axis), axis)
    assert figures(train(), "loss") == [pytest.approx(-np.log(chances).mean(), rel=1e-5)]


def test_refuses_labels_that_fit_only_another_axis_than_the_softmax():
    body = "z = MatMul(x, w) y = Softmax <axis = 1> (z)"
    model(f"(double[N, 2, 4] x) => (double[N, 2, 3] y) {{ {body} }}", w=W)
    save(x=X.reshape(5, 2, 4), labels=CLASSES.reshape(5, 2))
    assert_refused(saying="ends in Softmax along axis 1")


@pytest.mark.parametrize(
    "op", ["Floor", "Ceil", "Round", "Sign", "Cast <to = 7>", "ArgMax <axis = 1>"]
)
def test_a_weight_that_no_gradient_reaches_is_not_trained(op):
    body = f"h = MatMul(x, v) k = {op} (h) c = Cast <to = 11> (k) p = MatMul(x, w) y = Add(p, c)"
    model(f"(double[N, 4] x) => (double[N, 3] y) {{ {body} }}", v=W, w=W)
    assert listed(train("--list")) == {"w": "train"}


def test_knows_which_operands_are_weights():
    body = """u = ConvTranspose(x, a, b) g = GroupNormalization <num_groups = 1> (u, c, d)
              r = Resize(g, , scale_bias) n = RMSNormalization(r, e)
              y = Einsum <equation = "nct,tk->nck"> (n, f)"""
    shapes = {"a": (2, 2, 1), "b": 2, "c": 2, "d": 2, "e": 4, "f": (4, 3)}
    weights = {name: np.full(shape, 0.5, np.float32) for name, shape in shapes.items()}
    text = f"(float[N, 2, 2] x) => (float[N, 2, 3] y) {{ {body} }}"
    model(text, 23, scale_bias=np.float32([1, 1, 2]), **weights)
    assert listed(train("--list")) == dict.fromkeys(shapes, "train")


@pytest.mark.parametrize(("sizes", "last"), [(3, 1), ([3, 1], 1), ([3, 1], -1)])
def test_a_split_into_a_sequence_is_trained_and_written_as_slices(sizes, last):
    body = """pieces = SplitToSequence <axis = -1> (x, sizes) first = Constant <value_int = 0> ()
              head = SequenceAt(pieces, first) tail = SequenceAt(pieces, last)
              whole = Concat <axis = 1> (head, tail) y = Gemm(whole, w, b)"""
    model(f"(double[N, 4] x) => (double[N, 3] y) {{ {body} }}", w=W, b=B, sizes=sizes, last=last)
    save(x=X, labels=CLASSES)
    assert_one_step(train(*ONE_SGD_STEP))
    weights = read_safetensors()
    np.testing.assert_allclose(predict(x=X), X @ weights["w"] + weights["b"])


def test_no_gradient_passes_through_a_sequence_that_is_read_in_another_way():
    body = "p = MatMul(x, w) s = SplitToSequence(p, size) y = ConcatFromSequence <axis = 0> (s)"
    model(f"(double[N, 4] x) => (double[N, 3] y) {{ {body} }}", w=W, size=1)
    save(x=X, labels=CLASSES)
    assert "Sequence" in train(status=1).stderr


def test_control_flow_is_refused():
    branch = "g () => (double[N, 3] z) { z = MatMul(x, w) }"
    body = f"y = If(c) <then_branch = {branch}, else_branch = {branch}>"
    model(f"(double[N, 4] x) => (double[N, 3] y) {{ {body} }}", w=W, c=True)
    assert_refused(saying="(If): a model with control flow cannot be trained")


def test_choosing_an_entry_keeps_the_nested_blocks_of_the_others():
    Path("m.pbtxt").write_text("""
        version: 1 opset: 21
        state { name: "w" dtype: FLOAT64 }
        constants { name: "yes" dtype: BOOL ints: [1] }
        blocks {
          name: "show"
          ops { type: "If" inputs: "yes" outputs: "y"
                attrs { key: "then_branch" value { i: 1 } }
                attrs { key: "else_branch" value { i: 3 } } }
          outputs: "y"
        }
        blocks { ops { type: "Neg" inputs: "w" outputs: "t" } outputs: "t" }
        blocks {
          name: "train"
          inputs { name: "x" dtype: FLOAT64 shape: [-1] }
          ops { type: "Mul" inputs: ["x", "w"] outputs: "loss" }
          ops { type: "plait.Gradient" inputs: ["loss", "w"] outputs: "slope" }
          ops { type: "Sub" inputs: ["w", "slope"] outputs: "w" }
          outputs: "loss"
        }
        blocks { outputs: "w" }""")
    save(x=[2.0])
    train("--entry", "train", model="m.pbtxt")
    plait("run", "out/trained.pb", "--entry", "show", "--output-dir", "run")
    assert np.load("run/y.npy") == 2


def test_a_function_is_trained_and_written_inlined_beside_strings():
    text = """(double[N, 4] x) => (double[N, 3] y, string[2] z) {
                  y = local.Linear(x, w, b) z = Identity(words) }
              <domain: "local", opset_import: ["": 21]>
              Linear (p, q, r) => (s) { t = MatMul(p, q) s = Add(t, r) }"""
    model(text, w=W, b=B, words=np.array(["a", "b"], object))
    save(x=X, labels=CLASSES)
    assert_one_step(train(*ONE_SGD_STEP))
    weights = read_safetensors()
    np.testing.assert_allclose(predict(x=X), X @ weights["w"] + weights["b"])


@pytest.mark.parametrize("other", ["string[N]", "complex64[N]", "seq(double[N])"])
def test_an_input_that_a_data_set_cannot_hold_is_refused(other):
    model(f"(double[N, 4] x, {other} z) => (double[N, 3] y) {{ y = MatMul(x, w) }}", w=W)
    save(x=X, z=CLASSES, labels=CLASSES)
    assert_refused(saying="a data set holds only")


def test_divergence_stops_with_the_last_checkpoint_whole():
    linear(labels=ONE_HOT)
    flags = ["--loss", "mse", "--optimizer", "sgd", "--lr", 1e30]
    result = train(*flags, "--epochs", 100, status=1)
    state = read_safetensors("out/checkpoint.safetensors")
    assert f"step {state['step'] + 1} failed" in result.stderr
    assert "lower --lr" in result.stderr
    assert os.listdir("out") == ["checkpoint.safetensors"]
    train(*flags, "--epochs", state["step"], "--resume")
    assert np.isfinite(read_safetensors()["w"]).all()


def test_a_full_disk_leaves_the_last_checkpoint_whole():
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    linear()
    train()
    before = contents("out")
    again = command(*arguments("--epochs", 2, "--resume"))
    result = subprocess.run(again, preexec_fn=limit_file_size, capture_output=True, check=False)
    assert result.returncode == 1
    assert b"checkpoint.safetensors: cannot write" in result.stderr
    assert contents("out") == before


def test_a_program_that_trains_is_trained_as_it_is():
    x, _ = network()
    flags = ["--batch-size", 4, "--accumulate", 2, "--epochs", 2, "--val-split", 0.3]
    direct = train(*flags, "--lr", 0.01, "--save-program", "step.pb", out="direct")
    saved = train(*flags, model="step.pb")
    assert listed(saved) == listed(direct)
    assert figures(saved, "val_accuracy") == figures(direct, "val_accuracy") != []
    np.testing.assert_equal(read_safetensors(), read_safetensors("direct/weights.safetensors"))
    plait("run", "out/trained.pb", "--entry", "predict", "--input-dir", ".", "--output-dir", "run")
    np.testing.assert_allclose(np.load("run/y.npy"), predict("direct/trained.onnx", x=x), atol=1e-5)

    assert "leave out --loss" in train("--loss", "mse", model="step.pb", status=1).stderr
    save(labels=np.arange(23))
    assert "sample 3 has the value 3" in train(model="step.pb", status=1).stderr


def test_a_text_program_that_reuses_its_variables():
    Path("m.pbtxt").write_text(f"""version: 1 opset: 21
        constants {{ name: "w" dtype: FLOAT64 shape: [4, 3] doubles: {W.ravel().tolist()} }}
        state {{ name: "b" dtype: FLOAT64 shape: [3] doubles: {B.tolist()} }}
        blocks {{
          inputs {{ name: "x" dtype: FLOAT64 shape: [-1, 4] }}
          ops {{ type: "MatMul" inputs: ["x", "w"] outputs: "x" }}
          ops {{ type: "Add" inputs: ["x", "b"] outputs: "t" }}
          ops {{ type: "Softmax" inputs: "t" outputs: "t" }}
          outputs: "t"
        }}""")
    save(x=X, labels=CLASSES)
    assert_one_step(train(*ONE_SGD_STEP, model="m.pbtxt"))
    plait("run", "out/trained.pb", "--input-dir", ".", "--output-dir", "run")
    weights = read_safetensors()
    np.testing.assert_allclose(np.load("run/t.npy"), softmax(X @ weights["w"] + weights["b"]))


def test_the_bar_is_only_for_a_terminal():
    linear()
    assert train(out="plain").stderr == ""
    reader, writer = pty.openpty()
    with open(reader, "rb", buffering=0) as terminal, open(writer, "wb") as errors:
        subprocess.run(command(*arguments()), stdout=subprocess.DEVNULL, stderr=errors, check=True)
        assert b"\repoch 1/1 [====" in terminal.read(4096)


def test_a_small_cnn_learns_the_digits():
    from sklearn.datasets import load_digits  # Slow to import.

    rng = np.random.default_rng(0)

    def kernel(*shape):
        return np.float32(rng.normal(size=shape) / np.sqrt(np.prod(shape[1:])))

    ones, zeros = np.ones(32, np.float32), np.zeros(32, np.float32)
    text = """(float[N, 1, 8, 8] x) => (float[N, 10] y) {
        scaled = Div(x, brightest)
        a = Conv <pads = [1, 1, 1, 1]> (scaled, conv1)
        b = Relu(a)
        c = Conv <pads = [1, 1, 1, 1]> (b, conv2)
        d = BatchNormalization(c, scale, shift, mean, variance)
        e = Relu(d)
        f = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (e)
        g = Flatten(f)
        h = Dropout(g, ratio)
        y = Gemm <transB = 1> (h, dense, bias)
    }"""
    model(
        text,
        conv1=kernel(16, 1, 3, 3),
        conv2=kernel(32, 16, 3, 3),
        scale=ones,
        shift=zeros,
        mean=zeros,
        variance=ones,
        dense=kernel(10, 512),
        bias=zeros[:10],
        brightest=np.float32([16]),
        ratio=np.float32(0.25),
    )
    digits = load_digits()
    kept, held_out = np.split(rng.permutation(len(digits.target)), [1400])
    save(x=digits.images[kept], labels=digits.target[kept])
    train("--epochs", 8, "--lr", 0.003)
    guesses = predict(x=np.float32(digits.images[held_out, None])).argmax(1)
    assert (guesses == digits.target[held_out]).mean() > 0.97
