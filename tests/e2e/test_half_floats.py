"""float16 and bfloat16 models compute in float32, and keep their types at the edges."""

import json
import urllib.request

import graphs
import ml_dtypes
import numpy as np
import pytest
from graphs import FLOAT, node, tensor
from harness import http_get, run_octavo
from onnx import helper

TYPES = {"FP16": np.float16, "BF16": ml_dtypes.bfloat16}
pytestmark = pytest.mark.parametrize("name", TYPES)


def code_of(name):
    return helper.np_dtype_to_tensor_dtype(np.dtype(TYPES[name]))


def example(name):
    """A model, an input and its answer. The large offset would swallow the product in 16 bits."""
    dtype, random = TYPES[name], np.random.default_rng(0)
    x, w = ((random.integers(-64, 64, shape) / 32).astype(dtype) for shape in [(3, 8), (8, 5)])
    nodes = [
        node("MatMul", ["x", "w"], ["p"]),
        node("Add", ["p", "offset"], ["a"]),
        node("Sub", ["a", "offset"], ["y"]),
    ]
    ports = [[tensor(port, code_of(name), [3, width])] for port, width in [("x", 8), ("y", 5)]]
    model = graphs.model(nodes, *ports, w=w, offset=np.array(4096, dtype))
    return model, x, (x.astype("f4") @ w.astype("f4")).astype(dtype)


def test_over_grpc_and_rest(serve, tmp_path, name):
    model, x, expected = example(name)
    graphs.publish(tmp_path, "half", model)
    server = serve(tmp_path)
    metadata = server.client.get_model_metadata("half")
    assert (metadata.inputs[0].datatype, metadata.outputs[0].datatype) == (name, name)
    y = server.infer("half", {"x": x})["y"]
    assert (y.dtype, y.tobytes()) == (expected.dtype, expected.tobytes())

    sent = {"name": "x", "datatype": name, "shape": [3, 8], "data": x.astype(float).tolist()}
    body = json.dumps({"inputs": [sent]}).encode()
    _, reply = http_get(urllib.request.Request(f"http://{server.http}/v2/models/half/infer", body))
    [output] = json.loads(reply)["outputs"]
    assert output["datatype"] == name
    np.testing.assert_array_equal(np.float32(output["data"]), expected.astype("f4").ravel())


def test_through_the_tools(tmp_path, name):
    model, x, expected = example(name)
    path = graphs.publish(tmp_path, "half", model)
    np.save(tmp_path / "x.npy", x)
    done = run_octavo("run", path, "--input", tmp_path / "x.npy", "--output-dir", tmp_path)
    assert f"y {expected.dtype.name}[3,5]" in done.stdout, done.stderr
    assert np.load(tmp_path / "y.npy").tobytes() == expected.tobytes()
    assert run_octavo("explain", path).returncode == 0


def test_a_cast_inside_a_model_still_rounds(serve, tmp_path, name):
    nodes = [node("Cast", ["x"], ["h"], to=code_of(name)), node("Cast", ["h"], ["y"], to=FLOAT)]
    ports = [[tensor(port, FLOAT, ["n"])] for port in "xy"]
    graphs.publish(tmp_path, "cast", graphs.model(nodes, *ports))
    # Every exponent and leading digits, with ties and their neighbours in both types.
    tails = [0, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001]
    x = (np.arange(1 << 16, dtype="u4")[:, None] << 16 | np.uint32(tails)).ravel().view("f4")[1:]
    with np.errstate(all="ignore"):
        expected = x.astype(TYPES[name]).astype("f4")
    np.testing.assert_array_equal(serve(tmp_path).infer("cast", {"x": x})["y"], expected)
