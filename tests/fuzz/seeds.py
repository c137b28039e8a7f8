"""Fills FOLDER/<fuzzer>/ with what the end-to-end tests send and serve.

Usage, from the project's root: seeds.py FOLDER
"""

import hashlib
import http.client
import json
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import grpc
import pytest

TESTS = "operator or program or protocol or bad_input or config or triton or test_rest.py"
TESTS += " or test_text_rest.py or test_text_tensors.py"
MAX_BYTES = 8192
FUZZER_OF_METHOD = {"ModelInfer": "codec", "Run": "operators"}
FUZZER_OF_FILE = {"*.onnx": "onnx", "config.pbtxt": "config"}


def save(folder: Path, seed: bytes) -> None:
    if len(seed) <= MAX_BYTES:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


class Recorder(grpc.UnaryUnaryClientInterceptor):
    def __init__(self, corpus: Path) -> None:
        self.corpus = corpus

    def intercept_unary_unary(self, proceed: Callable[..., Any], call: Any, request: Any) -> Any:
        if fuzzer := FUZZER_OF_METHOD.get(call.method.rpartition("/")[2]):
            seed = request if isinstance(request, bytes) else request.SerializeToString()
            save(self.corpus / fuzzer, seed)
            if b"BYTES" in seed:
                save(self.corpus / "text", seed)
        return proceed(call, request)


def save_decisions(corpus: Path) -> None:
    """After a first byte below 8, these two fuzzers take any bytes as a valid graph's recipe."""
    source = random.Random(0)
    for fuzzer in ("onnx", "operators"):
        for _ in range(200):
            save(corpus / fuzzer, b"\0" + source.randbytes(source.randrange(100, 1500)))


def save_text_folder(corpus: Path) -> None:
    """The settings of a model whose tokens have two numbers, joined as the fuzzer splits them."""
    modules = [
        {"type": kind, "path": kind} for kind in ("Transformer", "Pooling", "Dense", "Normalize")
    ]
    weights = b'{"linear.weight":{"dtype":"BF16","shape":[1,4],"data_offsets":[0,8]}}'
    files = {
        "config.json": {
            "model_type": "roberta",
            "max_position_embeddings": 9,
            "id2label": {0: "a"},
        },
        "tokenizer_config.json": {"model_max_length": 8, "truncation_side": "left"},
        "sentence_bert_config.json": {"max_seq_length": 6, "do_lower_case": True},
        "config_sentence_transformers.json": {"prompts": {"q": "q: "}, "default_prompt_name": "q"},
        "modules.json": modules,
        "Pooling/config.json": {"pooling_mode": ["max", "weightedmean"], "include_prompt": False},
        "Dense/config.json": {"in_features": 4, "out_features": 1, "bias": False},
    }
    seed = "".join(f"\n--{name}\n{json.dumps(content)}" for name, content in files.items()).encode()
    tensors = len(weights).to_bytes(8, "little") + weights + b"?" * 8
    save(corpus / "text", seed + b"\n--Dense/model.safetensors\n" + tensors)


def main(corpus: Path) -> None:
    save_decisions(corpus)
    save_text_folder(corpus)
    open_channel = grpc.insecure_channel

    def open_recording_channel(*arguments: Any, **options: Any) -> grpc.Channel:
        return grpc.intercept_channel(open_channel(*arguments, **options), Recorder(corpus))

    send = http.client.HTTPConnection.request

    def send_and_record(
        connection: Any, method: str, url: str, body: Any, headers: Any, **options: Any
    ) -> None:
        if isinstance(body, bytes):
            # The fuzzer takes a zero byte for the end of the JSON.
            end = int(headers.get("Inference-Header-Content-Length", len(body)))
            save(corpus / "rest", body[:end] + b"\0" + body[end:])
            if url.startswith("/v1/") or b"BYTES" in body:
                save(corpus / "text", body)
        send(connection, method, url, body, headers, **options)

    with (
        mock.patch("http.client.HTTPConnection.request", send_and_record),
        tempfile.TemporaryDirectory() as scratch,
        mock.patch("grpc.insecure_channel", open_recording_channel),
    ):
        pytest.main(["tests/e2e", "-q", "--tb=no", "-k", TESTS, "--basetemp", scratch])
        for pattern, fuzzer in FUZZER_OF_FILE.items():
            for path in filter(Path.is_file, Path(scratch).rglob(pattern)):
                save(corpus / fuzzer, path.read_bytes())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
