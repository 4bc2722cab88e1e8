"""PyTorch's recurrent layers train as they do in PyTorch, on sequences of any length."""

import functools

import pytest
import torch
from torch import nn
from torch.nn import functional

import plait
import plait.torch
from tests.torch_steps import assert_close, assert_same_step, feeds

pytestmark = pytest.mark.full

DEEP = {"num_layers": 2, "bidirectional": True, "batch_first": True}


class Tagger(nn.Module):
    """Its result depends on every output of the layer, whose first states are learned."""

    def __init__(self, layer, **options):
        super().__init__()
        torch.manual_seed(0)
        self.layer = layer(4, 3, **options)
        directions = 1 + self.layer.bidirectional
        self.first = nn.Parameter(torch.randn(2, directions * self.layer.num_layers, 1, 3))
        self.head = nn.Linear(3 * directions, 3)
        self.double()

    def forward(self, x):
        hidden, cell = (state.expand(-1, x.shape[0], -1).contiguous() for state in self.first)
        is_lstm = isinstance(self.layer, nn.LSTM)
        x = x if self.layer.batch_first else x.transpose(0, 1)
        y, last = self.layer(x, (hidden, cell) if is_lstm else hidden)
        last = last[0] * last[1] if is_lstm else last
        return self.head(y.square().mean(int(self.layer.batch_first))) + last.sum(0) + last[0]


def batch_of(samples, steps):
    return torch.randn(samples, steps, 4).double(), torch.randint(3, (samples,))


def session_and_optimizer(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    x, labels = batch_of(3, 5)
    program = plait.torch.export_training(
        model, functional.cross_entropy, optimizer, (x,), labels, dynamic_axes={"x": [0, 1]}
    )
    return plait.Session(program, threads=1), optimizer


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (nn.LSTM, DEEP),
        (nn.LSTM, {"bias": False}),
        (nn.GRU, DEEP),
        (functools.partial(nn.RNN, nonlinearity="relu"), DEEP),
        (nn.RNN, {}),
    ],
)
def test_any_length(layer, options):
    model = Tagger(layer, **options)
    session, optimizer = session_and_optimizer(model)
    for sizes in [(3, 5), (2, 9), (1, 1)]:
        assert_same_step(session, model, functional.cross_entropy, optimizer, batch_of(*sizes))


def test_dropout_between_layers():
    """The export itself compares the gradients, with PyTorch on the program's draws."""
    model = Tagger(nn.GRU, dropout=0.5, **DEEP)
    session, _ = session_and_optimizer(model)
    session.state["learning_rate"] = 0.0
    x, labels = batch_of(4, 7)
    batch = feeds(session, [x, labels])
    assert len({float(session.run(batch)["loss"]) for _ in range(3)}) == 3
    assert_close(session.run(batch, entry="evaluate")["output"], model.eval()(x))


def test_prediction_follows_the_weights_in_float32():
    model = Tagger(nn.LSTM, **DEEP).float()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    x, labels = torch.randn(3, 5, 4), torch.randint(3, (3,))
    loss = functional.cross_entropy
    session = plait.Session(plait.torch.export_training(model, loss, optimizer, (x,), labels))
    for _ in range(2):
        (y,) = session.run({"x": x}, entry="predict").values()
        model.load_state_dict(plait.torch.state_dict(session))
        torch.testing.assert_close(torch.from_numpy(y), model(x).detach())
        session.run(feeds(session, [x, labels]))
