"""OK replies per second and memory at five times a model's capacity, against its peak."""

import argparse
import tempfile
from pathlib import Path

import ghz
import graphs
from calls import slow_request
from harness import Server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--size", type=int, default=600, help="a request costs 2 * size**3 FLOPs")
    options = parser.parse_args()
    request, duration = slow_request(options.size), ("-z", f"{options.seconds}s")
    with tempfile.TemporaryDirectory() as folder:
        graphs.publish(folder, "slow", graphs.slow())
        with Server(Path(folder), "--workers", 1, "--max-queued-requests", 64) as server:
            peak = ghz.run(server, request, "-c", 8, *duration)
            print(f"{ghz.cpu_name(server)}\npeak: {peak}, {server.resident_bytes() / 1e6:.0f} MB")
            rate = round(5 * peak.ok_per_second)
            for _ in range(3):
                load = ghz.run(server, request, "--rps", rate, "--async", *duration)
                share = load.ok_per_second / peak.ok_per_second
                memory = server.resident_bytes() / 1e6
                print(f"{rate}/s offered: {share:.0%} of the peak, {load}, {memory:.0f} MB")


if __name__ == "__main__":
    main()
