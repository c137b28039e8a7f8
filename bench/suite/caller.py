"""Sends Octavo requests that differ from one another, and reads the CPU time that they cost it.

Requests are serialized beforehand and replies are not parsed, so a call costs this side little.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import contenders
import grpc
from cases import pinned, to_message
from contenders import Running
from harness import BINARY, PATIENCE_S
from oracle import Tensors
from traffic import CLIENT_CPUS, SERVER_CPUS
from tritonclient.grpc import service_pb2

METHOD = "/inference.GRPCInferenceService/ModelInfer"
# Linux adds a thread's latest time to its process's clock when the thread goes to sleep.
SETTLE_S = 0.002


def serialize(request: Tensors) -> bytes:
    return to_message(request).SerializeToString()


class Caller:
    """Each of its clients calls again as soon as it has its reply. A failed call raises."""

    def __init__(self, server: Running, channel: grpc.Channel) -> None:
        self.server = server
        self._method = channel.unary_unary(METHOD)

    def call(self, request: bytes) -> bytes:
        return self._method(request, timeout=PATIENCE_S)

    def outputs(self, requests: Sequence[bytes], clients: int = 1) -> list[list[bytes]]:
        with ThreadPoolExecutor(clients) as pool:
            replies = map(service_pb2.ModelInferResponse.FromString, pool.map(self.call, requests))
            return [list(reply.raw_output_contents) for reply in replies]

    def cpu_seconds(self, requests: Sequence[bytes], clients: int = 1) -> float:
        """Of all the server's threads, for these requests."""
        before = self._clock()
        with ThreadPoolExecutor(clients) as pool:
            for _ in pool.map(self.call, requests):
                pass
        return self._clock() - before

    def batches(self) -> int:
        [model] = self.server.client.get_inference_statistics().model_stats
        return model.execution_count

    def _clock(self) -> float:
        time.sleep(SETTLE_S)
        return contenders.cpu_clock(self.server.process.pid)


@contextlib.contextmanager
def one_worker(path: Path, binary: Path = BINARY) -> Iterator[Caller]:
    """A new server on one CPU. This process keeps to another meanwhile."""
    options = [("grpc.max_receive_message_length", -1)]
    with (
        pinned(SERVER_CPUS),
        contenders.octavo(path, "--workers", 1, binary=binary) as server,
        pinned(CLIENT_CPUS),
        grpc.insecure_channel(server.grpc, options) as channel,
    ):
        yield Caller(server, channel)
