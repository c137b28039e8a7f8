"""Serves MiniLM at 500 sequence lengths, and reports memory and the time that a new shape adds.

python tests/real_models/many_lengths.py

Each length is sent twice in a row. Only the first call has to plan, so the difference is the cost
of a new shape.
"""

import argparse
import time

import no_telemetry  # noqa: F401
import numpy as np
import workloads
from serving import serve

MODEL = "minilm"
SHORTEST = 4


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
            times = [time.perf_counter()]
            for _ in range(2):
                server.infer(MODEL, request)
                times.append(time.perf_counter())
            first, second = np.diff(times)
            added_ms.append((first - second) * 1e3)
            if served == 1 or served % 50 == 0:
                print(f"| {served} | {server.resident_bytes() / 1e6:.1f} |", flush=True)
    median, p99, most = np.percentile(added_ms, [50, 99, 100])
    print(f"\nA new shape adds {median:.1f} ms (median), {p99:.1f} (p99), {most:.1f} (most).")


if __name__ == "__main__":
    main()
