"""Requests per second of a 4096-wide int8 MLP with 32 clients, with and without batching."""

import argparse
import statistics
import tempfile
from pathlib import Path

import ghz
import graphs
import numpy as np
from calls import request
from harness import Server

WIDTH = 4096


def measure(repository: Path, max_batch_size: int, seconds: int) -> float:
    x = np.random.default_rng(0).uniform(0, 4, (1, WIDTH)).astype(np.float32)
    with Server(repository, "--workers", 1, "--max-batch-size", max_batch_size) as server:
        load = ghz.run(server, request("mlp", x), "-c", 32, "-z", f"{seconds}s")
        mean = server.metric("octavo_batch_size_sum") / server.metric("octavo_batch_size_count")
        print(f"{ghz.cpu_name(server)}: mean batch {mean:.1f}, {load}", flush=True)
    if set(load.codes) != {"OK"}:
        raise SystemExit("some calls failed")
    return load.ok_per_second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        repository = Path(folder)
        graphs.publish(repository, "mlp", graphs.int8_mlp(WIDTH, layers=3))
        ratios = [
            measure(repository, 64, options.seconds) / measure(repository, 1, options.seconds)
            for _ in range(options.rounds)
        ]
    print(f"batching serves {statistics.median(ratios):.2f}x the requests per second (median)")


if __name__ == "__main__":
    main()
