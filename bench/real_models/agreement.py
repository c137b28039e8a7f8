"""Compares served answers with onnxruntime's, on photographs, sentences, print and sound.

python bench/real_models/agreement.py [NAME ...]

Prints a Markdown table per model. onnxruntime's two optimized modes are held to the same
reference, to show how far another evaluation of the same file lands from it. Exits with 1 if
Octavo is further from the float model than the reference is, or much further from the reference
than onnxruntime's precise mode is.
"""

import argparse
import sys
from collections.abc import Iterable
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import onnxruntime
import oracle
import workloads
from catalog import float_path, quantized_path
from numpy.typing import NDArray
from serving import serve

COUNTS = {
    "resnet50": 200,
    "resnet18": 200,
    "resnet18-torch": 200,
    "vit": 50,
    "distilbert": 200,
    "minilm": 200,
    "gpt2-step": 100,
    "wav2vec2": 20,
    "ocr": 40,
    "ssdlite": 30,
    "ssdlite-float": 30,
}
REFERENCE = "onnxruntime, unoptimized (reference)"
PRECISE = "onnxruntime, x64quantprecision"
COSINE_MARGIN = 0.002
# A value that rounds the other way moves later roundings, so two right evaluations of a deep model
# drift apart. onnxruntime's two show by how much.
DRIFT_FACTOR = 1.5
# Two right evaluations are equally far from the float model, but for the chance of the sample.
FLOAT_FACTOR = 1.25
# A box is the same if it has the same label and overlaps this much, as intersection over union.
SAME_BOX = 0.9
# A score next to a threshold, or two that nearly tie, can keep or drop a box even in float.
BOX_MARGIN = 0.01

Rows = NDArray[np.float64]
# The outputs of each request, in the model's order.
Replies = list[list[NDArray[Any]]]


def keep(outputs: Iterable[NDArray[Any]]) -> list[NDArray[Any]]:
    """A detector's three outputs are all compared. A decoder's many more are only its past."""
    return list(outputs)[:3]


def to_rows(replies: Replies) -> Rows:
    """Logits as they are, and a sentence's token vectors as their mean."""
    return np.array([out.reshape(-1, out.shape[-1]).mean(0) for out, *_ in replies], np.float64)


def to_frames(replies: Replies) -> Rows:
    """The scores of every token, frame of sound or column of print."""
    return np.concatenate([out.reshape(-1, out.shape[-1]) for out, *_ in replies], dtype=np.float64)


def evaluate(session: onnxruntime.InferenceSession, requests: list[oracle.Tensors]) -> Replies:
    return [keep(session.run(None, request)) for request in requests]


def cosines(a: Rows, b: Rows) -> Rows:
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def report_embeddings(answers: dict[str, Rows], floats: Rows) -> bool:
    print_row("Engine", "Mean cosine to float", "Least", "Mean cosine to reference")
    print_row(*["---"] * 4)
    for engine, rows in answers.items():
        to_float, to_reference = cosines(rows, floats), cosines(rows, answers[REFERENCE])
        print_row(
            engine, *(f"{x:.5f}" for x in (to_float.mean(), to_float.min(), to_reference.mean()))
        )
    ours, theirs = (cosines(answers[engine], floats).mean() for engine in ("Octavo", REFERENCE))
    return bool(ours >= theirs - COSINE_MARGIN)


def report_logits(answers: dict[str, Rows], floats: Rows, step: float | None) -> bool:
    unit = "steps" if step else "logits"
    print_row(
        "Engine", "Top-1 as reference", f"Largest error, {unit}", "Mean error", "Top-1 as float"
    )
    print_row(*["---"] * 5)
    errors = {
        engine: np.abs(rows - answers[REFERENCE]) / (step or 1) for engine, rows in answers.items()
    }
    for engine, rows in answers.items():
        as_reference, as_float = (
            f"{(rows.argmax(1) == other.argmax(1)).sum()} of {len(rows)}"
            for other in (answers[REFERENCE], floats)
        )
        error = errors[engine]
        print_row(engine, as_reference, f"{error.max():.3g}", f"{error.mean():.3g}", as_float)
    same = (answers["Octavo"] == answers[PRECISE]).all(1)
    print(f"\nOctavo equals x64quantprecision in every logit on {same.sum()} of {len(same)}.")
    return bool(errors["Octavo"].mean() <= DRIFT_FACTOR * errors[PRECISE].mean())


def report_frames(answers: dict[str, Rows], floats: Rows) -> bool:
    print_row("Engine", "Top-1 as reference", "Top-1 as float", "From reference", "From float")
    print_row(*["---"] * 5)

    def distance(rows: Rows, other: Rows) -> float:
        return float(np.mean(np.linalg.norm(rows - other, axis=1) / np.linalg.norm(other, axis=1)))

    others = (answers[REFERENCE], floats)
    for engine, rows in answers.items():
        same = (f"{(rows.argmax(1) == other.argmax(1)).sum()} of {len(rows)}" for other in others)
        print_row(engine, *same, *(f"{distance(rows, other):.2%}" for other in others))
    ours, theirs = (distance(answers[engine], floats) for engine in ("Octavo", REFERENCE))
    return ours <= FLOAT_FACTOR * theirs


def overlaps(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """Of each box of `a` with each of `b`."""
    a = a[:, np.newaxis]
    sides = np.minimum(a[..., 2:], b[:, 2:]) - np.maximum(a[..., :2], b[:, :2])
    # A pixel more gives an area to a box that the image's edge has clipped to a line.
    shared = (sides + 1).clip(0).prod(-1)
    areas = sum((each[..., 2:] - each[..., :2] + 1).prod(-1) for each in (a, b))
    return shared / (areas - shared)


def score_errors(replies: Replies, expected: Replies) -> list[float]:
    """One for each expected box that has a match."""
    errors: list[float] = []
    for found, wanted in zip(replies, expected, strict=True):
        (boxes, scores, labels), (wanted_boxes, wanted_scores, wanted_labels) = found, wanted
        if len(boxes):
            overlap = overlaps(wanted_boxes, boxes) * (wanted_labels[:, np.newaxis] == labels)
            differences = np.abs(scores[overlap.argmax(1)] - wanted_scores)
            errors.extend(differences[overlap.max(1) >= SAME_BOX])
    return errors


def report_detections(answers: dict[str, Replies]) -> bool:
    print_row("Engine", "Boxes", "Of the reference's found", "Largest error of a score")
    print_row(*["---"] * 4)
    counts = {engine: sum(len(boxes) for boxes, *_ in each) for engine, each in answers.items()}
    wrong = {}
    for engine, replies in answers.items():
        errors = score_errors(replies, answers[REFERENCE])
        found = f"{len(errors)} of {counts[REFERENCE]}"
        print_row(engine, str(counts[engine]), found, f"{max(errors, default=0):.2g}")
        wrong[engine] = 1 - len(errors) / max(counts[engine], counts[REFERENCE])
    return wrong["Octavo"] <= DRIFT_FACTOR * wrong[PRECISE] + BOX_MARGIN


def compare(name: str, count: int) -> bool:
    path = quantized_path(name)
    requests = workloads.requests(name, count)
    with serve(name, "--workers", 1) as server:
        answers = {"Octavo": [keep(server.infer(name, request).values()) for request in requests]}
    for engine, load in [
        (REFERENCE, oracle.reference),
        (PRECISE, oracle.precise),
        ("onnxruntime, default", oracle.default),
    ]:
        answers[engine] = evaluate(load(path), requests)

    print(f"\n{name}, {count} requests, onnxruntime {onnxruntime.__version__}\n")
    if name.startswith("ssdlite"):
        return report_detections(answers)
    convert = to_frames if name in ("gpt2-step", "wav2vec2", "ocr") else to_rows
    rows = {engine: convert(replies) for engine, replies in answers.items()}
    floats = convert(evaluate(oracle.default(float_path(name)), requests))
    if convert is to_frames:
        return report_frames(rows, floats)
    if name == "minilm":
        return report_embeddings(rows, floats)
    return report_logits(rows, floats, oracle.output_step(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(COUNTS)}")
    parser.add_argument("--count", type=int, help="requests per model")
    arguments = parser.parse_args()
    failed = [
        name
        for name in arguments.names or COUNTS
        if not compare(name, arguments.count or COUNTS.get(name, 20))
    ]
    if failed:
        sys.exit(f"disagreement on {', '.join(failed)}")


if __name__ == "__main__":
    main()
