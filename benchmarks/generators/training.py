"""Training steps: a model, its optimizer, and random batches with labels for cross-entropy."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import attention, functional
from torch.utils.flop_counter import FlopCounterMode

import plait.torch
from benchmarks.floors import Work
from benchmarks.generators import small_models
from benchmarks.generators.gpt import Gpt
from benchmarks.generators.small_models import Recommender, UnrolledLstm

BATCHES = 64

ADAM = functools.partial(torch.optim.Adam, lr=1e-3)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The classes are on the last axis."""
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())


def _convolution_backward_flops(
    result: torch.Size, image: torch.Size, weight: torch.Size, *options: Any, out_shape: object
) -> int:
    """PyTorch's own count ignores groups."""
    for_image, for_weight, _ = options[-1]
    return int(for_image + for_weight) * 2 * math.prod([*result, *weight[1:]])


@dataclass(frozen=True)
class Task:
    model: nn.Module
    # The model's arguments by name, then "labels". Each has all the batches on its first axis.
    data: dict[str, Tensor]
    optimizer: Callable[..., torch.optim.Optimizer] = ADAM

    def batch(self, index: int) -> list[Tensor]:
        return [batches[index] for batches in self.data.values()]

    def loss(self, *batch: Tensor) -> Tensor:
        return cross_entropy(self.model(*batch[:-1]), batch[-1])

    def stepper(self, loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """PyTorch's step on a batch, given `self.loss` or its equal. It trains the model."""
        optimizer = self.optimizer(self.model.parameters(), fused=True)

        def step(*batch: Tensor) -> Tensor:
            optimizer.zero_grad()
            value = loss(*batch)
            value.backward()
            optimizer.step()
            return value.detach()

        return step

    def export(self) -> plait.Program:
        *args, labels = self.batch(0)
        optimizer = self.optimizer(self.model.parameters())
        return plait.torch.export_training(self.model, cross_entropy, optimizer, args, labels)

    def work(self) -> Work:
        """Counts one step, which it takes. Its weights include the optimizer's state."""
        optimizer = self.optimizer(self.model.parameters())
        formulas = {torch.ops.aten.convolution_backward: _convolution_backward_flops}
        counter = FlopCounterMode(display=False, custom_mapping=formulas)
        # The counter does not know the CPU's fused attention.
        with attention.sdpa_kernel(attention.SDPBackend.MATH), counter:
            self.loss(*self.batch(0)).backward()
        optimizer.step()
        moments = [moment for state in optimizer.state.values() for moment in state.values()]
        return Work(
            counter.get_total_flops(), sum(t.nbytes for t in [*self.model.parameters(), *moments])
        )


def _floats(*shape: int) -> Tensor:
    return torch.randn(BATCHES, *shape)


def _indices(count: int, *shape: int) -> Tensor:
    return torch.randint(count, (BATCHES, *shape))


def mlp(batch: int) -> Task:
    model = small_models.mlp(784, 256, 256, 10)
    return Task(model, {"input": _floats(batch, 784), "labels": _indices(10, batch)})


def lenet(batch: int) -> Task:
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 5), nn.ReLU(), nn.MaxPool2d(2)),
        nn.Flatten(),
        *small_models.mlp(512, 128, 10),
    )
    return Task(model, {"input": _floats(batch, 1, 28, 28), "labels": _indices(10, batch)})


def unrolled_lstm(batch: int) -> Task:
    model = UnrolledLstm()
    return Task(model, {"x": _floats(batch, 50, model.WIDTH), "labels": _indices(10, batch)})


def recommender(batch: int) -> Task:
    model = Recommender()
    dense, ids = _floats(batch, model.DENSE_FEATURES), _indices(model.ROWS, batch, model.TABLES)
    return Task(model, {"dense": dense, "ids": ids, "labels": _indices(2, batch)})


def _text(vocabulary: int, *shape: int) -> dict[str, Tensor]:
    return {"tokens": _indices(vocabulary, *shape), "labels": _indices(vocabulary, *shape)}


def gpt_small(batch: int) -> Task:
    model = Gpt(vocabulary=256, context=64, layers=4, width=128, heads=4)
    return Task(model, _text(256, batch, 64))


def resnet18(batch: int) -> Task:
    import torchvision  # Slow to import, and no other task needs it.

    model = torchvision.models.resnet18(num_classes=10)
    # At the usual rate this is chaotic: PyTorch's own losses change by 10% within 20 steps if the
    # weights are merely laid out channels-last, and at 1e-4 still by 0.75%. The rate does not
    # change a step's work.
    optimizer = functools.partial(torch.optim.Adam, lr=1e-5)
    return Task(model, {"x": _floats(batch, 3, 32, 32), "labels": _indices(10, batch)}, optimizer)


def depthwise(batch: int) -> Task:
    def layer(inputs: int, outputs: int, window: int, **options: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, window, padding=window // 2, bias=False, **options)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU6())

    model = nn.Sequential(
        layer(3, 24, 3, stride=2),
        *(layer(24, 24, 3, groups=24), layer(24, 40, 1)),
        *(layer(40, 40, 5, groups=40, stride=2), layer(40, 72, 1)),
        *(layer(72, 72, 3, groups=72), layer(72, 116, 1)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(116, 13)),
    )
    data = {"input": _floats(batch, 3, 45, 51), "labels": _indices(13, batch)}
    return Task(model, data, functools.partial(torch.optim.SGD, lr=0.01, momentum=0.9))


def tied_gpt(batch: int) -> Task:
    model = Gpt(vocabulary=1003, context=47, layers=3, width=120, heads=5, dropout=0.1, tied=True)
    optimizer = functools.partial(torch.optim.AdamW, lr=3e-4, weight_decay=0.1)
    return Task(model, _text(1003, batch, 47), optimizer)


def odd_mlp(batch: int) -> Task:
    model = small_models.mlp(301, 517, 129, 67, 11, activation=nn.GELU)
    optimizer = functools.partial(torch.optim.SGD, lr=0.05, momentum=0.9, weight_decay=1e-4)
    return Task(model, {"input": _floats(batch, 301), "labels": _indices(11, batch)}, optimizer)
