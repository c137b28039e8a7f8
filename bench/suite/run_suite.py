"""Measures Octavo against its peers and its speed targets, and writes JSON, tables and plots.

Each part saves PART.json in the output folder. The report covers every part that is saved there.
"""

import argparse
import datetime
import importlib.metadata
import json
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import binary_parts
import contenders
import engine_parts
import installs
import report
import resource_parts
import server_parts
import shape_parts
from cases import CPUS, EMBEDDED, MODELS, Row, call_octavo, load_case
from harness import ROOT

PARTS: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {
    "engines": engine_parts.against_engines,
    "mixed": shape_parts.mixed_lengths,
    "new-shapes": shape_parts.new_shapes,
    "shape-memory": shape_parts.shape_memory,
    "workers": shape_parts.two_workers,
    "exactness": engine_parts.exactness,
    "kernels": engine_parts.kernels,
    "servers": server_parts.against_servers,
    "overhead": server_parts.serving_overhead,
    "batching": server_parts.batching,
    "lone": server_parts.lone_request,
    "memory": resource_parts.memory,
    "start": resource_parts.start_up,
    "scaling": resource_parts.scaling,
    "compare": binary_parts.against_before,
}
PARTS_WITH_SERVER_PEERS = {"servers", "memory"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run bench", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, help="by default all; compare needs --before")
    add("--before", type=Path, metavar="BINARY", help="another octavo, to compare with")
    add("--report-only", action="store_true", help="measure nothing")
    add("--output", type=Path, default=ROOT / "build/bench", help="by default build/bench")
    add("--length", type=float, default=1, help="multiplies the duration of each turn")
    add("--rounds", type=int, default=2, help="of turns; quick measures take about twice as many")
    add("--models", nargs="+", choices=MODELS, help="by default all that suit a part")
    sized = list(shape_parts.NEW_SIZES)
    add("--shape-models", nargs="+", choices=sized, default=sized, help="of new-shapes")
    add("--batch", nargs="+", type=int, default=[1, 16], help="of the engines; clients of compare")
    add("--threads", nargs="+", type=int, default=[1, 2], help="of the engines")
    add("--clients", nargs="+", type=int, default=[1, 8, 32], help="of the servers")
    add("--peers", nargs="*", choices=contenders.PEERS, default=list(contenders.PEERS))
    options = parser.parse_args()
    options.parts = options.parts or [name for name in PARTS if name != "compare" or options.before]
    if "compare" in options.parts and not (options.before and options.before.is_file()):
        parser.error("compare needs --before, with the path of an octavo binary")
    counts = [options.rounds, *options.batch, *options.threads, *options.clients]
    if not min(options.length, *counts) > 0:
        parser.error("lengths and counts must be positive")
    if not options.report_only and len(CPUS) < max(2, *options.threads):
        parser.error(f"needs {max(2, *options.threads)} CPUs, and has {len(CPUS)}")
    return options


def try_peers(options: argparse.Namespace) -> dict[str, str]:
    """Drops the server peers that cannot be installed or started, and returns the reasons."""
    reasons = {}
    for name in options.peers:
        try:
            with contenders.peer(name, load_case("embedded"), 1):
                pass
        except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
            print(f"Going on without {name}: {error}", file=sys.stderr)
            reasons[name] = str(error)
    options.peers = [name for name in options.peers if name not in reasons]
    return reasons


def describe_machine() -> Row:
    facts = json.loads(call_octavo("explain", EMBEDDED, "--json"))
    versions = [
        f"{each}=={importlib.metadata.version(each)}" for each in ("onnxruntime", "openvino")
    ]
    versions += [
        (installs.PEER_FILES / f"{name}.txt").read_text().split()[0] for name in contenders.PEERS
    ]
    return {"cpu": facts["cpu"], "isa": facts["isa"], "cpus": len(CPUS), "peers": versions}


def run_part(name: str, options: argparse.Namespace) -> Row:
    """A failure keeps the rows before it, and does not stop the other parts."""
    start = time.monotonic()
    part: Row = {"rows": [], "failure": None}
    try:
        for row in PARTS[name](options):
            print(f"{name}: {report.brief(row)}", file=sys.stderr)
            part["rows"].append(row)
    except Exception as error:
        traceback.print_exc()
        part["failure"] = str(error) or type(error).__name__
    part["seconds"] = round(time.monotonic() - start)
    print(f"{name} took {part['seconds']} s", file=sys.stderr)
    return part


def measure(options: argparse.Namespace) -> None:
    absent = try_peers(options) if PARTS_WITH_SERVER_PEERS & set(options.parts) else {}
    context = {
        "machine": describe_machine(),
        "started": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        "length": options.length,
        "rounds": options.rounds,
    }
    for name in options.parts:
        part = context | run_part(name, options)
        part["absent_peers"] = absent if name in PARTS_WITH_SERVER_PEERS else {}
        (options.output / f"{name}.json").write_text(json.dumps(part, indent=1) + "\n")


def main() -> None:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    if not options.report_only:
        measure(options)
    files = {name: options.output / f"{name}.json" for name in PARTS}
    parts = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    if not parts:
        raise SystemExit(f"{options.output} holds no results")
    print(report.write(parts, options.output))
    print(f"Saved as {options.output / 'report.md'}", file=sys.stderr)
    if failed := [name for name in options.parts if parts.get(name, {}).get("failure")]:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
