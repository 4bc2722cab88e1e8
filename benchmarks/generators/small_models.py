"""Models of many small matrix products. The modules take any batch size, and can be trained."""

# The linter runs without PyTorch installed.
# mypy: allow-subclassing-any

import itertools

import torch
from torch import Tensor, nn

from benchmarks.generators import Example
from benchmarks.generators.export import export


def mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers, with the activation between them."""
    layers: list[nn.Module] = []
    for fan_in, fan_out in itertools.pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), activation()]
    return nn.Sequential(*layers[:-1])


class Towers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.towers = nn.ModuleList(mlp(64, 64, 64, 8, activation=nn.Tanh) for _ in range(32))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([tower(x) for tower in self.towers], dim=1)


class UnrolledLstm(nn.Module):
    WIDTH = 64

    def __init__(self) -> None:
        super().__init__()
        self.from_input = nn.Linear(self.WIDTH, 4 * self.WIDTH)
        self.from_hidden = nn.Linear(self.WIDTH, 4 * self.WIDTH, bias=False)
        self.head = nn.Linear(self.WIDTH, 10)
        # With the forget gate half shut, the first steps would leave no trace in the output.
        nn.init.constant_(self.from_input.bias[self.WIDTH : 2 * self.WIDTH], 3.0)

    def forward(self, x: Tensor) -> Tensor:
        """`x` is [batch, steps, width]."""
        hidden = cell = x.new_zeros(x.shape[0], self.WIDTH)
        for step in range(x.shape[1]):
            gates = self.from_input(x[:, step]) + self.from_hidden(hidden)
            admit, forget, candidate, emit = gates.chunk(4, dim=1)
            cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            hidden = emit.sigmoid() * cell.tanh()
        logits: Tensor = self.head(hidden)
        return logits


class Recommender(nn.Module):
    TABLES = 26
    ROWS = 10_000
    DENSE_FEATURES = 13

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(self.ROWS, 16) for _ in range(self.TABLES))
        self.bottom = mlp(self.DENSE_FEATURES, 64, 16)
        self.top = mlp(16 * (self.TABLES + 1), 128, 64, 2)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        """`ids` holds a row of each table for each sample."""
        embedded = [table(ids[:, i]) for i, table in enumerate(self.tables)]
        logits: Tensor = self.top(torch.cat([self.bottom(dense), *embedded], dim=1))
        return logits


def towers() -> Example:
    return export(Towers(), x=torch.randn(4, 64))


def unrolled_lstm() -> Example:
    return export(UnrolledLstm(), x=torch.randn(1, 50, UnrolledLstm.WIDTH))


def recommender() -> Example:
    return export(
        Recommender(),
        dense=torch.randn(16, Recommender.DENSE_FEATURES),
        ids=torch.randint(Recommender.ROWS, (16, Recommender.TABLES)),
    )


def odd_mlp() -> Example:
    return export(mlp(301, 517, 129, 67, 11, activation=nn.GELU), x=torch.randn(7, 301))
