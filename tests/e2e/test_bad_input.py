"""A bad request or model file gets a status that names the cause, and harms nothing else."""

import graphs
import numpy as np
import pytest
from calls import connect, fails, floats, open_channel, request
from graphs import FLOAT, node, tensor
from harness import Server
from tritonclient.grpc import service_pb2

X = {"name": "x", "datatype": "FP32", "shape": [1, 4]}
GOOD = {"model_name": "add", "inputs": [X], "raw_input_contents": [bytes(16)]}
INVALID = "INVALID_ARGUMENT"


def raw(**changes):
    return {"inputs": [X | changes]}


def typed(**changes):
    return raw(**changes) | {"raw_input_contents": []}


BAD_REQUESTS = [
    ({"model_name": "absent"}, "NOT_FOUND", "no model 'absent'"),
    ({"model_name": ""}, "NOT_FOUND", "no model ''"),
    ({"model_name": "add/../add"}, "NOT_FOUND", "no model"),
    ({"model_name": "é" * 100_000}, "NOT_FOUND", "é..."),
    ({"model_version": "2"}, "NOT_FOUND", "no version '2'; it has 1"),
    ({"model_version": "../1"}, "NOT_FOUND", "no version"),
    ({"id": "i" * 70_000}, INVALID, "id has 70000 bytes"),
    (raw(name="z"), INVALID, "no input 'z'; it has 'x'"),
    ({"inputs": [], "raw_input_contents": []}, INVALID, "input 'x' is missing"),
    ({"inputs": [X, X], "raw_input_contents": [bytes(16)] * 2}, INVALID, "'x' is given twice"),
    (raw(datatype="INT32"), INVALID, "input 'x': datatype is 'INT32' but must be FP32"),
    (raw(datatype="BYTES"), INVALID, "'BYTES'"),
    (raw(shape=[2, 2]), INVALID, "input 'x' has shape [2,2]"),
    (raw(shape=[4]), INVALID, "input 'x' has shape [4]"),
    (raw(shape=[-1, 4]), INVALID, "-1"),
    (raw(shape=[2**62, 4]), INVALID, "input 'x'"),
    (raw(shape=[2**40, 2**40, 0]), INVALID, "input 'x'"),
    (raw(shape=[1] * 100), INVALID, "rank 100"),
    ({"raw_input_contents": [bytes(15)]}, INVALID, "needs 16 bytes, but raw_input_contents has 15"),
    ({"raw_input_contents": [bytes(16)] * 2}, INVALID, "2 entries for 1 inputs"),
    (raw(contents={"fp32_contents": [1] * 4}), INVALID, "contents must be empty"),
    (typed(), INVALID, "needs 4 elements, but fp32_contents has 0"),
    (typed(shape=[2**28, 4]), INVALID, "fp32_contents has 0"),
    (typed(contents={"int_contents": [1] * 4}), INVALID, "belong in fp32_contents"),
    (
        typed(datatype="INT8", contents={"int_contents": [1, 2, 128, 4]}) | {"model_name": "int8"},
        INVALID,
        "element 2 is 128, which does not fit INT8",
    ),
    ({"outputs": [{"name": "z"}]}, INVALID, "no output 'z'; it has 'y'"),
    ({"outputs": [{"name": "y"}] * 2}, INVALID, "'y' is asked for twice"),
    ({"parameters": {"priority": {"int64_param": -1}}}, INVALID, "'priority'"),
    ({"parameters": {"timeout": {"string_param": "1s"}}}, INVALID, "'timeout'"),
    (
        {"outputs": [{"name": "y", "parameters": {"classification": {"int64_param": -3}}}]},
        INVALID,
        "output 'y': parameter 'classification'",
    ),
    (
        typed(parameters={"shared_memory_region": {"string_param": "r"}}),
        "UNIMPLEMENTED",
        "'shared_memory_region'",
    ),
    ({"model_name": "garbage"}, "FAILED_PRECONDITION", "'garbage' version 1 did not load"),
    ({"model_name": "empty"}, "FAILED_PRECONDITION", "'empty' version 1 did not load"),
    ({"model_name": "unsupported"}, "FAILED_PRECONDITION", "Levitate 'third'"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("models")
    x, y = (tensor(name, FLOAT, [1, 4]) for name in "xy")
    for name, content in {
        "add": graphs.adder(1),
        "int8": graphs.echo("int8"),
        "lookup": graphs.lookup(np.float32([10, 11, 12])),
        "garbage": b"not a model",
        "empty": b"",
        "unsupported": graphs.model([node("Levitate", ["x"], ["y"], name="third")], [x], [y]),
    }.items():
        graphs.publish(repository, name, content)
    # A queue delay makes the first requests share a batch, whatever the model.
    config = "max_batch_size: 3 dynamic_batching { max_queue_delay_microseconds: 30000000 }"
    (repository / "lookup/config.pbtxt").write_text(config)
    with Server(repository, "--workers", 1) as server:
        yield server


@pytest.mark.parametrize(("changes", "code", "message"), BAD_REQUESTS, ids=range(len(BAD_REQUESTS)))
def test_bad_request(server, changes, code, message):
    stub = connect(server)
    with fails(code, message):
        stub.ModelInfer(service_pb2.ModelInferRequest(**GOOD | changes))
    assert floats(stub.ModelInfer(service_pb2.ModelInferRequest(**GOOD))) == [1] * 4


def test_bytes_that_are_no_request(server):
    infer = open_channel(server).unary_unary("/inference.GRPCInferenceService/ModelInfer")
    with fails("INTERNAL"):
        infer(b"\xff" * 100)
    assert server.client.is_server_ready()


def test_a_model_that_did_not_load_is_not_ready_and_says_why(server):
    assert not server.client.is_model_ready("unsupported")
    with fails("FAILED_PRECONDITION", "Levitate"):
        connect(server).ModelMetadata(service_pb2.ModelMetadataRequest(name="unsupported"))
    assert "unsupported v1: did not load" in server.banner


def test_a_request_that_fails_in_a_batch_leaves_the_others_alone(server):
    stub = connect(server)
    first, bad, last = (
        stub.ModelInfer.future(request("lookup", np.int64([index]))) for index in (0, 3, 2)
    )
    with fails(INVALID, "Gather 'lookup'"):
        bad.result()
    assert (floats(first.result()), floats(last.result())) == ([10], [12])
    assert server.metric("octavo_batch_size_count", model="lookup") == 1
