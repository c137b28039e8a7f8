"""ModelStreamInfer."""

import queue

import graphs
import numpy as np
import pytest
from calls import ROW, connect, fails, floats, occupy_worker, open_channel, request, slow_request
from harness import PATIENCE_S, eventually, triton_inputs
from tritonclient.grpc import service_pb2


@pytest.fixture
def start(serve, tmp_path):
    graphs.publish(tmp_path, "add", graphs.adder(1))
    graphs.publish(tmp_path, "slow", graphs.slow())
    return lambda *flags: serve(tmp_path, *flags)


def open_stream(server, requests):
    """A stream that stays open until None is put into the queue."""
    pending = queue.Queue()
    for each in requests:
        pending.put(each)
    return pending, connect(server).ModelStreamInfer(iter(pending.get, None), timeout=PATIENCE_S)


def test_tritonclient_streams_on_after_an_error(start):
    client, answers = start().client, queue.Queue()
    client.start_stream(lambda result, error: answers.put(result or error))
    for model in ("add", "absent", "add"):
        client.async_stream_infer(model, triton_inputs({"x": ROW}), request_id=model)
    first, error, last = (answers.get(timeout=PATIENCE_S) for _ in range(3))
    client.stop_stream()
    assert error.message().startswith("NOT_FOUND: ")
    for result in (first, last):
        np.testing.assert_array_equal(result.as_numpy("y"), ROW + 1)


def test_replies_come_in_the_order_of_the_requests(start):
    requests = [slow_request(1000), *(request("add", ROW * i, id=str(i)) for i in range(1000))]
    stream = connect(start("--workers", 2)).ModelStreamInfer(iter(requests), timeout=PATIENCE_S)
    slow, *rest = (reply.infer_response for reply in stream)
    assert floats(slow) == [1000 * 1000]
    expected = [(str(i), (ROW[0] * i + 1).tolist()) for i in range(1000)]
    assert [(reply.id, floats(reply)) for reply in rest] == expected


def test_bytes_that_are_no_request_get_an_error_in_turn(start):
    method = open_channel(start()).stream_stream(
        "/inference.GRPCInferenceService/ModelStreamInfer",
        response_deserializer=service_pb2.ModelStreamInferResponse.FromString,
    )
    bad, good = method(iter([b"\xff\xff", request("add").SerializeToString()]))
    assert bad.error_message.startswith("INTERNAL: ")
    assert floats(good.infer_response) == [2, 3, 4, 5]


def test_a_message_past_the_limit_ends_the_stream(start):
    stub = connect(start("--max-message-bytes", 1000))
    with fails("RESOURCE_EXHAUSTED"):
        list(stub.ModelStreamInfer(iter([request("add", np.zeros((100, 4), np.float32))])))


def test_cancelling_empties_the_queue(start):
    server = start("--workers", 1)
    blocker = occupy_worker(server, connect(server))
    pending, stream = open_stream(server, [request("add")] * 200)
    eventually(lambda: server.metric("octavo_queue_depth") == 128, seconds=10)
    stream.cancel()
    pending.put(None)
    eventually(lambda: server.metric("octavo_requests_total", code="CANCELLED") == 128, seconds=10)
    assert blocker.result()


def test_shutdown_answers_what_was_read_and_ends_the_stream(start):
    server = start("--workers", 1)
    blocker = occupy_worker(server, connect(server))
    pending, stream = open_stream(server, [request("add")] * 10)
    eventually(lambda: server.metric("octavo_queue_depth") == 10, seconds=10)
    server.process.terminate()
    assert [floats(next(stream).infer_response) for _ in range(10)] == [[2, 3, 4, 5]] * 10
    with fails("UNAVAILABLE", "shutting down"):
        next(stream)
    pending.put(None)
    assert blocker.result()
