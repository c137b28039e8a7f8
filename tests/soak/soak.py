"""Checks a server under mixed traffic, with reloads, new certificates and a log that nobody reads.

Fails if a reply is wrong or missing, or if the server's memory grows or passes its budget.
"""

import argparse
import collections
import contextlib
import itertools
import random
import shutil
import signal
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import graphs
import numpy as np
import octavo
from certificates import issue
from harness import Server, eventually
from soak_traffic import Traffic, build_repository, expect

CALLERS = 8
RELOAD_INTERVAL_S = 0.5
BUDGET = 1 << 30
# Room for malloc's ups and downs. A leak of 32 bytes a request passes it in a full run.
MEMORY_SLACK = 24e6


def keep_calling(traffic: Traffic, count: int, stop: threading.Event) -> collections.Counter[str]:
    mix = traffic.mix()
    done: collections.Counter[str] = collections.Counter()
    while done.total() < count and not stop.is_set():
        for kind in random.choices(list(mix), list(mix.values()), k=50):
            kind()
            done[kind.__name__] += traffic.requests_in(kind)
    return done


def keep_reloading(
    server: Server, repository: Path, keys: Path, stop: threading.Event
) -> list[float]:
    """Returns the server's memory after each reload."""
    memory: list[float] = []
    for version in itertools.count(2):
        if stop.wait(RELOAD_INTERVAL_S):
            break
        content = graphs.adder(version).SerializeToString()
        graphs.publish(repository, "changing", content[:40], version)
        eventually(lambda: server.metric("octavo_model_load_failed"))
        graphs.publish(repository, "changing", content, version)
        eventually(lambda: not server.metric("octavo_model_load_failed"))
        shutil.rmtree(repository / "changing" / str(version - 1))
        # The same content again, which replaces a busy program.
        static = repository / "static/1/model.onnx"
        graphs.publish(repository, "static", static.read_bytes())
        issue(keys, "server", "ca")
        server.process.send_signal(signal.SIGHUP)
        memory.append(server.resident_bytes())
    return memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2_000_000)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        keys = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        repository = build_repository(keys / "models")
        issue(keys, "ca")
        issue(keys, "server", "ca")
        flags = ["--poll-interval", "100ms", "--max-memory", BUDGET, "--log-level", "debug"]
        flags += ["--tls-cert", keys / "server.crt", "--tls-key", keys / "server.key"]
        server = stack.enter_context(Server(repository, *flags, stalled_log=True))
        authority = (keys / "ca.crt").read_bytes()
        operators = stack.enter_context(octavo.Client(server.grpc, tls=octavo.Tls(ca=authority)))
        traffic = Traffic(server, operators, authority)
        threads, stop = stack.enter_context(ThreadPoolExecutor(CALLERS + 1)), threading.Event()
        stack.callback(stop.set)

        start = time.monotonic()
        reloads = threads.submit(keep_reloading, server, repository, keys, stop)
        share = -(-options.requests // CALLERS)
        callers = [threads.submit(keep_calling, traffic, share, stop) for _ in range(CALLERS)]
        tasks: list[Future[Any]] = [reloads, *callers]
        for task in tasks:
            task.add_done_callback(lambda done: stop.set() if done.exception() else None)
        kinds = sum((caller.result() for caller in callers), collections.Counter[str]())
        stop.set()
        memory = reloads.result()
        eventually(lambda: server.metric("octavo_requests_in_flight") == 0)
        peak, dropped = (
            server.peak_resident_bytes(),
            server.metric("octavo_log_lines_dropped_total"),
        )

    # Large replies come and go, so a leak shows in the least.
    early, late = (min(np.array_split(memory, 4)[quarter]) for quarter in (1, 3))
    print(f"{kinds.total()} requests in {time.monotonic() - start:.0f} s, none wrong or unanswered")
    print(f"{dict(kinds)}, large replies {dict(traffic.large)}")
    print(f"{len(memory)} rounds of reloads and certificates, {dropped:.0f} log lines dropped")
    print(f"least memory: {early / 1e6:.1f} MB in the second quarter, {late / 1e6:.1f} in the last")
    print(f"peak memory: {peak / 2**20:.0f} of {BUDGET >> 20} MiB")
    expect(peak <= BUDGET, "memory passed its budget")
    expect(late < early + MEMORY_SLACK, "memory grew")


if __name__ == "__main__":
    main()
