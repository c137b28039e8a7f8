"""The parts whose requests vary in shape, as real traffic does."""

import itertools
import json
import statistics
import subprocess
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import oracle
import paired
import workloads
from caller import Caller, one_worker, serialize
from cases import CPUS, Case, Row, load_case, model_path, open_image_size, pinned, save_inputs
from harness import BINARY
from oracle import Tensors
from traffic import SERVER_CPUS, infer

CLIENTS = 32
# For each number of clients, the requests of a turn and the turns of a round. With few requests
# for each client, a turn would mostly be filling and draining the queue.
MIXED_TURNS = {CLIENTS: (160, 7), 1: (12, 30)}
WORKER_TURN, WORKER_TURNS = 400, 4
# Each new server sees these for the first time.
NEW_SIZES = {
    "minilm": range(16, 64),
    "wav2vec2": range(16_000, 24_000, 500),
    "ocr": range(160, 480, 8),
    "gpt2-step": range(16, 80),
}
LARGEST_SHAPES = 10


def _scaled(count: int, options: Namespace) -> int:
    return max(1, round(count * options.length))


def _sentences(count: int, random: np.random.Generator) -> list[Tensors]:
    return [workloads.sized("minilm", n) for n in workloads.natural_lengths(count, random)]


def _check(caller: Caller, case: Case) -> None:
    case.check(infer(caller.server, case.request))


def _check_mixed(caller: Caller, path: Path, requests: Sequence[Tensors]) -> None:
    for request in requests[:8]:
        _check(caller, Case("minilm", path, request))
    messages = [serialize(request) for request in requests]
    if caller.outputs(messages, CLIENTS) != caller.outputs(messages):
        raise RuntimeError("MiniLM's bytes among other lengths differ from its bytes alone")


def _race_mixed(
    caller: Caller, run: Callable[[Tensors], object], clients: int, options: Namespace
) -> Row:
    count, turns = MIXED_TURNS[clients]
    count, turns = _scaled(count, options), turns * options.rounds
    random = np.random.default_rng(clients)
    drawn = [_sentences(count, random) for _ in range(turns)]
    for_octavo, for_peer = iter(drawn), iter(drawn)
    batch_sizes = []

    def served() -> float:
        batches = caller.batches()
        seconds = caller.cpu_seconds([serialize(each) for each in next(for_octavo)], clients)
        batch_sizes.append(count / (caller.batches() - batches))
        return seconds / count * 1e3

    def in_process() -> float:
        with pinned(SERVER_CPUS):
            start = time.thread_time()
            for request in next(for_peer):
                run(request)
            return (time.thread_time() - start) / count * 1e3

    ms = paired.take_turns({"octavo": served, "onnxruntime": in_process}, turns)
    return {
        "clients": clients,
        "cpu_ms": paired.medians(ms),
        "ratio": paired.ratio(ms["onnxruntime"], ms["octavo"]),
        "batch": paired.spread(batch_sizes),
    }


def mixed_lengths(options: Namespace) -> Iterator[Row]:
    """Both sides get the same requests on the same CPU, and the server pays for gRPC too."""
    path = model_path("minilm")
    session = oracle.default(path)
    first = _sentences(2 * CLIENTS, np.random.default_rng(0))
    for request in first:
        session.run(None, request)
    with one_worker(path) as caller:
        _check_mixed(caller, path, first)
        for clients in MIXED_TURNS:
            yield _race_mixed(caller, lambda request: session.run(None, request), clients, options)


def _first_and_second_calls(name: str, sizes: Sequence[int]) -> list[list[float]]:
    """Milliseconds of a new server's CPU. The first size only checks it, and is not timed."""
    case = load_case(f"{name}:{sizes[0]}")
    with one_worker(case.path) as caller:
        _check(caller, case)
        messages = (serialize(workloads.sized(name, size)) for size in sizes[1:])
        return [[1e3 * caller.cpu_seconds([message]) for _ in range(2)] for message in messages]


def new_shapes(options: Namespace) -> Iterator[Row]:
    """Each size is sent twice in a row, so that the second call finds whatever was cached."""
    random = np.random.default_rng(0)
    for name in options.shape_models:
        sizes = list(NEW_SIZES[name][: 1 + _scaled(len(NEW_SIZES[name]), options)])
        calls = []
        for _ in range(options.rounds):
            # A past only grows. Other traffic has no order, and has been as large before.
            shuffled = [sizes[-1], *random.permutation(sizes[:-1]).tolist()]
            calls += _first_and_second_calls(name, sizes if name == "gpt2-step" else shuffled)
        new, repeated = zip(*calls, strict=True)
        yield {
            "model": name,
            "sizes": [sizes[0], sizes[-1]],
            "cpu_ms": {"new": statistics.median(new), "repeated": statistics.median(repeated)},
            "ratio": paired.ratio(new, repeated),
            # A median would hide a cost that only a few sizes pay.
            "total_ratio": sum(new) / sum(repeated),
        }


def _memory_growth(
    name: str, path: Path, shapes: list[tuple[int, int]], request: Callable[[int, int], Tensors]
) -> Row:
    """`shapes` has the smallest first."""
    largest, rest = shapes[-LARGEST_SHAPES:], shapes[:-LARGEST_SHAPES]
    np.random.default_rng(0).shuffle(rest)
    sizes = []
    with one_worker(path) as caller:
        _check(caller, Case(name, path, request(*largest[-1])))
        for group in (largest, rest):
            for shape in group:
                caller.call(serialize(request(*shape)))
            sizes.append(caller.server.resident_mb())
    return {"model": name, "shapes": len(shapes), "mb": sizes}


def _smallest(first: range, second: range, count: int) -> list[tuple[int, int]]:
    return sorted(itertools.product(first, second), key=lambda pair: pair[0] * pair[1])[:count]


def shape_memory(options: Namespace) -> Iterator[Row]:
    """MiniLM gets fewer shapes, since 5,000 different ones are over two million tokens."""
    [image] = load_case("mobilenetv2").request.values()

    def crop(height: int, width: int) -> Tensors:
        return {"input": image[:, :, :height, :width]}

    def texts(rows: int, tokens: int) -> Tensors:
        return {name: x.repeat(rows, 0) for name, x in workloads.sized("minilm", tokens).items()}

    with tempfile.TemporaryDirectory() as folder:
        path = open_image_size(model_path("mobilenetv2"), Path(folder))
        shapes = _smallest(range(32, 225), range(32, 225), _scaled(5000, options))
        yield _memory_growth("mobilenetv2", path, shapes, crop)
    shapes = _smallest(range(1, 513), range(2, 513), _scaled(1000, options))
    yield _memory_growth("minilm", model_path("minilm"), shapes, texts)


def two_workers(options: Namespace) -> Iterator[Row]:
    """In process, since a client would take one of the CPUs. This one is timed by the wall."""
    case, random = load_case("minilm:256"), np.random.default_rng(0)
    count, turns = _scaled(WORKER_TURN, options), WORKER_TURNS * options.rounds
    with tempfile.TemporaryDirectory() as name, pinned(CPUS[-2:]):
        folder = Path(name)
        lengths, answer = folder / "lengths.npy", folder / "answer.npy"
        np.save(lengths, [workloads.natural_lengths(count, random) for _ in range(turns)])
        program = BINARY.parent / "bench/workers/worker_bench"
        command = [program, case.path, lengths, answer, *save_inputs(case.request, folder)]
        lines = subprocess.check_output([str(part) for part in command]).splitlines()
        case.check(np.load(answer))
    one, two = zip(*map(json.loads, lines), strict=True)
    rates = [count / statistics.median(seconds) for seconds in (one, two)]
    yield {"per_second": rates, "ratio": paired.ratio(one, two)}
