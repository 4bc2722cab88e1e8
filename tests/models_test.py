"""The benchmark workloads, against ONNX Runtime."""

import re

import numpy as np
import pytest

import plait
from benchmarks import accuracy, memory, model_cache
from benchmarks.engines import OnnxRuntime
from benchmarks.workloads import WORKLOADS, Group
from tests import cli

pytestmark = pytest.mark.full

MODELS = [name for name, workload in WORKLOADS.items() if not workload.group.is_training]
REAL_MODELS = [name for name, workload in WORKLOADS.items() if workload.group == Group.REAL]


@pytest.fixture(scope="module")
def generated():
    model_cache.generate_missing(MODELS)


@pytest.mark.usefixtures("generated")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_workload_matches_onnxruntime(name, threads):
    path, inputs = model_cache.model(name), model_cache.inputs(name)
    reference = OnnxRuntime(threads=1).load(path)
    session = plait.Session(path, threads=threads)
    # The second run meets whatever the first left in the arena.
    for feeds in inputs, {key: np.flip(value).copy() for key, value in inputs.items()}:
        accuracy.check(session.run(feeds).values(), reference(feeds))


@pytest.mark.usefixtures("generated")
@pytest.mark.parametrize("name", REAL_MODELS)
def test_arena_is_within_a_tenth_of_live_bytes(name):
    plan = memory.at_one_thread(name, timeout_seconds=300)
    assert 0 < plan.arena_bytes <= 1.1 * plan.live_bytes


@pytest.mark.usefixtures("generated")
@pytest.mark.parametrize("name", ["resnet50", "googlenet", "minilm_16", "minilm_128"])
def test_opencl_matches_the_cpu_and_leaves_it_only_copies(name):
    path, inputs = model_cache.model(name), model_cache.inputs(name)
    host, device = plait.Session(path), plait.Session(path, device="opencl", streams=4)
    # The flipped views have negative strides.
    for feeds in inputs, {key: np.flip(value) for key, value in inputs.items()}:
        accuracy.check(device.run(feeds).values(), list(host.run(feeds).values()))

    plan = cli.plait("inspect", path, "--device", "opencl").stdout
    host_strands = re.findall(r"^strand \d+ on the host.*\n((?:  .*\n)+)", plan, re.MULTILINE)
    assert {line.split()[0] for line in "".join(host_strands).splitlines()} == {"plait.Copy"}
