"""Requests of new sizes cost no compilation, and share batches."""

import graphs
import numpy as np
import octavo
from calls import connect, enqueue, occupy_worker, request


def test_new_sizes_are_bound_within_the_limit_and_counted(serve, tmp_path):
    graphs.publish(tmp_path, "mlp", graphs.int8_mlp(width=96, layers=2, dynamic=True))
    server = serve(tmp_path, "--max-plan-bytes", "100KB")
    for rows in [*range(5, 70), 69, 69]:
        assert server.infer("mlp", {"x": np.ones((rows, 96), np.float32)})["y"].shape == (rows, 96)
    counts = [
        server.metric(f"octavo_plan_{name}_total", model="mlp")
        for name in ("hits", "misses", "compilations")
    ]
    assert counts == [2, 65, 1]
    assert server.metric("octavo_planning_seconds_total", model="mlp") > 0
    assert 20_000 < server.metric("octavo_plan_bytes", model="mlp") <= 100_000


def test_a_prepared_program_compiles_once_for_all_its_sizes(serve):
    server = serve()
    weights = np.arange(40, dtype=np.int8).reshape(8, 5)
    program = octavo.Program()
    rows = program.input("x", np.uint8, [-1, 8])
    program.output("y", program.raw_ops.MatMulInteger(a=rows, b=weights))
    with octavo.Client(server.grpc) as client:
        prepared = client.prepare(program)
        for rows in range(9, 30):
            x = np.full((rows, 8), rows, np.uint8)
            np.testing.assert_array_equal(prepared.run({"x": x})["y"], x.astype(np.int32) @ weights)
    assert server.metric("octavo_plan_misses_total") == 21
    assert server.metric("octavo_plan_compilations_total") == 1


def test_requests_that_all_differ_in_size_share_batches(serve, tmp_path):
    graphs.publish(tmp_path, "slow", graphs.slow())
    graphs.publish(tmp_path, "mlp", graphs.int8_mlp(width=96, layers=2, dynamic=True))
    server = serve(tmp_path, "--workers", 1)
    stub = connect(server)
    random = np.random.default_rng(2)
    requests = [
        request("mlp", random.normal(0, rows, (rows, 96)).astype(np.float32))
        for rows in range(1, 41)
    ]
    alone = [stub.ModelInfer(each).raw_output_contents[0] for each in requests]
    blocker = occupy_worker(server, stub)
    calls = enqueue(server, stub, requests)
    assert [call.result().raw_output_contents[0] for call in calls] == alone
    blocker.result()
    assert server.metric("octavo_batch_size_count", model="mlp") - len(requests) <= 10
