"""Past each limit, the refusal is clear and nothing large is allocated."""

import graphs
import grpc
import numpy as np
import pytest
from calls import connect, fails, floats, open_channel, request
from graphs import FLOAT, node, tensor
from harness import eventually
from tritonclient.grpc import service_pb2

pytestmark = pytest.mark.memory

# Writable memory and CPU seconds. The results described below would need far more of both.
CAP = ["prlimit", f"--data={1 << 30}", "--cpu=20"]


def chain(length):
    nodes = [node("Neg", [f"v{i}" if i else "x"], [f"v{i + 1}"]) for i in range(length)]
    return graphs.model(nodes, [tensor("x", FLOAT, [1, 4])], [tensor(f"v{length}", FLOAT, [1, 4])])


def column(size):
    return np.ones((size, 1), np.float32)


@pytest.fixture
def start(serve, tmp_path):
    graphs.publish(tmp_path, "echo", graphs.echo("float32"))
    graphs.publish(tmp_path, "outer", graphs.outer_sum())
    graphs.publish(tmp_path, "slow", graphs.slow())
    return lambda *flags: serve(tmp_path, "--workers", 1, *flags, wrapper=CAP)


@pytest.mark.parametrize(
    ("flags", "model", "fits", "too_large", "code", "message"),
    [
        (["--max-message-bytes", "1KB"], "echo", (200,), (300,), "RESOURCE_EXHAUSTED", "1000"),
        (["--max-rank", 2], "echo", (1, 1), (1, 1, 1), "INVALID_ARGUMENT", "limit of 2"),
        (["--max-elements", 6], "echo", (2, 3), (7,), "INVALID_ARGUMENT", "limit of 6"),
        (["--max-output-bytes", 400], "outer", (10, 1), (11, 1), "RESOURCE_EXHAUSTED", "400"),
        (["--max-arena-bytes", "1MB"], "slow", (100, 1), (600, 1), "RESOURCE_EXHAUSTED", "1000000"),
        ([], "outer", (100, 1), (200_000, 1), "RESOURCE_EXHAUSTED", str(1 << 30)),
        ([], "slow", (100, 1), (200_000, 1), "RESOURCE_EXHAUSTED", str(4 << 30)),
    ],
)
def test_request_limits(start, flags, model, fits, too_large, code, message):
    server = start(*flags)
    stub = connect(server)
    before = server.resident_bytes()
    with fails(code, message):
        stub.ModelInfer(request(model, np.ones(too_large, np.float32)))
    assert server.resident_bytes() < before + 32e6
    assert floats(stub.ModelInfer(request(model, np.ones(fits, np.float32))))


def test_running_out_of_memory_fails_only_that_request(start):
    stub = connect(start())
    with fails("RESOURCE_EXHAUSTED", "out of memory"):
        stub.ModelInfer(request("slow", column(17_000)))
    assert floats(stub.ModelInfer(request("slow", column(3)))) == [9]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max-model-bytes", "1KB"], "bytes, above the limit of 1000"),
        (["--max-graph-depth", 99], "100 nodes deep, above the limit of 99"),
    ],
)
def test_model_limits(start, tmp_path, flags, message):
    graphs.publish(tmp_path, "chain", chain(100))
    stub = connect(start(*flags))
    with fails("FAILED_PRECONDITION", message):
        stub.ModelInfer(request("chain"))
    assert floats(stub.ModelInfer(request("echo"))) == [1, 2, 3, 4]


def test_the_depth_of_a_graph_takes_in_its_bodies(start, tmp_path):
    body = chain(100).graph
    source = body.input.pop()
    branch = node("If", ["yes"], ["z"], then_branch=body, else_branch=body)
    result = graphs.tensor("z", graphs.FLOAT, None)
    graphs.publish(tmp_path, "chain", graphs.model([branch], [source], [result], yes=True))
    with fails("FAILED_PRECONDITION", "101 nodes deep, above the limit of 100"):
        connect(start("--max-graph-depth", 100)).ModelInfer(request("chain"))


def test_a_very_deep_model_within_the_limit_runs(start, tmp_path):
    graphs.publish(tmp_path, "chain", chain(10_000))
    assert floats(connect(start()).ModelInfer(request("chain"))) == [1, 2, 3, 4]


def test_a_small_model_that_describes_a_huge_constant(start, tmp_path):
    nodes = [node("ConstantOfShape", ["shape"], ["y"])]
    huge = graphs.model(nodes, [], [tensor("y", FLOAT, None)], shape=[200_000, 200_000])
    graphs.publish(tmp_path, "huge", huge)
    with fails("FAILED_PRECONDITION", "limit"):
        connect(start()).ModelInfer(service_pb2.ModelInferRequest(model_name="huge"))


def test_connection_limit(start):
    server = start("--max-connections", 2)

    def is_admitted(channel):
        try:
            channel.unary_unary("/inference.GRPCInferenceService/ServerLive")(b"", timeout=10)
        except grpc.RpcError:
            return False
        return True

    channels = [open_channel(server) for _ in range(3)]
    assert [is_admitted(channel) for channel in channels] == [True, True, False]
    for channel in channels:
        channel.close()
    eventually(lambda: is_admitted(open_channel(server)))
