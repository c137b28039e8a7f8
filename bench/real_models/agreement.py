"""Compares served answers with onnxruntime's, on real photographs and sentences.

python bench/real_models/agreement.py [NAME ...]

Prints a Markdown table per model. onnxruntime's two optimized modes are held to the same
reference, to show how far another evaluation of the same file lands from it. Exits with 1 if
Octavo's embeddings are further from the float model's than the reference's are, or if Octavo is
much further from the reference than onnxruntime's precise mode is.
"""

import argparse
import sys

import no_telemetry  # noqa: F401
import numpy as np
import onnxruntime
import oracle
import workloads
from catalog import float_path, quantized_path
from numpy.typing import NDArray
from serving import serve

COUNTS = {"resnet50": 200, "resnet18-torch": 200, "vit": 50, "distilbert": 200, "minilm": 200}
REFERENCE = "onnxruntime, unoptimized (reference)"
PRECISE = "onnxruntime, x64quantprecision"
COSINE_MARGIN = 0.002
# A value that rounds the other way moves later roundings, so two right evaluations of a deep model
# drift apart. onnxruntime's two show by how much.
DRIFT_FACTOR = 1.5

Rows = NDArray[np.float64]


def to_rows(outputs: list[NDArray[np.float32]]) -> Rows:
    """Logits as they are, and a sentence's token vectors as their mean."""
    return np.array([out.reshape(-1, out.shape[-1]).mean(0) for out in outputs], np.float64)


def evaluate(session: onnxruntime.InferenceSession, requests: list[oracle.Tensors]) -> Rows:
    return to_rows([session.run(None, request)[0] for request in requests])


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


def compare(name: str, count: int) -> bool:
    path = quantized_path(name)
    requests = workloads.requests(name, count)
    with serve(name, "--workers", 1) as server:
        replies = [server.infer(name, request) for request in requests]
    answers = {"Octavo": to_rows([next(iter(reply.values())) for reply in replies])}
    for engine, load in [
        (REFERENCE, oracle.reference),
        (PRECISE, oracle.precise),
        ("onnxruntime, default", oracle.default),
    ]:
        answers[engine] = evaluate(load(path), requests)
    floats = evaluate(oracle.default(float_path(name)), requests)

    print(f"\n{name}, {count} requests, onnxruntime {onnxruntime.__version__}\n")
    if name == "minilm":
        return report_embeddings(answers, floats)
    return report_logits(answers, floats, oracle.output_step(path))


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
