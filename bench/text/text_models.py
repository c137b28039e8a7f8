"""Fetches the real text models, and exports those that come without an ONNX file.

python bench/text/text_models.py [NAME ...]
"""

import os
import sys
from pathlib import Path
from typing import Any

os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import torch
import transformers
from huggingface_hub import snapshot_download

REPOSITORY = Path.home() / ".cache" / "octavo" / "text-models"
EMBEDDERS = {
    "all-MiniLM-L6-v2": "sentence-transformers",
    "paraphrase-multilingual-MiniLM-L12-v2": "sentence-transformers",
    "e5-small-v2": "intfloat",
    "all-mpnet-base-v2": "sentence-transformers",
}
RERANKER = "ms-marco-MiniLM-L6-v2"
CLASSIFIER = "distilbert-base-uncased-finetuned-sst-2-english"
OWNERS = {**EMBEDDERS, RERANKER: "cross-encoder", CLASSIFIER: "distilbert"}


class FirstOutput(torch.nn.Module):
    """A Transformers model with positional inputs and one output."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def export(folder: Path, embeds: bool) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if not (folder / "tokenizer.json").exists():
        tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    kind = transformers.AutoModel if embeds else transformers.AutoModelForSequenceClassification
    # With padding, so that the trace keeps the mask.
    example = tokenizer(["One", "A longer sentence"], padding=True, return_tensors="pt")
    names = list(example)
    axes = {0: "batch", 1: "sequence"}
    output = {"last_hidden_state": axes} if embeds else {"logits": {0: "batch"}}
    (folder / "onnx").mkdir(exist_ok=True)
    torch.onnx.export(
        FirstOutput(kind.from_pretrained(folder, attn_implementation="eager"), names).eval(),
        tuple(example.values()),
        str(folder / "onnx/model.onnx"),
        input_names=names,
        output_names=list(output),
        dynamic_axes={**dict.fromkeys(names, axes), **output},
        opset_version=17,
        dynamo=False,
    )


def text_model(name: str) -> Path:
    """The model's folder, which is made on first use."""
    folder = REPOSITORY / name
    if not (folder / "onnx/model.onnx").exists():
        wanted = ["*.json", "vocab.txt", "model.safetensors", "onnx/model.onnx"]
        snapshot_download(f"{OWNERS[name]}/{name}", local_dir=folder, allow_patterns=wanted)
    if not (folder / "onnx/model.onnx").exists():
        export(folder, name in EMBEDDERS)
    return folder


if __name__ == "__main__":
    for each in sys.argv[1:] or OWNERS:
        print(text_model(each))
