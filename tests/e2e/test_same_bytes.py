"""A model gives the same bytes on every CPU with AVX2, under every cap and on any threads.

Each CPU that runs these checks the digests of all before it. Change one only together with an
entry in the changelog, since users' stored vectors change with it.
"""

import hashlib
import json

import graphs
import numpy as np
import pytest
from graphs import FLOAT, node, tensor
from harness import run_octavo

# Lowest first. A cap above the CPU changes nothing.
CAPS = ["AVX2", "AVX2_VNNI", "AVX512_CORE", "AVX512_CORE_VNNI", "ALL"]


class Builder:
    def __init__(self, *shape):
        self.nodes, self.constants = [], {}
        # The generator's raw stream is the only one that numpy promises to keep.
        self.bits = np.random.PCG64(0)
        self.input = self.uniform(*shape) * 2

    def uniform(self, *shape):
        whole = self.bits.random_raw(int(np.prod(shape))) >> np.uint64(44)
        return (whole.astype(np.float32) / 2**19 - 1).reshape(shape)

    def add(self, op, *inputs, outputs=1, **attributes):
        names = [self.constant(each) if not isinstance(each, str) else each for each in inputs]
        results = [f"{op}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(node(op, names, results, **attributes))
        return results if outputs > 1 else results[0]

    def constant(self, value):
        name = f"constant{len(self.constants)}"
        self.constants[name] = value
        return name

    def bytes(self, *shape):
        return (self.uniform(*shape) * self.uniform(*shape) * 127).astype(np.int8)

    def rounded(self, x, step=0.03, zero=120):
        parameters = np.float32(step), np.uint8(zero)
        return self.add("DequantizeLinear", self.add("QuantizeLinear", x, *parameters), *parameters)

    def model(self, result):
        ports = [tensor("x", FLOAT, self.input.shape)], [tensor(result, FLOAT, None)]
        return graphs.model(self.nodes, *ports, **self.constants)


def float_linear(b, x, inputs, outputs):
    return b.add("Add", b.add("MatMul", x, b.uniform(inputs, outputs) / 8), b.uniform(outputs))


def dynamic_linear(b, x, inputs, outputs):
    values, scale, zero = b.add("DynamicQuantizeLinear", x, outputs=3)
    sums = b.add("Cast", b.add("MatMulInteger", values, b.bytes(inputs, outputs), zero), to=FLOAT)
    return b.add("Mul", sums, b.add("Mul", scale, np.float32(0.002)))


def static_linear(b, x, inputs, outputs):
    weights = b.add("DequantizeLinear", b.bytes(inputs, outputs), np.float32(0.002))
    return b.rounded(b.add("MatMul", b.rounded(x), weights))


def encoder(linear):
    """Sound, through a float convolution and one layer of a transformer, to a pooled vector."""
    b = Builder(1, 3, 301)
    x = b.add("Conv", "x", b.uniform(136, 3, 5), strides=[2])
    x = b.add("InstanceNormalization", x, b.uniform(136), b.uniform(136))
    x = b.add("Transpose", x, perm=[0, 2, 1])
    queries, keys, values = (
        b.add("Transpose", b.add("Reshape", linear(b, x, 136, 136), [1, -1, 4, 34]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    weights = b.add("Softmax", b.add("MatMul", queries, keys))
    if linear is static_linear:
        weights = b.rounded(weights, 1 / 255, 0)
    mixed = b.add("Transpose", b.add("MatMul", weights, values), perm=[0, 2, 1, 3])
    x = b.add("Add", x, b.add("Reshape", mixed, [1, -1, 136]))
    x = b.add("LayerNormalization", x, b.uniform(136), b.uniform(136))
    x = linear(b, b.add("Erf", linear(b, x, 136, 1100)), 1100, 1100)
    x = b.add("Div", x, b.add("ReduceL2", x, axes=[2]))
    x = b.add("Sub", b.add("Softmax", x), b.add("ReduceMean", x, axes=[2]))
    return b, b.add("ReduceMean", b.add("Tanh", x), axes=[1])


def convolutional():
    b = Builder(1, 8, 30, 30)
    x = b.rounded("x")
    for shape, groups in [((40, 8, 3, 3), 1), ((40, 1, 3, 3), 40), ((200, 40, 1, 1), 1)]:
        weights = b.add("DequantizeLinear", b.bytes(*shape), np.float32(0.004))
        x = b.rounded(b.add("HardSwish", b.rounded(b.add("Conv", x, weights, group=groups))))
    return b, b.add("Mul", x, b.add("Sigmoid", b.add("GlobalAveragePool", x)))


CASES = {
    "dynamic": (lambda: encoder(dynamic_linear), [], "50d7bfa9274f28e4"),
    "static": (lambda: encoder(static_linear), [], "f4cf9bbef2cceebc"),
    "float": (lambda: encoder(float_linear), [], "97c9ffbaeb8c01fd"),
    "quantized at load": (lambda: encoder(float_linear), ["--quantize"], "7391e554e8871840"),
    "convolutional": (convolutional, [], "ed43c3fa69dfe354"),
}


def explain(path, cap):
    return json.loads(run_octavo("explain", path, "--json", ONEDNN_MAX_CPU_ISA=cap).stdout)


@pytest.mark.parametrize("case", CASES)
def test_an_answer_has_its_committed_digest(case, tmp_path):
    make, flags, digest = CASES[case]
    builder, result = make()
    path = graphs.publish(tmp_path, "model", builder.model(result))
    report = explain(path, "ALL")
    if report["vectors"] == "SSE2":
        pytest.skip("the CPU has no AVX2")
    assert report["same_bytes"]["on_every_cpu"]
    np.save(tmp_path / "x.npy", builder.input)
    for cap in CAPS:
        for threads in (1, 3):
            folder = tmp_path / f"{cap}{threads}"
            command = ["run", path, "--input", tmp_path / "x.npy", "--output-dir", folder, *flags]
            run_octavo(*command, "--threads", threads, ONEDNN_MAX_CPU_ISA=cap)
            answer = np.load(folder / f"{result}.npy")
            assert np.isfinite(answer).all()
            assert len(np.unique(answer)) > 1000
            assert hashlib.sha256(answer.tobytes()).hexdigest()[:16] == digest, (cap, threads)


def test_explain_names_the_step_that_lacks_the_property(tmp_path):
    builder = Builder(2, 4)
    noisy = builder.add("Add", "x", builder.add("RandomNormalLike", "x"))
    verdict = explain(graphs.publish(tmp_path, "noisy", builder.model(noisy)), "ALL")["same_bytes"]
    assert not verdict["on_every_cpu"]
    assert "RandomNormalLike" in verdict["reason"]

    builder, result = encoder(float_linear)
    verdict = explain(graphs.publish(tmp_path, "old", builder.model(result)), "SSE41")["same_bytes"]
    assert not verdict["on_every_cpu"]
    assert "(Conv)" in verdict["reason"]
