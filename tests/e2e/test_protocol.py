"""The Open Inference Protocol, as stock clients use it."""

import json
import subprocess

import graphs
import numpy as np
import pytest
from calls import ROW, connect, fails, floats, open_channel, request
from google.protobuf import descriptor_pb2, descriptor_pool
from graphs import FLOAT, node, tensor
from grpc_health.v1 import health_pb2, health_pb2_grpc
from harness import ROOT, Server, http_get
from tritonclient.grpc import InferRequestedOutput, service_pb2
from tritonclient.utils import np_to_triton_dtype

CONTENTS_FIELDS = {
    "bool": "bool_contents",
    "int8": "int_contents",
    "int16": "int_contents",
    "int32": "int_contents",
    "int64": "int64_contents",
    "uint8": "uint_contents",
    "uint16": "uint_contents",
    "uint32": "uint_contents",
    "uint64": "uint64_contents",
    "float32": "fp32_contents",
    "float64": "fp64_contents",
}
DTYPES = [*CONTENTS_FIELDS, "float16"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("models")
    graphs.publish(repository, "add", graphs.adder(1))
    for dtype in DTYPES:
        graphs.publish(repository, dtype, graphs.echo(dtype))
    a, b, total, gap = (tensor(name, FLOAT, [1, 4]) for name in ("a", "b", "total", "gap"))
    nodes = [node("Add", ["a", "b"], ["total"]), node("Sub", ["a", "b"], ["gap"])]
    graphs.publish(repository, "pair", graphs.model(nodes, [a, b], [total, gap]))
    with Server(repository) as server:
        yield server


def extremes(dtype):
    if dtype == "bool":
        return np.array([[False, True]])
    limits = np.finfo(dtype) if dtype.startswith("float") else np.iinfo(dtype)
    return np.array([[limits.min, limits.max]], dtype)


def grpcurl(server, *arguments, data=()):
    command = ["grpcurl", "-plaintext", *data, server.grpc, *arguments]
    return subprocess.check_output(command, text=True, timeout=60)


def test_health_and_server_metadata(server):
    assert server.client.is_server_live()
    assert server.client.is_server_ready()
    assert server.client.is_model_ready("add", "1")
    assert not server.client.is_model_ready("add", "2")
    assert not server.client.is_model_ready("absent")
    assert server.client.get_server_metadata().name == "octavo"


def test_model_metadata(server):
    metadata = server.client.get_model_metadata("add", as_json=True)
    assert metadata["versions"] == ["1"]
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": ["-1", "4"]}]
    assert metadata["outputs"] == [{"name": "y", "datatype": "FP32", "shape": ["-1", "4"]}]


def test_reply_names_the_request_and_the_version(server):
    reply = connect(server).ModelInfer(request("add", id="número 7"))
    assert (reply.id, reply.model_name, reply.model_version) == ("número 7", "add", "1")
    assert floats(reply) == [2, 3, 4, 5]


@pytest.mark.parametrize("dtype", DTYPES)
def test_raw_tensors_keep_their_bytes(server, dtype):
    x = extremes(dtype)
    np.testing.assert_array_equal(server.infer(dtype, {"x": x})["y"], x, strict=True)


@pytest.mark.parametrize(("dtype", "field"), CONTENTS_FIELDS.items())
def test_typed_contents_get_a_raw_reply(server, dtype, field):
    x = extremes(dtype)
    typed = {"name": "x", "datatype": np_to_triton_dtype(x.dtype), "shape": x.shape}
    typed["contents"] = {field: x.ravel().tolist()}
    reply = connect(server).ModelInfer(
        service_pb2.ModelInferRequest(model_name=dtype, inputs=[typed])
    )
    assert reply.raw_output_contents == [x.tobytes()]


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (3_000_000,)])
def test_scalar_empty_and_large_tensors(server, shape):
    x = np.full(shape, 7, np.float32)
    reply = connect(server).ModelInfer(request("float32", x))
    assert tuple(reply.outputs[0].shape) == shape
    assert reply.raw_output_contents == [x.tobytes()]


def test_inputs_in_any_order_and_chosen_outputs(server):
    inputs = {"b": ROW, "a": 3 * ROW}
    assert list(server.infer("pair", inputs)) == ["total", "gap"]
    chosen = server.infer("pair", inputs, outputs=[InferRequestedOutput("gap")])
    assert list(chosen) == ["gap"]
    np.testing.assert_array_equal(chosen["gap"], 2 * ROW)


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compressed_requests(server, algorithm):
    x = np.zeros((1000, 4), np.float32)
    assert (server.infer("add", {"x": x}, compression_algorithm=algorithm)["y"] == 1).all()


def test_grpc_health(server):
    health = health_pb2_grpc.HealthStub(open_channel(server))
    for service in ("", "inference.GRPCInferenceService"):
        reply = health.Check(health_pb2.HealthCheckRequest(service=service))
        assert reply.status == health_pb2.HealthCheckResponse.SERVING
    with fails("NOT_FOUND"):
        health.Check(health_pb2.HealthCheckRequest(service="other"))


def test_reflection_is_enough_for_grpcurl(server):
    services = set(grpcurl(server, "list").split())
    assert {"inference.GRPCInferenceService", "grpc.health.v1.Health"} <= services
    assert json.loads(grpcurl(server, "grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    method, data = "inference.GRPCInferenceService/ModelMetadata", ("-d", '{"name":"add"}')
    assert json.loads(grpcurl(server, method, data=data))["name"] == "add"


def test_http_routes(server):
    assert http_get(f"http://{server.http}/v2/health/live") == (200, '{"live":true}')
    status, body = http_get(f"http://{server.http}/v2/health/ready")
    assert (status, json.loads(body)) == (200, {"live": True, "ready": True})


def test_our_messages_match_those_of_tritonclient():
    def fields(messages, prefix="inference"):
        for message in messages:
            yield from ((f"{prefix}.{message.name}", field) for field in message.field)
            yield from fields(message.nested_type, f"{prefix}.{message.name}")

    command = ["buf", "build", ROOT / "protos", "--as-file-descriptor-set", "-o", "-"]
    files = descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(command)).file
    messages = [m for file in files if file.package == "inference" for m in file.message_type]
    # The protocol has ModelMetadataResponse.properties, which Triton lacks.
    ours = [
        each for each in fields(messages) if "properties" not in f"{each[0]}{each[1].name}".lower()
    ]
    assert len(ours) > 70
    for message, field in ours:
        theirs = descriptor_pool.Default().FindFieldByName(f"{message}.{field.name}")
        repeated = field.label == field.LABEL_REPEATED
        assert (field.number, field.type, repeated) == (
            theirs.number,
            theirs.type,
            theirs.is_repeated,
        )
