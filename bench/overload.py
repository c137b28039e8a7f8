"""Timely replies at three times the peak of each load workload, on 1 and on 32 connections."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import ROOT

sys.path.append(str(ROOT / "deploy/load"))

from run_load import CPUS, serving  # isort: skip
import ghz
from load_runs import Driver, Row
from load_workloads import WORKLOADS, Workload

# ghz needs about as much CPU for a small call as the server does.
MOST_PEAK_PER_SECOND = 900
# With more, calls grow old in ghz before it sends them.
MOST_GHZ_CPU = 0.5
# Small calls need the second to fill their batches.
PEAK_CLIENTS = (32, 128)


@contextlib.contextmanager
def sharing_cpu(cpu: int, spinners: int) -> Iterator[None]:
    """Slows a server down, so that one ghz can offer three times its peak."""
    command = ["taskset", "--cpu-list", str(cpu), "sh", "-c", "while :; do :; done"]
    with contextlib.ExitStack() as stack:
        for _ in range(spinners):
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield


def cpu_share(run: Row) -> float:
    return run["server_cpu_seconds"] / run["seconds"]


def measure(workload: Workload, seconds: float, folder: Path) -> None:
    with serving(workload, CPUS[-1:]) as server:
        driver = Driver(server, workload, workload.write_request(server.grpc, folder), 1000)
        alone = driver.run("closed", 2)[0]
        spinners = int(
            max(alone["ok_per_second"] / MOST_PEAK_PER_SECOND, 3 * alone["ghz_cpu"] / MOST_GHZ_CPU)
        )
        with sharing_cpu(CPUS[-1], spinners):
            runs = (driver.run("closed", 2, "--concurrency", each)[0] for each in PEAK_CLIENTS)
            best = max(runs, key=lambda run: run["ok_per_second"])
            peak = best["ok_per_second"]
            print(f"{workload.name} on {ghz.cpu_name(server)}, beside {spinners} busy loops")
            print(f"  its peak is {peak:.0f}/s, on {cpu_share(best):.0%} of a CPU")
            for connections in (1, 32):
                flags = ["--rps", round(3 * peak), "--timeout", "1s", "--connections", connections]
                row, load = driver.run("fixed", seconds, *flags)
                offered = (row["ok"] + row["failed"]) / seconds
                # Replies to the calls that are under way at the end still come in.
                timely = sum(moment <= seconds for moment in load.ok_times) / seconds
                # Each waking thread gets a share beside the busy loops, which is not to our credit.
                share = timely / peak / max(1, cpu_share(row) / cpu_share(best))
                late = row["server_codes"].get("OK", 0) - row["ok"]
                print(
                    f"  {connections} connections: {offered / peak:.1f}x offered, "
                    f"{share:.0%} of the peak in time, on {cpu_share(row):.0%} of a CPU; "
                    f"{late} late replies counted as OK\n"
                    f"    ghz {row['codes']}, at {row['ghz_cpu']:.0%} CPU; "
                    f"the server {row['server_codes']}",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)}")
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    os.sched_setaffinity(0, CPUS[:-1])
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names or WORKLOADS:
            measure(WORKLOADS[name], options.seconds, Path(folder))


if __name__ == "__main__":
    main()
