"""Small models with control flow and data-dependent shapes, from both of PyTorch's exporters."""

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from torch._higher_order_ops import scan
from torch.jit._script import script

import plait

pytestmark = pytest.mark.full


class Layered(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)


class Cond(Layered):
    def forward(self, x):
        def nested(x):
            return torch.cond(x.max() > 1, lambda x: -self.first(x), torch.cos, (x,))

        return torch.cond(x.sum() > 0, nested, lambda x: self.second(x).relu(), (x,))


class WhileLoop(Layered):
    def forward(self, x):
        def body(count, x):
            return count + 1, x * 2 + self.first(x).tanh()

        return torch.while_loop(lambda _, x: x.abs().sum() < 50, body, (torch.tensor(0), x))


class Scan(Layered):
    def forward(self, x):
        def body(state, row):
            state = (self.first(state) + row).tanh()
            return state, state * 2

        return scan(body, torch.zeros(4), x)


class ScriptedBranches(Layered):
    def forward(self, x):
        if x.sum() > 0:
            return self.first(x) if x.max() > 1 else x.cos()
        return self.second(x).relu()


class ScriptedWhile(Layered):
    def forward(self, x):
        count = torch.tensor(0)
        while x.abs().sum() < 50:
            count, x = count + 1, x * 2 + self.first(x).tanh()
        return count, x


class ScriptedList(Layered):
    def forward(self, x):
        state = torch.zeros(4)
        rows: list[Tensor] = []
        for index in range(x.size(0)):
            state = (self.first(state) + x[index]).tanh()
            if index % 3 != 2:
                rows.append(state)
        return torch.stack(rows)


class ScriptedGrowth(Layered):
    def forward(self, x):
        for _ in range(x.size(0)):
            x = torch.cat([x, self.first(x.mean(0, keepdim=True))])
            if x[-1, 0] > 0.5:
                break
        return x


class Selection(Layered):
    def forward(self, x):
        return self.first(x[x[:, 0] > 0]), torch.where(x > 1)[1]


CASES = [
    *((model, "dynamo") for model in (Cond, WhileLoop, Scan, Selection)),
    *(
        (model, "script")
        for model in (ScriptedBranches, ScriptedWhile, ScriptedList, ScriptedGrowth)
    ),
    (Selection, "trace"),
]


@pytest.mark.parametrize(("build", "exporter"), CASES)
@torch.no_grad()
def test_every_path_matches_at_other_sizes(build, exporter, tmp_path):
    torch.manual_seed(0)
    model, path = build().eval(), tmp_path / "model.onnx"
    if exporter == "dynamo":
        options = {"dynamic_shapes": ({0: "rows"},)}
    else:
        options = {"dynamo": False, "dynamic_axes": {"x": {0: "rows"}}}
    source = script(model) if exporter == "script" else model
    torch.onnx.export(source, (torch.randn(3, 4),), path, input_names=["x"], **options)

    session = plait.Session(path)
    for rows, low, high in (1, 0, 1), (5, 0, 3), (7, -3, 0), (2, 20, 30), (9, -2, 2):
        x = torch.empty(rows, 4).uniform_(low, high)
        expected = model(x)
        expected = expected if isinstance(expected, tuple | list) else [expected]
        for actual, wanted in zip(session.run({"x": x}).values(), expected, strict=True):
            np.testing.assert_allclose(actual, wanted.numpy(), rtol=1e-4, atol=1e-5, strict=True)
