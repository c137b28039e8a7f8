"""Weights of 4 and 8 bits stay so, and their products give the same bytes however they are run.

test_onnx_operators.py compares their answers with onnxruntime's.
"""

import json
from itertools import product

import graphs
import numpy as np
import pytest
from graphs import node
from harness import Server, run_octavo
from onnx_layer_cases import Draw, Given, one_node
from onnx_low_bit_cases import CODE_TYPES, at_opset_21, dequantized, packed_weights

DEPTH, COLUMNS = 200, 77
X = Draw(0)(150, DEPTH)
CAPS = ["ALL", "AVX2", "SSE41"]
LEVEL_4 = [(4, 16), (4, 32), (4, 128), (8, 16), (8, 64)]


def layer_with(weights, **constants):
    """A product, and all that fuses into one."""
    nodes = [
        node("MatMul", ["x", "w"], ["p"]),
        node("Add", ["p", "bias"], ["b"]),
        node("Gelu", ["b"], ["g"]),
        node("Slice", ["x", "start", "end", "axis"], ["r"]),
        node("Add", ["g", "r"], ["a"]),
        node("Relu", ["a"], ["y"]),
    ]
    rest = {"bias": Draw(1)(COLUMNS), "start": [0], "end": [COLUMNS], "axis": [1]}
    return at_opset_21([*weights, *nodes], X, **rest, **constants)


def level_4(bits, block, weights, depth=DEPTH):
    form = {"K": depth, "N": COLUMNS, "bits": bits, "block_size": block, "accuracy_level": 4}
    return one_node("MatMulNBits", [Given(X), *weights], **form)[0]


def random_weights(bits, block):
    return packed_weights(Draw(bits + block), DEPTH, COLUMNS, bits, block)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("low_bit")
    for dtype, zeros in product(CODE_TYPES, (False, True)):
        weights, stored = dequantized(Draw(2), dtype, (DEPTH, COLUMNS), 0, 24, zeros)
        spread = {key: np.repeat(x.astype("f4"), 24, 0)[:DEPTH] for key, x in stored.items()}
        floats = (stored["q"].astype("f4") - spread.get("z", 0)) * spread["s"]
        graphs.publish(folder, f"{dtype.__name__}_{zeros}", layer_with([weights], **stored))
        graphs.publish(folder, f"{dtype.__name__}_{zeros}_float", layer_with([], w=floats))
    for bits, block in LEVEL_4:
        graphs.publish(folder, f"{bits}_{block}", level_4(bits, block, random_weights(bits, block)))
    for bits in (4, 8):
        largest = [np.full((COLUMNS, 2, 16 * bits), 255, "u1"), np.ones((COLUMNS, 2), "f4")]
        graphs.publish(folder, f"largest_{bits}", level_4(bits, 128, largest, depth=256))
    return folder


@pytest.fixture(scope="module", params=product(CAPS, (1, 3)), ids=str)
def server(request, repository):
    cap, threads = request.param
    flags = ["--workers", 1, "--threads-per-worker", threads]
    env = {"OMP_WAIT_POLICY": "passive"} | ({} if cap == "ALL" else {"ONEDNN_MAX_CPU_ISA": cap})
    with Server(repository, *flags, env=env) as running:
        yield running


@pytest.mark.parametrize(("dtype", "zeros"), list(product(CODE_TYPES, (False, True))))
def test_a_product_has_the_bytes_of_the_float_one(server, dtype, zeros):
    name = f"{dtype.__name__}_{zeros}"
    expected = server.infer(f"{name}_float", {"x": X})["y"]
    assert expected.any()
    for rows in (1, 2, 3, 7, 150):
        assert server.infer(name, {"x": X[:rows]})["y"].tobytes() == expected[:rows].tobytes()


def unpacked(packed, bits):
    halves = np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)
    return (halves if bits == 4 else packed).astype(np.float64)


@pytest.mark.parametrize(("bits", "block"), LEVEL_4)
def test_level_4_rounds_each_block_of_each_row_to_int8(server, bits, block):
    codes, scales, zeros = random_weights(bits, block)
    weights = unpacked(codes, bits) - unpacked(zeros, bits)[:, : scales.shape[1], None]
    blocks = np.pad(X, [(0, 0), (0, -DEPTH % block)]).reshape(len(X), -1, block)
    ranges = np.abs(blocks).max(-1, keepdims=True)
    rounded = np.rint(blocks * (127 / ranges)) * (ranges / 127)
    expected = np.einsum("rbk,cbk,cb->rc", rounded, weights, scales)
    whole = server.infer(f"{bits}_{block}", {"x0": X})["y"]
    # The rounding of a few float additions; one wrong int8 step would be about 1e-3.
    np.testing.assert_allclose(whole, expected, atol=5e-6, rtol=0)
    for start, rows in (0, 1), (1, 2), (5, 3), (9, 6):
        part = server.infer(f"{bits}_{block}", {"x0": X[start : start + rows]})["y"]
        assert part.tobytes() == whole[start : start + rows].tobytes()


@pytest.mark.parametrize("bits", [4, 8])
def test_level_4_does_not_saturate_and_keeps_what_is_not_finite(server, bits):
    x = np.repeat(np.float32([[127], [-127], [0], [1], [1]]), 256, 1)
    x[3:, 200] = np.nan, np.inf
    y = server.infer(f"largest_{bits}", {"x0": x})["y"]
    total = 256 * 127 * (2 ** (bits - 1) - 1)
    np.testing.assert_array_equal(y[:, 0], [total, -total, 0, np.nan, np.nan])


@pytest.mark.parametrize("reader", ["MatMul", "Gather"])
@pytest.mark.parametrize(("dtype", "bits"), list(zip(CODE_TYPES, (4, 4, 8, 8), strict=True)))
def test_weights_are_held_in_their_own_width(tmp_path, reader, dtype, bits):
    is_product = reader == "MatMul"
    weights, stored = dequantized(Draw(3), dtype, (256, 256), 0 if is_product else 1, 64, False)
    last = node(reader, ["x", "w"] if is_product else ["w", "x"], ["y"])
    model = at_opset_21([weights, last], X if is_product else np.arange(2), **stored)
    path = graphs.publish(tmp_path, "model", model)
    report = json.loads(run_octavo("explain", "--json", path, "--shape", "1x256").stdout)
    [step] = report["steps"]
    assert step["kernel"].startswith(f"{bits}-bit")
    assert report["memory"]["constant_bytes"] == 256 * 256 * bits // 8 + stored["s"].nbytes
