"""Cases for weights of fewer bits, with onnxruntime's answers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import graphs
import ml_dtypes
import numpy as np
import onnx
from graphs import FLOAT, node, tensor
from onnx_cases import Case, onnxruntime_outputs
from onnx_layer_cases import SUM_NOISE, Draw, Given, layer

CODE_TYPES = [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8]


def codes(draw: Draw, dtype: Any, *shape: int) -> Any:
    limits = ml_dtypes.iinfo(dtype)
    return draw.ints(limits.min, limits.max + 1, *shape).astype(dtype)


def packed_weights(draw: Draw, depth: int, columns: int, bits: int, block: int) -> list[Any]:
    """The codes, scales and zero points of a MatMulNBits."""
    blocks = -(-depth // block)
    return [
        codes(draw, np.uint8, columns, blocks, block * bits // 8),
        draw(columns, blocks) / 2**bits,
        codes(draw, np.uint8, columns, -(-blocks * bits // 8)),
    ]


def n_bits_cases(draw: Draw) -> Iterator[Case]:
    sizes = [(1, 96, 16), (2, 80, 32), (7, 300, 128), (13, 40, 64)]
    for bits, (rows, depth, block) in product((2, 4, 8), sizes):
        x, weights = Given(draw(1, rows, depth)), packed_weights(draw, depth, 37, bits, block)
        form: dict[str, Any] = {"K": depth, "N": 37, "bits": bits, "block_size": block}
        name = f"{bits}_{rows}"
        yield layer("MatMulNBits", name, [x, *weights[:2]], **form)
        yield layer("MatMulNBits", f"{name}_zeros", [x, *weights, None, draw(37)], **form)
        if bits == 4:
            zeros = 8 + draw(*weights[1].shape)
            yield layer("MatMulNBits", f"{name}_real_zeros", [x, *weights[:2], zeros], **form)
            yield layer("MatMulNBits", f"{name}_given", [x, *map(Given, weights)], **form)
            yield layer("MatMulNBits", f"{name}_int8", [x, *weights], accuracy_level=4, **form)


def bnb4_cases(draw: Draw) -> Iterator[Case]:
    for kind, (rows, depth) in product((0, 1), [(1, 64), (5, 25), (2, 48)]):
        count = depth * 35
        stored = [codes(draw, np.uint8, -(-count // 2)), draw(-(-count // 32))]
        form: dict[str, Any] = {"K": depth, "N": 35, "block_size": 32, "quant_type": kind}
        name = f"{kind}_{depth}"
        yield layer("MatMulBnb4", name, [Given(draw(rows, depth)), *stored], **form)
        # Without transB onnxruntime departs from its definition, so it only gives the weights.
        weights = layer("MatMulBnb4", name, [Given(np.eye(depth, dtype="f4")), *stored], **form)
        x = draw(rows, 35)
        backward = layer("MatMulBnb4", f"{name}_backward", [Given(x), *stored], transB=0, **form)
        yield replace(backward, expected={"y": x @ weights.expected["y"].T})


def table_cases(draw: Draw) -> Iterator[Case]:
    operator = "GatherBlockQuantized"
    indices = Given(np.array([[0, 4, -1], [2, 2, 1]]))
    for dtype, (gathered, blocked), width in product(
        CODE_TYPES[:2], [(0, 2), (1, 1), (2, 0)], (40, 33)
    ):
        shape = [18, 20, width]
        scales = [-(-size // 16) if axis == blocked else size for axis, size in enumerate(shape)]
        inputs = [codes(draw, dtype, *shape), indices, draw(*scales), codes(draw, dtype, *scales)]
        form: dict[str, Any] = {"gather_axis": gathered, "quantize_axis": blocked, "block_size": 16}
        name = f"{dtype.__name__}_{gathered}_{width}"
        yield layer(operator, name, inputs[:3], **form)
        yield layer(operator, f"{name}_zeros", inputs, **form)
    for bits in (2, 4, 8):
        data, scales, zeros = packed_weights(draw, 48, 5, bits, 16)
        inputs = [data.reshape(5, -1), Given(np.array([3, 5, -6, 0], np.int32)), scales, zeros]
        yield layer(operator, f"bytes_{bits}", inputs[:3], bits=bits, block_size=16)
        yield layer(operator, f"bytes_{bits}_zeros", inputs, bits=bits, block_size=16)


def dequantized(
    draw: Draw, dtype: Any, shape: tuple[int, int], axis: int | None, block: int, zeros: bool
) -> tuple[onnx.NodeProto, dict[str, Any]]:
    """A node that gives `w`, and its constants."""
    scales: list[int] = [] if axis is None else [shape[axis]]
    if block:
        scales = [-(-size // block) if at == axis else size for at, size in enumerate(shape)]
    constants = {"q": codes(draw, dtype, *shape), "s": draw.scales(*scales)}
    if zeros:
        constants["z"] = codes(draw, dtype, *scales)
    return node("DequantizeLinear", list(constants), ["w"], axis=axis, block_size=block), constants


def at_opset_21(nodes: list[onnx.NodeProto], x: Any, **constants: Any) -> onnx.ModelProto:
    """From `x`, of any shape, to `y`."""
    source = tensor("x", onnx.helper.np_dtype_to_tensor_dtype(x.dtype), None)
    model = graphs.model(nodes, [source], [tensor("y", FLOAT, None)], **constants)
    model.opset_import[0].version, model.ir_version = 21, 10
    return model


def dequantized_cases(draw: Draw) -> Iterator[Case]:
    readers = {
        "MatMul": (node("MatMul", ["x", "w"], ["y"]), draw(2, 3, 45)),
        "Gemm": (node("Gemm", ["x", "w"], ["y"], transB=1), draw(2, 34)),
        "Gather": (node("Gather", ["w", "x"], ["y"]), np.array([[7, -1, 44]])),
    }
    layouts = [(None, 0), (0, 0), (1, 0), (0, 16), (1, 10), (0, 64)]
    for dtype, (axis, block), reader in product(CODE_TYPES, layouts, readers):
        zeros = bool(draw.ints(0, 2))
        weights, constants = dequantized(draw, dtype, (45, 34), axis, block, zeros)
        last, x = readers[reader]
        model = at_opset_21([weights, last], x, **constants)
        name = f"dequantized_{reader}_{dtype.__name__}_{axis}_{block}"
        yield Case(name, model, {"x": x}, onnxruntime_outputs(model, {"x": x}), 1e-4, SUM_NOISE)
    for dtype in CODE_TYPES[:2]:
        x = draw(50) * 9
        nodes = [
            node("QuantizeLinear", ["x", "s", "z"], ["q"]),
            node("DequantizeLinear", ["q", "s", "z"], ["y"]),
        ]
        model = at_opset_21(nodes, x, s=np.float32(0.5), z=np.array(3).astype(dtype))
        expected = onnxruntime_outputs(model, {"x": x})
        yield Case(f"rounded_to_{dtype.__name__}", model, {"x": x}, expected)


def low_bit_cases() -> Iterator[Case]:
    yield from n_bits_cases(Draw(0))
    yield from bnb4_cases(Draw(1))
    yield from table_cases(Draw(2))
    yield from dequantized_cases(Draw(3))
