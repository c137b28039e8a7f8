"""Serves MiniLM at 500 sequence lengths, and reports memory and the time that a new shape adds.

python bench/real_models/many_lengths.py

Each length is sent twice in a row. Only the first call has to plan, so the difference is the cost
of a new shape.
"""

import argparse
import time
from pathlib import Path

import no_telemetry  # noqa: F401
import numpy as np
import workloads
from serving import serve

MODEL = "minilm"
SHORTEST = 4


def clocks(pid: int) -> tuple[float, float]:
    """Seconds on the wall, and of the server's CPU, which other programs disturb less."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return time.perf_counter(), sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, default=500)
    count = parser.parse_args().lengths
    longest = SHORTEST + count - 1
    passage = workloads.passage(MODEL, longest)
    # The longest comes first, so that the worker's arena has its final size from the start.
    lengths = [longest, *np.random.default_rng(0).permutation(np.arange(SHORTEST, longest))]

    added_ms = []
    print("| Lengths served | Resident MB |\n| --- | --- |")
    with serve(MODEL, "--workers", 1) as server:
        for served, length in enumerate(lengths, 1):
            request = {name: value[:, :length] for name, value in passage.items()}
            times = [clocks(server.process.pid)]
            for _ in range(2):
                server.infer(MODEL, request)
                times.append(clocks(server.process.pid))
            first, second = np.diff(times, axis=0)
            added_ms.append((first - second) * 1e3)
            if served == 1 or served % 50 == 0:
                print(f"| {served} | {server.resident_bytes() / 1e6:.1f} |", flush=True)
    print("\n| A new shape adds, ms | Median | p99 | Most |\n| --- | --- | --- | --- |")
    for clock, added in zip(("Wall", "Server CPU"), np.transpose(added_ms), strict=True):
        figures = np.percentile(added, [50, 99, 100])
        print(f"| {clock} |", " | ".join(f"{ms:.1f}" for ms in figures), "|")


if __name__ == "__main__":
    main()
