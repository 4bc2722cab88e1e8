"""ONNX's cases with one thing changed. Being nearly valid, they reach what random calls do not."""

import zlib

import numpy as np
import onnx
from onnx import AttributeProto

import plait
from tests.onnx_graphs import TIERS, assert_same
from tests.onnx_node_test import CASES, data_sets, is_random

# Small, or too large for any tensor.
NUMBERS = [-(2**63), -3, -2, -1, 0, 0, 1, 2, 3, 5, 2**62, 2**63 - 1]
DTYPES = [np.float16, np.float64, np.int8, np.int64, np.uint32, np.bool_, np.complex64]


def change_attribute(node, rng):
    attribute = node.attribute[rng.integers(len(node.attribute))]
    if attribute.type == AttributeProto.INT:
        attribute.i = rng.choice(NUMBERS)
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = rng.choice([0, -1, 0.3, np.inf, np.nan])
    elif attribute.ints and rng.integers(4):
        attribute.ints[rng.integers(len(attribute.ints))] = rng.choice(NUMBERS)
    elif attribute.ints:
        attribute.ints.pop()
    else:
        node.attribute.remove(attribute)


def changed_array(x, rng, is_first):
    kind = rng.integers(5)
    if kind < 2 and x.size and x.dtype.kind in "if":
        x = x.copy()
        # A kernel may skip the product of a weight and padding, so weights stay finite.
        reals = [0, -1, 0.3, np.inf, np.nan] if is_first else [0, -1, 0.3]
        choices = NUMBERS if x.dtype.kind == "i" else reals
        x.flat[rng.integers(x.size)] = rng.choice(choices).astype(x.dtype)
        return x
    if kind < 4 and x.size and x.ndim:
        axis = rng.integers(x.ndim)
        length = rng.choice([0, 1, x.shape[axis] - 1, x.shape[axis] + 1])
        return x.take(np.arange(length), axis, mode="wrap")
    if rng.integers(2) and x.dtype.kind in "biuf":
        return x.astype(DTYPES[rng.integers(len(DTYPES))])
    return x[None] if rng.integers(2) else x.ravel()


def mutant(case, seed):
    rng = np.random.default_rng([zlib.crc32(case.name.encode()), seed])
    model, feeds = onnx.load(case / "model.onnx"), dict(data_sets(case)[0][0])
    node = model.graph.node[0]
    arrays = [x for x in model.graph.input if isinstance(feeds.get(x.name), np.ndarray)]
    if node.attribute and (not arrays or rng.integers(3) == 0):
        change_attribute(node, rng)
    elif arrays:
        declared = arrays[rng.integers(len(arrays))]
        with np.errstate(all="ignore"):
            x = feeds[declared.name] = changed_array(
                feeds[declared.name], rng, declared == arrays[0]
            )
        dtype = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        declared.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, None))
    return model, feeds


def outcome(model, feeds, kernels):
    try:
        session = plait.Session(plait.Program.from_onnx(model), threads=1, kernels=kernels)
        return list(session.run(feeds).values())
    except plait.Error:
        return None


def has_one_plain_op(case):
    nodes = onnx.load(case / "model.onnx").graph.node
    return len(nodes) == 1 and nodes[0].op_type != "Loop" and not is_random(case)


def test_the_tiers_agree_on_the_result_or_on_refusing():
    ran = 0
    for case in filter(has_one_plain_op, CASES):
        for seed in range(4):
            model, feeds = mutant(case, seed)
            tuned, reference = (outcome(model, feeds, kernels) for kernels in TIERS)
            try:
                assert_same(tuned, reference, rtol=1e-2, atol=1e-4)
            except AssertionError as error:
                raise AssertionError(f"{case.name}, seed {seed}") from error
            ran += tuned is not None
    assert ran > 2000
