"""Mixes model and operator calls, bad requests, cancellations, dropped connections and reloads.

Fails if a reply is wrong or missing, or if the server's memory grows.
"""

import argparse
import collections
import contextlib
import itertools
import random
import shutil
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import graphs
import grpc
import numpy as np
import octavo
from calls import ROW, connect, floats, open_channel, request
from harness import PATIENCE_S, ROOT, Server, eventually
from tritonclient.grpc import service_pb2_grpc

CALLERS = 8
RELOAD_INTERVAL_S = 0.5
# Room for malloc's ups and downs. A leak of 32 bytes a request passes it in a full run.
MEMORY_SLACK = 8e6


class SoakError(Exception):
    pass


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise SoakError(fault)


def build_repository(folder: Path) -> Path:
    graphs.publish(folder, "static", graphs.int8_mlp(width=64, layers=2))
    graphs.publish(folder, "dynamic", graphs.int8_mlp(width=64, layers=2, dynamic=True))
    graphs.publish(folder, "digits", (ROOT / "server/embedded/digits.onnx").read_bytes())
    graphs.publish(folder, "lookup", graphs.lookup(np.array([1, 2], np.float32)))
    graphs.publish(folder, "changing", graphs.adder(1))
    return folder


class Traffic:
    """Each method makes one kind of call, and checks its answer."""

    def __init__(self, server: Server, operators: octavo.Client) -> None:
        self.server, self.operators, self.stub = server, operators, connect(server)
        numbers = np.random.default_rng(0)
        requests = []
        for i in range(30):
            x = (numbers.normal(size=(1 + i % 3, 64)) * 2 ** (i % 5)).astype(np.float32)
            requests += [request("static", x), request("dynamic", x)]
            requests.append(request("digits", np.abs(x).reshape(-1, 1, 8, 8)))
            requests[-1].inputs[0].name = "image"
        # What each gives alone, on a quiet server.
        self.known = [(each, self.infer(each).raw_output_contents[0]) for each in requests]
        self.matrices = list(numbers.integers(-128, 128, (8, 16, 16), np.int8))

    def infer(self, message: Any) -> Any:
        return self.stub.ModelInfer(message, timeout=PATIENCE_S)

    def model(self) -> None:
        message, answer = random.choice(self.known)
        expect(self.infer(message).raw_output_contents[0] == answer, "a model's reply changed")

    def changing_model(self) -> None:
        reply = self.infer(request("changing"))
        expect(floats(reply) == (ROW[0] + int(reply.model_version)).tolist(), "wrong version ran")

    def operator(self) -> None:
        lhs, rhs = random.choices(self.matrices, k=2)
        units = {f"{side}_scales": np.float32(1) for side in ("lhs", "rhs", "output")}
        zeros = {f"{side}_zero_points": np.int32(0) for side in ("lhs", "rhs", "output")}
        bounds = {}
        for side, bits in (("lhs", 7), ("rhs", 7), ("output", 31)):
            bounds[f"{side}_quantization_min_val"] = -(2**bits)
            bounds[f"{side}_quantization_max_val"] = 2**bits - 1
        product = self.operators.raw_ops.UniformQuantizedDot(
            lhs=lhs, rhs=rhs, Tout="qint32", **units, **zeros, **bounds
        )
        expect((product == lhs.astype(np.int32) @ rhs).all(), "wrong product")

    def bad_request(self) -> None:
        message, code = random.choice(
            [
                (request(f"absent-{random.random()}"), "NOT_FOUND"),
                (request("static"), "INVALID_ARGUMENT"),
                (request("lookup", np.array([2], np.int64)), "INVALID_ARGUMENT"),
            ]
        )
        try:
            self.infer(message)
        except grpc.RpcError as error:
            expect(error.code().name == code, f"{error.code()} in place of {code}")
        else:
            raise SoakError("a bad request was accepted")

    def abandoned(self) -> None:
        message, answer = random.choice(self.known)
        call = self.stub.ModelInfer.future(message, timeout=random.uniform(0, 0.002))
        if random.random() < 0.5 and call.cancel():
            return
        if call.code() == grpc.StatusCode.OK:
            expect(call.result().raw_output_contents[0] == answer, "a late reply was wrong")
        else:
            expect(call.code().name in ("DEADLINE_EXCEEDED", "CANCELLED"), str(call.code()))

    def dropped_connection(self) -> None:
        with open_channel(self.server) as channel:
            infer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
            calls = [infer.future(message) for message, _ in random.choices(self.known, k=8)]
            calls[0].result(PATIENCE_S)
        host, port = self.server.grpc.split(":")
        with socket.create_connection((host, int(port))) as half_open:
            half_open.sendall(b"PRI * HTTP/2.0\r\n")

    def mix(self) -> dict[Callable[[], None], int]:
        return {
            self.model: 650,
            self.changing_model: 150,
            self.operator: 80,
            self.bad_request: 70,
            self.abandoned: 48,
            self.dropped_connection: 2,
        }


def keep_calling(traffic: Traffic, count: int, seconds: float, stop: threading.Event) -> list[str]:
    mix = traffic.mix()
    kinds = random.choices(list(mix), list(mix.values()), k=count)
    start = time.monotonic()
    for done, kind in enumerate(kinds):
        # In bursts, so that queues and batches form.
        if done % 50 == 0 and stop.wait(start + seconds * done / count - time.monotonic()):
            break
        kind()
    return [kind.__name__ for kind in kinds]


def keep_reloading(server: Server, repository: Path, stop: threading.Event) -> list[float]:
    """Returns the server's memory after each reload."""
    memory: list[float] = []
    for version in itertools.count(2):
        if stop.wait(RELOAD_INTERVAL_S):
            break
        content = graphs.adder(version).SerializeToString()
        graphs.publish(repository, "changing", content[:40], version)
        eventually(lambda: server.metric("octavo_model_load_failed"))
        graphs.publish(repository, "changing", content, version)
        eventually(lambda: not server.metric("octavo_model_load_failed"))
        shutil.rmtree(repository / "changing" / str(version - 1))
        # The same content again, which replaces a busy program.
        static = repository / "static/1/model.onnx"
        graphs.publish(repository, "static", static.read_bytes())
        memory.append(server.resident_bytes())
    return memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--requests", type=int, default=500_000)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        repository = build_repository(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        server = stack.enter_context(Server(repository, "--poll-interval", "100ms"))
        traffic = Traffic(server, stack.enter_context(octavo.Client(server.grpc)))
        threads, stop = stack.enter_context(ThreadPoolExecutor(CALLERS + 1)), threading.Event()
        stack.callback(stop.set)

        start = time.monotonic()
        reloads = threads.submit(keep_reloading, server, repository, stop)
        share = -(-options.requests // CALLERS)
        callers = [
            threads.submit(keep_calling, traffic, share, options.seconds, stop)
            for _ in range(CALLERS)
        ]
        tasks: list[Future[Any]] = [reloads, *callers]
        for task in tasks:
            task.add_done_callback(lambda done: stop.set() if done.exception() else None)
        kinds = collections.Counter(kind for caller in callers for kind in caller.result())
        stop.set()
        memory = reloads.result()
        eventually(lambda: server.metric("octavo_requests_in_flight") == 0)

    early, late = (statistics.median(np.array_split(memory, 4)[quarter]) for quarter in (1, 3))
    print(f"{kinds.total()} calls in {time.monotonic() - start:.0f} s, none wrong or unanswered")
    print(f"{dict(kinds)}, {len(memory)} rounds of reloads")
    print(f"memory: {early / 1e6:.1f} MB in the second quarter, {late / 1e6:.1f} MB in the last")
    expect(late < early + MEMORY_SLACK, "memory grew")


if __name__ == "__main__":
    main()
