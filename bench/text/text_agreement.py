"""Compares the served text models with sentence-transformers and Transformers.

python bench/text/text_agreement.py [--count N] [NAME ...]
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from text_models import CLASSIFIER, EMBEDDERS, OWNERS, RERANKER, text_model

ROOT = Path(__file__).parents[2]
sys.path += [
    str(ROOT / each) for each in ("bench", "bench/real_models", "client/python", "tests/e2e")
]

import numpy as np  # noqa: E402
import octavo  # noqa: E402
import samples  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402
from harness import Server  # noqa: E402
from numpy.typing import NDArray  # noqa: E402
from sentence_transformers import SentenceTransformer  # noqa: E402
from tables import table  # noqa: E402
from tokenizers import Tokenizer  # noqa: E402
from varied_strings import id_probe, token_differences  # noqa: E402

Row = dict[str, object]

OTHER_LANGUAGES = [
    "Der Zug nach Köln fährt heute zwanzig Minuten später ab.",
    "¿Dónde puedo devolver un paquete que llegó dañado?",
    "Завтра утром обещают сильный снег.",
    "この店のラーメンは安くておいしいです。",
    "请把会议改到下周三下午。",
    "أين أقرب محطة للحافلات؟",
]
# The least cosine in float, and the mean one in int8. The other two models are only reported.
LEAST_FLOAT_COSINE, MEAN_INT8_COSINE = 0.99999, 0.998
HELD_TO_INT8_TARGET = ("all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2")
MOST_FLOAT_LOGIT_ERROR = 1e-3


def clients(folder: Path) -> Iterator[tuple[str, octavo.Client]]:
    for precision, flags in {"float": [], "int8": ["--quantize"]}.items():
        with (
            Server(None, folder, "--workers", 1, *flags) as server,
            octavo.Client(server.grpc) as client,
        ):
            yield precision, client


def count_token_differences(folder: Path, limit: int = 64) -> int:
    with tempfile.TemporaryDirectory() as probe:
        shutil.copy(folder / "tokenizer.json", probe)
        Path(probe, "tokenizer_config.json").write_text(f'{{"model_max_length": {limit}}}')
        Path(probe, "model.onnx").write_bytes(id_probe(limit).SerializeToString())
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        with Server(None, probe, "--model-name", "probe") as server:
            return len(token_differences(server, "probe", tokenizer, limit))


def compare_embeddings(name: str, texts: list[str]) -> Iterator[Row]:
    folder = text_model(name)
    if "multilingual" in name:
        texts = texts + OTHER_LANGUAGES
    right = SentenceTransformer(str(folder), device="cpu").encode(texts, batch_size=8).astype("f8")
    right /= np.linalg.norm(right, axis=1, keepdims=True)
    for precision, client in clients(folder):
        cosines = (client.embed(name, texts) * right).sum(axis=1)
        if precision == "float":
            met = cosines.min() >= LEAST_FLOAT_COSINE
        else:
            met = cosines.mean() >= MEAN_INT8_COSINE or name not in HELD_TO_INT8_TARGET
        result = f"cosine: mean {cosines.mean():.7f}, least {cosines.min():.7f}"
        yield {"Model": name, "Check": precision, "Result": result, "Met": bool(met)}


def logits_of(folder: Path, *columns: list[str]) -> tuple[NDArray[np.float32], list[str]]:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    with torch.no_grad():
        rows = [
            model(**tokenizer(*case, truncation=True, return_tensors="pt")).logits[0].numpy()
            for case in zip(*columns, strict=True)
        ]
    return np.array(rows), list(model.config.id2label.values())


def compare_logits(name: str, texts: list[str]) -> Iterator[Row]:
    folder, query = text_model(name), "How are exceptions handled?"
    columns = [[query] * len(texts), texts] if name == RERANKER else [texts]
    right, labels = logits_of(folder, *columns)
    for precision, client in clients(folder):
        if name == CLASSIFIER:
            results = client.classify(name, texts, raw_scores=True)
            logits = np.array([[dict(each)[label] for label in labels] for each in results])
            same = (
                f"the same label for {(logits.argmax(1) == right.argmax(1)).sum()} of {len(texts)}"
            )
        else:
            ranked = client.rerank(name, query, texts, raw_scores=True)
            logits = np.array([[score] for _, score in sorted(ranked)])
            best = set(np.argsort(-right[:, 0])[:10])
            same = f"{len(best & {each.index for each in ranked[:10]})} of the same best 10"
        errors = np.abs(logits - right)
        result = f"logit error: mean {errors.mean():.2g}, most {errors.max():.2g}; {same}"
        met = precision != "float" or errors.max() <= MOST_FLOAT_LOGIT_ERROR
        yield {"Model": name, "Check": precision, "Result": result, "Met": bool(met)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(OWNERS)}")
    parser.add_argument("--count", type=int, default=100, help="of sentences (100)")
    options = parser.parse_args()
    texts = samples.sentences(options.count, seed=0)
    # One text that every model must cut.
    texts.append(" ".join(samples.sentences(60, seed=1)))
    rows: list[Row] = []
    for name in options.names or OWNERS:
        differences = count_token_differences(text_model(name))
        result = f"{differences} of 2,000 strings and 2,000 pairs differ"
        found: list[Row] = [
            {"Model": name, "Check": "tokens", "Result": result, "Met": not differences}
        ]
        found += (compare_embeddings if name in EMBEDDERS else compare_logits)(name, texts)
        print(*found, sep="\n", file=sys.stderr)
        rows += found
    print(table(rows))
    sys.exit(not all(row["Met"] for row in rows))


if __name__ == "__main__":
    main()
