"""Octavo's engine, onnxruntime and OpenVINO, each ready to be timed on one request.

A batch is that many copies of the request: separate requests for Octavo, as its server runs them,
and one stacked tensor for the others.
"""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import contenders
import no_telemetry  # noqa: F401
import numpy as np
import openvino
import oracle
from cases import EMBEDDED, SERVED_NAME, Case
from numpy.typing import NDArray
from traffic import infer

PEERS = ["onnxruntime", "onnxruntime-precise", "openvino"]


@dataclass
class Engine:
    answer: NDArray[Any]
    # Takes a turn of about so many seconds, and returns the median time of a batch.
    milliseconds: Callable[[float], float]


def _turn(timed_call: Callable[[], float], seconds: float) -> float:
    """The first call only brings the weights back into the CPU's caches."""
    timed_call()
    deadline = time.perf_counter() + seconds
    times = [timed_call()]
    while time.perf_counter() < deadline:
        times.append(timed_call())
    return statistics.median(times) * 1e3


def is_served(case: Case, batch: int) -> bool:
    return batch == 1 and case.path != EMBEDDED


@contextlib.contextmanager
def octavo(case: Case, batch: int, threads: int) -> Iterator[Engine]:
    """A lone request is timed by a running server's statistics, so no turn waits for a load.

    `octavo bench` times the rest. No client can choose the size of a server's batch, and the
    embedded model takes less time than refilling the caches after a remote call.
    """
    if not is_served(case, batch):
        yield Engine(
            case.octavo_answer, functools.partial(case.median_ms, batch=batch, threads=threads)
        )
        return
    with contenders.octavo(case.path, "--workers", 1, "--threads-per-worker", threads) as server:

        def computed_seconds() -> float:
            [model] = server.client.get_inference_statistics(SERVED_NAME).model_stats
            return model.inference_stats.compute_infer.ns / 1e9

        def timed_call() -> float:
            before = computed_seconds()
            infer(server, case.request)
            return computed_seconds() - before

        yield Engine(infer(server, case.request), functools.partial(_turn, timed_call))


def peer(name: str, case: Case, batch: int, threads: int) -> Engine:
    feed = {key: np.repeat(value, batch, axis=0) for key, value in case.request.items()}
    call: Callable[[], Any]
    if name == "openvino":
        core = openvino.Core()
        model = core.read_model(case.path)
        # It is faster with fixed shapes.
        model.reshape({key: list(value.shape) for key, value in feed.items()})
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        compiled = core.compile_model(model, "CPU", settings)
        if (granted := compiled.get_property("INFERENCE_NUM_THREADS")) != threads:
            raise RuntimeError(f"OpenVINO took {granted} threads, not {threads}")
        run = compiled.create_infer_request().infer
        call = functools.partial(run, feed, share_inputs=True, share_outputs=True)
    else:
        session = (oracle.default if name == "onnxruntime" else oracle.precise)(case.path, threads)
        call = functools.partial(session.run, None, feed)

    def timed_call() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return Engine(np.array(call()[0][:1]), functools.partial(_turn, timed_call))
