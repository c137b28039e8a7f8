"""Times Octavo's engine against onnxruntime and OpenVINO, in process, and checks their answers.

python bench/real_models/engines.py [--models NAME ...] [--batch N ...] [--threads N ...]

Contenders take turns in each round, on the same cores, and a figure is the median over the rounds
of each turn's median. A batch is that many copies of one request: separate requests for Octavo, as
its server runs them, and one stacked tensor for the others.
"""

import argparse
import functools
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import onnxruntime
import openvino
import oracle
import workloads
from catalog import quantized_path
from numpy.typing import NDArray
from oracle import Tensors
from serving import BINARY, ROOT

MODELS = ["resnet50", "mobilenetv2", "minilm:16", "minilm:128", "mlp", "embedded"]
PEERS = ["onnxruntime", "onnxruntime-precise", "openvino"]
EMBEDDED = ROOT / "server/embedded/digits.onnx"
LEAST_RUNS = 3
# Idle threads of an engine spin for a while, and would take the next contender's cores.
SETTLE_S = 0.3


@dataclass
class Contender:
    answer: NDArray[Any]
    milliseconds: Callable[[float], float]


def load(model: str) -> tuple[Path, Tensors]:
    name, _, tokens = model.partition(":")
    if name == "embedded":
        [port] = oracle.default(EMBEDDED).get_inputs()
        image = np.random.default_rng(0).random((1, *port.shape[1:]), np.float32)
        return EMBEDDED, {port.name: image}
    request = workloads.passage(name, int(tokens)) if tokens else workloads.requests(name, 1)[0]
    return quantized_path(name), request


def call_octavo(*arguments: object) -> str:
    command = [str(argument) for argument in (BINARY, *arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def octavo(path: Path, request: Tensors, batch: int, threads: int, folder: Path) -> Contender:
    common = [path, f"--threads={threads}"]
    for index, (name, value) in enumerate(request.items()):
        np.save(folder / f"{index}.npy", value)
        common += ["--input", f"{name}={folder}/{index}.npy"]
    call_octavo("run", *common, "--output-dir", folder / "outputs")
    [output] = (folder / "outputs").iterdir()

    def milliseconds(seconds: float) -> float:
        report = call_octavo("bench", *common, "--batch", batch, "--seconds", seconds, "--json")
        return json.loads(report)["results"][0]["median_ms"]

    return Contender(np.load(output), milliseconds)


def time_calls(call: Callable[[], object], seconds: float) -> float:
    call()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < LEAST_RUNS:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def peer(name: str, path: Path, request: Tensors, batch: int, threads: int) -> Contender:
    feed = {key: np.repeat(value, batch, axis=0) for key, value in request.items()}
    call: Callable[[], Any]
    if name == "openvino":
        core = openvino.Core()
        model = core.read_model(path)
        # It is faster with fixed shapes.
        model.reshape({key: list(value.shape) for key, value in feed.items()})
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        compiled = core.compile_model(model, "CPU", settings)
        if (granted := compiled.get_property("INFERENCE_NUM_THREADS")) != threads:
            raise RuntimeError(f"OpenVINO took {granted} threads, not {threads}")
        infer = compiled.create_infer_request().infer
        call = functools.partial(infer, feed, share_inputs=True, share_outputs=True)
    else:
        session = (oracle.default if name == "onnxruntime" else oracle.precise)(path, threads)
        call = functools.partial(session.run, None, feed)
    return Contender(np.array(call()[0][:1]), functools.partial(time_calls, call))


def measure(model: str, batch: int, threads: int, options: argparse.Namespace) -> list[float]:
    """Prints a row of the table, and returns each peer's time over ours."""
    path, request = load(model)
    expected = oracle.reference(path).run(None, request)[0]
    with tempfile.TemporaryDirectory() as folder:
        contenders = [octavo(path, request, batch, threads, Path(folder))]
        contenders += [peer(name, path, request, batch, threads) for name in options.peers]
        turns: list[list[float]] = [[] for _ in contenders]
        for _ in range(options.rounds):
            for contender, times in zip(contenders, turns, strict=True):
                time.sleep(SETTLE_S)
                times.append(contender.milliseconds(options.seconds))

    ours, *theirs = (statistics.median(times) for times in turns)
    errors = (np.linalg.norm(c.answer - expected) / np.linalg.norm(expected) for c in contenders)
    cells = [model, str(batch), str(threads), f"{ours:.4g}"]
    cells += [f"{ms:.4g} ({ms / ours:.2f}x)" for ms in theirs]
    print(
        "|", " | ".join([*cells, " / ".join(f"{error:.1%}" for error in errors)]), "|", flush=True
    )
    return [ms / ours for ms in theirs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, metavar="NAME[:TOKENS]")
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    parser.add_argument("--batch", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each turn")
    options = parser.parse_args()

    machine = json.loads(call_octavo("explain", EMBEDDED, "--json"))
    print(
        f"{machine['cpu']} ({machine['isa']}), onnxruntime {onnxruntime.__version__}, OpenVINO "
        f"{openvino.__version__.partition('-')[0]}. Milliseconds per batch, and a peer's time over "
        "Octavo's. Errors are relative to the norm of onnxruntime's unoptimized answer.\n"
    )
    headings = ["Model", "Batch", "Threads", "Octavo", *options.peers, "Error of each"]
    print("|", " | ".join(headings), "|\n" + "| --- " * len(headings) + "|")
    cpus = sorted(os.sched_getaffinity(0))
    ratios = []
    for model, threads, batch in itertools.product(options.models, options.threads, options.batch):
        os.sched_setaffinity(0, cpus[-threads:])
        # A new process, since OpenVINO keeps to the CPUs that it first saw.
        with ProcessPoolExecutor(1) as pool:
            ratios.append(pool.submit(measure, model, batch, threads, options).result())
    means = (f"{statistics.geometric_mean(column):.2f}x" for column in zip(*ratios, strict=True))
    print("| Geometric mean | | | |", " | ".join(means), "| |")


if __name__ == "__main__":
    main()
