"""Overload, deadlines, priorities and fairness, with the one worker held by a slow request."""

import graphs
import numpy as np
import pytest
from calls import connect, enqueue, fails, floats, occupy_worker, request, slow_request
from harness import eventually, http_get


@pytest.fixture
def start(serve, tmp_path):
    graphs.publish(tmp_path, "slow", graphs.slow())
    graphs.publish(tmp_path, "add", graphs.adder(1))

    def start(*flags):
        server = serve(tmp_path, "--workers", 1, "--log-level", "debug", *flags)
        return server, connect(server)

    return start


def finishing_order(server):
    def ids():
        lines = server.log().splitlines()
        return [line.split(" id=")[1].split()[0] for line in lines if " id=" in line]

    eventually(lambda: len(ids()) == server.metric("octavo_requests_total"))
    return ids()


def test_a_full_queue_refuses_at_once_and_leaves_room_for_other_models(start):
    server, stub = start("--max-queued-requests", 4)
    blocker = occupy_worker(server, stub)
    accepted = enqueue(server, stub, [slow_request(2)] * 4)
    with fails("RESOURCE_EXHAUSTED", "limit of 4 requests"):
        stub.ModelInfer(slow_request(2))
    accepted += enqueue(server, stub, [request("add")])
    assert not blocker.done()
    assert [floats(call.result()) for call in accepted] == [[4]] * 4 + [[2, 3, 4, 5]]


def test_the_queue_is_bounded_in_bytes(start):
    server, stub = start("--max-queued-bytes", "40KB")
    large = request("add", np.zeros((1000, 4), np.float32))
    blocker = occupy_worker(server, stub)
    accepted = enqueue(server, stub, [large] * 2)
    assert 32_000 <= server.metric("octavo_queue_bytes") < 33_000
    with fails("RESOURCE_EXHAUSTED", "limit of 40000"):
        stub.ModelInfer(large)
    assert not blocker.done()
    assert all(floats(call.result()) == [1] * 4000 for call in accepted)


@pytest.mark.memory
def test_refused_requests_keep_no_memory(serve, tmp_path):
    graphs.publish(tmp_path, "held", graphs.adder(1))
    config = "dynamic_batching { max_queue_delay_microseconds: 60000000 }"
    (tmp_path / "held/config.pbtxt").write_text(config)
    server = serve(tmp_path, "--max-queued-requests", 4)
    stub, large = connect(server), request("held", np.zeros((10_000, 4), np.float32))
    waiting = enqueue(server, stub, [large] * 4)
    before = server.resident_bytes()
    for _ in range(1000):
        with fails("RESOURCE_EXHAUSTED"):
            stub.ModelInfer(large)
    assert server.resident_bytes() - before < 0.1 * 1000 * large.ByteSize()
    assert all(call.cancel() for call in waiting)


def test_abandoned_requests_leave_the_queue_on_time_and_never_run(start):
    server, stub = start()
    blocker = occupy_worker(server, stub)
    with fails("DEADLINE_EXCEEDED", "'timeout', of 20000 microseconds, passed in the queue"):
        stub.ModelInfer(request("add", parameters={"timeout": 20_000}))
    with fails("DEADLINE_EXCEEDED"):
        stub.ModelInfer(request("add"), timeout=0.1)
    eventually(lambda: server.metric("octavo_requests_in_flight", model="add") == 0)
    enqueue(server, stub, [request("add")])[0].cancel()
    eventually(lambda: server.metric("octavo_requests_total", model="add") == 3)
    assert not blocker.done()
    blocker.result()
    assert server.metric("octavo_requests_total", model="add", code="CANCELLED") >= 1
    assert server.metric("octavo_batch_size_count", model="add") == 0


def test_priority_orders_the_waiting_requests_of_a_model(start):
    server, stub = start()
    blocker = occupy_worker(server, stub)
    requests = [
        request("add", np.ones((1 + level % 2, 4), np.float32), {"priority": level}, id=f"p{level}")
        for level in (0, 4, 3, 2, 1)
    ]
    for call in [*enqueue(server, stub, requests), blocker]:
        call.result()
    assert finishing_order(server)[1:] == ["p1", "p2", "p3", "p4", "p0"]


def test_a_fast_model_does_not_wait_for_the_backlog_of_a_slow_one(start):
    server, stub = start()
    blocker = occupy_worker(server, stub)
    backlog = enqueue(server, stub, [slow_request(500, id="slow")] * 10)
    for call in [*enqueue(server, stub, [request("add", id="fast")] * 50), *backlog, blocker]:
        call.result()
    assert finishing_order(server)[1:] == ["fast"] * 50 + ["slow"] * 10


def test_health_and_metrics_answer_under_full_load(start):
    server, stub = start("--max-queued-requests", 4)
    blocker = occupy_worker(server, stub)
    backlog = enqueue(server, stub, [slow_request(2)] * 4)
    assert server.client.is_server_ready()
    assert http_get(f"http://{server.http}/v2/health/ready")[0] == 200
    assert server.metric("octavo_requests_in_flight") == 1 + len(backlog)
    assert not blocker.done()
