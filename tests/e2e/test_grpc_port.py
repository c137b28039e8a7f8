"""What the gRPC port does with connections and calls before gRPC sees them."""

import contextlib
import itertools
import os
import socket

import graphs
import http2
import pytest
from calls import connect, enqueue, floats, request
from harness import PATIENCE_S, eventually

LIVE = "/inference.GRPCInferenceService/ServerLive"


def test_a_connection_that_wastes_the_ports_time_is_refused_unparsed(serve, tmp_path):
    graphs.publish(tmp_path, "add", graphs.adder(1))
    graphs.publish(tmp_path, "held", graphs.adder(1))
    config = "dynamic_batching { max_queue_delay_microseconds: 60000000 }"
    (tmp_path / "held/config.pbtxt").write_text(config)
    one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    flags = ["--max-queued-requests", 200, "--max-batch-size", 1000]
    server = serve(tmp_path, *flags, wrapper=one_cpu)
    flooder, numbers = connect(server), itertools.count()
    waiting = enqueue(server, flooder, [request("held")] * 200)

    def flood():
        # Each header enters the table that later calls are compressed with.
        calls = [
            flooder.ModelInfer.future(request("held"), metadata=[("x-call", str(next(numbers)))])
            for _ in range(200)
        ]
        assert {call.code().name for call in calls} == {"RESOURCE_EXHAUSTED"}
        return not any("queue is full" in call.details() for call in calls)

    eventually(flood)
    assert "event=calls_limited" in server.log()
    counted = server.metric("octavo_requests_total")
    shed = server.metric("octavo_calls_shed_total")
    assert flood()
    assert server.metric("octavo_requests_total") == counted
    assert server.metric("octavo_calls_shed_total") == shed + 200

    bystander = connect(server)
    calls = [bystander.ModelInfer.future(request("add")) for _ in range(100)]
    assert all(floats(call.result()) == [2, 3, 4, 5] for call in calls)
    assert all(call.cancel() for call in waiting)
    eventually(
        lambda: flooder.ModelInfer(request("add")) and "event=calls_unlimited" in server.log()
    )


def test_a_connection_that_never_speaks_does_not_hold_up_the_end(serve):
    server = serve(None)
    with socket.create_connection(tuple(server.grpc.split(":"))):
        assert server.client.is_server_live()
        server.process.terminate()
        assert server.process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize(
    "sent", [b"GET / HTTP/1.1\r\n\r\n" * 2, bytes(range(256)) * 400], ids=["http1", "noise"]
)
def test_other_protocols_are_closed(embedded_server, sent):
    stranger = socket.create_connection(tuple(embedded_server.grpc.split(":")), PATIENCE_S)
    with stranger, contextlib.suppress(ConnectionError):
        stranger.sendall(sent)
        while stranger.recv(4096):
            pass
    with contextlib.closing(http2.Connection(embedded_server.grpc)) as connection:
        assert connection.call(LIVE, [b""]).is_ok()
