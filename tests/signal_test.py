"""Transforms, sampling, detection and norms, against NumPy, ONNX's evaluator and ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import plait
from tests.onnx_graphs import (
    TIERS,
    assert_like_onnxruntime,
    assert_same,
    one_op,
    run_plait,
)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@pytest.fixture
def gives(tmp_path):
    def check(call, expected, **tolerances):
        for kernels in TIERS:
            assert_same(run_plait(*call, tmp_path, kernels=kernels)[0], expected, **tolerances)

    return check


@pytest.fixture
def like_runtime(tmp_path):
    return lambda call, **tolerances: assert_like_onnxruntime(*call, tmp_path, **tolerances)


@pytest.fixture
def like_evaluator(gives):
    return lambda call: gives(call, ReferenceEvaluator(call[0]).run(None, call[1])[0])


def in_parts(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize("length", [1, 2, 3, 8, 12, 97, 400, 4099])
def test_dft_of_any_length(length, gives):
    x = normal(2, 9, 3, 2, dtype=np.float64)
    z, real = x[..., 0] + 1j * x[..., 1], x[..., :1]
    for signal, attributes, expected in [
        (x, {}, in_parts(np.fft.fft(z, length, 1))),
        (x, {"inverse": 1}, in_parts(np.fft.ifft(z, length, 1))),
        (real, {"onesided": 1}, in_parts(np.fft.rfft(z.real, length, 1))),
        (x, {"inverse": 1, "onesided": 1}, np.fft.irfft(z, length, 1)[..., None]),
    ]:
        gives(one_op("DFT", [signal, length, -3], **attributes), expected, rtol=0, atol=1e-12)


def test_the_default_axis_of_dft_changed_in_opset_20(gives):
    x = normal(2, 3, 5, 1)
    gives(one_op("DFT", [x], opset=17), in_parts(np.fft.fft(x[..., 0], axis=1)))
    gives(one_op("DFT", [x], opset=17, axis=0), in_parts(np.fft.fft(x[..., 0], axis=0)))
    gives(one_op("DFT", [x], opset=20), in_parts(np.fft.fft(x[..., 0], axis=2)))
    gives(one_op("DFT", [x[:0]]), np.zeros((0, 3, 5, 2), np.float32))


def test_stft(like_evaluator, like_runtime):
    like_evaluator(one_op("STFT", [normal(2, 50, 1), 7, normal(12)]))
    like_evaluator(one_op("STFT", [normal(2, 50, 2), 60, None, 9], onesided=0))
    like_evaluator(one_op("STFT", [normal(2, 50, 2), 3, normal(5), 5], onesided=0))
    like_runtime(one_op("STFT", [normal(2, 50), 4, normal(16)]))


@pytest.mark.parametrize("window", ["BlackmanWindow", "HammingWindow", "HannWindow"])
def test_windows(window, like_evaluator):
    for size, periodic, dtype in [(0, 1, 1), (7, 0, 1), (400, 1, 11)]:
        like_evaluator(one_op(window, [size], periodic=periodic, output_datatype=dtype))


def test_mel_weights(like_runtime):
    for bands, length, rate, low, high in [(80, 400, 16000, 0, 8000), (13, 63, 22050, 90, 7600)]:
        edges = [np.float32(low), np.float32(high)]
        like_runtime(one_op("MelWeightMatrix", [bands, length, rate, *edges]))


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding_mode, like_runtime, like_evaluator):
    for corners in (0, 1):
        attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": corners}
        call = one_op("GridSample", [normal(2, 19, 4, 5), 2 * normal(2, 8, 9, 2)], **attributes)
        like_runtime(call, atol=1e-4)
        # The evaluator alone moves a point onto the border before it takes a cubic's taps.
        if (mode, padding_mode) != ("cubic", "border"):
            for x, grid in [((2, 2, 5), (2, 9, 1)), ((1, 2, 3, 2, 4), (1, 2, 1, 3, 3))]:
                like_evaluator(one_op("GridSample", [normal(*x), normal(*grid)], **attributes))


def test_grid_sample_in_opset_16_and_other_dtypes(like_runtime, like_evaluator, gives):
    x, grid = normal(1, 2, 4, 5), normal(1, 3, 3, 2)
    for mode in ("bilinear", "bicubic", "nearest"):
        like_runtime(one_op("GridSample", [x, grid], opset=16, mode=mode))
    like_evaluator(one_op("GridSample", [x.astype(np.float64), grid]))
    like_evaluator(one_op("GridSample", [(x * 50).astype(np.int32), grid], mode="nearest"))
    gives(one_op("GridSample", [x, grid[:, :0]]), np.zeros((1, 2, 0, 3), np.float32))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample_far_from_the_image(mode, gives):
    x = np.float32([[[3, 5]]])
    grid = np.float32([-np.inf, -1e30, 1e30, np.nan]).reshape(1, 4, 1)
    for padding, expected in [("zeros", [0, 0, 0, np.nan]), ("border", [3, 3, 5, np.nan])]:
        call = one_op("GridSample", [x, grid], mode=mode, padding_mode=padding)
        gives(call, np.float32([[expected]]))
    attributes = {"mode": mode, "padding_mode": "reflection", "align_corners": 1}
    call = one_op("GridSample", [x[..., :1], grid], **attributes)
    gives(call, np.float32([[[np.nan, 3, 3, np.nan]]]))


def test_affine_grid(like_runtime):
    for size, corners in itertools.product([[2, 3, 5, 4], [2, 1, 3, 2, 7]], [0, 1]):
        theta = normal(2, len(size) - 2, len(size) - 1)
        like_runtime(one_op("AffineGrid", [theta, size], align_corners=corners))


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 3), (6, 2)])
def test_deform_conv(group, offset_group, like_runtime):
    inputs = [normal(2, 6, 7, 5), normal(12, 6 // group, 3, 2), normal(2, 12 * offset_group, 4, 6)]
    attributes = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 3], "opset": 19}
    for extras in ([], [normal(12), normal(2, 6 * offset_group, 4, 6)]):
        groups = {"group": group, "offset_group": offset_group}
        like_runtime(one_op("DeformConv", inputs + extras, **groups, **attributes))


def test_deform_conv_of_three_axes_with_no_offsets_is_conv(gives, tmp_path):
    x, w = normal(1, 2, 3, 4, 5), normal(3, 2, 2, 1, 3)
    offsets = np.zeros((1, 18, 2, 4, 3), np.float32)
    gives(one_op("DeformConv", [x, w, offsets]), run_plait(*one_op("Conv", [x, w]), tmp_path)[0])


def test_center_crop_pad(like_evaluator):
    like_evaluator(one_op("CenterCropPad", [normal(5, 4, 3), [2, 7, 0]]))
    like_evaluator(one_op("CenterCropPad", [normal(5, 4, 3), [6, 1]], axes=[-1, 0]))


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(mode, opset, like_runtime):
    x = normal(2, 7, 9, 11)
    corners = 8 + 9 * normal(40, 2)
    boxes = np.hstack([corners, corners + 15 * abs(normal(2, 40).T)])
    images = np.arange(40) % 2
    attributes = {"mode": mode, "output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    for count, ratio in [(40, 0), (40, 2), (0, 0)]:
        inputs = [x, boxes[:count], images[:count]]
        like_runtime(one_op("RoiAlign", inputs, opset=opset, sampling_ratio=ratio, **attributes))


def test_roi_align_of_wild_boxes(gives):
    boxes = np.float32([[0, 0, 1e12, 1e12], [3, 3, 1, 1], [0, 0, np.nan, 1], [0, 0, 1, np.inf]])
    call = one_op("RoiAlign", [normal(1, 1, 4, 4), boxes, [0] * 4])
    gives(call, np.float32([0, 0, np.nan, np.nan]).reshape(4, 1, 1, 1))


def test_max_roi_pool(like_runtime):
    boxes = np.hstack([np.arange(30, dtype=np.float32)[:, None] % 2, 8 + 9 * normal(30, 4)])
    attributes = {"pooled_shape": [3, 2], "spatial_scale": 0.5}
    like_runtime(one_op("MaxRoiPool", [normal(2, 3, 9, 11), boxes], **attributes))


@pytest.mark.parametrize("centered", [0, 1])
def test_non_max_suppression(centered, like_runtime):
    boxes, scores = normal(2, 200, 4), normal(2, 3, 200).round(1)
    for limits in ([], [5], [2**62, np.float32(0.3)], [50, np.float32(0.1), np.float32(0.5)]):
        like_runtime(
            one_op("NonMaxSuppression", [boxes, scores, *limits], center_point_box=centered)
        )
    like_runtime(one_op("NonMaxSuppression", [boxes[:, :0], scores[..., :0], 5]))


@pytest.mark.parametrize("p", [1, 2, 3])
def test_lp_pools(p, like_runtime):
    x = normal(2, 3, 8, 7)
    like_runtime(one_op("GlobalLpPool", [x], p=p))
    for attributes in (
        {"strides": [2, 3], "ceil_mode": 1},
        {"pads": [2, 0, 1, 1], "dilations": [1, 2]},
        {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
    ):
        like_runtime(one_op("LpPool", [x], p=p, kernel_shape=[3, 2], **attributes))


def test_windows_that_see_only_padding(gives):
    x, window = np.float32([[[1, 3]]]), {"kernel_shape": [2], "pads": [2, 3]}
    low, nan = -np.inf, np.nan
    gives(one_op("MaxPool", [x], **window), np.float32([[[low, 1, 3, 3, low, low]]]))
    gives(one_op("MaxPool", [x], ceil_mode=1, **window), np.float32([[[low, 1, 3, 3]]]))
    gives(one_op("AveragePool", [x], **window), np.float32([[[nan, 1, 2, 3, nan, nan]]]))
    call = one_op("AveragePool", [x], count_include_pad=1, **window)
    gives(call, np.float32([[[0, 0.5, 2, 1.5, 0, 0]]]))


def test_norms(like_runtime):
    x = normal(3, 4, 2, 5)
    x[1] = 0
    for p, axis in itertools.product([1, 2], [-1, 0, 1]):
        like_runtime(one_op("LpNormalization", [x], p=p, axis=axis))
    like_runtime(one_op("MeanVarianceNormalization", [x]))
    like_runtime(one_op("MeanVarianceNormalization", [x], axes=[0, 1]))


def test_group_norm_had_parameters_for_each_group(gives, tmp_path):
    x, (scale, bias) = normal(2, 6, 5), normal(2, 3)
    by_channel = [x, scale.repeat(2), bias.repeat(2)]
    expected = run_plait(*one_op("GroupNormalization", by_channel, num_groups=3), tmp_path)[0]
    for inputs in (by_channel, [x, scale, bias]):
        gives(one_op("GroupNormalization", inputs, opset=18, num_groups=3), expected)


def test_stash_types(gives, tmp_path):
    # The squares of these overflow in float32.
    x, ones = np.float32([[1e30, -1e30]]), np.ones(2, np.float32)
    signs = np.sign(x)
    gives(one_op("RMSNormalization", [x, ones], opset=23, stash_type=11), signs)
    gives(one_op("GroupNormalization", [x, ones, 0 * ones], num_groups=1, stash_type=11), signs)
    call = one_op("LayerNormalization", [signs + 2, ones], outputs=2, stash_type=16)
    mean = run_plait(*call, tmp_path)[1]
    assert (mean.dtype.name, mean.item()) == ("bfloat16", 2)


def test_resize_rounds_and_saturates_integers(gives, tmp_path):
    x = np.uint8([[0, 255, 255, 0, 7]])
    for mode in ("linear", "cubic"):
        wide = one_op("Resize", [x.astype(np.float32), None, None, [1, 13]], mode=mode)
        expected = run_plait(*wide, tmp_path)[0].round().clip(0, 255).astype(np.uint8)
        gives(one_op("Resize", [x, None, None, [1, 13]], mode=mode), expected)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_of_many_channels(mode, like_runtime, like_evaluator):
    x, sizes = normal(2, 9, 4, 5), [2, 9, 7, 3]
    like_runtime(one_op("Resize", [x, None, None, sizes], mode=mode))
    roi = np.float32([0.1, -0.3, 1.2, 0.9])
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    like_evaluator(one_op("Resize", [x[:1], roi, None, sizes[2:]], mode=mode, axes=[2, 3], **crop))


IMAGE = normal(1, 2, 3, 3)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "message"),
    [
        ("DFT", [normal(2, 3)], {}, "must have size 1"),
        ("DFT", [normal(4, 2)], {"onesided": 1}, "needs real numbers"),
        ("DFT", [normal(4, 2), 0], {}, "must be positive"),
        ("DFT", [normal(4, 2), 2**62], {}, "larger than the limit"),
        ("DFT", [normal(4, 2), None, -1], {}, "holds the parts"),
        ("STFT", [normal(1, 8, 1), 0, None, 4], {}, "in steps of 0"),
        ("STFT", [normal(1, 8, 1), 1, normal(3), 4], {}, r"expected shape \[4\]"),
        ("HannWindow", [-1], {}, "negative size"),
        ("MelWeightMatrix", [4, 8, 100, 9.0, 1.0], {}, "bad range"),
        ("GridSample", [IMAGE, normal(1, 2, 2, 3)], {}, "2 coordinates"),
        ("GridSample", [IMAGE[:, :, :0], normal(1, 2, 2, 2)], {}, "no pixels"),
        ("AffineGrid", [normal(1, 2, 3), [2, 1, 3, 3]], {}, "expected shape"),
        ("DeformConv", [IMAGE, IMAGE, IMAGE], {}, r"expected shape \[1,18,1,1\]"),
        ("RoiAlign", [IMAGE, normal(1, 4), [1]], {}, "box 0 is in image 1"),
        ("RoiAlign", [IMAGE, normal(1, 4), [0]], {"sampling_ratio": 2**40}, "at most"),
        ("NonMaxSuppression", [normal(1, 3, 4), normal(1, 1, 2)], {}, "batch, boxes, 4"),
        ("LpPool", [IMAGE], {"kernel_shape": [1, 1], "p": 0}, "p must be positive"),
        ("GroupNormalization", [IMAGE, normal(1), normal(1)], {"num_groups": 1}, "expected shape"),
        ("LayerNormalization", [IMAGE, normal(3)], {"stash_type": 11}, "needs an input of f64"),
    ],
)
def test_refusals(op_type, inputs, attributes, message, tmp_path):
    with pytest.raises(plait.Error, match=message):
        run_plait(*one_op(op_type, inputs, **attributes), tmp_path)
