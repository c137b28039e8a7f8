"""The ONNX-style operators against 64-bit references."""

import grpc
import numpy as np
import octavo
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from operator_reference import along, convolve
from uniform_cases import Cases


def _eight_bit(cases, shape, dtype=None):
    return cases.integers(shape, "int8").view(dtype or cases.rng.choice(["int8", "uint8"]))


def _assert_requantized(got, real, y_scale, y_zero_point):
    limits = np.iinfo(y_zero_point.dtype)
    assert got.dtype == y_zero_point.dtype
    # Half a step, and what float32 scaling adds to it near a tie.
    assert_allclose(got, np.clip(real / y_scale + y_zero_point, limits.min, limits.max), atol=0.501)


@pytest.mark.parametrize("axes", [["width"], ["height", "width"]])
def test_convolutions_follow_the_shape(sdk, axes):
    for seed in range(40):
        cases = Cases(seed)
        strides, dilations, kernel = ([cases.between(1, 3) for _ in axes] for _ in range(3))
        pads = [(cases.between(0, 2), cases.between(0, 3)) for _ in axes]
        groups, depth = cases.between(1, 3), cases.between(1, 9)
        outputs = groups * cases.between(1, 9)
        x = _eight_bit(cases, [2, groups * depth, *[cases.between(7, 12) for _ in axes]])
        w = _eight_bit(cases, [outputs, depth, *kernel])
        x_zero, w_zero = _eight_bit(cases, [], x.dtype), _eight_bit(cases, [outputs], w.dtype)
        shape = {"groups": groups}
        for axis, stride, dilation, pad in zip(axes, strides, dilations, pads, strict=True):
            shape |= {f"stride_{axis}": stride, f"dilation_{axis}": dilation}
            sides = ("pad_left", "pad_right") if axis == "width" else ("pad_top", "pad_bottom")
            shape |= zip(sides, pad, strict=True)
        keywords = {"x": x, "w": w, "x_zero_point": x_zero, "w_zero_point": w_zero}
        keywords["shape"] = octavo.ConvShape(**shape)
        centred = np.int64(x) - x_zero, np.int64(w) - along(w_zero, 0, w.ndim)
        sums = convolve(*centred, strides, dilations, pads, groups)
        assert_array_equal(sdk.raw_ops.ConvInteger(**keywords), np.int32(sums), strict=True)

        w_scale, bias = np.float32(cases.rng.uniform(1, 2, outputs)), np.int32(w_zero) * 99
        y_zero = _eight_bit(cases, [])
        got = sdk.raw_ops.QLinearConv(
            **keywords, x_scale=0.25, w_scale=w_scale, y_scale=900, y_zero_point=y_zero, bias=bias
        )
        real = (sums + along(bias, 1, x.ndim)) * 0.25 * along(w_scale, 1, x.ndim)
        _assert_requantized(got, real, 900, y_zero)


@pytest.mark.parametrize(
    ("left", "right"),
    [([5, 700], [700, 33]), ([2, 3, 4, 9], [3, 9, 2]), ([9], [2, 9, 4]), ([4, 9], [9]), ([9], [9])],
)
def test_products_broadcast_as_in_numpy(sdk, left, right):
    for seed in range(8):
        cases = Cases(seed)
        a, b = _eight_bit(cases, left), _eight_bit(cases, right)
        a_zero, b_zero, y_zero = (
            _eight_bit(cases, [], dtype) for dtype in (a.dtype, b.dtype, None)
        )
        keywords = {"a": a, "b": b, "a_zero_point": a_zero, "b_zero_point": b_zero}
        sums = (np.int64(a) - a_zero) @ (np.int64(b) - b_zero)
        assert_array_equal(sdk.raw_ops.MatMulInteger(**keywords), np.int32(sums), strict=True)
        got = sdk.raw_ops.QLinearMatMul(
            **keywords, a_scale=0.5, b_scale=3, y_scale=2000, y_zero_point=y_zero
        )
        _assert_requantized(got, sums * 1.5, 2000, y_zero)


def test_conversions(sdk):
    x = np.float32([[-1.25, 0.25, 0.75], [300, -300, 1]])
    scales, zeros = np.float32([0.5, 2]), np.int8([3, -1])
    q = sdk.raw_ops.QuantizeLinear(x=x, y_scale=scales, y_zero_point=zeros, axis=0)
    assert_array_equal(q, np.int8([[1, 3, 5], [127, -128, -1]]), strict=True)
    back = sdk.raw_ops.DequantizeLinear(x=q, x_scale=scales, x_zero_point=zeros, axis=0)
    assert back.tolist() == [[-1, 0, 1], [256, -254, 0]]
    assert_array_equal(
        sdk.raw_ops.QuantizeLinear(x=x[0], y_scale=0.25), np.uint8([0, 1, 3]), strict=True
    )
    q, scale, zero = sdk.raw_ops.DynamicQuantizeLinear(x=[-10, 0, 500])
    assert (q.tolist(), scale, zero) == ([0, 5, 255], 2, 5)


def test_a_sum_beyond_int32_is_an_error(sdk):
    full = np.full((1, 40_000, 1), 255, np.uint8)
    with pytest.raises(octavo.Error, match=r"ConvInteger.*int32") as failure:
        sdk.raw_ops.ConvInteger(x=full, w=full)
    assert failure.value.code == grpc.StatusCode.INVALID_ARGUMENT
    fits = full[:, :33_000]
    assert sdk.raw_ops.ConvInteger(x=fits, w=fits).item() == 33_000 * 255 * 255
