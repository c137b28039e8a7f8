"""Seeded random calls of TensorFlow's uniform operators, as keywords of tf.raw_ops.

With `portable`, a call has only forms that TensorFlow runs, and integers that float32 holds.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Keywords = dict[str, Any]
INT32 = (-(2**31), 2**31 - 1)


class Cases:
    def __init__(self, seed: int, portable: bool = False) -> None:
        self.rng = np.random.default_rng(seed)
        self.portable = portable

    def draw(self, operator: str) -> Keywords:
        return GENERATORS[operator](self)

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def one_in(self, chances: int) -> bool:
        return self.between(1, chances) == 1

    def size(self) -> int:
        return 0 if self.one_in(40) else self.between(1, 37 if self.one_in(4) else 5)

    def shape(self) -> list[int]:
        rank = self.between(0, 4)
        return [self.size() if rank < 4 else self.between(1, 5) for _ in range(rank)]

    def axis(self, shape: Sequence[int]) -> int:
        return self.between(-1, len(shape) - 1)

    def integers(self, shape: Sequence[int], dtype: str) -> np.ndarray:
        if dtype == "int8":
            values = self.rng.integers(-128, 128, shape)
            return np.asarray(np.where(values < 0, -128, 127) if self.one_in(5) else values, dtype)
        bound = 2 ** self.rng.choice([4, 10, 16, 23] if self.portable else [4, 10, 23, 31])
        return np.asarray(self.rng.integers(-bound, bound, shape), dtype)

    def floats(self, shape: Sequence[int]) -> np.ndarray:
        if self.one_in(3):  # Lands on ties when the scale is a power of two.
            return np.asarray(self.rng.integers(-300, 300, shape) / 8, np.float32)
        centre = self.rng.choice([0, 0, -2, 3])
        return np.asarray(
            self.rng.normal(centre, 1, shape) * 10.0 ** self.between(-2, 2), np.float32
        )

    def quantization(
        self, prefix: str, shape: Sequence[int], axis: int, dtype: str, spread: int = 4
    ) -> Keywords:
        count = [] if axis < 0 else [shape[axis]]
        exponents = self.rng.uniform(-spread - 2, spread - 2, count)
        scales = 2.0 ** (np.round(exponents) if self.one_in(3) else exponents)
        zero_points = self.integers(count, "int8").astype(np.int32) * (not self.one_in(4))
        if self.one_in(6):
            zero_points = self.integers(count, "int32") if dtype == "int32" else zero_points * 3
        low, high = INT32 if dtype == "int32" else (-128, 127)
        if self.one_in(3):
            low, high = sorted(self.integers([2], dtype).tolist())
        return {
            f"{prefix}scales": np.asarray(scales, np.float32),
            f"{prefix}zero_points": np.asarray(zero_points, np.int32),
            f"{prefix}quantization_axis": axis,
            f"{prefix}quantization_min_val": low,
            f"{prefix}quantization_max_val": high,
        }

    def either_type(self) -> str:
        return "int8" if self.one_in(2) else "int32"


def _quantize(cases: Cases) -> Keywords:
    shape, dtype = cases.shape(), cases.either_type()
    quantization = cases.quantization("", shape, cases.axis(shape), dtype)
    return {"input": cases.floats(shape), "Tout": f"q{dtype}", **quantization}


def _dequantize(cases: Cases) -> Keywords:
    shape, dtype = cases.shape(), cases.either_type()
    quantization = cases.quantization("", shape, cases.axis(shape), dtype)
    return {"input": cases.integers(shape, dtype), "Tout": "float32", **quantization}


def _requantize(cases: Cases) -> Keywords:
    shape, dtype = cases.shape(), cases.either_type()
    result = "int8" if cases.portable else cases.either_type()
    axis, spread = cases.axis(shape), 24 if cases.one_in(4) else 4
    return {
        "input": cases.integers(shape, dtype),
        "Tout": f"q{result}",
        **cases.quantization("input_", shape, -1 if cases.one_in(3) else axis, dtype, spread),
        **cases.quantization("output_", shape, -1 if cases.one_in(3) else axis, result, spread),
    }


def _add(cases: Cases) -> Keywords:
    shape = cases.shape()
    axis = -1 if cases.one_in(2) else cases.axis(shape)
    keywords, sides = {}, []
    for name in cases.rng.permutation(["lhs", "rhs"]).tolist():
        # One side keeps the full rank, and both keep the output's axis.
        dropped = cases.between(0, axis if axis >= 0 else len(shape)) if sides else 0
        side = [1 if i != axis and cases.one_in(4) else n for i, n in enumerate(shape)][dropped:]
        own_axis = cases.axis(side) if axis < 0 else axis - dropped
        if not cases.portable and cases.one_in(4):
            own_axis = -1
        keywords |= {name: cases.integers(side, "int32")}
        keywords |= cases.quantization(f"{name}_", side, own_axis, "int32", spread=3)
        sides.append(side)
    return keywords | cases.quantization("output_", shape, axis, "int32", spread=3)


def _clip(cases: Cases) -> Keywords:
    shape = cases.shape()
    quantization = cases.quantization("", shape, cases.axis(shape), "int32")
    low, high = (cases.integers(quantization["scales"].shape, "int32") for _ in range(2))
    return {"operand": cases.integers(shape, "int32"), "min": low, "max": high, **quantization}


def _product(
    cases: Cases, hybrid: bool, shapes: tuple[list[int], list[int]], rhs_axis: int, output_axis: Any
) -> Keywords:
    lhs, rhs = shapes
    per_channel = cases.one_in(2)
    keywords = {"rhs": cases.integers(rhs, "int8")}
    keywords |= cases.quantization("rhs_", rhs, rhs_axis if per_channel else -1, "int8")
    if hybrid:
        return keywords | {"lhs": cases.floats(lhs), "Tout": "float32"}
    axis = output_axis if per_channel and cases.one_in(2) else -1
    return {
        **keywords,
        "lhs": cases.integers(lhs, "int8"),
        "Tout": "qint32",
        **cases.quantization("lhs_", lhs, -1, "int8"),
        **cases.quantization("output_", [rhs[rhs_axis]] * len(rhs), axis, "int32"),
    }


def _dot(cases: Cases, hybrid: bool) -> Keywords:
    rows, depth, columns = (cases.size() for _ in range(3))
    if not cases.portable and cases.one_in(5):
        depth = cases.between(500, 1500)
    return _product(cases, hybrid, ([rows, depth], [depth, columns]), 1, 1)


def _convolution(cases: Cases, hybrid: bool) -> Keywords:
    axes = cases.between(1, 3)

    def each(high: int) -> list[int]:
        return [cases.between(1, high) for _ in range(axes)]

    groups, batch_groups = (cases.between(2, 3) if cases.one_in(n) else 1 for n in (3, 5))
    depth = cases.between(1, 20 if cases.one_in(4) else 3)
    outputs = int(np.lcm(groups, batch_groups)) * cases.between(1, 20 if cases.one_in(4) else 3)
    kernel, rhs_dilation = each(3), each(2 if cases.one_in(2) else 1)
    sizes = [(k - 1) * d + cases.between(1, 5) for k, d in zip(kernel, rhs_dilation, strict=True)]
    keywords: Keywords = {
        "padding": str(cases.rng.choice(["VALID", "SAME", "EXPLICIT"])),
        "window_strides": each(3) if cases.one_in(2) else [],
        "lhs_dilation": each(3) if cases.one_in(4) else [],
        "rhs_dilation": rhs_dilation,
        "feature_group_count": groups,
        "batch_group_count": batch_groups,
    }
    if keywords["padding"] == "EXPLICIT":
        keywords["explicit_padding"] = [cases.between(0, 3) for _ in range(2 * axes)]

    orders = [list(range(axes + 2))] * 3
    if not cases.one_in(4):
        orders = [cases.rng.permutation(axes + 2).tolist() for _ in range(3)]
        numbers = keywords["dimension_numbers"] = {}
        roles = ("batch", "feature"), ("output_feature", "input_feature"), ("batch", "feature")
        for tensor, role, order in zip(("input", "kernel", "output"), roles, orders, strict=True):
            numbers[f"{tensor}_{role[0]}_dimension"] = order[0]
            numbers[f"{tensor}_{role[1]}_dimension"] = order[1]
            numbers[f"{tensor}_spatial_dimensions"] = order[2:]
    lhs = [batch_groups * cases.between(1, 2), depth * groups, *sizes]
    rhs = [outputs, depth, *kernel]
    shapes = [lhs[i] for i in np.argsort(orders[0])], [rhs[i] for i in np.argsort(orders[1])]
    return keywords | _product(cases, hybrid, shapes, orders[1][0], orders[2][1])


GENERATORS: dict[str, Callable[[Cases], Keywords]] = {
    "UniformQuantize": _quantize,
    "UniformDequantize": _dequantize,
    "UniformRequantize": _requantize,
    "UniformQuantizedAdd": _add,
    "UniformQuantizedClipByValue": _clip,
    "UniformQuantizedDot": lambda cases: _dot(cases, hybrid=False),
    "UniformQuantizedDotHybrid": lambda cases: _dot(cases, hybrid=True),
    "UniformQuantizedConvolution": lambda cases: _convolution(cases, hybrid=False),
    "UniformQuantizedConvolutionHybrid": lambda cases: _convolution(cases, hybrid=True),
}
