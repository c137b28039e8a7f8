"""Times prepared operators against TensorFlow's, on one thread and ResNet-50's shapes.

A uniform operator is timed as a whole call of the Python SDK. A fused one is timed by the server's
compute histogram. TensorFlow runs a graph with constant weights, in this process, and the time of
an empty run is taken off its figures. The two sides alternate, and each figure is a median.
"""

import argparse
import re
import statistics
import time
import urllib.request
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import octavo
from tensorflow_peer import serve, tensorflow_dtype, tf, to_numpy, to_tensorflow

Keywords = dict[str, Any]
RNG = np.random.default_rng(0)
ACTIVATIONS = ("lhs", "a", "input", "summand")
# Side, input channels, output channels and kernel side.
CONVOLUTIONS = [
    (56, 64, 64, 3),
    (56, 64, 256, 1),
    (28, 128, 128, 3),
    (14, 256, 1024, 1),
    (7, 512, 512, 3),
]
# Rows, depth and columns: the classifier at two batch sizes, and a 1x1 convolution.
PRODUCTS = [(1, 2048, 1000), (32, 2048, 1000), (196, 1024, 256)]
NHWC = {
    **{f"{side}_batch_dimension": 0 for side in ("input", "output")},
    **{f"{side}_feature_dimension": 3 for side in ("input", "output")},
    **{f"{side}_spatial_dimensions": [1, 2] for side in ("input", "output")},
    "kernel_spatial_dimensions": [0, 1],
    "kernel_input_feature_dimension": 2,
    "kernel_output_feature_dimension": 3,
}


def bell(*shape: int) -> np.ndarray:
    return np.clip(RNG.normal(0, 36, shape).round(), -127, 127).astype(np.int8)


def after_relu(*shape: int) -> np.ndarray:
    return np.maximum(bell(*shape), 0).astype(np.uint8) * 2


def uniform(lhs: np.ndarray, rhs: np.ndarray, per_channel: bool) -> Keywords:
    keywords: Keywords = {"lhs": lhs, "rhs": rhs, "Tout": "qint32"}
    for side, limit in (("lhs", 2**7), ("rhs", 2**7), ("output", 2**31)):
        shape = rhs.shape[-1:] if side == "rhs" and per_channel else ()
        keywords |= {
            f"{side}_scales": np.asarray(RNG.uniform(0.01, 0.02, shape), np.float32),
            f"{side}_zero_points": np.full(shape, -3 if side == "lhs" else 0, np.int32),
            f"{side}_quantization_axis": rhs.ndim - 1 if shape else -1,
            f"{side}_quantization_min_val": -limit,
            f"{side}_quantization_max_val": limit - 1,
        }
    return keywords


def ranges(**ends: tuple[float, float]) -> Keywords:
    return {
        f"{end}_{name}": np.asarray(value, np.float32)
        for name, pair in ends.items()
        for end, value in zip(("min", "max"), pair, strict=True)
    }


def workloads() -> Iterator[tuple[str, str, Keywords]]:
    for side, depth, outputs, kernel in CONVOLUTIONS:
        label = f"{side}x{side}x{depth}, {kernel}x{kernel} to {outputs}"
        weights = bell(kernel, kernel, depth, outputs)
        keywords = uniform(bell(1, side, side, depth), weights, per_channel=True)
        yield (
            "UniformQuantizedConvolution",
            label,
            keywords | {"padding": "SAME", "dimension_numbers": NHWC},
        )
        yield (
            "QuantizedConv2DWithBiasSignedSumAndReluAndRequantize",
            label,
            {
                "input": after_relu(1, side, side, depth),
                "filter": weights,
                "bias": RNG.normal(0, 1, outputs).astype(np.float32),
                "summand": bell(1, side, side, outputs),
                "strides": [1, 1, 1, 1],
                "padding": "SAME",
                **ranges(input=(0, 4), filter=(-0.1, 0.1), summand=(-2, 2), freezed_output=(0, 20)),
            },
        )
    for rows, depth, columns in PRODUCTS:
        label, weights = f"{rows}x{depth}x{columns}", bell(depth, columns)
        for kind in ("per-channel", "per-tensor"):
            keywords = uniform(bell(rows, depth), weights, kind == "per-channel")
            yield "UniformQuantizedDot", f"{label}, {kind}", keywords
        yield (
            "QuantizedMatMulWithBiasAndRelu",
            label,
            {
                "a": after_relu(rows, depth),
                "b": weights,
                "bias": RNG.normal(0, 1, columns).astype(np.float32),
                "input_quant_mode": "SCALED",
                **ranges(a=(0, 4), b=(-0.1, 0.1)),
            },
        )


def first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple | list) else result


def in_tensorflow(build: Callable[..., Any], inputs: Keywords) -> Callable[[], Any]:
    graph = tf.Graph()
    with graph.as_default():
        feeds = {
            name: tf.compat.v1.placeholder(tensorflow_dtype(x, name), x.shape)
            for name, x in inputs.items()
        }
        operands = dict(feeds)
        if "summand" in feeds:  # The sum is written over it, so it cannot be a fed tensor.
            copy = tf.raw_ops.DeepCopy(x=tf.bitcast(feeds["summand"], tf.int8))
            operands["summand"] = tf.bitcast(copy, tf.qint8)
        result = first(build(**operands))
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1
    )
    run = tf.compat.v1.Session(graph=graph, config=config).make_callable(
        result, list(feeds.values())
    )
    arrays = [x.view(feeds[name].dtype.as_numpy_dtype) for name, x in inputs.items()]
    return lambda: run(*arrays)


def in_octavo(
    client: octavo.Client, name: str, keywords: Keywords, inputs: Keywords
) -> Callable[[], Any]:
    program = octavo.Program()
    values = {key: program.input(key, x.dtype, x.shape) for key, x in inputs.items()}
    program.output("y", first(getattr(program.raw_ops, name)(**keywords | values)))
    prepared = client.prepare(program)
    return lambda: prepared.run(inputs)["y"]


def mean_seconds(call: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> float:
    """Over a tenth of a second, or one call if that is longer."""
    start, end, count = clock(), time.perf_counter() + 0.1, 0
    while time.perf_counter() < end:
        call()
        count += 1
    return (clock() - start) / count


def measure(client: octavo.Client, metrics: str, name: str, keywords: Keywords, rounds: int) -> str:
    def compute_clock() -> float:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(metrics) as page:
            pattern = rf'^octavo_compute_duration_seconds_sum{{operator="{name}"}} (\S+)'
            return float(re.findall(pattern, page.read().decode(), re.MULTILINE)[0])

    inputs = {key: keywords[key] for key in ACTIVATIONS if key in keywords}
    operator = getattr(tf.raw_ops, name)
    theirs = in_tensorflow(lambda **feeds: operator(**to_tensorflow(keywords) | feeds), inputs)
    empty = in_tensorflow(
        lambda summand=None, **_: tf.constant(0) if summand is None else summand, inputs
    )
    ours = in_octavo(client, name, keywords, inputs)
    differing = np.mean(np.abs(ours().astype(np.int64) - to_numpy(theirs())) > 1)

    clock = time.perf_counter if name.startswith("Uniform") else compute_clock
    times = [
        (mean_seconds(theirs) - mean_seconds(empty), mean_seconds(ours, clock))
        for _ in range(rounds)
    ]
    peer, own = (statistics.median(column) * 1e3 for column in zip(*times, strict=True))
    return f"{peer:.3f} | {own:.3f} | {peer / own:.1f} | {differing:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a part of the names of the operators to time")
    options = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    with serve("--workers=1") as banner, octavo.Client(banner["gRPC"]) as client:
        print(f"TensorFlow {tf.__version__} on {banner['CPU']}\n")
        print(
            "| Operator | Shape | TensorFlow, ms | Octavo, ms | Ratio | Values more than 1 apart |"
        )
        print("|---|---|---|---|---|---|")
        for name, label, keywords in sorted(workloads(), key=lambda workload: workload[0]):
            if options.only not in name:
                continue
            figures = measure(client, banner["Metrics"], name, keywords, options.rounds)
            print(f"| {name} | {label} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
