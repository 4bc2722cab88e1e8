"""Trained models that are published as ONNX files, against ONNX Runtime."""

import huggingface_hub
import numpy as np
import pytest

import plait
from benchmarks import accuracy
from benchmarks.engines import OnnxRuntime
from tests.pretrained import speech


def ragged_batch(rng, batch, tokens):
    """One sequence fills `tokens`, and the others are padded to it."""
    lengths = rng.permutation([tokens, *rng.integers(1, tokens + 1, batch - 1)])
    mask = (np.arange(tokens) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": mask * rng.integers(1000, 30522, mask.shape),
        "attention_mask": mask,
        "token_type_ids": mask * rng.integers(0, 2, mask.shape),
    }


@pytest.mark.parametrize("device", ["cpu", pytest.param("opencl", marks=pytest.mark.full)])
def test_minilm_at_many_shapes(device):
    path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    reference = OnnxRuntime(threads=1).load(path)
    session = plait.Session(path, device=device, threads=2)
    rng = np.random.default_rng(0)
    # The last two come back to plans that are cached, with other tokens and masks.
    shapes = [(1, 16), (3, 37), (1, 1), (8, 5), (2, 128), (12, 12), (1, 512), (3, 37), (1, 16)]
    for batch, tokens in shapes:
        feeds = ragged_batch(rng, batch, tokens)
        accuracy.check(session.run(feeds).values(), reference(feeds))


def test_piper_without_noise():
    reference = OnnxRuntime(threads=1).load(speech.voice())
    session = plait.Session(speech.voice())
    for sentence in speech.SENTENCES:
        feeds = speech.feeds(sentence, noisy=False)
        accuracy.check(session.run(feeds).values(), reference(feeds))


def test_the_seed_decides_pipers_noise():
    feeds = speech.feeds(next(iter(speech.SENTENCES)), noisy=True)
    session = plait.Session(speech.voice(), seed=1)
    first, second = (session.run(feeds)["output"] for _ in range(2))
    assert not np.array_equal(first, second)
    assert np.array_equal(first, plait.Session(speech.voice(), seed=1).run(feeds)["output"])
