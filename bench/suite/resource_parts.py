"""The parts that measure memory, the start, and growth with the size of the work."""

import dataclasses
import functools
import statistics
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import contenders
import numpy as np
from cases import CPUS, Case, Row, load_case, open_image_size, pinned
from server_parts import CLIENTS, TURN_S
from traffic import SERVER_CPUS, check_answers, drive, infer

WORKERS = 2
GROWTH = 10
# Attention's time grows with the square of the length, so only the memory is held to be linear.
LONGER = "MiniLM, 51 to 510 tokens"


def memory(options: Namespace) -> Iterator[Row]:
    """A peer uses the two CPUs in its leanest way: one session with two threads, no batching."""
    case = load_case("resnet50")
    starts = [functools.partial(contenders.octavo, case.path, "--workers", WORKERS)]
    starts += [functools.partial(contenders.peer, name, case, 1, WORKERS) for name in options.peers]
    for start in starts:
        with pinned(CPUS[-WORKERS:]), start() as server:
            ready_mb = server.resident_mb()
            check_answers(server, case)
            turn = drive(server, case.message(), CLIENTS, TURN_S * options.length)
            sizes = {"loaded_mb": turn.resident_mb, "peak_mb": server.peak_mb()}
        yield {"server": server.name, "ready_mb": ready_mb, **sizes}


def start_up(options: Namespace) -> Iterator[Row]:
    case = load_case("resnet50")
    ready, answered = [], []
    for _ in range(2 * options.rounds - 1):
        start = time.perf_counter()
        with pinned(CPUS[-WORKERS:]), contenders.octavo(case.path, "--workers", WORKERS) as server:
            ready.append(time.perf_counter() - start)
            infer(server, case.request)
            answered.append(time.perf_counter() - start)
    yield {"ready_s": statistics.median(ready), "first_answer_s": statistics.median(answered)}


def _with_rows(case: Case, rows: int) -> Case:
    request = {name: np.repeat(value, rows, axis=0) for name, value in case.request.items()}
    return dataclasses.replace(case, request=request)


def _with_area(case: Case, factor: int) -> Case:
    [(name, image)] = case.request.items()
    margin = int(image.shape[-1] * factor**0.5) - image.shape[-1]
    larger = np.pad(image, [(0, 0), (0, 0), (0, margin), (0, margin)], "reflect")
    return dataclasses.replace(case, request={name: larger})


def _request_cost(case: Case, calls: int) -> Row:
    with contenders.octavo(case.path, "--workers", 1) as server:
        infer(server, case.request)
        times = []
        for _ in range(calls):
            start = time.perf_counter()
            infer(server, case.request)
            times.append(time.perf_counter() - start)
        return {"seconds": statistics.median(times), "mb": server.peak_mb()}


def _models_cost(case: Case, count: int) -> Row:
    """From the start until each model has answered."""
    names = [f"copy{index}" for index in range(count)]
    start = time.perf_counter()
    with contenders.octavo(case.path, "--workers", 1, names=names) as server:
        for name in names:
            infer(server, case.request, name)
        return {"seconds": time.perf_counter() - start, "mb": server.resident_mb()}


def scaling(options: Namespace) -> Iterator[Row]:
    """Memory is counted above that of a server with the embedded model."""
    resnet, minilm = load_case("resnet50"), load_case("minilm:16")
    request_cost = functools.partial(_request_cost, calls=2 * options.rounds - 1)
    sizes = (1, GROWTH)
    with pinned(SERVER_CPUS), tempfile.TemporaryDirectory() as folder:
        bare_mb = request_cost(load_case("embedded"))["mb"]
        any_size = dataclasses.replace(resnet, path=open_image_size(resnet.path, Path(folder)))
        costs = {
            "ResNet-50, batch 1 to 10": [request_cost(_with_rows(resnet, n)) for n in sizes],
            "MiniLM at 16 tokens, batch 16 to 160": [
                request_cost(_with_rows(minilm, 16 * n)) for n in sizes
            ],
            "ResNet-50, 224 to 708 pixels a side": [
                request_cost(_with_area(any_size, n)) for n in sizes
            ],
            "ResNet-50, 1 to 10 models": [_models_cost(resnet, n) for n in sizes],
            LONGER: [request_cost(load_case(f"minilm:{51 * n}")) for n in sizes],
        }
    for name, pair in costs.items():
        seconds, mb = [cost["seconds"] for cost in pair], [cost["mb"] - bare_mb for cost in pair]
        yield {"growth": name, "seconds": seconds, "mb": mb, "bounds_time": name != LONGER}
