"""A model with its request, and what the parts of the suite share."""

import contextlib
import functools
import json
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import engines
import numpy as np
import oracle
from numpy.typing import NDArray
from oracle import Tensors
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype

Row = dict[str, Any]

CPUS = sorted(os.sched_getaffinity(0))
SERVED_NAME = "model"


@contextlib.contextmanager
def pinned(cpus: list[int]) -> Iterator[None]:
    """Threads and processes that start inside stay on these CPUs."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def take_turns(turns: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of each figure. Interleaving spreads a machine's slow spells over them all."""
    figures = [{name: turn() for name, turn in turns.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in figures) for name in turns}


def relative_error(answer: NDArray[Any], expected: NDArray[Any]) -> float:
    if answer.shape != expected.shape:
        raise ValueError(f"an answer has the shape {answer.shape}, not {expected.shape}")
    return float(np.linalg.norm(answer - expected) / np.linalg.norm(expected))


@dataclass
class Case:
    name: str
    path: Path
    request: Tensors

    @functools.cached_property
    def reference(self) -> NDArray[Any]:
        return oracle.reference(self.path).run(None, self.request)[0]

    @functools.cached_property
    def onnxruntime_outputs(self) -> Tensors:
        session = oracle.default(self.path)
        return {session.get_outputs()[0].name: session.run(None, self.request)[0]}

    @functools.cached_property
    def octavo_answer(self) -> NDArray[Any]:
        with tempfile.TemporaryDirectory() as folder:
            return engines.octavo(self.path, self.request, 1, 1, Path(folder)).answer

    def message(self) -> Any:
        return service_pb2.ModelInferRequest(
            model_name=SERVED_NAME,
            inputs=[
                {"name": name, "datatype": np_to_triton_dtype(value.dtype), "shape": value.shape}
                for name, value in self.request.items()
            ],
            raw_input_contents=[value.tobytes() for value in self.request.values()],
        )

    def bench(self, seconds: float, *flags: object, batch: int = 1, threads: int = 1) -> Row:
        """The result of `octavo bench` on the request."""
        command = ["bench", self.path, "--json", "--seconds", seconds, *flags]
        command += ["--batch", batch, "--threads", threads]
        with tempfile.TemporaryDirectory() as folder:
            for name, value in self.request.items():
                np.save(Path(folder, f"{name}.npy"), value)
                command += ["--input", f"{name}={folder}/{name}.npy"]
            return json.loads(engines.call_octavo(*command))["results"][0]

    def median_ms(self, seconds: float, *flags: object, batch: int = 1, threads: int = 1) -> float:
        return self.bench(seconds, *flags, batch=batch, threads=threads)["median_ms"]


@functools.cache
def load_case(name: str) -> Case:
    return Case(name, *engines.load(name))
