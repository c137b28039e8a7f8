"""Serves each real file, checks its answer, and times it against default onnxruntime.

Both engines have one thread, and take turns. Octavo's time is the one that its server reports for
computing a request. Exits with 1 if a file is refused or wrong.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import shelf  # isort: split

import oracle
import paired
import tables
from serving import Server
from tritonclient.utils import InferenceServerException
from verdicts import RULES


def turn(timed_call: Callable[[], float], seconds: float) -> float:
    """The median in milliseconds. A quick call's first run only refills the CPU's caches."""
    deadline = time.perf_counter() + seconds
    times = [timed_call()]
    while time.perf_counter() < deadline:
        times.append(timed_call())
    return statistics.median(times[1:] or times) * 1e3


def race(server: Server, path: Path, request: Any, rounds: int, seconds: float) -> dict[str, Any]:
    """`path` is a model that the server has loaded."""
    name, session = path.parents[1].name, oracle.default(path)

    def computed_seconds() -> float:
        [model] = server.client.get_inference_statistics(name).model_stats
        return model.inference_stats.compute_infer.ns / 1e9

    def ours() -> float:
        before = computed_seconds()
        server.infer(name, request)
        return computed_seconds() - before

    def theirs() -> float:
        start = time.perf_counter()
        session.run(None, request)
        return time.perf_counter() - start

    theirs()
    turns = {"Octavo": partial(turn, ours, seconds), "onnxruntime": partial(turn, theirs, seconds)}
    figures = paired.take_turns(turns, rounds)
    speed_up = paired.describe(paired.ratio(figures["onnxruntime"], figures["Octavo"]))
    times = {f"{engine}, ms": ms for engine, ms in paired.medians(figures).items()}
    return times | {"Speed-up": speed_up}


def compare(name: str, arguments: argparse.Namespace) -> dict[str, Any]:
    made = shelf.read(name)
    row: dict[str, Any] = {"File": name}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).symlink_to(shelf.SHELF / name)
        with Server(Path(folder), "--workers", 1, "--threads-per-worker", 1) as server:
            try:
                ours = server.infer(name, dict(made.request))
            except InferenceServerException as refusal:
                return row | {"Verdict": f"refused: {refusal.message()}"}
            error, limit = RULES[made.rule](shelf.model_path(name), made, ours)
            row |= {"Verdict": "right" if error <= limit else "wrong", "Rule": made.rule}
            row |= {"Error": error, "Allowed": limit}
            if not arguments.check_only:
                row |= race(
                    server,
                    shelf.model_path(name),
                    made.request,
                    arguments.rounds,
                    arguments.seconds,
                )
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="of names")
    parser.add_argument("--check-only", action="store_true", help="time nothing")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.15, help="of one turn")
    arguments = parser.parse_args()
    names = sorted({path.name for each in arguments.patterns for path in shelf.SHELF.glob(each)})
    if not names:
        parser.error(f"{shelf.SHELF} has no such file; run make_files.py first")
    if not arguments.check_only:
        # The server inherits this, so both engines run on the same CPU and find it awake.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows = []
    for name in names:
        rows.append(compare(name, arguments))
        print(json.dumps(rows[-1]), file=sys.stderr, flush=True)
    headings = max(rows, key=len)
    print(tables.table({key: row.get(key, "") for key in headings} for row in rows))
    return int(any(row["Verdict"] != "right" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
