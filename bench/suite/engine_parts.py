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
import paired
from cases import CPUS, MODELS, SYNTHETIC_MODELS, Row, load_case, pinned, relative_error
from harness import BINARY

TURN_S = 0.15
# Lone requests take many short turns, and each round has about this long for one engine.
LONE_TURN_S, LONE_ROUND_S = 0.03, 1.2
LEAST_LONE_TURNS = 5
# Idle threads of an engine spin for a while, and would take the next contender's cores.
SETTLE_S = 0.3
CORRECTED_MODELS = ("resnet50", "minilm:16", "minilm:128")


def _rounds(model: str, batch: int, options: Namespace) -> int:
    """A turn of `octavo bench` has at least four runs, which take seconds for a large batch."""
    quick = batch == 1 or model in ("mobilenetv2", "minilm:16", *SYNTHETIC_MODELS)
    return 2 * options.rounds - 1 if quick else options.rounds


def _settled(turn: Callable[[float], float], seconds: float, threads: int) -> float:
    time.sleep(SETTLE_S if threads > 1 else 0)
    return turn(seconds)


def _kernel_rates(*flags: str) -> list[Row]:
    program = BINARY.parent / "bench/kernels/kernel_bench"
    with pinned(CPUS[-1:]):
        report = json.loads(subprocess.check_output([program, "--benchmark_format=json", *flags]))
    return [each for each in report["benchmarks"] if "OPS" in each]


@functools.cache
def _peak_gops() -> float:
    """The best of many short turns, as a model's own rate is."""
    flags = ["--benchmark_filter=^peak", "--benchmark_min_time=0.01s", "--benchmark_repetitions=30"]
    return max(each["OPS"] for each in _kernel_rates(*flags)) / 1e9


def _race(model: str, batch: int, threads: int, options: Namespace) -> Row:
    case = load_case(model)
    with engines.octavo(case, batch, threads) as ours:
        case.check(ours.answer)
        field = {"octavo": ours}
        field |= {name: engines.peer(name, case, batch, threads) for name in engines.PEERS}
        seconds = options.length * (TURN_S if batch > 1 else LONE_TURN_S)
        turns = {
            name: functools.partial(_settled, each.milliseconds, seconds, threads)
            for name, each in field.items()
        }
        rounds = _rounds(model, batch, options)
        if batch == 1:
            start = time.perf_counter()
            turns["octavo"]()
            fitting = int(LONE_ROUND_S * options.length / (time.perf_counter() - start))
            rounds = options.rounds * max(LEAST_LONE_TURNS, fitting)
        ms = paired.take_turns(turns, rounds)
    gops = 2 * batch * case.integer_products() / min(ms["octavo"]) / 1e6
    return {
        "peak_share": gops / threads / _peak_gops(),
        "ms": paired.medians(ms),
        "ratio": {name: paired.ratio(ms[name], ms["octavo"]) for name in engines.PEERS},
        "error": {
            name: relative_error(each.answer, case.reference) for name, each in field.items()
        },
    }


def against_engines(options: Namespace) -> Iterator[Row]:
    """Each thread count has a process, since OpenVINO keeps to the CPUs that it first saw."""
    spawn = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        pools = {n: stack.enter_context(ProcessPoolExecutor(1, spawn)) for n in options.threads}
        for model, threads, batch in itertools.product(
            options.models or MODELS, pools, options.batch
        ):
            with pinned(CPUS[-threads:]):
                race = pools[threads].submit(_race, model, batch, threads, options).result()
            yield {"model": model, "batch": batch, "threads": threads, **race}


def exactness(options: Namespace) -> Iterator[Row]:
    models = [model for model in options.models or MODELS if model in CORRECTED_MODELS]
    for model, batch in itertools.product(models, options.batch):
        exact = functools.partial(load_case(model).median_ms, TURN_S * options.length, batch=batch)
        turns = {"exact": exact, "uncorrected": functools.partial(exact, "--uncorrected")}
        with pinned(CPUS[-1:]):
            times = paired.medians(paired.take_turns(turns, _rounds(model, batch, options)))
        yield {"model": model, "batch": batch, "ms": times}


def kernels(options: Namespace) -> Iterator[Row]:
    rates: dict[str, dict[str, float]] = {}
    for each in _kernel_rates(f"--benchmark_min_time={0.05 * options.length}s"):
        shape, _, contender = each["name"].rpartition("/")
        rates.setdefault(shape or contender, {})[contender] = each["OPS"] / 1e9
    for shape, gops in rates.items():
        yield {"kernel": shape, "gops": gops}
