"""Fills FOLDER/<fuzzer>/ with what the end-to-end tests send and serve.

Usage, from the project's root: seeds.py FOLDER
"""

import hashlib
import http.client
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
        return proceed(call, request)


def save_decisions(corpus: Path) -> None:
    """After a first byte below 8, these two fuzzers take any bytes as a valid graph's recipe."""
    source = random.Random(0)
    for fuzzer in ("onnx", "operators"):
        for _ in range(200):
            save(corpus / fuzzer, b"\0" + source.randbytes(source.randrange(100, 1500)))


def main(corpus: Path) -> None:
    save_decisions(corpus)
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
