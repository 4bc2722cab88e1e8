"""`torch.compile` with Plait as its backend, against eager PyTorch."""

import copy
import gc
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils import _pytree

import plait
import plait.torch
from plait.torch import FallbackWarning

# So no test passes by leaving its graph to PyTorch.
pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("error::plait.torch.FallbackWarning")]


@pytest.fixture(autouse=True)
def sessions(monkeypatch):
    """Weak references to the sessions that have run, one for each run."""
    runs = []

    class Recorded(plait.Session):
        def run(self, feeds):
            runs.append(weakref.ref(self))
            return super().run(feeds)

    monkeypatch.setattr(plait.torch._backend, "Session", Recorded)
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    torch.manual_seed(0)
    with torch.no_grad():
        yield runs


def compiled(model, **options):
    return torch.compile(model, backend=plait.torch.backend, **options)


def graph_count():
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


def assert_same(actual, expected, **tolerances):
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)
    for a, e in zip(*map(_pytree.tree_leaves, (actual, expected)), strict=True):
        assert type(a) is type(e)
        if isinstance(e, torch.Tensor) and e.numel():
            steps = [[s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1] for t in (a, e)]
            assert steps[0] == steps[1]


def mlp(width=8):
    return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, 3))


def cnn():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2))


def test_it_is_registered_by_name(sessions):
    model, x = mlp(), torch.randn(2, 8)
    assert_same(torch.compile(model, backend="plait")(x), model(x))
    assert len(sessions) == 1


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (mlp, lambda n: (n, 8)),
        (cnn, lambda n: (n, 3, 9 + n, 20 - n)),
        (lambda: nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), lambda n: (n, n + 3, 16)),
    ],
)
def test_one_graph_serves_every_size_after_the_first(build, shape, sessions):
    model = build().eval()
    fast = compiled(model)
    for n in 2, 3, 7, 4, 3:
        x = torch.randn(shape(n))
        assert_same(fast(x), model(x))
    assert (graph_count(), len(sessions)) == (2, 5)
    for n in 1, 0:
        x = torch.randn(shape(n))
        assert_same(fast(x), model(x))


def attend(x, **options):
    x = x[None, None]
    return functional.scaled_dot_product_attention(x, x + 1, x * 2, **options)


FUNCTIONS = {
    "sizes as results": lambda x, n: (x + n, x.shape[0] * n, None, x.shape[0] > n),
    "python's division": lambda x, n: x + (-n) // 4 + (n - 9) % 4 + x.shape[0] / n,
    "sizes as shapes": lambda x, n: torch.arange(n)[:, None] * x.flatten()[: n + 1],
    "pieces": lambda x, n: [piece * 2 for piece in x.split(4)],
    "promotion": lambda x, n: (x.long() * 0.5, (x > 0) + n, x.double() * 0.1 + x),
    "transposed": lambda x, n: x.t() + 1,
    "permuted": lambda x, n: x.expand(3, -1, -1).contiguous().permute(1, 2, 0).exp(),
    "views": lambda x, n: ((x + 1)[1:, ::2], (x * 2).sum(0).expand(n, -1), (x - 1).unbind(1)),
    "diagonals": lambda x, n: [(x / x.relu()).diagonal(k, -1, 0) + 1 for k in (0, 2, -1, 20)],
    "assignment": lambda x, n: x.clone().index_fill_(0, torch.tensor([1]), n),
    "causal attention": lambda x, n: attend(x, is_causal=True),
    "a query that sees nothing": lambda x, n: attend(x, attn_mask=(x[:, :1] > 0) & (x[:, 1] > 0)),
    "bfloat16": lambda x, n: x.bfloat16() * 2,
    "ranking": lambda x, n: (
        x.argmax(1),
        *x.topk(2),
        *x.round().sort(stable=True, descending=True),
    ),
    "cond": lambda x, n: torch.cond(x.sum() > 0, torch.sin, lambda x: x * 2, (x,)),
    "while_loop": lambda x, n: torch.while_loop(
        lambda y: y.abs().sum() < 99, lambda y: (y * 2,), (x,)
    ),
    "a mask": lambda x, n: x[x > 0] * 2,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_matches_with_all_sizes_symbolic(name, sessions):
    fast = compiled(FUNCTIONS[name], dynamic=True, fullgraph=True)
    for rows, columns, n in (5, 6, 3), (7, 4, 2), (10, 3, 6):
        x = torch.randn(rows, columns)
        assert_same(fast(x, n), FUNCTIONS[name](x, n))
    assert len(sessions) == 3


@pytest.mark.parametrize("norm_first", [False, True])
def test_fused_attention_layers_with_masks(norm_first):
    layer = nn.TransformerEncoderLayer(
        8, 2, 16, 0, "gelu", batch_first=True, norm_first=norm_first
    ).eval()
    x = torch.randn(2, 5, 8)
    causal, padding = torch.ones(5, 5).triu(1).bool(), torch.arange(5) >= torch.tensor([[5], [3]])

    def function(x):
        masks = (causal, None), (None, padding), (causal, padding)
        weighted = layer.self_attn(x, x, x, padding, average_attn_weights=norm_first)
        return [layer(x, *pair) for pair in masks], weighted

    assert_same(compiled(function)(x), function(x))


def test_floats_that_change_keep_their_precision():
    fast, x = compiled(lambda x, scale: x * scale), torch.randn(4, dtype=torch.float64)
    for scale in 0.1, 0.3, 1e-50:
        assert torch.equal(fast(x, scale), x * scale)


def test_small_operands_and_quotients_keep_their_digits():
    def function(x):
        return (
            x.log1p(),
            x.expm1(),
            x // 0.1,
            x % -0.1,
            x // torch.zeros(1),
            x.clamp(-9, 9).long() // 2,
        )

    x = torch.tensor([1e-9, -3e-5, 0.3, -0.7, 0, 1, -1, 40, torch.inf, -torch.inf])
    assert_same(compiled(function)(x), function(x), rtol=1e-6, atol=0)


MAGNITUDES = torch.tensor([0, 1e-30, 1e-9, 0.3, 2, 5, 120, 121, 1e10, 3e38])
EXTREMES = torch.cat([MAGNITUDES, -MAGNITUDES])


def test_extreme_operands():
    def function(x, y):
        signed = torch.atan2(x, y), x.log1p(), x.expm1(), x.clamp(-9, 9) // 4
        angle = torch.complex(x, y).angle()
        sums = torch.logaddexp(x, y), torch.logaddexp2(x, y)
        units = functional.elu(x), functional.selu(x), functional.celu(x, 2)
        return signed, angle, sums, units, functional.logsigmoid(x)

    x, y = torch.cartesian_prod(EXTREMES, EXTREMES).T.contiguous()
    actual, expected = compiled(function)(x, y), function(x, y)
    assert_same(actual, expected, rtol=1e-5, atol=1e-37)
    for a, e in zip(actual[0], expected[0], strict=True):
        assert torch.equal(a[e == 0].signbit(), e[e == 0].signbit())


def test_the_angle_of_a_negative_sum():
    def function(x):
        return torch.fft.rfft(x).angle(), torch.fft.rfft2(x).angle()[0]

    fast = compiled(function, dynamic=True)
    for size in 3, 6, 10, 14:
        x = -torch.rand(5, size)
        assert_same(fast(x), function(x))


def test_scattered_means():
    def function(x, index):
        return [
            v[:3].scatter_reduce(0, index, v, "mean", include_self=own)
            for v in (x, x.long())
            for own in (False, True)
        ]

    x, index = torch.tensor([1.0, -4, 9, -7]), torch.tensor([0, 0, 2, 0])
    assert_same(compiled(function)(x, index), function(x, index))


@pytest.mark.parametrize(
    "function",
    [
        torch.erfc,
        torch.special.erfcx,
        torch.special.log_ndtr,
        lambda x: x.logcumsumexp(-1),
        lambda x: functional.avg_pool2d(x, 2, divisor_override=1),
        lambda x: functional.interpolate(x, scale_factor=1.7, mode="bilinear", antialias=True),
    ],
)
def test_what_is_right_only_for_some_values_is_left_to_pytorch(function):
    x = torch.zeros(1, 1, 4, 4)
    with pytest.warns(FallbackWarning, match="no exact translation"):
        assert_same(compiled(lambda x: function(x) + 1)(x), function(x) + 1)


def test_a_pending_negation_is_done():
    fast, z = compiled(lambda x: x + 1), torch.randn(4, dtype=torch.complex64)
    for x in z.conj().imag, z.imag, z.conj().imag:
        assert_same(fast(x), x + 1)


def test_channels_last_is_kept():
    model = cnn()[:4].eval().to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 10, 10).to(memory_format=torch.channels_last)
    assert_same(compiled(model)(x), model(x))


def test_results_alias_what_they_would_have():
    def function(x):
        y = x + 1
        return y, y[1], y.clone(), x.t(), x.clone()

    x = torch.zeros(3, 2)
    y, row, twin, view, spare = compiled(function)(x)
    y += 1
    view += 5
    assert [t.unique().tolist() for t in (row, twin, x, spare)] == [[2], [1], [5], [0]]


def test_tensors_cross_with_no_copy(monkeypatch):
    seen, session = {}, plait.torch._backend.Session

    def run(self, feeds):
        (seen["in"],) = map(np.from_dlpack, feeds.values())
        seen["out"] = plait.Session.run(self, feeds)
        return seen["out"]

    monkeypatch.setattr(session, "run", run)
    x = torch.randn(4, 4)[1:]
    y = compiled(lambda x: x * 2)(x)
    assert seen["in"].ctypes.data == x.data_ptr()
    assert [array.ctypes.data for array in seen["out"].values()] == [y.data_ptr()]


def test_writes_to_arguments_are_made():
    def function(x, y):
        x[:, 1] += 1
        y.mul_(2)
        return x + y

    def check(arguments):
        x = torch.randn(4, 3)
        ours, theirs = arguments(x.clone()), arguments(x.clone())
        assert_same((compiled(function)(*ours), ours), (function(*theirs), theirs))

    check(lambda x: (x, x + 1))
    check(lambda x: (x, x))
    with pytest.warns(FallbackWarning, match="as_strided"):
        check(lambda x: (x[1:], x[:-1]))


def test_training_mode_updates_batch_norm_as_pytorch_does(sessions):
    model = cnn()
    twin = copy.deepcopy(model)
    fast = compiled(model)
    for training in True, True, False, True, False:
        x = torch.randn(3, 3, 8, 8)
        assert_same(fast.train(training)(x), twin.train(training)(x))
        assert_same(model.state_dict(), twin.state_dict())
    assert len(sessions) == 5


def step(model, **options):
    with torch.enable_grad():
        model(torch.ones(1, 64)).sum().backward()
    torch.optim.Adam(model.parameters(), lr=0.1, **options).step()


CHANGES = {
    "load_state_dict": lambda model: model.load_state_dict(mlp(64).state_dict()),
    "assign": lambda model: model.load_state_dict(mlp(64).state_dict(), assign=True),
    "one element": lambda model: model[0].weight[1, 2].add_(5),
    "a bias": lambda model: model[0].bias.data[3].add_(5),
    "a swap of data": lambda model: setattr(model[0].weight, "data", torch.randn(256, 64) / 8),
    "a write through data": lambda model: model[0].weight.data.mul_(2),
    "a new parameter": lambda model: setattr(model[2], "weight", mlp(64)[2].weight),
    "shared memory": lambda model: model.share_memory(),
    "a step": step,
    "a fused step": lambda model: step(model, fused=True),
}


def test_changes_of_weights_are_seen():
    model, x = mlp(64), torch.randn(2, 64)
    fast = compiled(model)
    fast(x)
    for name, change in [*CHANGES.items()] * 2:
        change(model)
        assert torch.allclose(fast(x), model(x), rtol=1e-4, atol=1e-3), name
    assert graph_count() == 1


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adam])
def test_a_fused_step_of_one_weight_is_seen(optimizer):
    model, x = nn.Linear(256, 256), torch.ones(2, 256)
    fast = compiled(model)
    fast(x)
    model.weight.grad = torch.zeros(256, 256)
    model.weight.grad[3, 5] = 1
    optimizer([model.weight], lr=1, fused=True).step()
    assert_same(fast(x), model(x))


def test_each_instance_has_its_weights_copied_once_and_frees_them(sessions):
    models, x = [mlp(), mlp()], torch.randn(2, 8)
    run = compiled(lambda model, x: model(x))
    for index in 0, 1, 0, 1, 0:
        assert_same(run(models[index], x), models[index](x))
    assert graph_count() == 1
    assert [(len(s().state), s().state.version) for s in sessions[:2]] == [(2, 2), (2, 2)]
    models.pop()
    gc.collect()
    assert [session() is None for session in sessions[:2]] == [False, True]


def test_models_made_in_inference_mode():
    run, x = compiled(lambda model, x: model(x)), torch.ones(2, 256)
    usual, reloaded = nn.Linear(256, 256), nn.Linear(256, 256)
    with torch.inference_mode():
        made = nn.Linear(256, 256)
        reloaded.weight.data = made.weight.clone()
        for model in usual, made, reloaded, usual:
            for _ in range(2):
                assert_same(run(model, x), model(x))
                model.weight[3, 5] += 1


def test_graphs_on_both_sides_of_a_break(sessions):
    def function(x):
        x = x.exp()
        return x * 2 if x.sum() > 4 else x - 1

    for x in torch.ones(4), -torch.ones(4):
        assert_same(compiled(function)(x), function(x))
    assert len(sessions) == 4


def test_gradients_are_left_to_pytorch(sessions):
    model, x = mlp(), torch.randn(2, 8)
    fast = compiled(model)
    with torch.enable_grad():
        with pytest.warns(FallbackWarning, match="needs gradients"):
            actual = torch.autograd.grad(fast(x).sum(), model.parameters())
        assert_same(actual, torch.autograd.grad(model(x).sum(), model.parameters()))
        assert not sessions
        assert_same(compiled(torch.no_grad()(model.forward))(x), model(x).detach())
    assert_same(fast(x), model(x))
    assert len(sessions) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: functional.dropout(x, 0.5),
        lambda x: x + torch.randn_like(x),
        lambda x: attend(x, dropout_p=0.5),
        lambda x: x.clone().uniform_(),
    ],
)
def test_random_numbers_are_pytorchs(function):
    def draws(function):
        torch.manual_seed(1)
        return [function(torch.ones(6, 6)) for _ in range(2)]

    with pytest.warns(FallbackWarning, match="generator"):
        assert_same(draws(compiled(function)), draws(function), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: torch.linalg.svdvals(x + 1), "linalg_svd"),
        (lambda x: torch.complex(x, x), "complex"),
        (lambda x: x.t().exp().as_strided((2, 2), (1, 2)) + 1, "as_strided"),
    ],
)
def test_what_plait_cannot_run_is_named(function, reason):
    x = torch.randn(3, 3)
    with pytest.warns(FallbackWarning, match=reason) as caught:
        assert_same(compiled(function)(x), function(x))
    assert caught.pop(FallbackWarning).filename == __file__


def test_a_wrong_translation_is_caught(monkeypatch):
    monkeypatch.setattr(plait.torch._backend, "to_tensor", lambda a: torch.from_numpy(a) * 1.01)
    fast, x = compiled(lambda x: x * 2), torch.randn(4)
    with pytest.warns(FallbackWarning, match="differ"):
        assert_same([fast(x), fast(x)], [x * 2, x * 2])


def test_bad_arguments_raise_pytorchs_errors(sessions):
    table = nn.Embedding(5, 2)

    def function(ids):
        torch._assert_async((ids != 3).all(), "not three")
        return table(ids) * 2

    fast = compiled(function)
    fast(torch.tensor([1, 2]))
    with pytest.raises(IndexError):
        fast(torch.tensor([1, 5]))
    with pytest.raises(RuntimeError, match="not three"):
        fast(torch.tensor([1, 3]))
    assert_same(fast(torch.tensor([4, 0])), function(torch.tensor([4, 0])))
    assert len(sessions) == 4


def test_options_go_to_the_session(sessions):
    model, x = mlp(), torch.randn(2, 8)
    assert_same(compiled(model, options={"threads": 3, "device": "opencl"})(x), model(x))
    assert sessions[0]().threads == 3
    with pytest.raises(Exception, match="abacus"):
        compiled(model, options={"device": "abacus"})(x)
