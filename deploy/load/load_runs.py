"""Runs ghz against one server, and records each run as both of them saw it."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ghz
import numpy as np
from harness import PATIENCE_S, Server, eventually, http_get
from load_workloads import Workload

Row = dict[str, Any]

CLIENTS = (1, 32)
# Of the closed loop's peak. The ramp's steps are its first four multiples.
RAMP_STEP = 0.5
RAMP_STEPS = 4


@dataclass
class Totals:
    """What a server has done since it started."""

    codes: Counter[str]
    # Answers within each bound, in seconds.
    buckets: Counter[str]
    batches: float
    batched_requests: float
    cpu_seconds: float


def _totals(server: Server) -> Totals:
    # Calls that ghz gave up on may still be running.
    eventually(lambda: server.metric("octavo_requests_in_flight") == 0)
    _, page = http_get(f"http://{server.metrics}/metrics")

    def by_last_label(name: str) -> Counter[str]:
        sums = Counter[str]()
        for label, value in re.findall(rf'^{name}\{{.*="([^"]*)"\}} (\S+)$', page, re.MULTILINE):
            sums[label] += int(float(value))
        return sums

    return Totals(
        by_last_label("octavo_requests_total"),
        by_last_label("octavo_request_duration_seconds_bucket"),
        server.metric("octavo_batch_size_count"),
        server.metric("octavo_batch_size_sum"),
        # The clock that clock_getcpuclockid(3) names, as /proc counts in 10 ms.
        time.clock_gettime(~server.process.pid << 3 | 2),
    )


def _histogram(before: Totals, after: Totals, load: ghz.Load) -> list[Row]:
    """Cumulative, with ghz's OK replies put in the server's buckets. The last has no bound."""
    milliseconds = np.array(load.ok_milliseconds)
    return [
        {
            "bound_ms": None if bound == "+Inf" else float(bound) * 1e3,
            "server": count - before.buckets[bound],
            "ghz": int(np.sum(milliseconds <= float(bound) * 1e3)),
        }
        for bound, count in after.buckets.items()
    ]


def ramp_steps(load: ghz.Load, rate: int, seconds: float) -> Iterator[Row]:
    """Gives a step the OK replies that came during it, whenever they were asked for."""
    steps, milliseconds = np.array(load.ok_times) // seconds, np.array(load.ok_milliseconds)
    for step in range(RAMP_STEPS):
        replies = milliseconds[steps == step]
        yield {
            "offered": (step + 1) * rate,
            "ok_per_second": len(replies) / seconds,
            "p99_ms": np.percentile(replies, 99, method="inverted_cdf") if len(replies) else None,
        }


def best_run(runs: Sequence[Row]) -> Row | None:
    """The fixed-rate run with the most OK replies a second, of those that meet the target."""
    passed = (
        run
        for run in runs
        if run["pattern"] == "fixed"
        and run["ok"] > 0
        and 100 * run["ok_within_target"] >= 99 * (run["ok"] + run["failed"])
    )
    return max(passed, key=lambda run: run["ok_per_second"], default=None)


@dataclass
class Driver:
    server: Server
    workload: Workload
    request: Path
    p99_ms: float

    def run(self, pattern: str, seconds: float, *flags: object) -> tuple[Row, ghz.Load]:
        before = _totals(self.server)
        load = ghz.Process(
            self.server.grpc,
            *("--config", self.workload.config(pattern), "--data-file", self.request),
            *("--duration", f"{seconds:f}s", *flags),
        ).wait(seconds + 2 * PATIENCE_S)
        after = _totals(self.server)
        ok, batches = load.codes.get("OK", 0), after.batches - before.batches
        # ghz keeps the latencies of only its first million calls.
        within = np.mean(np.array(load.ok_milliseconds) <= self.p99_ms) if ok else 0
        return {
            "pattern": pattern,
            "seconds": load.seconds,
            "codes": load.codes,
            "ok": ok,
            "failed": sum(load.codes.values()) - ok,
            "ok_per_second": load.ok_per_second,
            "ok_within_target": round(within * ok),
            **{f"p{p}_ms": load.milliseconds.get(p) for p in (50, 95, 99)},
            "ghz_cpu": load.client_cpu,
            "server_codes": dict(after.codes - before.codes),
            "server_cpu_seconds": after.cpu_seconds - before.cpu_seconds,
            "mean_batch": (after.batched_requests - before.batched_requests) / max(batches, 1),
            "resident_mb": self.server.resident_bytes() / 1e6,
            "histogram": _histogram(before, after, load),
        }, load

    def run_all(self, seconds: float, percentages: Sequence[float]) -> Iterator[Row]:
        """The closed loop comes first, since the other rates are shares of its peak."""
        warm_up, _ = self.run("closed", min(seconds, 1))
        if not warm_up["ok"]:
            raise RuntimeError(f"{self.workload.name} gave no OK reply: {warm_up['codes']}")
        peak = 0.0
        for clients in CLIENTS:
            row, _ = self.run("closed", seconds, "--concurrency", clients)
            peak = max(peak, row["ok_per_second"])
            yield row | {"clients": clients}
        for rate in sorted({max(1, round(peak * each / 100)) for each in percentages}):
            yield self.run("fixed", seconds, "--rps", rate)[0] | {"offered": rate}
        rate, step_seconds = max(1, round(peak * RAMP_STEP)), seconds / 2
        row, load = self.run(
            "ramp",
            RAMP_STEPS * step_seconds,
            *("--load-start", rate, "--load-step", rate, "--load-end", RAMP_STEPS * rate),
            *("--load-step-duration", f"{step_seconds:f}s"),
        )
        yield row | {"steps": list(ramp_steps(load, rate, step_seconds))}
