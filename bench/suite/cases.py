"""A model with its request, and what the parts of the suite share."""

import contextlib
import functools
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import installs
import numpy as np
import onnx
import oracle
import workloads
from catalog import float_path, quantized_path
from harness import BINARY, ROOT
from numpy.typing import NDArray
from oracle import Tensors
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype

Row = dict[str, Any]

CPUS = sorted(os.sched_getaffinity(0))
SERVED_NAME = "model"
EMBEDDED = ROOT / "server/embedded/digits.onnx"
# After a colon comes the size of the request, as `workloads.sized` takes it.
SERVED_MODELS = ["resnet50", "mobilenetv2", "minilm:16", "minilm:128", "mlp", "embedded"]
SYNTHETIC_MODELS = ["mlp", "embedded"]
INT8_MODELS = [
    "resnet50",
    "resnet18",
    "mobilenetv2",
    "mobilenetv3",
    "efficientnet",
    "convnext",
    "swin",
    "ocr-detector:640",
    "ocr:320",
    "minilm:16",
    "minilm:128",
    "minilm:256",
    "minilm-static:128",
    "minilm-nncf:128",
    "whisper-encoder",
    "whisper-decoder:4",
    "gpt2-step:64",
    "wav2vec2:16000",
]
OTHER_WIDTH_MODELS = ["resnet18-float", "minilm-float:128", "minilm-16bit:128", "minilm-4bit:128"]
MODELS = [*INT8_MODELS, *OTHER_WIDTH_MODELS, *SYNTHETIC_MODELS]
# Rounding differences grow through a quantized network, but seldom this far.
LARGEST_ERROR = 0.15
# Where they do, a right answer is still about as close to the float model's as the reference is.
DRIFT_FACTOR = 1.5


def _pin_threads(cpus: Sequence[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cpus)


@contextlib.contextmanager
def pinned(cpus: Sequence[int]) -> Iterator[None]:
    """Moves this process to these CPUs for a while. Processes that start meanwhile stay there."""
    before = sorted(os.sched_getaffinity(0))
    _pin_threads(cpus)
    try:
        yield
    finally:
        _pin_threads(before)


def call_octavo(*arguments: object) -> str:
    command = [str(argument) for argument in (BINARY, *arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def save_inputs(request: Tensors, folder: Path) -> list[str]:
    """Returns NAME=FILE for each."""
    for name, value in request.items():
        np.save(folder / f"{name}.npy", value)
    return [f"{name}={folder}/{name}.npy" for name in request]


def to_message(request: Tensors) -> Any:
    return service_pb2.ModelInferRequest(
        model_name=SERVED_NAME,
        inputs=[
            {"name": name, "datatype": np_to_triton_dtype(value.dtype), "shape": value.shape}
            for name, value in request.items()
        ],
        raw_input_contents=[value.tobytes() for value in request.values()],
    )


def model_path(name: str) -> Path:
    """Makes the model if it is missing."""
    installs.make_models([name])
    return quantized_path(name)


def open_image_size(path: Path, folder: Path) -> Path:
    """A copy of a convolutional network that takes any height and width."""
    model = onnx.load(path)
    del model.graph.value_info[:]
    height, width = model.graph.input[0].type.tensor_type.shape.dim[2:]
    height.dim_param, width.dim_param = "height", "width"
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def relative_error(answer: NDArray[Any], expected: NDArray[Any]) -> float:
    if answer.shape != expected.shape:
        raise ValueError(f"an answer has the shape {answer.shape}, not {expected.shape}")
    return float(np.linalg.norm(answer - expected) / np.linalg.norm(expected))


_reference_session = functools.lru_cache(maxsize=1)(oracle.reference)


@dataclass
class Case:
    """An answer is the model's first output."""

    name: str
    path: Path
    request: Tensors

    @functools.cached_property
    def reference(self) -> NDArray[Any]:
        return _reference_session(self.path).run(None, self.request)[0]

    @functools.cached_property
    def onnxruntime_outputs(self) -> Tensors:
        session = oracle.default(self.path)
        return {session.get_outputs()[0].name: session.run(None, self.request)[0]}

    @functools.cached_property
    def octavo_answer(self) -> NDArray[Any]:
        first = _reference_session(self.path).get_outputs()[0].name
        with tempfile.TemporaryDirectory() as folder:
            outputs = Path(folder, "outputs")
            call_octavo("run", self.path, *self._input_flags(folder), "--output-dir", outputs)
            return np.load(outputs / f"{first}.npy")

    def check(self, answer: NDArray[Any]) -> float:
        """Fails unless Octavo's answer is right, and returns its error against the reference."""
        error = relative_error(answer, self.reference)
        if not error <= LARGEST_ERROR and not self._is_near_float(answer):
            raise RuntimeError(f"Octavo's {self.name} is {error:.1%} off the reference")
        return error

    def bench(self, seconds: float, *flags: object, batch: int = 1, threads: int = 1) -> Row:
        """The result of `octavo bench` on the request."""
        command = ["bench", self.path, "--json", "--seconds", seconds, *flags]
        command += ["--batch", batch, "--threads", threads]
        with tempfile.TemporaryDirectory() as folder:
            return json.loads(call_octavo(*command, *self._input_flags(folder)))["results"][0]

    def median_ms(self, seconds: float, *flags: object, batch: int = 1, threads: int = 1) -> float:
        return self.bench(seconds, *flags, batch=batch, threads=threads)["median_ms"]

    def integer_products(self) -> int:
        """Of 8-bit weights, as the model defines them."""
        with tempfile.TemporaryDirectory() as folder:
            report = call_octavo("explain", self.path, "--json", *self._input_flags(folder))
        count = 0
        for step in json.loads(report)["steps"]:
            if step["op"] not in ("IntegerConv", "IntegerMatMul"):
                continue
            data, weights, output = (
                json.loads(info[info.index("[") :])
                for info in (*step["inputs"][:2], *step["outputs"])
            )
            depth = math.prod(weights) // output[-1] if step["op"] == "IntegerConv" else data[-1]
            count += math.prod(output) * depth
        return count

    def message(self) -> Any:
        return to_message(self.request)

    def _input_flags(self, folder: str) -> list[str]:
        return [f"--input={each}" for each in save_inputs(self.request, Path(folder))]

    def _is_near_float(self, answer: NDArray[Any]) -> bool:
        path = float_path(self.name.partition(":")[0])
        if not path.exists():
            return False
        exact = oracle.default(path).run(None, self.request)[0]
        return relative_error(answer, exact) <= DRIFT_FACTOR * relative_error(self.reference, exact)


@functools.cache
def load_case(model: str) -> Case:
    name, _, size = model.partition(":")
    if name == "embedded":
        [port] = oracle.default(EMBEDDED).get_inputs()
        image = np.random.default_rng(0).random((1, *port.shape[1:]), np.float32)
        return Case(model, EMBEDDED, {port.name: image})
    path = model_path(name)
    request = workloads.sized(name, int(size)) if size else workloads.requests(name, 1)[0]
    return Case(model, path, request)
