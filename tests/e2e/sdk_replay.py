"""Makes one list of calls through any of the three SDKs, once or as steady traffic.

    python tests/e2e/sdk_replay.py ADDRESS [--sdk python|asyncio|go|cpp] [--seconds N]

sends TRAFFIC to a server or a balancer that has the embedded model, and fails if any call does.

Each SDK has a program that takes an address and a file of cases. It prints a line for the result of
each case. Then four threads repeat the cases until standard input ends, with a line for each result
that differs from the first, and the last line is the number of those calls.
"""

import argparse
import asyncio
import base64
import contextlib
import functools
import itertools
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import octavo
from harness import BINARY, PATIENCE_S, ROOT, Tensors
from octavo._program import operator_call
from tritonclient.utils import np_to_triton_dtype

SDKS = ("python", "asyncio", "go", "cpp")
THREADS = 4

# Turns what a Python client's method returns into its result.
Wait = Callable[[Any], Any]


@dataclass
class Case:
    """`target` is a model's name for "infer", an operator's for "operation", whose keywords are
    then `inputs`, and an octavo.Program for "program" and "prepared"."""

    kind: str
    target: Any
    inputs: dict[str, Any]
    version: str = ""
    outputs: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        inputs, message = self.inputs, b""
        if self.kind == "operation":
            request = operator_call(vars(octavo.RawOps)[self.target], inputs).request
            inputs, message = {}, request.operation.SerializeToString()
        elif self.kind != "infer":
            message = self.target._message.SerializeToString()
        tensors = {
            name: {"type": np_to_triton_dtype(x.dtype), "shape": x.shape, "data": x.tobytes()}
            for name, x in inputs.items()
        }
        model = self.target if self.kind == "infer" else ""
        return {
            **{"kind": self.kind, "model": model, "version": self.version},
            **{"outputs": self.outputs, "inputs": tensors, "message": message},
        }

    def bind(self, client: Any, wait: Wait) -> Callable[[], str]:
        """A function that makes the call through the Python SDK, and gives its line."""
        prepare = functools.cache(lambda: wait(client.prepare(self.target)))

        def call() -> Iterable[np.ndarray]:
            if self.kind == "operation":
                result = wait(getattr(client.raw_ops, self.target)(**self.inputs))
                return result if isinstance(result, tuple) else [result]
            if self.kind == "program":
                return wait(client.run(self.target, self.inputs)).values()
            if self.kind == "prepared":
                return wait(prepare().run(self.inputs)).values()
            named = wait(
                client.infer(self.target, self.inputs, version=self.version, outputs=self.outputs)
            )
            return [named[name] for name in sorted(named)]

        def line() -> str:
            try:
                return line_of(*call())
            except octavo.Error as error:
                return f"ERROR {error.code.value[0]} {error.message}"

        return line


def line_of(*outputs: np.ndarray) -> str:
    return "OK" + "".join(
        f" {np_to_triton_dtype(x.dtype)}[{' '.join(map(str, x.shape))}]{x.tobytes().hex()}"
        for x in outputs
    )


def product_program(weights: np.ndarray) -> octavo.Program:
    program = octavo.Program()
    x = program.input("x", "uint8", [None, len(weights)])
    program.output("y", program.raw_ops.MatMulInteger(a=x, b=weights))
    return program


_RANDOM = np.random.default_rng(0)
ROWS: Tensors = {"x": _RANDOM.integers(0, 256, (2, 64), np.uint8)}
WEIGHTS = _RANDOM.integers(-128, 128, (3, 64, 16), np.int8)
TRAFFIC = [
    Case("infer", "digits", {"image": _RANDOM.integers(0, 17, (2, 1, 8, 8)).astype(np.float32)}),
    Case("operation", "MatMulInteger", {"a": ROWS["x"], "b": WEIGHTS[0]}),
    Case("program", product_program(WEIGHTS[0]), ROWS),
    *(Case("prepared", product_program(weights), ROWS) for weights in WEIGHTS[1:]),
]


def built(target: str) -> Path:
    """Builds a program of tests/client beside the binary under test."""
    subprocess.run(["cmake", "--build", BINARY.parent, "--target", target], check=True, stdout=2)
    return BINARY.parent / "tests/client" / target


@functools.cache
def _program(sdk: str) -> Path:
    if sdk == "cpp":
        return built("cpp_sdk_replay")
    path = BINARY.resolve().with_name("go_sdk_replay")
    subprocess.run(
        ["go", "build", "-o", path, "./internal/replay"], cwd=ROOT / "client/go", check=True
    )
    return path


@contextlib.contextmanager
def _blocking_client(address: str) -> Iterator[tuple[Any, Wait]]:
    with octavo.Client(address, timeout=PATIENCE_S) as client:
        yield client, lambda result: result


@contextlib.contextmanager
def _asyncio_client(address: str) -> Iterator[tuple[Any, Wait]]:
    """Its event loop has a thread of its own, to which the others hand their calls."""

    async def connect() -> octavo.aio.Client:
        return octavo.aio.Client(address, timeout=PATIENCE_S)

    def wait(call: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(call, loop).result()

    with contextlib.closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        thread.submit(loop.run_forever)
        try:
            client = wait(connect())
            yield client, wait
            wait(client.close())
        finally:
            loop.call_soon_threadsafe(loop.stop)


_PYTHON_CLIENTS = {"python": _blocking_client, "asyncio": _asyncio_client}


class Replay:
    """Traffic that lasts for a `with` block.

    `first` has each case's first result. After the block, `calls` counts the later calls and
    `changed` describes those whose result was another.
    """

    def __init__(self, sdk: str, address: str, cases: Sequence[Case] = TRAFFIC) -> None:
        self.first: list[str] = []
        self.changed: list[str] = []
        self.calls = 0
        start = self._start_threads if sdk in _PYTHON_CLIENTS else self._start_program
        self._stop = start(sdk, address, cases)

    def __enter__(self) -> "Replay":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    @property
    def failures(self) -> list[str]:
        return [line for line in self.first if not line.startswith("OK")] + self.changed

    def _start_threads(self, sdk: str, address: str, cases: Sequence[Case]) -> Callable[[], None]:
        with contextlib.ExitStack() as stack:
            client, wait = stack.enter_context(_PYTHON_CLIENTS[sdk](address))
            calls = [case.bind(client, wait) for case in cases]
            self.first = [call() for call in calls]
            connection = stack.pop_all()
        stopped, count, pool = threading.Event(), itertools.count(), ThreadPoolExecutor(THREADS)

        def repeat() -> None:
            while not stopped.is_set():
                i = next(count) % len(calls)
                if (line := calls[i]()) != self.first[i]:
                    self.changed.append(f"case {i} gave {line[:300]}")

        threads = [pool.submit(repeat) for _ in range(THREADS)]

        def stop() -> None:
            stopped.set()
            with connection, pool:
                for thread in threads:
                    thread.result()
            self.calls = next(count)

        return stop

    def _start_program(self, sdk: str, address: str, cases: Sequence[Case]) -> Callable[[], None]:
        with tempfile.NamedTemporaryFile("w") as file:
            listed = [case.to_json() for case in cases]
            json.dump(listed, file, default=lambda data: base64.b64encode(data).decode())
            file.flush()
            process = subprocess.Popen(
                [_program(sdk), address, file.name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            stdin, stdout = process.stdin, process.stdout
            assert stdin
            assert stdout
            self.first = [stdout.readline().rstrip("\n") for _ in cases]

        def stop() -> None:
            with process:
                stdin.close()
                lines = stdout.read().splitlines()
            if process.returncode != 0:
                raise RuntimeError(f"the {sdk} program exited with {process.returncode}")
            self.changed, self.calls = lines[:-1], int(lines[-1])

        return stop


def main() -> None:
    parser = argparse.ArgumentParser(description="Sends traffic through an SDK.")
    parser.add_argument("address")
    parser.add_argument("--sdk", choices=SDKS, default="python")
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    with Replay(arguments.sdk, arguments.address) as replay:
        time.sleep(arguments.seconds)
    print(*replay.failures, f"{replay.calls} calls, {len(replay.failures)} failed", sep="\n")
    sys.exit(bool(replay.failures))


if __name__ == "__main__":
    main()
