"""The tables of docs/performance.md, ready to paste."""

from collections.abc import Iterator, Mapping
from statistics import geometric_mean

from cases import Row
from engines import PEERS
from paired import describe
from tables import number, table
from targets import TITLES, real_int8, speedup

UNITS = {
    "minilm": "tokens",
    "wav2vec2": "samples",
    "ocr": "pixels wide",
    "gpt2-step": "tokens of past",
}


def engines(rows: list[Row]) -> str:
    lines = [
        {"Model": TITLES[row["model"]], "Octavo, ms": row["ms"]["octavo"]}
        | {TITLES[peer]: describe(row["ratio"][peer]) for peer in PEERS}
        | {"Share of peak": f"{row['peak_share']:.0%}" if row["peak_share"] else ""}
        for row in rows
    ]
    if real := real_int8(rows):
        means = {peer: geometric_mean(speedup(row, peer) for row in real) for peer in PEERS}
        lines.append(
            {"Model": "Geometric mean of the real int8 models", "Octavo, ms": ""}
            | {TITLES[peer]: f"{mean:.2f}x" for peer, mean in means.items()}
            | {"Share of peak": ""}
        )
    return table(lines)


def _over(above: float, below: float, unit: str) -> str:
    return f"{number(above)} over {number(below)} {unit}"


def _shape_lines(rows: Mapping[str, list[Row]]) -> Iterator[tuple[str, str, str]]:
    for row in rows.get("mixed", []):
        clients, ms = row["clients"], row["cpu_ms"]
        load = f"{clients} clients" if clients > 1 else "one client"
        yield (
            f"MiniLM, {load}: onnxruntime's CPU time in process over the whole server's",
            describe(row["ratio"]),
            _over(ms["onnxruntime"], ms["octavo"], "ms"),
        )
        if clients > 1:
            yield f"The mean batch with {load}", describe(row["batch"], "", 1), ""
    for row in rows.get("new-shapes", []):
        model, ms, (least, most) = row["model"], row["cpu_ms"], row["sizes"]
        yield (
            f"{TITLES[model]}, {least:,} to {most:,} {UNITS[model]}: CPU time of a new shape over "
            "a repeated one",
            describe(row["ratio"]),
            _over(ms["new"], ms["repeated"], "ms"),
        )
    for row in rows.get("shape-memory", []):
        before, after = row["mb"]
        yield (
            f"{TITLES[row['model']]}: memory after {row['shapes']:,} shapes over that after the "
            "10 largest",
            f"{after / before:.2f}x",
            _over(after, before, "MB"),
        )
    for row in rows.get("workers", []):
        one, two = row["per_second"]
        measure = "MiniLM in process: two workers over one"
        yield measure, describe(row["ratio"]), _over(two, one, "a second")


def varying_shapes(rows: Mapping[str, list[Row]]) -> str:
    """`rows` is by part."""
    headings = ("Measure", "Result", "From")
    return table(dict(zip(headings, line, strict=True)) for line in _shape_lines(rows))
