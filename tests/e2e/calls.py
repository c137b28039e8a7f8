"""Calls through the raw gRPC stub, for requests that tritonclient would not build."""

import contextlib
import os

import grpc
import numpy as np
import pytest
from harness import PATIENCE_S, eventually
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype

ROW = np.float32([[1, 2, 3, 4]])
# Without the last, channels to one address would share a connection.
CHANNEL_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]


def open_channel(server):
    return grpc.insecure_channel(server.grpc, CHANNEL_OPTIONS)


def connect(server):
    return service_pb2_grpc.GRPCInferenceServiceStub(open_channel(server))


def request(model, x=ROW, parameters=None, **fields):
    """A request whose one input is named x."""
    return service_pb2.ModelInferRequest(
        model_name=model,
        inputs=[{"name": "x", "datatype": np_to_triton_dtype(x.dtype), "shape": x.shape}],
        raw_input_contents=[x.tobytes()],
        parameters={name: {"int64_param": value} for name, value in (parameters or {}).items()},
        **fields,
    )


def floats(reply):
    return np.frombuffer(reply.raw_output_contents[0], np.float32).tolist()


@contextlib.contextmanager
def fails(code, *message_parts):
    """Expects a status, by the name of its code, whose message has each part."""
    with pytest.raises(grpc.RpcError) as failure:
        yield
    assert failure.value.code().name == code, failure.value.details()
    for part in message_parts:
        assert part in failure.value.details()


def slow_request(size, **fields):
    return request("slow", np.ones((size, 1), np.float32), **fields)


# Under ASan a product takes some fifty times as long.
BUSY_SIZE = 1100 if "ASAN_OPTIONS" in os.environ else 3500


def occupy_worker(server, stub):
    """Keeps a worker on the model `slow` for about a second, and returns the call's future."""
    call = stub.ModelInfer.future(slow_request(BUSY_SIZE), timeout=PATIENCE_S)
    eventually(lambda: server.metric("octavo_requests_in_flight", model="slow") == 1)
    eventually(lambda: server.metric("octavo_queue_depth") == 0)
    return call


def enqueue(server, stub, requests):
    """Sends requests that are to wait, and returns their futures once they all do."""
    depth = server.metric("octavo_queue_depth") + len(requests)
    calls = [stub.ModelInfer.future(each, timeout=PATIENCE_S) for each in requests]
    eventually(lambda: server.metric("octavo_queue_depth") == depth, seconds=10)
    return calls
