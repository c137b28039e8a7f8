"""Cases for fused transformer operators and recurrent layers, with onnxruntime's answers."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import onnx
from harness import Tensors
from onnx import helper, numpy_helper
from onnx_cases import MICROSOFT, Case, onnxruntime_outputs

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STANDARD = {*GATES, "SimplifiedLayerNormalization"}
# Sums of a few dozen terms near 1, added in another order.
SUM_NOISE = 1e-5


class Given:
    """An input that comes with the request. The others are constants."""

    def __init__(self, value: Any) -> None:
        self.value = value


def one_node(
    operator: str, inputs: list[Any], outputs: str = "y", **attributes: Any
) -> tuple[onnx.ModelProto, Tensors]:
    """None omits an input. Each letter of `outputs` names one, and a dash omits it."""
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    named = {name: value for name, value in zip(names, inputs, strict=True) if name}
    given = {name: x.value for name, x in named.items() if isinstance(x, Given)}
    results = [letter.strip("-") for letter in outputs]
    domain = "" if operator in STANDARD else MICROSOFT
    graph = helper.make_graph(
        [helper.make_node(operator, names, results, domain=domain, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
            )
            for name, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [
            numpy_helper.from_array(np.asarray(x), key)
            for key, x in named.items()
            if key not in given
        ],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8), given


def layer(operator: str, name: str, inputs: list[Any], outputs: str = "y", **more: Any) -> Case:
    model, given = one_node(operator, inputs, outputs, **more)
    expected = onnxruntime_outputs(model, given)
    return Case(f"layer_{operator}_{name}", model, given, expected, rtol=1e-4, atol=SUM_NOISE)


class Draw:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def __call__(self, *shape: int) -> Any:
        return self.rng.normal(0, 0.5, shape).astype(np.float32)

    def ints(self, low: int, high: int, *shape: int, dtype: Any = np.int32) -> Any:
        return self.rng.integers(low, high, shape).astype(dtype)

    def weights(self, *shape: int, dtype: Any = np.int8) -> Any:
        """Within 7 bits, which keeps onnxruntime's 16-bit pair sums from saturating."""
        low = -63 if dtype == np.int8 else 0
        return self.ints(low, low + 127, *shape, dtype=dtype)

    def scales(self, *shape: int) -> Any:
        return self.rng.uniform(0.005, 0.01, shape).astype(np.float32)


def normalization_cases(draw: Draw) -> Iterator[Case]:
    x, skip = Given(draw(2, 5, 12)), Given(draw(2, 5, 12))
    gamma, beta, bias = draw(3, 12)
    full, simple = "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"
    yield layer(full, "plain", [x, skip, gamma])
    yield layer(full, "sum", [x, skip, gamma, beta, bias], "y--s", epsilon=0.1)
    yield layer(full, "statistics", [x, skip, gamma, beta, bias], "ymds")
    yield layer(full, "shared_skip", [x, draw(5, 12), gamma, None, bias])
    yield layer(simple, "plain", [x, skip, gamma])
    yield layer(simple, "sum", [x, skip, gamma, bias], "y--s", epsilon=0.1)
    yield layer(simple, "statistics", [x, skip, gamma, bias], "ymds", epsilon=0.1)
    yield layer("SimplifiedLayerNormalization", "plain", [x, gamma])
    yield layer("SimplifiedLayerNormalization", "axis", [x, draw(5, 12)], axis=1, epsilon=0.1)


def embedding_cases(draw: Draw) -> Iterator[Case]:
    ids, segments = Given(draw.ints(0, 9, 2, 5)), Given(draw.ints(0, 2, 2, 5))
    mask = Given(np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], np.int32))
    shapes = [(9, 12), (7, 12), (2, 12), (12,), (12,)]
    tables = [draw(*shape) for shape in shapes]
    operator = "EmbedLayerNormalization"
    yield layer(operator, "mask", [ids, segments, *tables, mask], "yms", epsilon=0.1)
    yield layer(operator, "no_segments", [ids, None, *tables[:2], None, *tables[3:]], "ym")
    for rows in (1, 2):
        positions = Given(draw.ints(0, 7, rows, 5))
        yield layer(operator, f"positions_{rows}", [ids, segments, *tables, mask, positions], "ym")
    for dtype in (np.int8, np.uint8):
        stored = [draw.weights(*shape, dtype=dtype) for shape in shapes]
        inputs = [ids, segments, *stored, mask, *draw.scales(5), *draw.weights(5, dtype=dtype)]
        yield layer("QEmbedLayerNormalization", dtype.__name__, inputs, "ym")


def product_cases(draw: Draw) -> Iterator[Case]:
    for a, b, batch_a, batch_b in product((0, 1), repeat=4):
        left, right = draw(2, 3, 4, 5), draw(2, 3, 5, 6)
        left, right = left.swapaxes(2, 3) if a else left, right.swapaxes(2, 3) if b else right
        inputs = [
            Given(np.ascontiguousarray(np.moveaxis(x, 2, 0) if moved else x))
            for x, moved in ((left, batch_a), (right, batch_b))
        ]
        flags = {"transA": a, "transB": b, "transBatchA": batch_a, "transBatchB": batch_b}
        yield layer("FusedMatMul", f"{a}{b}{batch_a}{batch_b}", inputs, "y", alpha=0.3, **flags)
    yield layer("FusedMatMul", "weights", [Given(draw(2, 4, 5)), draw(6, 5)], transB=1)
    yield layer("FusedMatMul", "vector", [Given(draw(5)), draw(5, 6)], transA=1)

    gemm = [Given(draw(3, 5)), draw(4, 5), draw(4)]
    conv = [Given(draw(2, 4, 5, 5)), draw(6, 2, 3, 3), draw(6)]
    window: dict[str, Any] = {"group": 2, "pads": [1, 1, 1, 1], "strides": [2, 1]}
    for name, values in {
        "Relu": [],
        "Tanh": [],
        "Sigmoid": [],
        "LeakyRelu": [0.3],
        "HardSigmoid": [0.4, 0.3],
        "Clip": [-0.2, 0.6],
    }.items():
        listed: dict[str, Any] = {"activation_params": values} if values else {}
        yield layer("FusedConv", name, conv, activation=name, **window, **listed)
        if name != "Clip":
            named: dict[str, Any] = dict(
                zip(["activation_alpha", "activation_beta"], values, strict=False)
            )
            yield layer("FusedGemm", name, gemm, activation=name, transB=1, beta=0.5, **named)
    yield layer("FusedConv", "sum", [*conv, Given(draw(2, 6, 3, 5))], activation="Relu", **window)


def masks(draw: Draw, queries: int, keys: int) -> dict[str, Given | None]:
    """For a batch of 2. Each leaves every query a key, even a causal one."""
    pairs = draw.ints(0, 2, 2, queries, keys)
    pairs[..., 0] = 1
    return {
        "unmasked": None,
        "ends": Given(np.array([keys - 2, keys], np.int32)),
        "keys": Given(pairs[:, 0].copy()),
        "pairs": Given(pairs),
    }


def attention_cases(draw: Draw) -> Iterator[Case]:
    x, weights, bias = Given(draw(2, 5, 10)), draw(10, 36), draw(36)
    stored = [Given(draw.ints(0, 256, 2, 5, 10, dtype=np.uint8)), draw.weights(10, 36), bias]
    for earlier, causal in product((0, 3), (0, 1)):
        past = Given(draw(2, 2, 3, earlier, 4)) if earlier else None
        form: dict[str, Any] = {"num_heads": 3, "unidirectional": causal}
        for kind, mask in masks(draw, 5, 5 + earlier).items():
            name = f"{kind}_{earlier}_{causal}"
            yield layer("Attention", name, [x, weights, bias, mask, past], "yp", **form)
            columns = (36,) if causal else ()
            scales = [np.float32(0.01), draw.scales(*columns)]
            zeros = [np.uint8(120), draw.ints(-3, 4, *columns, dtype=np.int8)]
            yield layer("QAttention", name, [*stored, *scales, mask, *zeros, past], "yp", **form)
    others: dict[str, list[Given | None]] = {
        "starts": [Given(np.array([5, 4, 2, 1], np.int32))],
        "nothing_seen": [Given(np.array([0, 5], np.int32))],
        "placeholder": [Given(np.array([[1], [0]], np.int32))],
        "empty_past": [None, Given(draw(2, 2, 3, 0, 4))],
        "bias": [None, None, Given(draw(2, 1, 5, 5))],
        "mask_and_bias": [masks(draw, 5, 5)["pairs"], None, Given(draw(1, 3, 5, 5))],
    }
    for name, rest in others.items():
        # A mild filter value shows that it is added to the scores.
        form = {"num_heads": 3, "scale": 0.3, "mask_filter_value": -2.0}
        yield layer("Attention", name, [x, weights, bias, *rest], "yp", **form)
    yield layer("Attention", "sizes", [x, weights, bias], num_heads=3, qkv_hidden_sizes=[9, 9, 18])


def multi_head_cases(draw: Draw) -> Iterator[Case]:
    operator = "MultiHeadAttention"
    own = [Given(draw(2, 5, 12)) for _ in range(3)]
    for earlier, causal in product((0, 3), (0, 1)):
        past = [Given(draw(2, 3, earlier, 4)) for _ in range(2 if earlier else 0)]
        for kind, mask in masks(draw, 5, 5 + earlier).items():
            inputs = [*own, draw(36), mask, Given(draw(1, 3, 5, 5 + earlier)), *past]
            name = f"{kind}_{earlier}_{causal}"
            yield layer(operator, name, inputs, "ykv", num_heads=3, unidirectional=causal)
    yield layer(operator, "plain", own, num_heads=3, scale=0.3)
    other = [Given(draw(2, 7, 12)), Given(draw(2, 7, 6)), draw(30), masks(draw, 5, 7)["keys"]]
    yield layer(operator, "cross", [own[0], *other], num_heads=3)
    cached = [Given(draw(2, 3, 7, 4)), Given(draw(2, 3, 7, 4))]
    yield layer(operator, "cached", [own[0], *cached, draw(36)], num_heads=3)


def recurrent_inputs(draw: Draw, operator: str, directions: int) -> list[Any]:
    """All of them, for 6 steps, a batch of 4, 3 inputs and a hidden size of 5."""
    width = 5 * GATES[operator]
    inputs = [Given(draw(6, 4, 3)), draw(directions, width, 3), draw(directions, width, 5)]
    inputs += [draw(directions, 2 * width), Given(np.array([3, 6, 0, 1], np.int32))]
    inputs += [Given(draw(directions, 4, 5))]
    if operator == "LSTM":
        inputs += [Given(draw(directions, 4, 5)), draw(directions, 15)]
    return inputs


def quantized_lstm_inputs(draw: Draw, directions: int, dtype: Any, per_column: bool) -> list[Any]:
    inputs = recurrent_inputs(draw, "LSTM", directions)
    inputs[1:3] = [draw.weights(directions, rows, 20, dtype=dtype) for rows in (3, 5)]
    shape = (directions, 20) if per_column else (directions,)
    zeros = np.full(shape, 0 if dtype == np.int8 else 60, dtype)
    return [*inputs, draw.scales(*shape), zeros, draw.scales(*shape), zeros]


def with_batch_first(case: Case) -> Case:
    """onnxruntime lacks this layout, so its answer for the other one is transposed."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.graph.node[0].attribute.append(helper.make_attribute("layout", 1))
    orders = {1: (0,), 3: (1, 0, 2), 4: (2, 0, 1, 3)}
    inputs, expected = (
        {name: np.ascontiguousarray(x.transpose(orders[x.ndim])) for name, x in side.items()}
        for side in (case.inputs, case.expected)
    )
    return Case(f"{case.name}_batch_first", model, inputs, expected, case.rtol, case.atol)


def recurrent_cases(draw: Draw) -> Iterator[Case]:
    forms: list[tuple[str, str, dict[str, Any]]] = [
        ("RNN", "plain", {}),
        ("GRU", "plain", {}),
        ("GRU", "linear", {"linear_before_reset": 1}),
        ("LSTM", "plain", {}),
        ("LSTM", "coupled", {"input_forget": 1}),
    ]
    for direction, count in {"forward": 1, "reverse": 1, "bidirectional": 2}.items():
        common: dict[str, Any] = {"hidden_size": 5, "direction": direction}
        for operator, form, more in forms:
            name, outputs = f"{form}_{direction}", "yhc" if operator == "LSTM" else "yh"
            inputs = recurrent_inputs(draw, operator, count)
            full = layer(operator, name, inputs, outputs, **common, **more)
            yield from (full, with_batch_first(full))
            yield layer(operator, f"{name}_bare", inputs[:3], outputs, **common, **more)
            yield layer(operator, f"{name}_clip", inputs, outputs, clip=0.4, **common, **more)
        for dtype, per_column in product((np.int8, np.uint8), (False, True)):
            inputs = quantized_lstm_inputs(draw, count, dtype, per_column)
            name = f"{direction}_{dtype.__name__}_{per_column}"
            yield layer("DynamicQuantizeLSTM", name, inputs, "yhc", **common)
    yield layer(
        "LSTM",
        "activations",
        recurrent_inputs(draw, "LSTM", 2),
        "yhc",
        hidden_size=5,
        direction="bidirectional",
        activations=["HardSigmoid", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid"],
        activation_alpha=[0.3, 0.1, 0.4],
        activation_beta=[0.6, 0.2],
    )


def layer_cases() -> Iterator[Case]:
    yield from normalization_cases(Draw(0))
    yield from embedding_cases(Draw(1))
    yield from product_cases(Draw(2))
    yield from attention_cases(Draw(3))
    yield from multi_head_cases(Draw(4))
    yield from recurrent_cases(Draw(5))
