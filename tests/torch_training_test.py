"""An exported program trains as `torch.optim` does, and its state goes back to PyTorch."""

import copy
import functools
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.nn.functional import cross_entropy

import plait
import plait.torch
from tests.torch_steps import assert_close, assert_same_state, assert_same_step, feeds

pytestmark = pytest.mark.full


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3)).double()


def batch(size=6):
    return torch.randn(size, 4, dtype=torch.float64), torch.randint(3, (size,))


def export(model, optimizer, size=6, **options):
    x, labels = batch(size)
    return plait.torch.export_training(model, cross_entropy, optimizer, (x,), labels, **options)


def backward(model, x, labels):
    cross_entropy(model(x), labels).backward()


@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize(
    ("kind", "second_group"),
    [
        (functools.partial(optim.SGD, weight_decay=0.1), {"momentum": 0.8, "nesterov": True}),
        (functools.partial(optim.SGD, momentum=0.9, dampening=0.3), {"weight_decay": 0.2}),
        (functools.partial(optim.Adam, weight_decay=0.1), {"betas": (0.7, 0.9), "eps": 1e-3}),
        (functools.partial(optim.AdamW, fused=True), {"weight_decay": 0.3}),
    ],
    ids=["sgd", "momentum", "adam", "adamw"],
)
def test_optimizer_with_groups_and_a_schedule(model, kind, second_group, steps_before):
    groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "lr": 0.03}]
    optimizer = kind([groups[0], groups[1] | second_group], lr=0.1)
    for _ in range(steps_before):
        backward(model, *batch())
        optimizer.step()
    session = plait.Session(export(model, optimizer))
    schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    for size in 6, 1, 9:
        assert_same_step(session, model, cross_entropy, optimizer, batch(size))
        schedule.step()
        rates = zip(["learning_rate", "learning_rate.1"], schedule.get_last_lr(), strict=True)
        session.state.update(dict(rates))


def test_clipping_and_accumulation(model):
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    session = plait.Session(export(model, optimizer, max_gradient_norm=0.3, accumulate=True))
    norms = []
    for sizes in [2, 5, 1], [3], [200, 300]:
        parts = [batch(size) for size in sizes]
        optimizer.zero_grad()
        backward(model, *map(torch.cat, zip(*parts, strict=True)))
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), 0.3))
        optimizer.step()
        for part in parts[:-1]:
            session.run(feeds(session, part), entry="accumulate")
        results = session.run(feeds(session, parts[-1]), fetch=["gradient_norm"])
        assert_close(results["gradient_norm"], norms[-1])
        assert_same_state(session, model)
    assert min(norms) < 0.3 < max(norms)


class SequenceFirst(nn.Linear):
    def forward(self, x):
        return super().forward(x).tanh().mean(0)


@pytest.mark.parametrize(
    "options",
    [
        {"dynamic_axes": {"x": [1]}},
        {"dynamic_axes": {"x": [0, 1]}},
        {"dynamic_axes": {"x": [1]}, "batch_axis": ("labels", 0)},
    ],
)
def test_accumulation_counts_samples_and_not_time(options):
    model = SequenceFirst(4, 3).double()
    x, labels = torch.randn(3, 8, 4, dtype=torch.float64), torch.randint(3, (8,))
    optimizer = optim.SGD(model.parameters(), lr=1)
    session = plait.Session(
        plait.torch.export_training(
            model, cross_entropy, optimizer, x, labels, accumulate=True, **options
        )
    )
    session.run({"x": x[:, :7].contiguous(), "labels": labels[:7]}, entry="accumulate")
    session.run({"x": x[:, 7:].contiguous(), "labels": labels[7:]})
    backward(model, x, labels)
    optimizer.step()
    assert_same_state(session, model)


@pytest.mark.parametrize(
    ("dtype", "options", "message"),
    [
        (torch.float32, {}, "cannot tell which axis"),
        (torch.float32, {"batch_axis": ("x", 3)}, "batch_axis: expected"),
        (torch.float16, {"dynamic_axes": {"x": [1]}}, '"weight" has 16 bits'),
    ],
)
def test_accumulation_is_refused(dtype, options, message):
    model, x = SequenceFirst(4, 3).to(dtype), torch.randn(3, 8, 4, dtype=dtype)
    optimizer, labels = optim.SGD(model.parameters()), torch.randint(3, (8,))
    with pytest.raises(plait.Error, match=message):
        plait.torch.export_training(
            model, cross_entropy, optimizer, x, labels, accumulate=True, **options
        )


def test_parameters_outside_the_optimizer_stay(model):
    optimizer = optim.Adam(model[2].parameters(), weight_decay=0.5, decoupled_weight_decay=True)
    session = plait.Session(export(model, optimizer, size=1))
    x, labels = batch()
    backward(model, x, labels)
    optimizer.step()
    session.run({"input": x, "labels": labels})
    assert_same_state(session, model)


def unevenly_stepped(parameters):
    first, *rest = parameters
    optimizer = optim.Adam([first])
    first.grad = torch.ones_like(first)
    optimizer.step()
    optimizer.add_param_group({"params": rest})
    return optimizer


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (optim.RMSprop, "RMSprop"),
        (type("Lookahead", (optim.Adam,), {}), "Lookahead"),
        (functools.partial(optim.Adam, amsgrad=True), "amsgrad"),
        (functools.partial(optim.SGD, maximize=True), "maximize"),
        (lambda _: optim.SGD(nn.Linear(1, 1).parameters()), "a parameter that the model does not"),
        (lambda parameters: optim.SGD([next(parameters).requires_grad_(False)]), "none of its"),
        (unevenly_stepped, r'after 1 and "2\.bias" after 0'),
    ],
)
def test_unsupported_optimizers_are_refused_by_name(model, make, message):
    with pytest.raises(plait.Error, match=message):
        export(model, make(model.parameters()))


class Tagger(nn.Module):
    """Has each kind of state, of argument and of output."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(7, 4)
        self.norm = nn.BatchNorm1d(4)
        self.dropout = nn.Dropout(0.4)
        self.head = nn.Linear(4, 7)
        self.head.weight = self.words.weight
        self.register_buffer("offset", torch.randn(4), persistent=False)

    def forward(self, tokens, mask, scale):
        assert mask is None
        self.hidden = self.norm(self.words(tokens).mean(1) * scale + self.offset)
        return {"logits": self.head(self.dropout(self.hidden)), "hidden": self.hidden}


def tagger_batch(size, length=5):
    return {"tokens": torch.randint(7, (size, length)), "labels": torch.randint(7, (size,))}


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """The model and its saved program. The export must leave all that it is given unchanged."""
    torch.manual_seed(0)
    model, example = Tagger(), tagger_batch(6)
    optimizer = optim.AdamW(model.parameters(), lr=0.01)
    before, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with torch.no_grad():
        program = plait.torch.export_training(
            model,
            lambda output, labels: cross_entropy(output["logits"], labels),
            optimizer,
            (example["tokens"], None, 2.0),
            example["labels"],
            dynamic_axes={"tokens": [0, 1]},
        )
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), generator)
    assert all(module.training for module in model.modules())
    assert all(parameter.grad is None for parameter in model.parameters())
    assert not optimizer.state
    assert not hasattr(model, "hidden")
    path = tmp_path_factory.mktemp("tagger") / "train.pb"
    program.save(path)
    return model, path


def test_state_dict_of_a_saved_program_loads_back(tagger):
    session, model = plait.Session(tagger[1]), copy.deepcopy(tagger[0])
    assert (session.input_names, session.output_names) == (["tokens", "labels"], ["loss"])
    for size in 6, 3:
        session.run(tagger_batch(size))
    model.load_state_dict(plait.torch.state_dict(session))
    assert model.norm.num_batches_tracked == 2
    assert not torch.equal(model.head.weight, tagger[0].head.weight)

    one, version = tagger_batch(1, length=9), session.state.version
    expected = model.eval()(one["tokens"], None, 2.0)
    predicted = session.run({"tokens": one["tokens"]}, entry="predict")
    evaluated = session.run(one, entry="evaluate")
    assert (list(predicted), list(evaluated)) == (["logits", "hidden"], ["loss", *predicted])
    expected["loss"] = cross_entropy(expected["logits"], one["labels"])
    for name, value in [*predicted.items(), *evaluated.items()]:
        torch.testing.assert_close(torch.from_numpy(value), expected[name])
    assert session.state.version == version


def test_resuming_gives_the_same_bits(tagger, tmp_path):
    batches = [tagger_batch(6) for _ in range(6)]
    unbroken, resumed = plait.Session(tagger[1], seed=1), plait.Session(tagger[1], seed=2)
    for item in batches[:3]:
        unbroken.run(item)
    unbroken.save_state(tmp_path / "step.safetensors")
    resumed.load_state(tmp_path / "step.safetensors")
    for item in batches[3:]:
        assert resumed.run(item)["loss"] == unbroken.run(item)["loss"]
    np.testing.assert_equal(resumed.state.snapshot(), unbroken.state.snapshot())


def test_a_step_that_is_not_finite_changes_nothing(model):
    x, labels = batch()
    poisoned = {"input": x * np.nan, "labels": labels}
    session = plait.Session(export(model, optim.Adam(model.parameters())))
    with pytest.raises(plait.Error, match="finite"):
        session.run(poisoned)
    assert_same_state(session, model)
    session = plait.Session(export(model, optim.Adam(model.parameters()), check_finite=False))
    assert np.isnan(session.run(poisoned)["loss"])


def test_state_dict_needs_an_exported_program():
    session = plait.Session(plait.Program.from_text("version: 1 opset: 21 blocks {}"))
    with pytest.raises(plait.Error, match="export_training"):
        plait.torch.state_dict(session)


def test_plait_alone_does_not_import_torch():
    code = "import sys, plait; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_stock_bert_learns():
    import transformers

    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=20,
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=12,
    )
    model = transformers.BertForSequenceClassification(config)
    mask = (torch.arange(9) < torch.randint(3, 10, (32, 1))).long()
    ids = torch.randint(1, 20, mask.shape) * mask
    labels = ids[:, 0] % 2
    program = plait.torch.export_training(
        model,
        lambda output, labels: cross_entropy(output.logits, labels),
        optim.AdamW(model.parameters(), lr=0.005),
        (ids[:4], mask[:4]),
        labels[:4],
        dynamic_axes={"input_ids": [0, 1], "attention_mask": [0, 1]},
    )
    session = plait.Session(program, threads=1)
    for _ in range(60):
        session.run({"input_ids": ids, "attention_mask": mask, "labels": labels})
    model.load_state_dict(plait.torch.state_dict(session))
    assert torch.equal(model.eval()(ids, mask).logits.argmax(1), labels)
    short = {"input_ids": ids[:1, :5], "attention_mask": mask[:1, :5]}
    logits = session.run(short, entry="predict")["logits"]
    torch.testing.assert_close(torch.from_numpy(logits), model(**short).logits)
