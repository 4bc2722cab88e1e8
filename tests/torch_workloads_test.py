"""The benchmarks' training steps are PyTorch's."""

import dataclasses

import pytest
import torch

import plait
from benchmarks import accuracy, model_cache
from benchmarks.engines import Plait, PyTorch
from benchmarks.generators import generate
from benchmarks.generators.training import cross_entropy
from benchmarks.workloads import WORKLOADS, Group
from tests import cli
from tests.torch_steps import assert_same_step

pytestmark = pytest.mark.full

STEPS = [name for name, workload in WORKLOADS.items() if workload.group.is_training]


@pytest.fixture(scope="module")
def generated():
    model_cache.generate_missing(STEPS)


@pytest.mark.parametrize("name", [n for n in STEPS if WORKLOADS[n].group == Group.TRAINING])
def test_float64_gives_the_same_gradients_and_weights(name):
    task = generate(WORKLOADS[name], batch=4)
    data = {key: t.double() if t.is_floating_point() else t for key, t in task.data.items()}
    task = dataclasses.replace(task, model=task.model.double(), data=data)
    session, optimizer = plait.Session(task.export()), task.optimizer(task.model.parameters())
    assert_same_step(session, task.model, cross_entropy, optimizer, task.batch(1))


@pytest.mark.usefixtures("generated")
@pytest.mark.parametrize("name", STEPS)
def test_first_losses_stay_with_pytorch(name):
    batches = model_cache.batches(name)[: accuracy.CHECKED_STEPS]
    actual, expected = (
        [engine.outputs(result)[0] for result in map(engine.load(model_cache.model(name)), batches)]
        for engine in (Plait(threads=2), PyTorch(threads=torch.get_num_threads()))
    )
    accuracy.check(actual, expected, accuracy.LOSS_TOLERANCE)


@pytest.mark.usefixtures("generated")
@pytest.mark.parametrize("name", STEPS)
def test_tuned_kernels_pass_the_check(name):
    cli.plait("check", model_cache.model(name), "--input-dir", model_cache.folder(name))
