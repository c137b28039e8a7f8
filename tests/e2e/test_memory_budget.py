"""Whatever clients and models ask for, the process stays within --max-memory."""

import contextlib
import json
import mmap
import os
import queue
import socket
from pathlib import Path

import graphs
import grpc
import http2
import numpy as np
import octavo
import pytest
from calls import CHANNEL_OPTIONS, connect, fails, floats, open_channel, request
from graphs import FLOAT, node, tensor
from harness import PATIENCE_S, eventually
from relays import held_relay
from rest import Connection, body, infer
from sdk_replay import product_program
from tritonclient.grpc import service_pb2_grpc

pytestmark = pytest.mark.memory

BUDGET = 400 << 20
INFER = "/inference.GRPCInferenceService/ModelInfer"
# Its reply from `outer` has 24 MiB.
COLUMN = np.ones((2500, 1), np.float32)


@pytest.fixture
def server(serve, tmp_path):
    graphs.publish(tmp_path, "add", graphs.adder(1))
    graphs.publish(tmp_path, "outer", graphs.outer_sum())
    graphs.publish(tmp_path, "slow", graphs.slow())
    server = serve(tmp_path, "--max-memory", BUDGET, "--poll-interval", "20ms")
    yield server
    assert server.peak_resident_bytes() <= BUDGET
    for kind in ("requests", "replies"):
        eventually(lambda kind=kind: server.metric("octavo_memory_bytes", kind=kind) == 0)
    assert floats(connect(server).ModelInfer(request("add"))) == [2, 3, 4, 5]


def answered(server):
    return server.metric("octavo_requests_total", model="outer")


def test_the_default_is_a_share_of_the_machine(embedded_server):
    with open("/proc/meminfo") as lines:
        machine = int(next(lines).split()[1]) * 1024
    assert 0 < embedded_server.metric("octavo_memory_limit_bytes") <= 0.85 * machine


def test_unary_replies_count_until_they_are_sent(server):
    with (
        held_relay(server.grpc) as (address, flowing),
        grpc.insecure_channel(address, CHANNEL_OPTIONS) as far,
    ):
        stub = service_pb2_grpc.GRPCInferenceServiceStub(far)
        stub.ModelInfer(request("add"))
        flowing.clear()
        calls = [stub.ModelInfer.future(request("outer", COLUMN)) for _ in range(40)]
        eventually(lambda: answered(server) == 40)
        assert server.metric("octavo_memory_bytes", kind="replies") > BUDGET / 3
        assert floats(connect(server).ModelInfer(request("add"))) == [2, 3, 4, 5]
        flowing.set()
        refused = [call for call in calls if call.code() != grpc.StatusCode.OK]
    assert 0 < len(refused) < 40
    assert all("--max-memory" in call.details() for call in refused)
    assert server.metric("octavo_requests_total", code="RESOURCE_EXHAUSTED") == len(refused)


def test_a_stream_that_is_read_slowly_is_held_back(server):
    with (
        held_relay(server.grpc) as (address, flowing),
        grpc.insecure_channel(address, CHANNEL_OPTIONS) as far,
    ):
        requests = queue.SimpleQueue()
        stub = service_pb2_grpc.GRPCInferenceServiceStub(far)
        replies = stub.ModelStreamInfer(iter(requests.get, None), timeout=PATIENCE_S)
        requests.put(request("outer", COLUMN))
        assert not next(replies).error_message
        flowing.clear()
        for each in [*[request("outer", COLUMN)] * 20, None]:
            requests.put(each)
        eventually(lambda: answered(server) >= 3)
        flowing.set()
        assert [reply.error_message for reply in replies] == [""] * 20


@pytest.mark.parametrize("binary", [True, False])
def test_rest_replies_count_until_they_are_sent(server, binary):
    content = body([0.3] * 2000, [2000, 1], parameters={"binary_data_output": binary})
    clients = [Connection(server).start("/v2/models/outer/infer", content) for _ in range(48)]
    eventually(lambda: answered(server) == 48)
    assert infer(server, "add", body()).data == [2, 3, 4, 5]
    assert {client.reply().status for client in clients} == {200, 429}
    for client in clients:
        client.close()


def test_uploads_count_from_their_first_byte(server):
    uploads = []
    for _ in range(12):
        uploads.append(socket.create_connection(tuple(server.http.split(":"))))
        head = f"POST /v2/models/add/infer HTTP/1.1\r\nContent-Length: {48 << 20}\r\n\r\n"
        uploads[-1].sendall(head.encode() + bytes(45 << 20))
    assert server.metric("octavo_memory_refusals_total") > 0
    for upload in uploads:
        upload.close()


@pytest.mark.parametrize("connections", [1, 24])
def test_many_large_grpc_requests(server, connections):
    large = request("add", np.ones((2 << 20, 4), np.float32))
    methods = [open_channel(server).unary_unary(INFER) for _ in range(connections)]
    serialized = large.SerializeToString()
    calls = [methods[i % connections].future(serialized, timeout=PATIENCE_S) for i in range(24)]
    assert {"OK"} <= {call.code().name for call in calls} <= {"OK", "RESOURCE_EXHAUSTED"}
    assert connect(server).ModelInfer(large).raw_output_contents[0][:4] == np.float32(2).tobytes()


def test_stalled_grpc_uploads_count_and_keep_no_small_call_out(server):
    unfinished = http2.prefixed(bytes(21 << 20))[: 20 << 20]
    with contextlib.closing(http2.Connection(server.grpc)) as connection:
        uploads = [connection.send(connection.start(INFER), unfinished) for _ in range(30)]
        assert {upload.reset for upload in uploads} == {None, http2.ENHANCE_YOUR_CALM}
        assert server.metric("octavo_memory_bytes", kind="requests") > BUDGET / 4
        assert open_channel(server).unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
        assert floats(connect(server).ModelInfer(request("add"))) == [2, 3, 4, 5]
        assert connection.call(INFER, [request("add").SerializeToString()]).is_ok()


def test_a_busy_server_gives_back_what_large_requests_took(server):
    stub = connect(server)
    before = server.resident_bytes()
    for rows in (2500, 2400, 2300, 2200) * 2:
        stub.ModelInfer(request("outer", COLUMN[:rows]))
    assert server.metric("octavo_memory_bytes", kind="working") > 16 << 20

    def is_back():
        for call in [stub.ModelInfer.future(request("add")) for _ in range(16)]:
            call.result()
        return server.resident_bytes() < before + (16 << 20)

    eventually(is_back, seconds=30)


def test_a_message_that_would_grow_when_parsed_is_refused_first(server):
    empty_inputs = b"\x2a\x00" * 10_000_000
    with fails("RESOURCE_EXHAUSTED", "the request", "--max-memory"):
        open_channel(server).unary_unary(INFER)(empty_inputs)
    text = json.dumps(body([1] * 20_000_000, [20_000_000], "INT64"), separators=",:")
    infer(server, "add", text.encode()).check(429, "--max-memory")


def test_working_memory_counts(server):
    with fails("RESOURCE_EXHAUSTED", "working memory", "--max-memory"):
        connect(server).ModelInfer(request("slow", np.ones((5700, 1), np.float32)))
    eventually(lambda: "reason=memory" in server.log())


# A kernel pads one column to a whole panel, which takes many times its bytes.
@pytest.mark.parametrize("shape", [(2048, 4096), (60_000, 1)])
def test_prepared_programs_count_as_they_are_packed(serve, shape):
    server, random = serve(None, "--max-program-bytes", "32MiB"), np.random.default_rng(0)
    with octavo.Client(server.grpc) as client:
        for _ in range(12 if shape[1] > 1 else 100):
            prepared = client.prepare(product_program(random.integers(-128, 128, shape, np.int8)))
            for _ in range(2):
                prepared.run({"x": random.integers(0, 256, (3, shape[0]), np.uint8)})
    assert 4 << 20 < server.metric("octavo_memory_bytes", kind="weights") <= 32 << 20


def table_model(megabytes):
    table = np.ones(megabytes << 18, np.float32)
    x, y = tensor("x", 7, ["n"]), tensor("y", FLOAT, ["n"])
    return graphs.model([node("Gather", ["table", "x"], ["y"])], [x], [y], table=table)


def test_a_model_that_does_not_fit_says_so_and_loads_once_it_does(server, tmp_path):
    def reason(name):
        models = server.client.get_model_repository_index().models
        return next((each.reason for each in models if each.name == name), "")

    first = graphs.publish(tmp_path, "first", table_model(110))
    eventually(lambda: server.client.is_model_ready("first"))
    graphs.publish(tmp_path, "second", table_model(110))
    eventually(lambda: "--max-memory" in reason("second"))
    first.unlink()
    eventually(lambda: server.client.is_model_ready("second"))


def test_requests_of_a_few_megabytes_reuse_their_pages(serve, tmp_path):
    graphs.publish(tmp_path, "echo", graphs.echo(np.float32))
    server = serve(tmp_path, "--workers", 1, "--max-memory", os.cpu_count() << 31)
    x = np.ones(5 << 18, np.float32)

    def faults_after(calls):
        for _ in range(calls):
            server.infer("echo", {"x": x})
        return int(Path(f"/proc/{server.process.pid}/stat").read_text().split()[9])

    warm = faults_after(10)
    assert (faults_after(20) - warm) / 20 < x.nbytes / mmap.PAGESIZE / 2
