"""A published int8 sentence encoder, against ONNX Runtime.

A last-bit difference before a DynamicQuantizeLinear can move an element by a whole step, which
moves more elements in the next layer. So two right runtimes end up far more than rounding apart.
ONNX Runtime with and without its optimizations differs from itself by anything from 1e-7 to 1e-1 of
the norm. So the strict test gives both runtimes the same floats at each quantizer, and the test
from end to end asks how far each is from the model that was quantized.
"""

import huggingface_hub
import numpy as np
import onnx
import pytest
from onnx import helper

import plait
from benchmarks import accuracy
from benchmarks.engines import OnnxRuntime
from tests import onnx_graphs

QUANTIZER = "DynamicQuantizeLinear"
REPOSITORY = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def path():
    return huggingface_hub.hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx")


def sentences(batch, tokens):
    rng = np.random.default_rng(tokens)
    lengths = np.array([tokens, *rng.integers(1, tokens + 1, batch - 1)])
    mask = (np.arange(tokens) < lengths[:, None]).astype(np.int64)
    ids = mask * rng.integers(1000, 30522, mask.shape)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}


@pytest.mark.parametrize(("shape", "threads"), [((1, 16), 1), ((3, 37), 2)])
def test_each_stretch_between_quantizers_matches(path, shape, threads):
    model = onnx.load(path)
    quantizers = [node for node in model.graph.node if node.op_type == QUANTIZER]
    reals = [node.input[0] for node in quantizers] + [model.graph.output[0].name]
    quantized = [name for node in quantizers for name in node.output]
    session, feeds = plait.Session(path, threads=threads), sentences(*shape)
    ours = session.run(feeds, fetch=reals + quantized)
    np.testing.assert_array_equal(ours[reals[-1]], session.run(feeds)[reals[-1]])

    # ONNX Runtime quantizes our floats in place of its own, and goes on from there.
    for node in quantizers:
        name = f"{node.input[0]}/ours"
        feeds[name], node.input[0] = ours[node.input[0]], name
        model.graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, reals + quantized))
    theirs = dict(zip(reals + quantized, onnx_graphs.run_onnxruntime(model, feeds), strict=True))
    for name in quantized:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)
    accuracy.check([ours[name] for name in reals], [theirs[name] for name in reals], 1e-5)


def test_it_is_as_near_to_the_float_model_as_onnxruntime_is(path):
    original = OnnxRuntime(1).load(huggingface_hub.hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    session, peer = plait.Session(path, threads=1), OnnxRuntime(1).load(path)
    for shape in (1, 1), (8, 5), (2, 128):
        feeds = sentences(*shape)
        exact = original(feeds)
        theirs = accuracy.check(peer(feeds), exact, tolerance=1)
        accuracy.check(session.run(feeds).values(), exact, tolerance=1.1 * theirs)
