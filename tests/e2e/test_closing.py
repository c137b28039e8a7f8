"""A connection that the server ends still delivers the replies that are on their way."""

import os
import socket

import graphs
import grpc
import numpy as np
import pytest
from calls import CHANNEL_OPTIONS, connect, enqueue, occupy_worker, request
from harness import eventually
from relays import slow_relay
from rest import Connection, body
from tritonclient.grpc import service_pb2_grpc


@pytest.fixture
def start(serve, tmp_path):
    graphs.publish(tmp_path, "slow", graphs.slow())
    graphs.publish(tmp_path, "outer", graphs.outer_sum())
    return lambda *flags: serve(tmp_path, "--workers", 1, *flags)


def open_descriptors(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def ask_for_a_last_megabyte(connection):
    content = body([1] * 500, [500, 1], parameters={"binary_data_output": True})
    connection.start("/v2/models/outer/infer", content, {"Connection": "close"})


# The client sends a window update part of the way through a reply of this size.
@pytest.mark.parametrize("cause", ["shutdown", "age"])
def test_the_last_grpc_reply_crosses_a_slow_network(start, cause):
    x = np.arange(1000, dtype=np.float32).reshape(-1, 1)
    server = start(*(["--max-connection-age", "200ms"] if cause == "age" else []))
    with slow_relay(server.grpc) as address, grpc.insecure_channel(address, CHANNEL_OPTIONS) as far:
        blocker = occupy_worker(server, connect(server))
        stub = service_pb2_grpc.GRPCInferenceServiceStub(far)
        (call,) = enqueue(server, stub, [request("outer", x)])
        if cause == "shutdown":
            server.process.terminate()
        assert blocker.code() == grpc.StatusCode.OK
        assert call.result().raw_output_contents[0] == (x + x.T).tobytes()


def test_the_last_http_reply_arrives_although_the_client_writes_on(start):
    server = start()
    connection = Connection(server)
    connection.connect()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 10)
    ask_for_a_last_megabyte(connection)
    with connection.sock.dup() as writer:
        reply, received = connection.getresponse(), b""
        while chunk := reply.read(16 << 10):
            received += chunk
            writer.sendall(b"\r\n")
    assert received.endswith(np.full(500 * 500, 2, np.float32).tobytes())


def test_a_client_that_never_reads_holds_no_socket_for_long(start):
    server = start()
    before = open_descriptors(server)
    connection = Connection(server)
    ask_for_a_last_megabyte(connection)
    eventually(lambda: server.metric("octavo_requests_total", model="outer") == 1)
    eventually(lambda: open_descriptors(server) <= before)
    connection.close()
