"""The parts that load servers. A server has one CPU, and ghz another."""

import contextlib
import functools
from argparse import Namespace
from collections.abc import Iterator

import contenders
from cases import SERVED_MODELS, Case, Row, load_case, pinned
from contenders import Running
from paired import medians, take_turns
from traffic import SERVER_CPUS, Turn, check_answers, drive, summarize
from tritonclient.grpc import service_pb2

TURN_S = 1.0
TRIAL_S = 0.4
CLIENTS = 32


def _fastest(candidates: list[Running], case: Case, clients: int, seconds: float) -> Running:
    """Tunes a peer's batching. No batch can be larger than the number of clients."""
    usable = [each for each in candidates if (each.max_batch or 1) <= clients]
    if len(usable) == 1:
        return usable[0]
    return max(
        usable, key=lambda each: drive(each, case.message(), clients, seconds).load.ok_per_second
    )


def _race(case: Case, options: Namespace) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        with pinned(SERVER_CPUS):
            ours = stack.enter_context(contenders.octavo(case.path, "--workers", 1))
            peers = [
                [
                    stack.enter_context(contenders.peer(name, case, max_batch))
                    for max_batch in sorted({1, *options.clients})
                ]
                for name in options.peers
            ]
        errors = {
            each.grpc: check_answers(each, case) for group in [[ours], *peers] for each in group
        }
        trial_s, turn_s = TRIAL_S * options.length, TURN_S * options.length
        for clients in options.clients:
            field = [ours, *(_fastest(group, case, clients, trial_s) for group in peers)]
            if clients > 1:
                # The trials have warmed the peers up.
                drive(ours, case.message(), clients, trial_s)
            rounds = [
                [drive(server, case.message(), clients, turn_s) for server in field]
                for _ in range(options.rounds)
            ]
            for server, turns in zip(field, zip(*rounds, strict=True), strict=True):
                yield {
                    "model": case.name,
                    "clients": clients,
                    "server": server.name,
                    "max_batch": server.max_batch,
                    "error": errors[server.grpc],
                    **summarize(turns),
                }


def against_servers(options: Namespace) -> Iterator[Row]:
    for model in options.models or SERVED_MODELS:
        if model in SERVED_MODELS:
            yield from _race(load_case(model), options)


def _per_second(server: Running, case: Case, seconds: float) -> float:
    return drive(server, case.message(), CLIENTS, seconds).load.ok_per_second


def serving_overhead(options: Namespace) -> Iterator[Row]:
    case, seconds = load_case("resnet50"), TURN_S * options.length

    def engine(batch: int) -> float:
        return case.bench(seconds, batch=batch)["requests_per_second"]

    with pinned(SERVER_CPUS), contenders.octavo(case.path, "--workers", 1) as server:
        check_answers(server, case)
        turns = {
            f"engine, batch {batch}": functools.partial(engine, batch) for batch in options.batch
        }
        turns["served"] = functools.partial(_per_second, server, case, seconds)
        rates = medians(take_turns(turns, options.rounds))
    yield {"served": rates.pop("served"), "engine": max(rates.values()), "by_batch": rates}


def batching(options: Namespace) -> Iterator[Row]:
    case, seconds = load_case("mlp"), TURN_S * options.length
    with (
        pinned(SERVER_CPUS),
        contenders.octavo(case.path, "--workers", 1) as on,
        contenders.octavo(case.path, "--workers", 1, "--max-batch-size", 1) as off,
    ):
        turns = {}
        for name, server in (("on", on), ("off", off)):
            check_answers(server, case)
            turns[name] = functools.partial(_per_second, server, case, seconds)
        rates = medians(take_turns(turns, 2 * options.rounds - 1))
    yield rates


def lone_request(options: Namespace) -> Iterator[Row]:
    case, seconds = load_case("embedded"), TRIAL_S * options.length
    live: list[Turn] = []
    lone: list[Turn] = []
    with pinned(SERVER_CPUS), contenders.octavo(case.path, "--workers", 1) as server:
        check_answers(server, case)
        for _ in range(2 * options.rounds):
            live.append(drive(server, service_pb2.ServerLiveRequest(), 1, seconds, "ServerLive"))
            lone.append(drive(server, case.message(), 1, seconds))
        compute_ms = case.median_ms(seconds)
    yield {
        "request_ms": summarize(lone)["p50_ms"],
        "live_ms": summarize(live)["p50_ms"],
        "compute_ms": compute_ms,
    }
