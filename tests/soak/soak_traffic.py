"""The soak test's models, and the kinds of call that it makes."""

import collections
import http.client
import json
import random
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import graphs
import grpc
import http2
import numpy as np
import octavo
from calls import CHANNEL_OPTIONS, ROW, floats, request
from harness import PATIENCE_S, ROOT, Server
from rest import body
from test_stopping import PIXEL, endless
from tritonclient.grpc import service_pb2, service_pb2_grpc

STREAM_LENGTH = 200
STREAM_METHOD = "/inference.GRPCInferenceService/ModelStreamInfer"
# Its reply from `outer` has 24 MiB.
COLUMN = np.arange(2500, dtype=np.float32).reshape(-1, 1)
OUTER_SUM = (COLUMN + COLUMN.T).tobytes()


class SoakError(Exception):
    pass


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise SoakError(fault)


def check_stream(replies: Iterable[Any], answers: Sequence[bytes]) -> None:
    got = [reply.error_message or reply.infer_response.raw_output_contents[0] for reply in replies]
    expect(got == list(answers), "a streamed reply changed or is missing")


def build_repository(folder: Path) -> Path:
    graphs.publish(folder, "static", graphs.int8_mlp(width=64, layers=2))
    graphs.publish(folder, "dynamic", graphs.int8_mlp(width=64, layers=2, dynamic=True))
    graphs.publish(folder, "digits", (ROOT / "server/embedded/digits.onnx").read_bytes())
    graphs.publish(folder, "lookup", graphs.lookup(np.array([1, 2], np.float32)))
    graphs.publish(folder, "changing", graphs.adder(1))
    graphs.publish(folder, "outer", graphs.outer_sum())
    graphs.publish(folder, "endless", endless())
    return folder


class Traffic:
    """Each method makes one kind of call, and checks its answer."""

    def __init__(self, server: Server, operators: octavo.Client, authority: bytes) -> None:
        self.server, self.operators, self.authority = server, operators, authority
        self.stub = service_pb2_grpc.GRPCInferenceServiceStub(self.open_channel())
        # Large replies that came, and those that the budget had no room for.
        self.large: collections.Counter[str] = collections.Counter()
        self._one_crowd = threading.Lock()
        self._of_thread = threading.local()
        numbers = np.random.default_rng(0)
        requests = []
        for i in range(60):
            x = (numbers.normal(size=(1 + i, 64)) * 2 ** (i % 5)).astype(np.float32)
            requests += [request("static", x), request("dynamic", x)]
            requests.append(request("digits", np.abs(x[: 1 + i % 3]).reshape(-1, 1, 8, 8)))
            requests[-1].inputs[0].name = "image"
        # What each gives alone, on a quiet server.
        self.known = [(each, self.infer(each).raw_output_contents[0]) for each in requests]
        self.serialized = [(each.SerializeToString(), answer) for each, answer in self.known]
        self.matrices = list(numbers.integers(-128, 128, (8, 16, 16), np.int8))

    def open_channel(self) -> grpc.Channel:
        credentials = grpc.ssl_channel_credentials(self.authority)
        return grpc.secure_channel(self.server.grpc, credentials, CHANNEL_OPTIONS)

    def infer(self, message: Any) -> Any:
        return self.stub.ModelInfer(message, timeout=PATIENCE_S)

    def model(self) -> None:
        message, answer = random.choice(self.known)
        expect(self.infer(message).raw_output_contents[0] == answer, "a model's reply changed")

    def stream(self) -> None:
        messages, answers = zip(*random.choices(self.known, k=STREAM_LENGTH), strict=True)
        check_stream(self.stub.ModelStreamInfer(iter(messages), timeout=PATIENCE_S), answers)

    def bare_stream(self) -> None:
        """The same without grpcio, which takes longer over a message than the server does."""
        if not hasattr(self._of_thread, "connection"):
            context = ssl.create_default_context(cadata=self.authority.decode())
            self._of_thread.connection = http2.Connection(self.server.grpc, context)
        messages, answers = zip(*random.choices(self.serialized, k=STREAM_LENGTH), strict=True)
        outcome = self._of_thread.connection.call(STREAM_METHOD, messages)
        expect(outcome.is_ok(), f"a stream ended as {outcome.trailers or outcome.reset}")
        parse = service_pb2.ModelStreamInferResponse.FromString
        check_stream(map(parse, outcome.messages()), answers)

    def large_reply(self) -> None:
        call = self.stub.ModelInfer.future(request("outer", COLUMN), timeout=PATIENCE_S)
        self.large[call.code().name] += 1
        if call.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
            expect(call.result().raw_output_contents[0] == OUTER_SUM, "a large reply was wrong")

    def slow_readers(self) -> None:
        """Together they ask for more than a gigabyte, and read nothing at first."""
        context = ssl.create_default_context(cadata=self.authority.decode())
        column = body(
            COLUMN.ravel().tolist(), COLUMN.shape, parameters={"binary_data_output": True}
        )
        with self._one_crowd:
            readers = [
                http.client.HTTPSConnection(self.server.http, timeout=PATIENCE_S, context=context)
                for _ in range(48)
            ]
            for reader in readers:
                reader.request("POST", "/v2/models/outer/infer", json.dumps(column))
            time.sleep(2)
            for reader in readers:
                reply = reader.getresponse()
                is_right = reply.read().endswith(OUTER_SUM)
                expect(is_right or reply.status == 429, f"a slow reader got {reply.status}")
                self.large["OK" if is_right else "RESOURCE_EXHAUSTED"] += 1
                reader.close()

    def abandoned_long_call(self) -> None:
        call = self.stub.ModelInfer.future(request("endless", PIXEL), timeout=0.05)
        codes = ("DEADLINE_EXCEEDED", "CANCELLED", "RESOURCE_EXHAUSTED")
        expect(call.code().name in codes, f"a long call ended as {call.code()}")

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
        with self.open_channel() as channel:
            infer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
            calls = [infer.future(message) for message, _ in random.choices(self.known, k=8)]
            calls[0].result(PATIENCE_S)
        host, port = self.server.grpc.split(":")
        with socket.create_connection((host, int(port))) as half_open:
            half_open.sendall(b"PRI * HTTP/2.0\r\n")

    def mix(self) -> dict[Callable[[], None], float]:
        return {
            self.model: 600,
            self.stream: 5,
            self.bare_stream: 45,
            self.changing_model: 150,
            self.operator: 80,
            self.bad_request: 70,
            self.abandoned: 48,
            self.dropped_connection: 2,
            self.abandoned_long_call: 1,
            self.large_reply: 1,
            self.slow_readers: 0.05,
        }

    def requests_in(self, kind: Callable[[], None]) -> int:
        counts = {"stream": STREAM_LENGTH, "bare_stream": STREAM_LENGTH, "slow_readers": 48}
        return counts.get(kind.__name__, 1)
