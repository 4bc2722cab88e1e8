"""The attention ops and their companions, against ONNX Runtime or their formulas."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import plait
from tests.onnx_graphs import TIERS, assert_like_onnxruntime, assert_same, one_op, run_plait


def drawer(seed, dtype=np.float32):
    random = np.random.default_rng(seed)
    return random, lambda *shape: random.normal(size=shape).astype(dtype)


def packed(x):
    batch, heads, length, depth = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, length, heads * depth)


def assert_gives(model, feeds, expected, folder, **tolerances):
    for kernels in TIERS:
        assert_same(run_plait(model, feeds, folder, kernels=kernels), expected, **tolerances)


def attention(q, k, v, mask, past_k, past_v, counts, is_causal=0, softcap=0, scale=None, **_):
    """The result, the present keys and values, and the scores in each mode."""
    offset = 0
    if past_k is not None:
        offset = past_k.shape[2]
        k, v = np.concatenate([past_k, k], 2), np.concatenate([past_v, v], 2)
    each_k, each_v = (x.repeat(q.shape[1] // k.shape[1], 1).astype(float) for x in (k, v))
    product = q @ each_k.swapaxes(2, 3) * (q.shape[3] ** -0.5 if scale is None else scale)
    capped = softcap * np.tanh(product / softcap) if softcap else product
    masked = capped.copy()
    if mask is not None:
        masked[..., mask.shape[-1] :] = -np.inf
        masked[..., : mask.shape[-1]] += np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    query, key = np.indices(masked.shape[2:])
    if counts is not None:
        masked = np.where(key < counts[:, None, None, None], masked, -np.inf)
        offset = counts[:, None, None, None] - q.shape[2]
    if is_causal:
        masked = np.where(key <= query + offset, masked, -np.inf)
    weights = np.exp(masked)
    weights /= np.maximum(weights.sum(3, keepdims=True), 1e-300)
    stages = [product, capped if softcap else masked, masked, weights]
    return (weights @ each_v).astype(q.dtype), k, v, [x.astype(q.dtype) for x in stages]


@pytest.mark.parametrize("seed", range(150))
def test_attention(seed, tmp_path):
    dtype = [np.float32, np.float32, np.float32, np.float16, np.float64][seed % 5]
    random, draw = drawer(seed, dtype)

    def chance(p=0.4):
        return random.random() < p

    batch, heads, group, queries, keys, depth, width = (int(n) for n in random.integers(1, 4, 7))
    if chance(0.1):
        batch, queries, keys, width = np.array([batch, queries, keys, width]) * (
            np.arange(4) != seed % 4
        )
    inputs = [draw(batch, heads * group, queries, depth), draw(batch, heads, keys, depth)]
    inputs += [draw(batch, heads, keys, width), None, None, None, None]
    if chance():
        past = random.integers(3)
        inputs[4:6] = draw(batch, heads, past, depth), draw(batch, heads, past, width)
        keys += past
    elif chance():
        inputs[6] = random.integers(0, keys + 1, batch)
    if chance(0.7):
        shape = [n if chance(0.6) else 1 for n in (batch, heads * group, queries)]
        mask = draw(*shape[random.integers(4) :], max(keys - chance(0.2), 0))
        inputs[3] = [mask, mask > -0.5, (2 * mask).astype(np.int8)][random.integers(3)]
    attributes = {"is_causal": int(chance())}
    if chance():
        attributes["scale"] = float(random.choice([0.25, 1.5, -0.5]))
    if chance(0.25):
        attributes["softcap"] = 1.5
    if chance(0.2):
        attributes["softmax_precision"] = TensorProto.DOUBLE
    y, k, v, stages = attention(*inputs, **attributes)
    mode = int(random.integers(4))
    if mode == 2 and "softcap" in attributes and inputs[3] is not None:
        mode = 1
    if chance():
        inputs[:3], y = map(packed, inputs[:3]), packed(y)
        attributes |= {"q_num_heads": heads * group, "kv_num_heads": heads}
    expected = [y, k, v, stages[mode]][: random.choice([1, 3, 4])]
    model, feeds = one_op(
        "Attention", inputs, len(expected), 24, qk_matmul_output_mode=mode, **attributes
    )
    rtol, atol = {np.float16: (2e-3, 1e-5), np.float64: (1e-11, 1e-12)}.get(dtype, (1e-4, 1e-5))
    assert_gives(model, feeds, expected, tmp_path, rtol=rtol, atol=atol)


@pytest.mark.parametrize("opset", [23, 24])
def test_softcap_comes_before_the_mask(opset, tmp_path):
    _, draw = drawer(0)
    inputs = [draw(2, 4, 3, 8), draw(2, 2, 5, 8), draw(2, 2, 5, 8), np.tri(3, 5, 1, bool)]
    assert_like_onnxruntime(*one_op("Attention", inputs, opset=opset, softcap=0.5), tmp_path)


def test_a_mask_broadcasts_along_the_keys_in_opset_23(tmp_path):
    _, draw = drawer(0)
    inputs = [draw(1, 2, 3, 4), draw(1, 2, 5, 4), draw(1, 2, 5, 4)]
    y = attention(*inputs, None, None, None, None)[0]
    assert_gives(*one_op("Attention", [*inputs, draw(3, 1)], opset=23), [y], tmp_path)


def test_a_narrow_softmax_is_rounded(tmp_path):
    _, draw = drawer(0)
    attributes = {"qk_matmul_output_mode": 3, "softmax_precision": TensorProto.FLOAT16}
    model, feeds = one_op("Attention", [draw(1, 2, 3, 4)] * 3, 4, 24, **attributes)
    weights = run_plait(model, feeds, tmp_path)[3]
    assert_same(weights, weights.astype(np.float16).astype(np.float32), 0, 0)


@pytest.mark.parametrize("seed", range(16))
def test_rotary_embedding(seed, tmp_path):
    random, draw = drawer(seed)
    x, turned = draw(2, 3, 5, 8), 4 if seed & 1 else 8
    attributes = {"rotary_embedding_dim": turned % 8, "interleaved": seed >> 1 & 1}
    if seed & 4:
        x, attributes["num_heads"] = packed(x), 3
    rows, positions = ((7,), [random.integers(0, 7, (2, 5))]) if seed & 8 else ((2, 5), [])
    inputs = [x, draw(*rows, turned // 2), draw(*rows, turned // 2), *positions]
    assert_like_onnxruntime(*one_op("RotaryEmbedding", inputs, opset=23, **attributes), tmp_path)


@pytest.mark.parametrize("axis", [1, -2, 3])
@pytest.mark.parametrize("length", [0, 2, 5])
@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter(axis, length, mode, tmp_path):
    random, draw = drawer(0)
    cache = draw(3, 5, 5, 5)
    update = draw(*cache.shape).take(range(length), axis)
    first = random.integers(0, 6 - length if mode == "linear" else 20, 3)
    for inputs in ([cache, update, first], [cache > 0, update > 0]):
        model, feeds = one_op("TensorScatter", inputs, opset=24, axis=axis, mode=mode)
        assert_gives(model, feeds, ReferenceEvaluator(model).run(None, feeds), tmp_path)


@pytest.mark.parametrize(("length", "taps"), [(5, 3), (1, 4), (3, 1), (0, 2)])
@pytest.mark.parametrize("whole", [False, True])
def test_causal_conv(length, taps, whole, tmp_path):
    _, draw = drawer(0)
    x, w, bias, past = draw(2, 3, length), draw(3, 1, taps), draw(3), draw(2, 3, taps - 1)
    joined = np.concatenate([past * whole, x], 2)
    y = sum(joined[..., i : i + length] * w[..., i] for i in range(taps)) + whole * bias[:, None]
    inputs = [x, w, bias, past] if whole else [x, w]
    model, feeds = one_op(
        "CausalConvWithState", inputs, 2, 27, activation="silu" if whole else "none"
    )
    expected = [y / (1 + np.exp(-y)) if whole else y, joined[..., length:]]
    assert_gives(model, feeds, expected, tmp_path)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("length", "fine"), [(0, True), (1, False), (4, False), (4, True)])
def test_linear_attention(rule, length, fine, tmp_path):
    _, draw = drawer(0)
    q, k, v = draw(2, 4, length, 3), draw(2, 2, length, 3) / 2, draw(2, 2, length, 5)
    first = draw(2, 2, 3, 5) if fine else None
    decay = -abs(draw(2, 2, length, 3 if fine else 1)) if "gated" in rule else None
    rate = abs(draw(2, 2 if fine else 1, length, 1)) if "delta" in rule else None
    state, y = first if fine else np.zeros((2, 2, 3, 5), np.float32), draw(2, 4, length, 5)
    for t in range(length):
        key, value = k[:, :, t, None], v[:, :, t, None]
        state = state if decay is None else state * np.exp(decay[:, :, t, :, None])
        value = value if rate is None else rate[:, :, t, None] * (value - key @ state)
        state = state + key.swapaxes(2, 3) * value
        y[:, :, t, None] = q[:, :, t, None] @ state.repeat(2, 1) * (0.5 if fine else 3**-0.5)
    q, k, v, decay, rate = (x if x is None else packed(x) for x in (q, k, v, decay, rate))
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "update_rule": rule, "scale": 0.5 * fine}
    model, feeds = one_op("LinearAttention", [q, k, v, first, decay, rate], 2, 27, **attributes)
    assert_gives(model, feeds, [packed(y), state], tmp_path)


def ones(*shape):
    return np.ones(shape, np.float32)


QKV = [ones(1, 2, 3, 4)] * 3
PACKED = [ones(1, 3, 8)] * 3
COUNTS = {"q_num_heads": 2, "kv_num_heads": 2}


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "attributes", "message"),
    [
        ("Attention", PACKED, 1, {}, "q_num_heads is required"),
        ("Attention", PACKED, 1, COUNTS | {"q_num_heads": 2**62}, "to divide its axis"),
        ("Attention", [ones(1, 3, 3, 4), *QKV[1:]], 1, {}, "3 heads do not fit"),
        ("Attention", [*QKV, ones(3, 4)], 1, {}, "the mask must broadcast"),
        ("Attention", [*QKV, None, QKV[0]], 1, {}, "must be given together"),
        ("Attention", [*QKV, None, *QKV[1:], np.array([1])], 1, {}, "cannot be given with"),
        ("Attention", QKV, 1, {"softcap": -1.0}, "softcap cannot be"),
        ("Attention", QKV, 1, {"softmax_precision": TensorProto.INT32}, "cannot be i32"),
        ("Attention", QKV, 4, {"qk_matmul_output_mode": 4}, "from 0 to 3"),
        ("Attention", [*QKV, ones(3)], 4, {"qk_matmul_output_mode": 2, "softcap": 1.0}, "1.22"),
        ("RotaryEmbedding", [QKV[0], *[ones(1, 3, 1)] * 2], 1, {}, r"\[1,3,2\]"),
        ("RotaryEmbedding", QKV, 1, {"rotary_embedding_dim": 3}, "must be even"),
        ("RotaryEmbedding", [QKV[0], *[ones(2, 2)] * 2, np.array([[0, 1, 2]])], 1, {}, "range"),
        ("TensorScatter", QKV[:2], 1, {"axis": 0}, "that of the batch"),
        ("TensorScatter", [QKV[0], ones(1, 2, 4, 4)], 1, {}, "may be shorter"),
        ("TensorScatter", [QKV[0], ones(1, 2, 2, 4), np.array([2])], 1, {}, "from 0 to 1"),
        ("TensorScatter", [QKV[0], ones(1, 2, 2, 4), np.array([-1])], 1, {}, "from 0 to 1"),
        ("CausalConvWithState", [ones(1, 2, 3), ones(2, 2, 3)], 2, {}, r"\[2,1,3\]"),
        ("LinearAttention", PACKED, 2, COUNTS, "needs decay"),
    ],
)
def test_refusals(op, inputs, outputs, attributes, message, tmp_path):
    with pytest.raises(plait.Error, match=message):
        run_plait(*one_op(op, inputs, outputs, 27, **attributes), tmp_path)


@pytest.mark.parametrize("count", [-1, 4])
def test_a_count_of_keys_must_fit_the_cache(count, tmp_path):
    x = np.zeros((1, 1, 3, 1), np.float32)
    model, feeds = one_op("Attention", [x, x, x, None, None, None, [count]], opset=24, is_causal=1)
    with pytest.raises(plait.Error, match="nonpad_kv_seqlen must be from 0 to 3"):
        run_plait(model, feeds, tmp_path)
