"""Runs the real binary for a test: $OCTAVO, or else build/octavo."""

import os
import re
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import np_to_triton_dtype

ROOT = Path(__file__).parents[2]
BINARY = Path(os.environ.get("OCTAVO", ROOT / "build/octavo"))
FREE_PORTS = {f"OCTAVO_{kind}_PORT": "0" for kind in ("GRPC", "HTTP", "METRICS")}
# Generous, for a busy machine or a sanitizer. Nothing that works waits this long.
PATIENCE_S = 60

Tensors = dict[str, np.ndarray]
T = TypeVar("T")


def eventually(probe: Callable[[], T], seconds: float = PATIENCE_S) -> T:
    """Polls until `probe` returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"not true within {seconds} s")
        time.sleep(0.01)
    return result


def run_octavo(*arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
    """Runs a command that ends by itself."""
    return subprocess.run(
        [BINARY, *map(str, arguments)],
        env=os.environ | FREE_PORTS | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )


def http_get(url: str | urllib.request.Request, **options: Any) -> tuple[int, str]:
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(**options)
    )
    try:
        with opener.open(url, timeout=PATIENCE_S) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def triton_inputs(inputs: Tensors) -> list[triton.InferInput]:
    tensors = []
    for name, value in inputs.items():
        tensors.append(triton.InferInput(name, list(value.shape), np_to_triton_dtype(value.dtype)))
        tensors[-1].set_data_from_numpy(value)
    return tensors


class Server:
    """`octavo serve` on free loopback ports, ready once constructed.

    `grpc`, `http` and `metrics` are host:port. `wrapper` is a command such as taskset. With
    `stalled_log`, standard error is a pipe that nobody reads. Leaving the `with` block fails unless
    the server then shuts down cleanly, so a crash fails its test.
    """

    def __init__(
        self,
        repository: Path | None = None,
        *flags: object,
        env: Mapping[str, str] | None = None,
        wrapper: Sequence[str] = (),
        binary: Path = BINARY,
        stalled_log: bool = False,
    ) -> None:
        self._folder = tempfile.TemporaryDirectory()
        stdout, self._stderr = (Path(self._folder.name) / name for name in ("stdout", "stderr"))
        source = ["--model-repository", repository] if repository else []
        with stdout.open("w") as out, self._stderr.open("w") as err:
            self.process = subprocess.Popen(
                [*wrapper, binary, "serve", *map(str, [*source, *flags])],
                env={**os.environ, **FREE_PORTS, **(env or {})},
                stdout=out,
                stderr=subprocess.PIPE if stalled_log else err,
            )
        try:
            eventually(lambda: "Try it" in stdout.read_text() or self.process.poll() is not None)
            if self.process.poll() is not None:
                raise RuntimeError(f"the server exited at its start:\n{self.log()}")
        except BaseException:
            self.process.kill()
            raise
        self.banner = stdout.read_text()
        self.grpc, self.http, self.metrics = (
            re.findall(rf"^  {label} +(?:https?://)?([^/\s]+)", self.banner, re.MULTILINE)[0]
            for label in ("gRPC", "HTTP", "Metrics")
        )
        self.client = triton.InferenceServerClient(self.grpc)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        with self._folder:
            self.client.close()
            self.process.terminate()
            try:
                code = self.process.wait(PATIENCE_S)
            finally:
                self.process.kill()
                if self.process.stderr:
                    self.process.stderr.close()
            if code != 0:
                raise RuntimeError(f"the server exited with {code}:\n{self.log()[-8000:]}")

    def infer(self, model: str, inputs: Tensors, **options: Any) -> Tensors:
        options.setdefault("client_timeout", PATIENCE_S)
        reply = self.client.infer(model, triton_inputs(inputs), **options)
        return {output.name: reply.as_numpy(output.name) for output in reply.get_response().outputs}

    def log(self) -> str:
        return self._stderr.read_text(errors="replace")

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples of this name that have these labels."""
        _, page = http_get(f"http://{self.metrics}/metrics")
        samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", page, re.MULTILINE)
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(float(value) for found, value in samples if all(w in found for w in wanted))

    def peak_resident_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024

    def resident_bytes(self) -> float:
        return self.metric("process_resident_memory_bytes")
