"""Batches form under load, and never change an answer."""

import graphs
import numpy as np
import pytest
from calls import connect, enqueue, occupy_worker, request


@pytest.mark.parametrize("dynamic", [False, True], ids=["qdq", "dynamic"])
@pytest.mark.parametrize("max_batch_size", [1, 64])
def test_a_reply_has_the_same_bytes_in_any_batch(serve, tmp_path, dynamic, max_batch_size):
    graphs.publish(tmp_path, "slow", graphs.slow())
    graphs.publish(tmp_path, "mlp", graphs.int8_mlp(width=96, layers=2, dynamic=dynamic))
    server = serve(tmp_path, "--workers", 1, "--max-batch-size", max_batch_size)
    stub = connect(server)
    random = np.random.default_rng(1)
    # Very different ranges expose any statistic that is taken over a whole batch.
    rows = [random.normal(size=(1 + i % 2, 96)) * 3 ** (i % 5) for i in range(40)]
    requests = [request("mlp", x.astype(np.float32)) for x in rows]
    alone = [stub.ModelInfer(each).raw_output_contents[0] for each in requests]
    assert len(set(alone)) == len(requests)
    assert server.metric("octavo_batch_size_count", model="mlp") == len(requests)

    blocker = occupy_worker(server, stub)
    calls = enqueue(server, stub, requests)
    assert [call.result().raw_output_contents[0] for call in calls] == alone
    blocker.result()
    batches = server.metric("octavo_batch_size_count", model="mlp") - len(requests)
    assert batches == len(requests) if max_batch_size == 1 else batches <= len(requests) / 4
