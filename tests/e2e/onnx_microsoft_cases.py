"""Cases for the com.microsoft operators, which ONNX's tests lack, with onnxruntime's answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from onnx_cases import MICROSOFT, Case, onnxruntime_outputs


def make_case(operator: str, name: str, inputs: list[Any], **attributes: Any) -> Case:
    """Inputs of rank 2 and up come with the request, and the others are constants."""
    named = {f"x{index}": np.asarray(value) for index, value in enumerate(inputs)}
    given = {key: value for key, value in named.items() if value.ndim > 1}
    graph = helper.make_graph(
        [helper.make_node(operator, list(named), ["y"], domain=MICROSOFT, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for key, x in given.items()
        ],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(value, key) for key, value in named.items() if key not in given],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    # These scales put many results halfway between two steps, where float32 may go either way.
    expected = onnxruntime_outputs(model, given)
    return Case(f"microsoft_{operator}_{name}", model, given, expected, atol=1e-6, steps=1)


def float_cases(rng: np.random.Generator) -> Iterator[Case]:
    x = rng.normal(0, 2, (3, 37)).astype(np.float32)
    bias = rng.normal(0, 1, 37).astype(np.float32)
    yield make_case("Gelu", "plain", [x])
    yield make_case("BiasGelu", "plain", [x, bias])
    yield make_case("FastGelu", "plain", [x])
    yield make_case("FastGelu", "bias", [x, bias])
    yield make_case("QuickGelu", "alpha", [x], alpha=1.5)


def quantized_cases(rng: np.random.Generator, dtype: type[np.integer[Any]]) -> Iterator[Case]:
    name = dtype.__name__
    low = int(np.iinfo(dtype).min)

    def parameters(scale: float, zero: int = 120) -> list[Any]:
        return [np.float32(scale), dtype(low + zero)]

    def operand(*shape: int, scale: float = 0.03) -> list[Any]:
        return [rng.integers(low, low + 256, shape).astype(dtype), *parameters(scale, 131)]

    image = operand(2, 5, 6, 7)
    out = parameters(0.04)
    unit = parameters(1 / 256, 0)
    yield make_case("QLinearAdd", name, [*image, *operand(5, 1, 7, scale=0.02), *out])
    yield make_case("QLinearMul", name, [*image, *operand(5, 1, 1, scale=0.01), *out])
    yield make_case("QLinearConcat", name, [*out, *image, *operand(2, 3, 6, 7, scale=0.1)], axis=1)
    yield make_case("QLinearSigmoid", name, [*image, *unit])
    yield make_case("QLinearLeakyRelu", name, [*image, *out], alpha=0.2)
    yield make_case("QLinearWhere", name, [rng.random((6, 7)) < 0.5, *image, *operand(6, 1), *out])
    yield make_case("QLinearSoftmax", name, [*image, *unit], axis=1, opset=13)
    yield make_case("QLinearSoftmax", f"{name}_flat", [*image, *unit], axis=2, opset=11)
    for last in (0, 1):
        pooled = [*image, *parameters(0.01)]
        yield make_case("QLinearGlobalAveragePool", f"{name}_{last}", pooled, channels_last=last)
        window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
        yield make_case(
            "QLinearAveragePool", f"{name}_{last}", pooled, channels_last=last, **window
        )

    # Weights within ±63 keep onnxruntime's 16-bit pair sums from saturating.
    weights = [rng.integers(-63, 64, (4, 19)).astype(np.int8), np.float32(0.01), np.int8(0)]
    product = [*operand(3, 19), *weights, rng.integers(-999, 999, 4).astype(np.int32)]
    yield make_case("QGemm", name, [*product, *out], transB=1)
    yield make_case("QGemm", f"{name}_to_float", product, transB=1, alpha=0.5)
    x, x_scale, x_zero = operand(3, 19)
    w = rng.integers(-63, 64, (19, 4)).astype(np.int8)
    w_scales, bias = rng.uniform(0.001, 0.002, (2, 4)).astype(np.float32)
    w_zeros = np.array([0, 1, -2, 3], np.int8)
    yield make_case("MatMulIntegerToFloat", name, [x, w, x_scale, w_scales, x_zero, w_zeros, bias])
    # Square, so that a list of scales would fit the rows too.
    square = operand(4, 19)[0]
    for form, scales in {
        "list_first": [w_scales, x_scale],
        "computed_list_first": [w_scales[None], x_scale],
        "rows_first": [w_scales[:, None], x_scale],
        "rows_second": [x_scale, w_scales[:, None]],
    }.items():
        yield make_case("MatMulIntegerToFloat", f"{name}_{form}", [square, w, *scales, x_zero])
    real = rng.normal(0, 1, (3, 19)).astype(np.float32)
    yield make_case("DynamicQuantizeMatMul", name, [real, w, w_scales, w_zeros, bias])
    yield make_case("DequantizeLinear", name, image)
    yield make_case("QuantizeLinear", name, [rng.normal(0, 2, (3, 9)).astype(np.float32), *out])


def microsoft_cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    yield from float_cases(rng)
    yield from quantized_cases(rng, np.uint8)
    yield from quantized_cases(rng, np.int8)
