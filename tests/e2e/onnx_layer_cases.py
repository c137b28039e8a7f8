"""Cases for fused transformer operators and recurrent layers, with onnxruntime's answers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import onnx
from harness import Tensors
from onnx import helper, numpy_helper
from onnx_cases import MICROSOFT, Case, onnxruntime_outputs

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STANDARD = {*GATES, "SimplifiedLayerNormalization", "RoiAlign", "DFT", "STFT"}
STANDARD |= {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike"}
STANDARD |= {"RandomUniform", "RandomUniformLike"}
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
        "offsets": [Given(np.array([5, 3, 0, 5, 10, 0, 5, 10], np.int32))],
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
    for fresh, used in (1, 5), (3, 2), (2, 0):
        inputs = [*(Given(x) for x in draw(3, 4, fresh, 12)), None, None, None]
        inputs += [*(Given(x) for x in draw(2, 4, 3, 9, 4)), Given(np.array([used], np.int32))]
        yield layer(operator, f"buffers_{used}", inputs, "ykv", num_heads=3, unidirectional=1)
        if fresh == 1:
            beams = Given(draw.ints(0, 2, 2, 2, 9))
            yield layer(operator, "beams", [*inputs, beams], "ykv", num_heads=3)


def cache_cases(draw: Draw) -> Iterator[Case]:
    """ONNX's Attention over a padded cache that the model keeps itself."""
    tensors = [Given(draw(2, 4, 3, 8)), Given(draw(2, 2, 7, 8)), Given(draw(2, 2, 7, 8))]
    counts = Given(np.array([4, 6]))
    for causal, mask in product((0, 1), (None, Given(draw(3, 7)))):
        model, given = one_node("Attention", [*tensors, mask, None, None, counts], is_causal=causal)
        model.graph.node[0].domain = ""
        model.opset_import[0].version = 24
        name = f"layer_Attention_padded_cache_{causal}_{mask is not None}"
        yield Case(name, model, given, onnxruntime_outputs(model, given), 1e-4, SUM_NOISE)


def rotary_cases(draw: Draw) -> Iterator[Case]:
    operator = "RotaryEmbedding"
    forms = {"packed": draw(2, 5, 24), "heads": draw(2, 3, 5, 8)}
    places = {"each": draw.ints(0, 9, 2, 5, dtype=np.int64), "first": np.array([3])}
    for form, place, interleaved in product(forms, places, (0, 1)):
        inputs = [Given(forms[form]), Given(places[place])]
        name = f"{form}_{place}_{interleaved}"
        yield layer(operator, name, [*inputs, *draw(2, 9, 4)], interleaved=interleaved)
        part: dict[str, Any] = {"interleaved": interleaved, "rotary_embedding_dim": 4}
        yield layer(operator, f"{name}_part", [*inputs, *draw(2, 9, 2)], num_heads=3, **part)


def group_query_inputs(draw: Draw, fresh: int, held: int, ends: list[int]) -> list[Any]:
    """For 4 query heads and 2 shared ones, of 16 features. `ends` count the new tokens too."""
    batch = len(ends)
    inputs: list[Any] = [Given(draw(batch, fresh, heads * 16)) for heads in (4, 2, 2)]
    inputs += [Given(draw(batch, 2, held, 16)) if held else None for _ in range(2)]
    return [*inputs, Given(np.array(ends, np.int32) - 1), Given(np.array(max(ends), np.int32))]


def group_query_cases(draw: Draw) -> Iterator[Case]:
    def case(name: str, inputs: list[Any], **more: Any) -> Case:
        return layer(
            "GroupQueryAttention", name, inputs, "ykv", num_heads=4, kv_num_heads=2, **more
        )

    steps = {
        "prompt": (5, 0, [5, 5]),
        "token": (1, 6, [7, 4]),
        "later_prompt": (3, 4, [7]),
        "roomy_cache": (1, 12, [7, 3]),
    }
    for step, (fresh, held, ends) in steps.items():
        inputs = group_query_inputs(draw, fresh, held, ends)
        angles, total = draw(2, 12, 8), max(ends)
        yield case(step, inputs)
        yield case(f"{step}_window", inputs, local_window_size=3, scale=0.4, softcap=1.5)
        yield case(f"{step}_smooth", inputs, smooth_softmax=1)
        yield case(f"{step}_sink", [*inputs, *[None] * 4, draw(4)])
        yield case(f"{step}_bias", [*inputs, *[None] * 3, Given(draw(1, 4, fresh, total))])
        yield case(f"{step}_rotary", [*inputs, *angles], do_rotary=1)
        places = Given(draw.ints(0, 7, len(ends), fresh, dtype=np.int64))
        yield case(f"{step}_places", [*inputs, *angles, places], do_rotary=1, rotary_interleaved=1)
        packed = Given(np.concatenate([x.value for x in inputs[:3]], axis=2))
        yield case(f"{step}_packed", [packed, None, None, *inputs[3:], *angles], do_rotary=1)
    yield case("both_ways", group_query_inputs(draw, 5, 0, [5, 5]), causal=0)


def channels_last_cases(draw: Draw) -> Iterator[Case]:
    scales = [np.float32(0.02), np.uint8(100)]
    for rank, last in product((1, 2), (0, 1)):
        x = draw.ints(0, 256, 2, 4, *[5] * rank, dtype=np.uint8)
        x = Given(np.ascontiguousarray(np.moveaxis(x, 1, -1)) if last else x)
        weights = [draw.weights(6, 2, *[3] * rank), draw.scales(6), np.zeros(6, np.int8)]
        inputs = [x, *scales, *weights, np.float32(0.05), np.uint8(128), draw.ints(-99, 99, 6)]
        form: dict[str, Any] = {"channels_last": last, "group": 2, "pads": [1] * 2 * rank}
        yield replace(layer("QLinearConv", f"{rank}_{last}", inputs, **form), steps=1)
        if last:
            window: dict[str, Any] = {"kernel_shape": [2] * rank, "strides": [2] * rank}
            yield layer("NhwcMaxPool", str(rank), [x], ceil_mode=1, **window)


def region_cases(draw: Draw) -> Iterator[Case]:
    """Some regions pass the edge, and one image is negative throughout."""
    images = np.stack([draw(3, 6, 7), -1 - np.abs(draw(3, 6, 7))])
    boxes = np.array([[0.3, 0.6, 5.2, 4.1], [-4.1, 2.2, 3.3, 9.4], [1.2, 1.1, 6.9, 5.8]] * 2, "f4")
    for ratio in (0, 2):
        inputs = [Given(images), Given(boxes), Given(np.arange(6) // 3)]
        form: dict[str, Any] = {"output_height": 2, "output_width": 3, "sampling_ratio": ratio}
        yield layer("RoiAlign", f"max_{ratio}", inputs, mode="max", **form)


def spectrum_cases(draw: Draw) -> Iterator[Case]:
    """With NumPy's answers, since onnxruntime's own error is above the tolerance."""

    def case(operator: str, name: str, inputs: list[Any], spectrum: Any, **more: Any) -> Case:
        parts = np.stack([spectrum.real, spectrum.imag], axis=-1).astype(np.float32)
        model, given = one_node(operator, inputs, **more)
        return Case(f"layer_{operator}_{name}", model, given, {"y": parts}, 1e-4, SUM_NOISE)

    x = draw(2, 13, 3, 2)
    signal = x[..., 0] + 1j * x[..., 1].astype(np.float64)
    for length in (1, 2, 8, 13, 20, 64):
        inputs = [Given(x), np.array(length)]
        yield case("DFT", str(length), inputs, np.fft.fft(signal, length, 1))
        yield case("DFT", f"{length}_back", inputs, np.fft.ifft(signal, length, 1), inverse=1)
    sound, window = draw(2, 100), draw(20)
    frames = np.lib.stride_tricks.sliding_window_view(sound, 20, 1)[:, ::7] * window.astype(float)
    yield case("STFT", "flat", [Given(sound), np.array(7), window], np.fft.rfft(frames))
    inputs = [Given(sound[..., None]), np.array(7), window, np.array(20)]
    yield case("STFT", "both_sides", inputs, np.fft.fft(frames), onesided=0)


def certain_draws() -> Iterator[Case]:
    """Random operators with one possible result. test_random.py checks their distributions."""

    def case(operator: str, x: Any, y: Any, **more: Any) -> Case:
        model, given = one_node(operator, [] if x is None else [Given(x)], **more)
        return Case(f"layer_{operator}_certain", model, given, {"y": y})

    twos, eye = np.full((2, 3), 2, np.float32), np.eye(3, dtype=np.float32)
    yield case("RandomNormal", None, twos, shape=[2, 3], mean=2.0, scale=0.0)
    yield case("RandomNormalLike", -twos, twos.astype(np.float64), mean=2.0, scale=0.0, dtype=11)
    yield case("RandomUniform", None, twos, shape=[2, 3], low=2.0, high=2.0)
    yield case("RandomUniformLike", -twos, twos, low=2.0, high=2.0)
    yield case("Bernoulli", eye, eye == 1, dtype=9)
    logits = np.where(eye, 0, -np.inf).astype(np.float32)
    yield case("Multinomial", logits, np.indices((3, 5), np.int32)[0], sample_size=5)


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
    yield from cache_cases(Draw(6))
    yield from rotary_cases(Draw(7))
    yield from group_query_cases(Draw(8))
    yield from channels_last_cases(Draw(9))
    yield from region_cases(Draw(10))
    yield from spectrum_cases(Draw(11))
    yield from certain_draws()
