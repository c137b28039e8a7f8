"""The operators' definitions in NumPy, with unbounded or 64-bit integers and no tricks."""

import math
from types import SimpleNamespace

import numpy as np

F32 = np.float32


def away(x):
    x = np.asarray(x, np.float64)
    return np.sign(x) * np.floor(np.abs(x) + 0.5)


def _rescale_one(x, factor):
    fraction, exponent = math.frexp(factor)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, exponent = 2**30, exponent + 1
    if exponent < -31:
        return 0
    if exponent > 30:
        multiplier, exponent = 2**31 - 1, 30
    value = (int(x) * multiplier + 2 ** (30 - exponent)) >> (31 - exponent)
    return min(max(value, -(2**31)), 2**31 - 1)


rescale = np.vectorize(_rescale_one, otypes=[np.int64])


def along(values, axis, rank):
    return np.reshape(values, [-1 if i == axis else 1 for i in range(rank)])


def _uniform(keywords, prefix, rank):
    axis = keywords.get(f"{prefix}quantization_axis", -1)
    return SimpleNamespace(
        axis=axis,
        scale=along(F32(keywords[f"{prefix}scales"]), axis, rank).astype(np.float64),
        zero=along(keywords[f"{prefix}zero_points"], axis, rank).astype(np.int64),
        bounds=[keywords[f"{prefix}quantization_{end}_val"] for end in ("min", "max")],
    )


def _finish(values, to, dtype="qint32"):
    return np.asarray(np.clip(values + to.zero, *to.bounds)).astype(dtype[1:])


def convolve(x, w, strides, dilations, pads, groups=1):
    """x is [N, C, ...] and w is [O, C / groups, ...]. `pads` is "SAME" or (before, after) pairs."""
    spans = [(k - 1) * d + 1 for k, d in zip(w.shape[2:], dilations, strict=True)]
    if isinstance(pads, str):
        sizes = zip(x.shape[2:], strides, spans, strict=True)
        totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, s, k in sizes]
        pads = [(total // 2, total - total // 2) for total in totals]
    x = np.pad(x.astype(np.int64), [(0, 0), (0, 0), *pads])
    sizes = [(n - k) // s + 1 for n, s, k in zip(x.shape[2:], strides, spans, strict=True)]
    x = x.reshape(len(x), groups, -1, *x.shape[2:])
    w = w.astype(np.int64).reshape(groups, -1, *w.shape[1:])
    sums = 0
    for tap in np.ndindex(w.shape[3:]):
        steps = zip(tap, dilations, sizes, strides, strict=True)
        window = [slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in steps]
        sums = sums + np.einsum("ngc...,goc->ngo...", x[(..., *window)], w[(..., *tap)])
    return sums.reshape(len(x), -1, *sizes)


def _orders(keywords):
    numbers = keywords.get("dimension_numbers")
    if not numbers:
        return [list(range(keywords["lhs"].ndim))] * 3
    return [
        [numbers[f"{name}_{a}_dimension"], numbers[f"{name}_{b}_dimension"]]
        + numbers[f"{name}_spatial_dimensions"]
        for name, a, b in (
            ("input", "batch", "feature"),
            ("kernel", "output_feature", "input_feature"),
            ("output", "batch", "feature"),
        )
    ]


def _convolve_as_told(keywords, x, w):
    ones = [1] * (x.ndim - 2)
    holes = keywords.get("lhs_dilation") or ones
    sizes = [(n - 1) * d + 1 for n, d in zip(x.shape[2:], holes, strict=True)]
    dilated = np.zeros([*x.shape[:2], *sizes], np.int64)
    dilated[(..., *[slice(None, None, d) for d in holes])] = x
    pads = np.reshape(keywords.get("explicit_padding") or [0, 0] * len(ones), (-1, 2))
    strides, dilations = (keywords.get(name) or ones for name in ("window_strides", "rhs_dilation"))
    pads = "SAME" if keywords["padding"] == "SAME" else pads
    return convolve(dilated, w, strides, dilations, pads, keywords.get("feature_group_count", 1))


def _quantize_entry(entry):
    """Gives the integers less their zero point, and the scale."""
    low, high = float(entry.min(initial=0)), float(entry.max(initial=0))
    if low == high:
        return np.zeros(entry.shape), 0
    scale, gain = float(F32((high - low) / 255)), F32(255 / (high - low))
    from_low = 128 + abs(low / scale) < 127 + abs(high / scale)
    zero = np.clip(away(-128 - low / scale if from_low else 127 - high / scale), -128, 127)
    return np.clip(np.floor(entry * gain + F32(0.5)) + zero, -128, 127) - zero, scale


def _product(keywords):
    rank, hybrid = keywords["lhs"].ndim, "lhs_scales" not in keywords
    lhs_order, rhs_order, output_order = _orders(keywords)
    right = _uniform(keywords, "rhs_", rank)
    x, w = keywords["lhs"].transpose(lhs_order), (keywords["rhs"] - right.zero).transpose(rhs_order)
    if hybrid:
        entries = [_quantize_entry(entry) for entry in x]
        x = np.array([entry[0] for entry in entries], np.int64).reshape(x.shape)
        left_scale = along([entry[1] for entry in entries], 0, rank)
    else:
        left = _uniform(keywords, "lhs_", rank)
        x, left_scale = x - left.zero, left.scale
    result = x @ w if rank == 2 else _convolve_as_told(keywords, x, w)
    right_scale = along(right.scale, 1, rank)
    if hybrid:
        result = F32(result) * F32(left_scale) * F32(right_scale)
    else:
        to = _uniform(keywords, "output_", rank)
        to.scale, to.zero = along(to.scale, 1, rank), along(to.zero, 1, rank)
        result = _finish(rescale(result, left_scale * right_scale / to.scale), to)
    groups = keywords.get("batch_group_count", 1)
    blocks = [np.split(rows, groups, 1)[i] for i, rows in enumerate(np.split(result, groups))]
    return np.concatenate(blocks, 1).transpose(np.argsort(output_order))


def uniform_operator(name, keywords):
    """The result of tf.raw_ops.<name>."""
    if "Dot" in name or "Convolution" in name:
        return _product(keywords)
    if name == "UniformQuantizedAdd":
        to = _uniform(keywords, "output_", max(keywords["lhs"].ndim, keywords["rhs"].ndim))
        total = 0
        for side in ("lhs", "rhs"):
            own = _uniform(keywords, f"{side}_", keywords[side].ndim)
            total = total + rescale(keywords[side] - own.zero, own.scale / to.scale)
        return _finish(total, to)
    x = keywords.get("input", keywords.get("operand"))
    if name == "UniformRequantize":
        own, to = (_uniform(keywords, prefix, x.ndim) for prefix in ("input_", "output_"))
        return _finish(rescale(x - own.zero, own.scale / to.scale), to, keywords["Tout"])
    own = _uniform(keywords, "", x.ndim)
    if name == "UniformQuantize":
        return _finish(np.floor(x * (1 / F32(own.scale)) + F32(0.5)), own, keywords["Tout"])
    if name == "UniformDequantize":
        return F32(x - own.zero) * F32(own.scale)
    low, high = (along(np.int32(keywords[end]), own.axis, x.ndim) for end in ("min", "max"))
    return np.minimum(np.maximum(x, low), high)


def _step(keywords, name, dtype):
    largest = np.maximum(*(np.abs(np.float64(keywords[f"{end}_{name}"])) for end in ("min", "max")))
    return largest / (255 if dtype == np.uint8 else 127)


def fused_operator(name, keywords):
    """The first output of a fused operator in float64, before it is rounded, and its type."""
    k = SimpleNamespace(**keywords)
    offset = 0
    if "MatMul" in name:
        a, b = np.int64(k.a.T if k.transpose_a else k.a), np.int64(k.b.T if k.transpose_b else k.b)
        sums, step, weight_step = (
            a @ b,
            _step(keywords, "a", np.uint8),
            _step(keywords, "b", np.int8),
        )
        if k.input_quant_mode == "MIN_FIRST":
            step, offset = (float(k.max_a) - k.min_a) / 255, k.min_a * weight_step * b.sum(0)
    else:
        pads = np.reshape(k.padding_list or [0] * 8, (4, 2))[1:3]
        sums = convolve(
            k.input.transpose(0, 3, 1, 2),
            k.filter.transpose(3, 2, 0, 1),
            k.strides[1:3],
            k.dilations[1:3],
            "SAME" if k.padding == "SAME" and not pads.any() else pads,
            groups=k.input.shape[3] // k.filter.shape[2],
        ).transpose(0, 2, 3, 1)
        step, weight_step = (
            _step(keywords, "input", k.input.dtype),
            _step(keywords, "filter", np.int8),
        )
    unit = step * weight_step
    y = (sums + k.bias) * unit if k.bias.dtype == np.int32 else sums * unit + offset + k.bias
    if "summand" in keywords:
        y = y + k.summand * (_step(keywords, "summand", k.summand.dtype) if "Req" in name else 1)
    if "Relu" in name:
        y = np.maximum(y, 0)
    if "Dequantize" in name:
        return y, np.float32
    dtype = np.int8 if name == "QuantizedConv2DWithBiasAndRequantize" else np.uint8
    dtype, step = (
        (dtype, _step(keywords, "freezed_output", dtype)) if "Req" in name else (np.int32, unit)
    )
    return np.clip(y / step, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype
