"""Starts a local server for each workload, loads it with ghz, and writes a report and a plot."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parents[1] / each) for each in ("bench", "bench/suite", "bench/real_models")]

import ghz  # noqa: E402
import installs  # noqa: E402
import load_report  # noqa: E402
import octavo  # noqa: E402
import small_embedder  # noqa: E402
from harness import ROOT, Server  # noqa: E402
from load_runs import Driver, Row  # noqa: E402
from load_workloads import WORKLOADS, Workload, own_model  # noqa: E402

CPUS = sorted(os.sched_getaffinity(0))
PLOT = "latency-throughput.svg"


def positive(text: str) -> float:
    if not 0.01 <= float(text) <= 1e6:
        raise argparse.ArgumentTypeError(f"{text} is not from 0.01 to 1000000")
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run load", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)}; all by default")
    add("--model", type=Path, metavar="DIR", help="a model's folder in a repository, to load too")
    add("--shape", action="append", default=[], metavar="NAME=1,3,224,224", help="of its input")
    add("--seconds", type=positive, default=3, help="of each run; the ramp takes twice that (3)")
    add("--p99-ms", type=positive, help="the target; by default each workload has its own")
    add(
        "--rates",
        type=positive,
        nargs="+",
        default=[25, 50, 75, 90, 100],
        metavar="PERCENT",
        help="the fixed rates, as shares of the closed loop's peak (25 50 75 90 100)",
    )
    add("--cores", type=int, default=1, help="CPUs for the server; ghz gets the others (1)")
    add("--output", type=Path, default=ROOT / "build/load", metavar="DIR", help="(build/load)")
    add(
        "--requests-for",
        metavar="ADDRESS",
        help="only write the request files for this running server, and prepare programs on it",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]!r}: choose from {', '.join(WORKLOADS)}")
    if not 1 <= options.cores <= len(CPUS):
        parser.error(f"--cores is {options.cores}, but must be from 1 to {len(CPUS)}")
    if options.model and not options.model.is_dir():
        parser.error(f"--model must be a folder such as models/resnet, and {options.model} is not")
    if options.shape and not options.model:
        parser.error("--shape needs --model")
    if not (options.names or options.model):
        options.names = list(WORKLOADS)
    options.output = options.output.resolve()
    return options


@contextmanager
def serving(workload: Workload, cpus: list[int]) -> Iterator[Server]:
    if workload.model == small_embedder.FOLDER:
        small_embedder.fetch()
    with tempfile.TemporaryDirectory() as folder:
        if workload.model:
            Path(folder, workload.name).symlink_to(workload.model)
        repository = Path(folder) if workload.model else None
        taskset = ["taskset", "--cpu-list", ",".join(map(str, cpus))]
        with Server(repository, "--strict", wrapper=taskset) as server:
            yield server


def measure(workload: Workload, options: argparse.Namespace) -> Row:
    server_cpus, ghz_cpus = CPUS[-options.cores :], CPUS[: -options.cores] or CPUS
    # ghz inherits them.
    os.sched_setaffinity(0, ghz_cpus)
    p99_ms, runs = options.p99_ms or workload.p99_ms, []
    with serving(workload, server_cpus) as server:
        request = workload.write_request(server.grpc, options.output / "requests")
        for run in Driver(server, workload, request, p99_ms).run_all(
            options.seconds, options.rates
        ):
            summary = f"{run['ok_per_second']:.0f} OK/s, {run['failed']} failed"
            print(f"{workload.name}, {load_report.describe(run)}: {summary}", file=sys.stderr)
            runs.append(run)
    return {
        "workload": workload.name,
        "cpu": ghz.cpu_name(server),
        "cores": len(server_cpus),
        "ghz_cores": len(ghz_cpus),
        "shared": ghz_cpus == server_cpus,
        "p99_ms": p99_ms,
        "runs": runs,
    }


def main() -> None:
    options = parse_arguments()
    workloads = [WORKLOADS[name] for name in options.names]
    if options.model:
        workloads.append(own_model(Path(os.path.abspath(options.model)), options.shape))
    if options.requests_for:
        for workload in workloads:
            print(workload.write_request(options.requests_for, options.output / "requests"))
        return
    plotter = installs.environment("load", HERE / "requirements.txt") / "bin/python"
    installs.make_models(set(options.names) & {"resnet50"})
    results = [measure(workload, options) for workload in workloads]
    saved, report = options.output / "results.json", options.output / "report.md"
    saved.write_text(json.dumps(results, indent=1))
    report.write_text(load_report.render(results, PLOT))
    subprocess.run([plotter, HERE / "load_plot.py", saved, options.output / PLOT], check=True)
    print(f"{load_report.sizing_table(results)}\n\nThe whole report is {report}")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, octavo.Error, subprocess.CalledProcessError) as error:
        sys.exit(f"load: {error}")
