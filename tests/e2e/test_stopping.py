"""A running request ends once nobody waits for it, or at the limit of compute time."""

import graphs
import numpy as np
import octavo
import pytest
from calls import connect, fails, floats, request
from graphs import node, tensor
from harness import PATIENCE_S, eventually
from onnx import TensorProto
from rest import Connection

# Alone, each of these takes many minutes, which is far beyond the tests' patience.
KERNEL = np.arange(256 * 256).astype(np.int8).reshape(1, 1, 256, 256)
PIXEL = np.ones((1, 1, 1, 1), np.uint8)
PADDED = octavo.ConvShape(pad_top=2000, pad_bottom=2000, pad_left=2000, pad_right=2000)


def endless():
    conv = node("ConvInteger", ["x", "w"], ["sums"], pads=[2000] * 4)
    x, y = tensor("x", TensorProto.UINT8, [1, 1, 1, 1]), tensor("y", TensorProto.INT32, None)
    return graphs.model([conv, node("ReduceMax", ["sums"], ["y"])], [x], [y], w=KERNEL)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    graphs.publish(folder, "endless", endless())
    graphs.publish(folder, "add", graphs.adder(1))
    return folder


def wait_until_running(server):
    eventually(lambda: server.metric("octavo_requests_in_flight") == 1)
    eventually(lambda: server.metric("octavo_queue_depth") == 0)


def expect_free_worker(server, code):
    assert floats(connect(server).ModelInfer(request("add"), timeout=PATIENCE_S)) == [2, 3, 4, 5]
    assert server.metric("octavo_requests_total", code=code) >= 1


def test_a_cancelled_call_stops(serve, repository):
    server = serve(repository, "--workers", 1)
    call = connect(server).ModelInfer.future(request("endless", PIXEL))
    wait_until_running(server)
    call.cancel()
    expect_free_worker(server, "CANCELLED")


def test_a_rest_call_stops_when_its_client_leaves(serve, repository):
    server = serve(repository, "--workers", 1)
    body = {"inputs": [{"name": "x", "datatype": "UINT8", "shape": [1, 1, 1, 1], "data": [1]}]}
    connection = Connection(server).start("/v2/models/endless/infer", body)
    wait_until_running(server)
    connection.close()
    expect_free_worker(server, "CANCELLED")


def test_an_operator_call_stops_at_its_deadline(serve, repository):
    server = serve(repository, "--workers", 1)
    with octavo.Client(server.grpc, timeout=0.5) as client, pytest.raises(octavo.Error):
        client.raw_ops.ConvInteger(x=PIXEL, w=KERNEL, shape=PADDED)
    assert floats(connect(server).ModelInfer(request("add"), timeout=PATIENCE_S)) == [2, 3, 4, 5]
    assert server.metric("octavo_batch_size_count", operator="ConvInteger") == 1


def test_folding_a_programs_constants_stops_too(serve, repository):
    server = serve(repository, "--workers", 1)
    program = octavo.Program()
    program.output("y", program.raw_ops.ConvInteger(x=PIXEL, w=KERNEL, shape=PADDED))
    with octavo.Client(server.grpc, timeout=0.5) as client, pytest.raises(octavo.Error):
        client.prepare(program)
    assert floats(connect(server).ModelInfer(request("add"), timeout=PATIENCE_S)) == [2, 3, 4, 5]


def test_the_limit_of_compute_time_is_for_calls_with_no_deadline(serve, repository):
    server = serve(repository, "--workers", 1, "--max-compute-time", "50ms")
    with fails("DEADLINE_EXCEEDED", "50ms", "--max-compute-time"):
        connect(server).ModelInfer(request("endless", PIXEL))
    with fails("DEADLINE_EXCEEDED"):
        connect(server).ModelInfer(request("endless", PIXEL), timeout=1)
    expect_free_worker(server, "DEADLINE_EXCEEDED")
    assert server.metric("octavo_compute_duration_seconds_sum", model="endless") > 0.5
