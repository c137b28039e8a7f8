"""The speed targets, and how the saved rows of each part measure up to them."""

import statistics
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from cases import INT8_MODELS, OTHER_WIDTH_MODELS, Row

TITLES = {
    "resnet50": "ResNet-50",
    "resnet18": "ResNet-18",
    "mobilenetv2": "MobileNetV2",
    "mobilenetv3": "MobileNetV3",
    "efficientnet": "EfficientNet-B0",
    "convnext": "ConvNeXt-T",
    "swin": "Swin-T",
    "ocr-detector:640": "OCR detector, 640 pixels",
    "minilm-static:128": "MiniLM, static, 128 tokens",
    "minilm-nncf:128": "MiniLM, NNCF, 128 tokens",
    "whisper-encoder": "Whisper-tiny encoder",
    "whisper-decoder:4": "Whisper-tiny decoder, 4 tokens",
    "resnet18-float": "ResNet-18, float",
    "minilm-float:128": "MiniLM, float, 128 tokens",
    "minilm-16bit:128": "MiniLM, 16-bit, 128 tokens",
    "minilm-4bit:128": "MiniLM, 4-bit, 128 tokens",
    "ocr": "OCR recognizer",
    "ocr:320": "OCR recognizer, 320 pixels",
    "gpt2-step": "GPT-2 step",
    "gpt2-step:64": "GPT-2 step, past of 64",
    "wav2vec2": "wav2vec2",
    "wav2vec2:16000": "wav2vec2, 1 s",
    "minilm": "MiniLM",
    "minilm:16": "MiniLM, 16 tokens",
    "minilm:128": "MiniLM, 128 tokens",
    "minilm:256": "MiniLM, 256 tokens",
    "mlp": "Wide MLP",
    "embedded": "Embedded model",
    "octavo": "Octavo",
    "onnxruntime": "onnxruntime",
    "onnxruntime-precise": "onnxruntime, exact",
    "openvino": "OpenVINO",
    "triton": "Triton",
    "mlserver": "MLServer",
}


class Verdict(NamedTuple):
    measure: str
    target: str
    measured: str
    met: bool


def at_least(measure: str, target: float, ratio: float, note: str = "") -> Verdict:
    return Verdict(measure, f"at least {target:g}x", f"{ratio:.2f}x{note}", ratio >= target)


def at_most(measure: str, target: float, ratio: float, note: str = "") -> Verdict:
    return Verdict(measure, f"at most {target:g}x", f"{ratio:.2f}x{note}", ratio <= target)


def grouped(rows: list[Row], key: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    return groups


def speedup(row: Row, peer: str) -> float:
    return row["ratio"][peer][1]


def lead(row: Row) -> float:
    """Over the faster peer."""
    return min(speedup(row, peer) for peer in ("onnxruntime", "openvino"))


def real_int8(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["model"] in INT8_MODELS]


def _least_lead(measure: str, target: float, rows: list[Row]) -> Iterator[Verdict]:
    if rows:
        worst = min(rows, key=lead)
        met = sum(lead(row) >= target for row in rows)
        note = f" at worst ({TITLES[worst['model']]}); met in {met} of {len(rows)}"
        yield at_least(f"{measure}, against the faster peer", target, lead(worst), note)


def _engines(rows: list[Row]) -> Iterator[Verdict]:
    one, two = ([row for row in rows if (row["batch"], row["threads"]) == (1, n)] for n in (1, 2))
    yield from _least_lead("Every real int8 model", 1.2, real_int8(one))
    if real_int8(one):
        mean = statistics.geometric_mean(map(lead, real_int8(one)))
        yield at_least("Their geometric mean", 1.5, mean)
    long = [row for row in one if row["model"] in ("whisper-encoder", "minilm:256")]
    yield from _least_lead("Long inputs", 1.5, long)
    yield from _least_lead("Every real int8 model on two threads", 1.05, real_int8(two))
    others = [row for row in one if row["model"] in OTHER_WIDTH_MODELS]
    yield from _least_lead("Float, 16-bit and 4-bit models", 1, others)


def _exactness(rows: list[Row]) -> Iterator[Verdict]:
    for model, group in grouped(rows, "model").items():
        cost = max(row["ms"]["exact"] / row["ms"]["uncorrected"] for row in group)
        target = 1.1 if model == "resnet50" else 1.25
        yield at_most(f"Cost of exactness: {TITLES[model]}", target, cost, " at worst")


def _servers(rows: list[Row]) -> Iterator[Verdict]:
    """Compares each server's best throughput, and p99 with as many clients as the peer had."""
    for model, group in grouped(rows, "model").items():
        ours = {row["clients"]: row for row in group if row["server"] == "octavo"}
        if not (peers := [row for row in group if row["server"] != "octavo"]):
            continue
        best, peer = (
            max(each, key=lambda row: row["per_second"]) for each in (ours.values(), peers)
        )
        ratio = best["per_second"] / peer["per_second"]
        p99 = ours[peer["clients"]]["p99_ms"] / peer["p99_ms"]
        cpu = best["cpu_ms_per_request"] / peer["cpu_ms_per_request"]
        target = 3 if model == "embedded" else 1.2
        limited = [TITLES[row["server"]] for row in (best, peer) if row["ghz_limited"]]
        yield Verdict(
            f"Served throughput against the best peer: {TITLES[model]}",
            f"at least {target:g}x, with no worse p99",
            f"{ratio:.2f}x {TITLES[peer['server']]}'s, with {p99:.2f}x its p99 and {cpu:.2f}x its"
            " CPU per request" + (f"; ghz limited {' and '.join(limited)}" if limited else ""),
            ratio >= target and p99 <= 1,
        )


def _memory(rows: list[Row]) -> Iterator[Verdict]:
    sizes = {TITLES[row["server"]]: row["loaded_mb"] for row in rows}
    measured = ", ".join(f"{name} {mb:.0f} MB" for name, mb in sizes.items())
    ours = sizes.pop("Octavo")
    measure = "Resident memory serving ResNet-50 on 2 workers"
    yield Verdict(measure, "under 200 MB", f"{ours:.0f} MB", ours < 200)
    if sizes:
        yield Verdict(measure, "under each peer's", measured, ours < min(sizes.values()))


def _scaling(rows: list[Row]) -> Iterator[Verdict]:
    for row in rows:
        time, memory = (row[key][1] / row[key][0] for key in ("seconds", "mb"))
        measured = f"{time:.1f}x the time, {memory:.1f}x the memory"
        if row["bounds_time"]:
            yield Verdict(row["growth"], "at most 10x each", measured, max(time, memory) <= 10)
        else:
            yield Verdict(row["growth"], "at most 10x the memory", measured, memory <= 10)


def _varying_shapes(rows: Mapping[str, list[Row]]) -> Iterator[Verdict]:
    for row in rows.get("mixed", []):
        measure = f"Served mixed lengths against onnxruntime in process, {row['clients']} in flight"
        yield at_least(measure, 1.5 if row["clients"] > 1 else 1.05, row["ratio"][1])
        if row["clients"] > 1:
            yield Verdict(
                "Its mean batch", "at least 8", f"{row['batch'][1]:.1f}", row["batch"][1] >= 8
            )
    for row in rows.get("new-shapes", []):
        measure = f"A new shape against a repeated one: {TITLES[row['model']]}"
        yield at_most(measure, 1.1, row["ratio"][1], f"; {row['total_ratio']:.2f}x in total")
    for row in rows.get("shape-memory", []):
        measure = f"Memory after {row['shapes']:,} shapes: {TITLES[row['model']]}"
        yield at_most(measure, 1.2, row["mb"][1] / row["mb"][0])
    for row in rows.get("workers", []):
        yield at_least("Two workers against one, on mixed lengths", 1.8, row["ratio"][1])


def judge(rows: Mapping[str, list[Row]], isa: str) -> Iterator[Verdict]:
    """`rows` is by part. A part that has none gives no verdict."""
    vnni = "VNNI" in isa or "AMX" in isa
    if rows.get("engines"):
        yield from _engines(rows["engines"])
    yield from _varying_shapes(rows)
    if not vnni:
        yield from _exactness(rows.get("exactness", []))
    for row in rows.get("overhead", []):
        note = f" ({row['served']:.1f} against {row['engine']:.1f} a second)"
        measure = "Served ResNet-50 throughput against the engine's"
        yield at_least(measure, 0.9, row["served"] / row["engine"], note)
    yield from _servers(rows.get("servers", []))
    for row in rows.get("batching", []):
        note = f" ({row['on']:.0f} against {row['off']:.0f} a second)"
        measure = "Batching on against off, wide MLP, 32 clients"
        yield at_least(measure, 4, row["on"] / row["off"], note)
    for row in rows.get("lone", []):
        request, compute, live = (1e3 * row[f"{key}_ms"] for key in ("request", "compute", "live"))
        note = f" ({request:.0f} less {compute:.0f}, against {live:.0f} µs)"
        measure = "A lone request to the embedded model, less its compute, against ServerLive"
        yield at_most(measure, 1.5, (request - compute) / live, note)
    if rows.get("memory"):
        yield from _memory(rows["memory"])
    for row in rows.get("start", []):
        measured = f"{row['ready_s']:.2f} s; first answer at {row['first_answer_s']:.2f} s"
        yield Verdict("Start to ready, ResNet-50", "under 2 s", measured, row["ready_s"] < 2)
    yield from _scaling(rows.get("scaling", []))
