"""The parts that time engines and kernels in process."""

import contextlib
import functools
import itertools
import json
import multiprocessing
import subprocess
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import engines
from cases import CPUS, Row, load_case, pinned, relative_error, take_turns
from harness import BINARY

TURN_S = 0.15
# A turn has at least four runs, so a large batch of these takes seconds.
SLOW_MODELS = ("resnet50", "minilm:128")
CORRECTED_MODELS = ("resnet50", "minilm:16", "minilm:128")
# Rounding differences grow through a quantized network, but not this far.
LARGEST_ERROR = 0.15


def _rounds(model: str, batch: int, options: Namespace) -> int:
    return options.rounds if batch > 1 and model in SLOW_MODELS else 2 * options.rounds - 1


def _settled(turn: Callable[[float], float], seconds: float, threads: int) -> float:
    time.sleep(engines.SETTLE_S if threads > 1 else 0)
    return turn(seconds)


def _race(model: str, batch: int, threads: int, options: Namespace) -> Row:
    case = load_case(model)
    ours = functools.partial(case.median_ms, batch=batch, threads=threads)
    field = {"octavo": engines.Contender(case.octavo_answer, ours)} | {
        name: engines.peer(name, case.path, case.request, batch, threads) for name in engines.PEERS
    }
    errors = {name: relative_error(each.answer, case.reference) for name, each in field.items()}
    if not errors["octavo"] <= LARGEST_ERROR:
        raise RuntimeError(f"Octavo's {model} is {errors['octavo']:.1%} off the reference")
    turns = {
        name: functools.partial(_settled, each.milliseconds, TURN_S * options.length, threads)
        for name, each in field.items()
    }
    return {"ms": take_turns(turns, _rounds(model, batch, options)), "error": errors}


def against_engines(options: Namespace) -> Iterator[Row]:
    """Each thread count has a process, since OpenVINO keeps to the CPUs that it first saw."""
    spawn = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        pools = {n: stack.enter_context(ProcessPoolExecutor(1, spawn)) for n in options.threads}
        for model, threads, batch in itertools.product(options.models, pools, options.batch):
            with pinned(CPUS[-threads:]):
                race = pools[threads].submit(_race, model, batch, threads, options).result()
            yield {"model": model, "batch": batch, "threads": threads, **race}


def exactness(options: Namespace) -> Iterator[Row]:
    models = [model for model in options.models if model in CORRECTED_MODELS]
    for model, batch in itertools.product(models, options.batch):
        exact = functools.partial(load_case(model).median_ms, TURN_S * options.length, batch=batch)
        turns = {"exact": exact, "uncorrected": functools.partial(exact, "--uncorrected")}
        with pinned(CPUS[-1:]):
            times = take_turns(turns, _rounds(model, batch, options))
        yield {"model": model, "batch": batch, "ms": times}


def kernels(options: Namespace) -> Iterator[Row]:
    program = BINARY.parent / "bench/kernels/kernel_bench"
    flags = ["--benchmark_format=json", f"--benchmark_min_time={0.05 * options.length}s"]
    with pinned(CPUS[-1:]):
        report = json.loads(subprocess.check_output([program, *flags]))
    rates: dict[str, dict[str, float]] = {}
    for each in report["benchmarks"]:
        if "OPS" in each:
            shape, _, contender = each["name"].rpartition("/")
            rates.setdefault(shape or contender, {})[contender] = each["OPS"] / 1e9
    for shape, gops in rates.items():
        yield {"kernel": shape, "gops": gops}
