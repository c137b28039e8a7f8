"""Turns the saved parts into Markdown."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import manual_tables
import paired
import plots
import targets
from cases import Row
from tables import number, table
from targets import TITLES


def brief(row: Row) -> str:
    return str(json.loads(json.dumps(row), parse_float=lambda text: float(number(float(text)))))


def _engine_cells(row: Row) -> Row:
    cells = {"Model": TITLES[row["model"]], "Batch": row["batch"], "Threads": row["threads"]}
    for name, ms in row["ms"].items():
        ratio = "" if name == "octavo" else f"; {paired.describe(row['ratio'][name])}"
        cells[TITLES[name]] = number(ms) + ratio
    return cells | {"Error of each": " / ".join(f"{each:.1%}" for each in row["error"].values())}


def _exactness_cells(row: Row) -> Row:
    exact, uncorrected = row["ms"]["exact"], row["ms"]["uncorrected"]
    return {
        "Model": TITLES[row["model"]],
        "Batch": row["batch"],
        "Exact": exact,
        "Uncorrected": uncorrected,
        "Cost": f"{exact / uncorrected:.2f}x",
    }


def _kernel_cells(row: Row) -> Row:
    headings = {"octavo": "Octavo", "onednn": "Bare oneDNN", "igemm_s16": "In int16", "peak": "CPU"}
    return {"Kernel": row["kernel"]} | {
        heading: row["gops"].get(name, "") for name, heading in headings.items()
    }


def _server_cells(row: Row) -> Row:
    return {
        "Model": TITLES[row["model"]],
        "Clients": row["clients"],
        "Server": TITLES[row["server"]],
        "Max batch": row["max_batch"] or "default",
        "OK/s": row["per_second"],
        "p50 ms": row["p50_ms"],
        "p99 ms": row["p99_ms"],
        "CPU ms per request": row["cpu_ms_per_request"],
        "Resident MB": row["resident_mb"],
        "ghz CPU": f"{row['ghz_cpu']:.0%}" + (" (the limit)" if row["ghz_limited"] else ""),
        "OK / failed": f"{row['ok']} / {row['failed']}",
        "Error": f"{row['error']:.1%}",
    }


def _memory_cells(row: Row) -> Row:
    return {
        "Server": TITLES[row["server"]],
        "When ready": row["ready_mb"],
        "After 32 clients": row["loaded_mb"],
        "Peak": row["peak_mb"],
    }


def _scaling_cells(row: Row) -> Row:
    seconds, mb = (" to ".join(map(number, row[key])) for key in ("seconds", "mb"))
    return {"Growth": row["growth"], "Seconds": seconds, "MB": mb}


def _comparison_cells(row: Row) -> Row:
    return {
        "Model": TITLES[row["model"]],
        "Clients": row["clients"],
        "Before": row["cpu_ms"]["before"],
        "After": row["cpu_ms"]["after"],
        "Before over after": paired.describe(row["ratio"]),
        "Replies with equal bytes": f"{row['equal']} of {row['compared']}",
        "Distance": f"{row['distance']:.2%}",
    }


SECTIONS: dict[str, tuple[str, str, Callable[[Row], Row]]] = {
    "engines": (
        "Engines",
        "Milliseconds per batch, and a peer's time over Octavo's, with its quartiles. An error is "
        "the distance from onnxruntime's unoptimized answer, relative to its norm.",
        _engine_cells,
    ),
    "exactness": ("Cost of exactness", "Milliseconds per batch, on one thread.", _exactness_cells),
    "kernels": ("Kernels", "GOPS on one thread.", _kernel_cells),
    "servers": (
        "Servers",
        "A server has one CPU, and ghz another. A peer's max batch is the fastest of those tried. "
        "With under 100 replies, p99 is close to the slowest one.",
        _server_cells,
    ),
    "memory": ("Memory", "Resident MB of all processes, with ResNet-50 on 2 CPUs.", _memory_cells),
    "scaling": (
        "Ten times the work",
        "Memory is above that of a server with the embedded model: the peak for requests, and the "
        "resident size for models.",
        _scaling_cells,
    ),
    "compare": (
        "Against another binary",
        "Milliseconds of the whole server's CPU per request, on one worker. The distance between "
        "the two answers is relative to their norm.",
        _comparison_cells,
    ),
}


def _provenance(parts: Mapping[str, Row]) -> Iterator[str]:
    """Parts may come from several runs, so each run is named."""
    for started, run in targets.grouped(
        [p | {"name": n} for n, p in parts.items()], "started"
    ).items():
        machine = run[0]["machine"]
        yield (
            f"- {', '.join(part['name'] for part in run)}: {started}, {machine['cpu']} "
            f"({machine['isa']}), {machine['cpus']} CPUs, `--length {run[0]['length']:g} --rounds "
            f"{run[0]['rounds']}`, `{' '.join(machine['peers'])}`"
        )
    for name, part in parts.items():
        if part["failure"]:
            yield f"- **{name} failed**, so its rows are incomplete: {part['failure']!r}"
        for peer, reason in part["absent_peers"].items():
            yield f"- **{name} ran without {TITLES[peer]}**: {reason!r}"


def write(parts: Mapping[str, Row], folder: Path) -> str:
    """Writes report.md and its plots, and returns it."""
    rows = {name: part["rows"] for name, part in parts.items()}
    isa = next(iter(parts.values()))["machine"]["isa"]
    verdicts = table(
        {"Measure": measure, "Target": target, "Measured": measured}
        | {"Result": "met" if met else "**missed**"}
        for measure, target, measured, met in targets.judge(rows, isa)
    )
    blocks = ["# Benchmark", "\n".join(_provenance(parts))]
    if verdicts:
        blocks += ["## Targets", verdicts]
    for name, (heading, caption, cells) in SECTIONS.items():
        if rows.get(name):
            blocks += [f"## {heading}", caption, table(map(cells, rows[name]))]
    if rows.get("servers"):
        plots.latency_against_throughput(rows["servers"], folder / "latency-throughput.svg")
        blocks += ["## Latency against throughput", "![Each server's](latency-throughput.svg)"]
    if lone := [row for row in rows.get("engines", []) if row["batch"] == row["threads"] == 1]:
        plots.speedups(lone, folder / "engines.svg")
        blocks += ["## One request on one thread", manual_tables.engines(lone)]
        blocks.append("![The peers' time over Octavo's](engines.svg)")
    if shapes := manual_tables.varying_shapes(rows):
        blocks += ["## Varying shapes", shapes]
    text = "\n\n".join(blocks) + "\n"
    (folder / "report.md").write_text(text)
    return text
