"""REST under limits, overload and shutdown."""

import gzip
import json

import graphs
import numpy as np
import pytest
from calls import connect, occupy_worker
from harness import PATIENCE_S, eventually
from rest import Connection, body, call, infer

ADD = "/v2/models/add/infer"
LARGE = body([1] * 4000, [4000, 1], parameters={"binary_data_output": True})


@pytest.fixture
def start(serve, tmp_path):
    graphs.publish(tmp_path, "add", graphs.adder(1))
    graphs.publish(tmp_path, "slow", graphs.slow())
    graphs.publish(tmp_path, "outer", graphs.outer_sum())
    return lambda *flags: serve(tmp_path, "--workers", 1, *flags)


def wait_for_depth(server, depth):
    eventually(lambda: server.metric("octavo_queue_depth") == depth, seconds=10)


def start_upload(server, content, stated):
    connection = Connection(server)
    connection.putrequest("POST", ADD)
    connection.putheader("Content-Length", stated)
    connection.endheaders(content)
    return connection


def test_the_size_limit_holds_however_the_body_comes(start):
    server = start("--max-message-bytes", 100_000)
    text = json.dumps(body()).encode()
    for size, status in [(100_000, 200), (100_001, 413)]:
        content = text.ljust(size)
        assert infer(server, "add", content).status == status
        assert infer(server, "add", [content]).status == status
        packed = gzip.compress(content)
        assert infer(server, "add", packed, {"Content-Encoding": "gzip"}).status == status
    infer(server, "add", bytes(30_000_000)).check(413, "above the limit of 100000")
    start_upload(server, b"", 2**62).reply().check(413)
    call(server, "/v2/repository/index", bytes(100_001)).check(413)


def test_the_limits_on_tensors_hold(start):
    server = start("--max-rank", 2, "--max-elements", 4000, "--max-output-bytes", "1MB")
    infer(server, "add", body(shape=[1, 1, 4])).check(400, "rank 3 is above the limit of 2")
    infer(server, "add", body(shape=[1001, 4])).check(400, "above the limit of 4000")
    infer(server, "outer", LARGE).check(429, "limit")


@pytest.mark.memory
def test_unfinished_uploads_share_one_limit(start):
    server = start("--max-message-bytes", "32MiB")
    uploads = [start_upload(server, bytes(2**25 - 1), 2**25) for _ in range(8)]
    eventually(lambda: infer(server, "add", body()).status == 429, seconds=10)
    for upload in uploads:
        upload.close()
    eventually(lambda: infer(server, "add", body()).status == 200)


def test_health_checks_get_past_a_full_port(start):
    server = start("--max-connections", 20)
    blocker = occupy_worker(server, connect(server))
    waiting = [Connection(server).start(ADD, body()) for _ in range(20)]
    wait_for_depth(server, 20)
    assert call(server, "/v2/health/ready").status == 200
    infer(server, "add", body()).check(429, "limit of 20 connections")
    for connection in waiting:
        assert connection.reply().data == [2, 3, 4, 5]
        connection.close()
    assert blocker.result()
    eventually(lambda: infer(server, "add", body()).status == 200)


def test_a_burst_of_connections_is_served_at_once(start):
    server = start()
    connections = [Connection(server).start(ADD, body()) for _ in range(400)]
    for _ in range(2):
        assert all(each.reply().data == [2, 3, 4, 5] for each in connections)
        connections = [each.start(ADD, body()) for each in connections]
    for each in connections:
        each.close()


def test_the_queue_treats_rest_like_grpc(start):
    server = start("--max-queued-requests", 3, "--max-batch-size", 1, "--log-level", "debug")
    blocker = occupy_worker(server, connect(server))
    infer(server, "add", body(parameters={"timeout": 1000})).check(
        504, "'timeout', of 1000 microseconds"
    )
    last = Connection(server).start(ADD, body(), {"X-Request-Id": "last"})
    wait_for_depth(server, 1)
    first = Connection(server).start(ADD, body(id="first", parameters={"priority": 1}))
    leaver = Connection(server).start(ADD, body())
    wait_for_depth(server, 3)
    infer(server, "add", body()).check(429, "queue")
    leaver.close()
    eventually(lambda: server.metric("octavo_requests_total", code="CANCELLED") == 1, seconds=10)
    assert first.reply().data == last.reply().data == [2, 3, 4, 5]
    eventually(lambda: "id=last" in server.log())
    assert server.log().index("id=first") < server.log().index("id=last")
    assert blocker.result()


def test_shutdown_answers_every_accepted_request(start):
    server = start()
    blocker = occupy_worker(server, connect(server))
    waiting = [Connection(server).start(ADD, body()) for _ in range(20)]
    large = Connection(server).start("/v2/models/outer/infer", LARGE)
    wait_for_depth(server, 21)
    server.process.terminate()
    eventually(lambda: call(server, "/v2").status == 503)
    infer(server, "add", body()).check(503, "shutting down")
    assert call(server, "/v2/health/live").status == 200
    assert all(each.reply().data == [2, 3, 4, 5] for each in waiting)
    assert large.reply().body.endswith(np.full(4000 * 4000, 2, np.float32).tobytes())
    assert blocker.result()
    assert server.process.wait(PATIENCE_S) == 0


def test_an_endless_upload_does_not_block_shutdown(start):
    server = start()
    upload = start_upload(server, b"{", 10**6)
    assert infer(server, "add", body()).status == 200
    server.process.terminate()
    with pytest.raises(ConnectionError):
        eventually(lambda: upload.send(b" "))
    assert server.process.wait(PATIENCE_S) == 0
