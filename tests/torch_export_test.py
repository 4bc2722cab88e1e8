"""What PyTorch's exporter would lose on its own is either kept, or refused by name."""

import functools
import math
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import plait
import plait.torch
from plait.torch import _rewrites, _translations
from tests.torch_steps import assert_close, assert_trains_alike, feeds

pytestmark = pytest.mark.full


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Net(nn.Module):
    """`function(self, x)` over the given modules and parameters."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x):
        return self.function(self, x)


def two_layers(function, **members):
    return Net(function, first=nn.Linear(4, 4), second=nn.Linear(4, 3), **members)


def samples(*shape):
    return torch.randn(6, *shape), torch.tensor([0, 1, 2, 2, 1, 0])


def export(model, x, labels, loss_fn=functional.cross_entropy, **options):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    return plait.torch.export_training(model, loss_fn, optimizer, (x,), labels, **options)


def without_gradient(net, x):
    with torch.no_grad():
        gate = net.first(x).sigmoid()
    return net.second(gate * net.first(x))


def view_without_gradient(net, x):
    hidden = net.first(x)
    with torch.no_grad():
        column = hidden[:, :1]
    return net.second(hidden * column)


def detached_in_place(net, x):
    hidden = net.first(x)
    gate = hidden + 1
    gate.detach_()
    return net.second(hidden * gate)


def constructed(net, x):
    hidden = net.first(x)
    with warnings.catch_warnings(action="ignore"):
        return net.second(hidden * torch.tensor(hidden) * x.new_tensor(hidden))


def moving_average(net, x):
    hidden = net.first(x)
    net.norm.running_mean.data.mul_(0.9).add_(hidden.detach().mean(0), alpha=0.1)
    net.norm.running_var = 0.5 * net.norm.running_var + hidden.detach().var(0)
    with torch.no_grad():
        net.norm.running_mean.add_(hidden.sum(0))
    return net.second(hidden * net.norm.running_var - net.norm.running_mean)


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda m, x: m.second(m.first(x) * m.first(x).detach()), id="detach"),
        pytest.param(lambda m, x: m.second(m.first(x) * m.first.bias.data), id="data"),
        pytest.param(lambda m, x: m.second(m.first(x).detach()), id="no_gradient_at_all"),
        pytest.param(lambda m, x: m.second(x), id="unused_layer"),
        without_gradient,
        view_without_gradient,
        detached_in_place,
        constructed,
        moving_average,
    ],
)
def test_stopped_gradients(function):
    model = two_layers(function, norm=nn.BatchNorm1d(4, affine=False))
    assert_trains_alike(model, functional.cross_entropy, *samples(4))


def test_frozen_parameter():
    model = two_layers(lambda m, x: m.second(m.first(x)))
    model.second.weight.requires_grad_(False)
    assert_trains_alike(model, functional.cross_entropy, *samples(4))


def test_padding_row_and_tied_weight():
    model = Net(
        lambda m, x: m.head(m.words(x).sum(1) + m.other(x).sum(1)),
        words=nn.Embedding(3, 4, padding_idx=1),
        other=nn.Embedding(3, 4, padding_idx=-1),
        head=nn.Linear(4, 3),
    )
    model.head.weight = model.words.weight
    session = assert_trains_alike(
        model, functional.cross_entropy, torch.randint(3, (6, 5)), samples()[1]
    )
    assert "words.weight" in session.state
    assert "head.weight" not in session.state


def test_equal_parameters_stay_apart():
    model = nn.Sequential(nn.LayerNorm(3), nn.Linear(3, 3), nn.LayerNorm(3))
    assert_trains_alike(model, functional.cross_entropy, *samples(3))


def test_batch_norms():
    model = nn.Sequential(
        *(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4, momentum=0.3), nn.Tanh(), nn.BatchNorm2d(4).eval()),
        *(nn.Flatten(), nn.BatchNorm1d(24, affine=False), nn.Linear(24, 3)),
        nn.BatchNorm1d(3, track_running_stats=False),
    )
    assert_trains_alike(model, functional.cross_entropy, *samples(2, 4, 5))


def test_a_batch_of_one_leaves_the_running_statistics_alone():
    model, (x, labels) = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)).double(), samples(4)
    session = plait.Session(export(model, x.double(), labels))
    session.run(dict(zip(session.input_names, (x[:1].double(), labels[:1]), strict=True)))
    assert session.state["1.running_mean"].tolist() == [0, 0, 0]
    assert session.state["1.running_var"].tolist() == [1, 1, 1]


def test_float64_numbers_are_not_rounded():
    def function(net, x):
        x = net.first(x * 1000.1).masked_fill(x > 0, 100.1).clamp(-200.3, 200.7)
        x = torch.where(x > 150, 300.1, x) + torch.full_like(x, 100.3) + x.new_full((4,), 7.7)
        return net.second(torch.add(x, x, alpha=0.3) / 3.3)

    model, (x, labels) = two_layers(function).double(), samples(4)
    session = plait.Session(export(model, x.double(), labels))
    assert_close(session.run({"x": x.double()}, entry="predict")["output"], model(x.double()))


WEIGHTS = torch.tensor([0.3, 1.1, 2.7], dtype=torch.float64)


def every_form(loss, *forms):
    """One loss that adds up several forms of `loss`, so that one export covers them all."""
    return lambda output, labels: sum(
        loss(output, labels, reduction=reduction, **form).square().sum()
        for form in forms
        for reduction in ("mean", "sum", "none")
    )


def test_cross_entropy_with_class_labels():
    loss_fn = every_form(
        functional.cross_entropy,
        {"ignore_index": 1},
        {"weight": WEIGHTS},
        {"label_smoothing": 0.1},
        {"label_smoothing": 0.2, "weight": WEIGHTS, "ignore_index": 1},
    )
    assert_trains_alike(nn.Conv1d(2, 3, 1), loss_fn, torch.randn(4, 2, 2), torch.randint(3, (4, 2)))


def test_cross_entropy_with_probabilities():
    loss_fn = every_form(functional.cross_entropy, {}, {"label_smoothing": 0.2, "weight": WEIGHTS})
    assert_trains_alike(nn.Linear(4, 3), loss_fn, torch.randn(4, 4), torch.randn(4, 3).softmax(1))


def test_cross_entropy_of_one_sample():
    forms = every_form(functional.cross_entropy, {}, {"label_smoothing": 0.1})
    assert_trains_alike(nn.Linear(4, 3), lambda y, labels: forms(y[0], labels[0]), *samples(4))


def test_binary_cross_entropy_is_finite_at_extreme_logits():
    loss_fn = every_form(
        functional.binary_cross_entropy_with_logits, {}, {"weight": WEIGHTS, "pos_weight": WEIGHTS}
    )
    model = two_layers(lambda m, x: m.second(x) + torch.tensor([-800, -20, 800]))
    assert_trains_alike(model, lambda *a: loss_fn(*a).log(), torch.randn(6, 4), torch.rand(6, 3))


def test_binary_cross_entropy_of_probabilities():
    loss_fn = every_form(functional.binary_cross_entropy, {}, {"weight": WEIGHTS})
    model = two_layers(lambda m, x: (m.second(x) + torch.tensor([-800, 0, 800])).sigmoid())
    assert_trains_alike(model, lambda *a: loss_fn(*a).log(), torch.randn(6, 4), torch.rand(6, 3))


def test_penalty_that_reads_the_weights():
    model = nn.Linear(4, 3)

    def loss_fn(output, labels):
        penalty = sum(p.square().sum() for p in model.parameters() if p.requires_grad)
        return functional.mse_loss(output, labels) + penalty

    session = plait.Session(export(model, torch.zeros(2, 4), torch.zeros(2, 3), loss_fn))
    results = session.run(feeds(session, [torch.zeros(2, 4), torch.zeros(2, 3)]), ["weight.grad"])
    np.testing.assert_allclose(results["weight.grad"], 2 * model.weight.detach())


def attend(net, x, **options):
    x = net.first(x).unsqueeze(1)
    return net.second(functional.scaled_dot_product_attention(x, x, x, **options).mean((1, 2)))


def test_attention_masks():
    sees = torch.tensor([[True, False, True], [False, False, False], [True, True, True]])
    bias = torch.randn(3, 3, dtype=torch.float64).masked_fill(~sees, -math.inf)
    forms = [{"is_causal": True, "scale": 0.3}, {"attn_mask": sees}, {"attn_mask": bias}]
    model = two_layers(lambda m, x: sum(attend(m, x, **form) for form in forms))
    assert_trains_alike(model, functional.cross_entropy, *samples(3, 4))


def attend_with_dropout(net, x):
    return attend(net, x, dropout_p=0.5 * net.training)


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda m, x: m.second(m.dropout(m.first(x)).mean(1)), id="dropout"),
        pytest.param(lambda m, x: m.second(m.channels(m.first(x)).mean(1)), id="channels"),
        pytest.param(lambda m, x: m.second(m.encoder(x).mean(1)), id="transformer"),
        pytest.param(lambda m, x: m.second(m.heads(x, x, x)[0].mean(1)), id="attention_weights"),
        pytest.param(
            lambda m, x: m.second((x + torch.randn_like(x) if m.training else x).mean(1)),
            id="noise",
        ),
        pytest.param(lambda m, x: m.second(m.lstm(x)[0].mean(1)), id="lstm"),
        attend_with_dropout,
    ],
)
def test_random_only_in_training(function):
    """The export itself compares the gradients, with PyTorch on the program's draws."""
    model = two_layers(
        function,
        dropout=nn.Dropout(0.3),
        channels=nn.Dropout1d(0.3),
        encoder=nn.TransformerEncoderLayer(4, 2, 8, dropout=0.3, batch_first=True),
        heads=nn.MultiheadAttention(4, 2, dropout=0.3, batch_first=True),
        lstm=nn.LSTM(4, 4, 2, dropout=0.3, batch_first=True),
    ).double()
    x, labels = samples(3, 4)
    session = plait.Session(export(model, x.double(), labels))
    session.state["learning_rate"] = 0.0
    batch = feeds(session, [x.double(), labels])
    assert len({float(session.run(batch)["loss"]) for _ in range(3)}) == 3
    assert_close(session.run(batch, entry="evaluate")["output"], model.eval()(x.double()))


def test_randomness_that_the_loss_ignores_or_inference_keeps():
    model = two_layers(lambda m, x: [functional.dropout(m.second(x), p) for p in (0.2, 0.7)])
    x, labels = samples(4)
    session = plait.Session(
        export(model, x, labels, lambda y, t: functional.cross_entropy(y[1], t))
    )
    first, second = (session.run({"x": x}, entry="predict")["output_1"] for _ in range(2))
    assert not np.array_equal(first, second)


def test_recurrent_layers():
    def function(net, x):
        y, (hidden, cell) = net.lstm(x)
        y, last = net.gru(y.transpose(0, 1))
        return net.rnn(y)[0][-1] + hidden[1] + cell[2] + last[0]

    model = Net(
        function,
        lstm=nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True),
        gru=nn.GRU(6, 3, bias=False),
        rnn=nn.RNN(3, 3),
    )
    assert_trains_alike(model, functional.cross_entropy, *samples(2, 4))


def test_ops_that_the_exporter_spells_with_rare_ones():
    def function(net, x):
        y = functional.pixel_shuffle(net.first(x), 2)[:, 0, :4, :4].clone()
        y[:, 0] = y[:, 1].tanh()
        y[..., -1] *= 2
        y[:, 1:-1] += y[:, :2].sigmoid()
        left, right = y.split([1, 3], dim=1)
        return net.second(torch.einsum("bij,bkj->bj", left, torch.cat(right.chunk(2, 1)[::-1], 1)))

    assert_trains_alike(two_layers(function), functional.cross_entropy, *samples(4, 2, 4))


def test_interpolation():
    def function(net, x):
        y = functional.interpolate(net.first(x), scale_factor=2, mode="nearest")
        y = functional.interpolate(y.tanh(), size=(5, 7), mode="bilinear")
        y = functional.interpolate(y.tanh(), size=(3, 4), mode="bilinear", align_corners=True)
        return net.second(y.tanh().mean((1, 2)))

    assert_trains_alike(two_layers(function), functional.cross_entropy, *samples(2, 3, 4))


def test_group_and_rms_norms():
    model = nn.Sequential(nn.GroupNorm(2, 4), nn.RMSNorm(3), nn.Flatten(), nn.Linear(12, 3))
    assert_trains_alike(model, functional.cross_entropy, *samples(4, 3))


def test_gradients_at_a_bound():
    def function(net, x):
        gate, low, high = net.gate, net.bounds[0], net.bounds[1]
        forms = [
            *(gate.clamp(0, 6), gate.clamp(max=6), gate.clamp_min(0), gate.clamp_max(6.0)),
            *(gate.clip(0, 6), (gate * 1).clamp_(0, 6), gate.clamp(low, high)),
            *(gate.clamp_min(low), gate.clamp_max(high), torch.clip(gate, max=high)),
            *(functional.relu6(gate), functional.hardtanh(gate, 0, 6)),
        ]
        # Unequal weights keep errors from cancelling.
        return net.head(x * sum(form * 0.8**index for index, form in enumerate(forms)) / 20)

    model = Net(
        function,
        gate=nn.Parameter(torch.tensor([-1.0, 0, 3, 6, 7])),
        bounds=nn.Parameter(torch.tensor([0.0, 6])),
        head=nn.Linear(5, 3),
    )
    assert_trains_alike(model, functional.cross_entropy, *samples(5))


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (lambda batch, length: batch > 7, 'axis 0 of "x" has size 8'),
        (lambda batch, length: batch > 1, 'axis 0 of "x" has size 1'),
        (lambda batch, length: batch % 5 == 1, 'axis 0 of "x" has size [57]'),
        (lambda batch, length: length > 8, 'axis 1 of "x" has size 9'),
        (lambda batch, length: length == 77, 'axis 1 of "x" has size 77'),
        (lambda batch, length: batch * length > 1000, 'of "x" has size'),
    ],
)
def test_branch_on_a_size_is_refused(condition, message):
    model = two_layers(lambda m, x: m.second(x if condition(*x.shape[:2]) else -x).mean(1))
    with pytest.raises(plait.Error, match=message):
        export(model, *samples(3, 4), dynamic_axes={"x": [0, 1]})


def test_size_that_changes_nothing_is_accepted():
    def function(net, x):
        assert x.shape[1] <= 8
        return net.second(x.mean(1) if x.shape[0] > 1 else x.sum(1) / x.shape[1])

    model, x = two_layers(function), torch.randn(1, 8, 4)
    session = plait.Session(export(model, *samples(3, 4), dynamic_axes={"x": [0, 1]}))
    predicted = session.run({"x": x}, entry="predict")["output"]
    torch.testing.assert_close(torch.from_numpy(predicted), model(x))


def reassigning(net, x):
    net.kept = 0.5 * net.kept + x.mean(0)
    return net.second(x - net.kept)


def writing(net, x):
    return net.second(x - net.kept[:].add_(x.mean(0)))


def replacing_data(net, x):
    net.kept.data = net.kept + x.mean(0)
    return net.second(x - net.kept)


def carrying(net, x):
    hidden = net.first(x) + net.memory.get("hidden", 0)
    net.memory["hidden"] = hidden.detach()
    return net.second(hidden)


@pytest.mark.parametrize("function", [reassigning, writing, replacing_data, carrying])
def test_state_in_a_plain_attribute_is_refused(function):
    model = two_layers(function, kept=torch.zeros(4), memory={})
    with pytest.raises(
        plait.Error, match=r'attribute "(kept|memory\[.hidden.\])".*register_buffer'
    ):
        export(model, *samples(4))
    assert not model.kept.any()
    assert not model.memory


def test_attributes_that_are_not_state():
    def function(net, x):
        if net.cache is None:
            net.cache = torch.arange(4)
        net.last = net.first(x) * net.scale + net.cache
        net.log.append(net.last.detach())
        return net.second(net.last)

    model = two_layers(function, cache=None, scale=torch.rand(4), last=torch.ones(1), log=[])
    assert_trains_alike(model, functional.cross_entropy, *samples(4))
    export(model, *samples(4))
    assert (model.cache, model.last, model.log) == (None, 1, [])


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def hooked(net, x):
    hidden = net.first(x)
    hidden.register_hook(torch.neg)
    return net.second(hidden)


def clamping(net, x):
    net.second.weight.data.clamp_(-0.1, 0.1)
    return net.second(x)


@pytest.mark.parametrize(
    ("function", "members", "message"),
    [
        (lambda m, x: m.second(Reverse.apply(m.first(x))), {}, "custom backward.* Reverse"),
        (hooked, {}, "register_hook"),
        (clamping, {}, 'writes to parameter "second.weight"'),
        (
            lambda m, x: m.second(m.lstm(x)[0]),
            {"lstm": functools.partial(nn.LSTM, 4, 5, proj_size=4)},
            "proj_size",
        ),
        (
            lambda m, x: m.second(m.norm(x)),
            {"norm": functools.partial(nn.BatchNorm1d, 4, momentum=None)},
            '"norm" has momentum=None',
        ),
        (
            lambda m, x: m.second(m.words(x.long().abs()).sum(1)),
            {"words": functools.partial(nn.Embedding, 9, 4, scale_grad_by_freq=True)},
            "scale_grad_by_freq",
        ),
        (lambda m, x: m.second(x if x.sum() > 0 else -x), {}, "PyTorch cannot export"),
        (lambda m, x: m.second(x * m.first(x).view(-1, 2, 2).det()[:, None]), {}, "Det"),
        (lambda m, x: m.second(x[:, :2]), {}, "PyTorch itself fails"),
    ],
)
def test_refused_by_name(function, members, message):
    model = two_layers(function, **{name: make() for name, make in members.items()})
    with pytest.raises(plait.Error, match=message):
        export(model, *samples(4))


def test_hooks_are_refused():
    model = two_layers(lambda m, x: m.second(x))
    handle = model.second.bias.register_hook(torch.neg)
    with pytest.raises(plait.Error, match=r'"second\.bias" has a gradient hook'):
        export(model, *samples(4))
    handle.remove()
    model.second.register_full_backward_hook(lambda *_: None)
    with pytest.raises(plait.Error, match='"second" has a backward hook'):
        export(model, *samples(4))


def test_check_names_a_wrong_gradient(monkeypatch):
    monkeypatch.setattr(_rewrites, "_DETACHES", ())
    model = two_layers(lambda m, x: m.second(m.first(x) + 0.01 * m.first(x).detach()))
    with pytest.raises(plait.Error, match=r"first\.weight\.grad is off") as refusal:
        export(model, *samples(4))
    assert "second" not in str(refusal.value)


def test_check_sees_behind_a_layer_of_zeros():
    def function(net, x):
        hidden = net.first(x) + 1
        with torch.no_grad():
            hidden.mul_(3)
        return net.second(hidden)

    model = two_layers(function)
    nn.init.zeros_(model.second.weight)
    with pytest.raises(plait.Error, match=r"all zeros:\s+first\.weight\.grad is off"):
        export(model, *samples(4))
    model.function = lambda m, x: m.second(m.first(x))
    assert_trains_alike(model, functional.cross_entropy, *samples(4))


def test_check_names_a_wrong_buffer(monkeypatch):
    def forgetful(x, mean, variance, *args, **kwargs):
        return _rewrites._batch_norm(x, mean, variance.clone(), *args, **kwargs)

    monkeypatch.setitem(_rewrites._REWRITES, functional.batch_norm, forgetful)
    with pytest.raises(plait.Error, match="running_var is off"):
        export(nn.BatchNorm1d(3), *samples(3))


def test_check_names_a_lost_dropout(monkeypatch):
    def inactive(query, key, value, attn_mask=None, dropout_p=0.0):
        return _translations._attention(query, key, value)

    attention = torch.ops.aten.scaled_dot_product_attention.default
    monkeypatch.setitem(_translations.TRANSLATIONS, attention, inactive)
    with pytest.raises(plait.Error, match=r"lacks PyTorch's random bernoulli_\[6, 1, 5, 5\]"):
        export(two_layers(attend_with_dropout), *samples(5, 4))


def test_check_allows_rounding_to_cross_a_kink():
    """Each unit's exact input is 0 for one sample, so rounding alone decides its side."""
    model = nn.Sequential(nn.Linear(300, 60), nn.ReLU(), nn.Linear(60, 3))
    x, labels = samples(300)
    with torch.no_grad():
        model[0].bias[:] = -(x.double().repeat(10, 1) * model[0].weight).sum(1)
    session = plait.Session(export(model, x, labels))
    actual = session.run(feeds(session, [x, labels]), ["0.bias.grad"])["0.bias.grad"]
    functional.cross_entropy(model(x), labels).backward()
    assert np.linalg.norm(actual - model[0].bias.grad.numpy()) > 0.01 * np.linalg.norm(actual)


def test_check_allows_values_that_are_only_rounding():
    """The convolution's bias has no effect, and the second norm's input has a mean of zero."""
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Conv2d(8, 3, 1, bias=False), nn.BatchNorm2d(3)),
        *(nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    )
    x, labels = samples(3, 40, 40)
    session = plait.Session(export(model, x, labels))
    session.run(feeds(session, [x, labels]))
    mean = plait.torch.state_dict(session)["3.running_mean"]
    torch.testing.assert_close(mean, torch.zeros(3), rtol=0, atol=1e-6)


def test_bfloat16_stays_bfloat16():
    model = nn.Sequential(
        nn.Linear(4, 9, bias=False), nn.BatchNorm1d(9), nn.Linear(9, 3)
    ).bfloat16()
    x, labels = samples(4)
    session = plait.Session(export(model, x.bfloat16(), labels))
    torch.testing.assert_close(plait.torch.state_dict(session), model.state_dict(), rtol=0, atol=0)


def test_scattered_means_and_extreme_operands_train():
    def function(net, x):
        h = net.first(x)
        index = torch.tensor([0, 0, 2, 0]).expand_as(h)
        means = sum(
            h.scatter_reduce(1, index, h * h, "mean", include_self=s) for s in (True, False)
        )
        sums = torch.logaddexp(h - 900, x - 900) + torch.logaddexp2(h + 1800, h + 1800) - 900
        tail = functional.logsigmoid(h - 900) + 900
        angles = torch.atan2(h, h.flip(1)) + torch.atan2(h * 0, h) + torch.atan2(h, h * 0)
        return net.second(means + sums + tail + angles + (x.shape[0] - 9) // 4)

    assert_trains_alike(two_layers(function), functional.cross_entropy, *samples(4))


@pytest.mark.parametrize(
    "function",
    [
        torch.special.erfc,
        lambda x: x.logcumsumexp(1),
        lambda x: functional.avg_pool2d(x[:, None, None], 1, divisor_override=1)[:, 0, 0],
    ],
)
def test_what_is_right_only_for_some_values_is_refused(function):
    with pytest.raises(plait.Error, match="no exact translation"):
        export(two_layers(lambda net, x: net.second(function(net.first(x)))), *samples(4))
