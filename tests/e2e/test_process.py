"""The server as a process: its log's reader, its environment, and its fairness under a flood."""

import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import graphs
import numpy as np
import octavo
import pytest
from calls import connect, floats, request
from harness import PATIENCE_S, eventually


def test_a_log_that_nobody_reads_stalls_nothing(serve, tmp_path):
    graphs.publish(tmp_path, "add", graphs.adder(1))
    server = serve(tmp_path, "--log-level", "debug", stalled_log=True)
    requests = [request("add", id="a" * 256)] * 4000
    replies = connect(server).ModelStreamInfer(iter(requests), timeout=PATIENCE_S)
    assert [floats(reply.infer_response) for reply in replies] == [[2, 3, 4, 5]] * len(requests)
    assert server.client.is_server_ready()
    assert server.metric("octavo_log_lines_dropped_total") > 0


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is only one CPU")
@pytest.mark.parametrize("env", [{"OMP_PROC_BIND": "true"}, {"GOMP_CPU_AFFINITY": "0-1"}])
def test_openmp_settings_do_not_confine_the_server(serve, env):
    server = serve(None, "--threads-per-worker", 2, env=env)
    server.infer("digits", {"image": np.ones((500, 1, 8, 8), np.float32)})
    for thread in os.listdir(f"/proc/{server.process.pid}/task"):
        assert os.sched_getaffinity(int(thread)) == os.sched_getaffinity(0)


def test_a_flood_of_single_operators_leaves_room_for_a_model(serve, tmp_path):
    graphs.publish(tmp_path, "add", graphs.adder(1))
    server = serve(tmp_path, "--workers", 1, "--max-queued-requests", 8)
    stub = connect(server)
    with octavo.Client(server.grpc) as client, ThreadPoolExecutor(40) as threads:
        x, w = np.ones((1, 1, 1, 1), np.uint8), np.ones((1, 1, 32, 32), np.int8)
        shape = octavo.ConvShape(pad_top=200, pad_bottom=200, pad_left=200, pad_right=200)
        done = threading.Event()

        def flood():
            while not done.is_set():
                with contextlib.suppress(octavo.Error):
                    client.raw_ops.ConvInteger(x=x, w=w, shape=shape)
                time.sleep(0.02)

        for _ in range(40):
            threads.submit(flood)
        try:
            # An unchecked queue grows with each call that runs.
            ran = {"operator": "ConvInteger", "code": "OK"}
            eventually(lambda: server.metric("octavo_requests_total", **ran) > 20)
            for _ in range(20):
                assert floats(stub.ModelInfer(request("add"))) == [2, 3, 4, 5]
        finally:
            done.set()
    assert server.metric("octavo_requests_total", code="RESOURCE_EXHAUSTED") > 0
