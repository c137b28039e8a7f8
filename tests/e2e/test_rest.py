"""The REST routes: what they take, what they answer, and what they refuse."""

import gzip
import json
import zlib

import numpy as np
import pytest
import test_protocol
from rest import JSON_LENGTH, Connection, body, call, infer
from test_protocol import DTYPES, extremes
from tritonclient.utils import np_to_triton_dtype

server = test_protocol.server
TEXT = json.dumps(body()).encode()
DEEP = b"[" * 200_000 + b"]" * 200_000


def binary_input(name="x", size=16):
    parameters = {"binary_data_size": size}
    return {"name": name, "shape": [1, 4], "datatype": "FP32", "parameters": parameters}


def infer_binary(server, model, head, tail):
    text = json.dumps(head).encode()
    return infer(server, model, text + tail, {JSON_LENGTH: len(text)})


def test_metadata_has_numbers_for_sizes(server):
    assert "binary_tensor_data" in call(server, "/v2").json["extensions"]
    for model in ("/v2/models/add", "/v2/models/%61dd/versions/1/"):
        metadata = call(server, f"{model}?ignored").json
        assert metadata["versions"] == ["1"]
        assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 4]}]
        assert call(server, f"{model}/ready").json == {"name": "add", "ready": True}
        assert call(server, f"{model}/config").json["output"][0]["dims"] == [4]


def test_the_reply_in_full(server):
    reply = call(server, "/v2/models/add/versions/1/infer", body(id='"número"\n'))
    assert reply.headers["Content-Type"] == "application/json"
    assert reply.json == {
        "model_name": "add",
        "model_version": "1",
        "id": '"número"\n',
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [1, 4], "data": [2, 3, 4, 5]}],
    }


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        (body([[1, 2.0, 3e0, 4]]), {}),
        (json.dumps(body(), sort_keys=True).encode(), {}),
        (f"\ufeff{json.dumps(body(), indent=1)}\n".replace("\n", "\r\n").encode(), {}),
        (body(id=None, outputs=None, parameters={"note": [1.5, {}]}, other={"inputs": 1}), {}),
        pytest.param(b'{"other":' + DEEP + b"," + TEXT[1:], {}, id="deep"),
        (TEXT, {"Content-Type": "application/x-www-form-urlencoded"}),
        (TEXT, {"Content-Type": "multipart/form-data; boundary=x"}),
        (TEXT, {"Range": "bytes=900-", "Accept-Encoding": "gzip, zstd"}),
        (TEXT, {JSON_LENGTH: len(TEXT), "Content-Encoding": "identity"}),
        pytest.param(gzip.compress(TEXT), {"Content-Encoding": "GZIP"}, id="gzip"),
        pytest.param(zlib.compress(TEXT), {"Content-Encoding": "deflate"}, id="deflate"),
        pytest.param([TEXT[:9], TEXT[9:]], {}, id="chunked"),
    ],
)
def test_each_form_gets_the_same_answer(server, content, headers):
    assert infer(server, "add", content, headers).data == [2, 3, 4, 5]


@pytest.mark.parametrize("dtype", DTYPES)
def test_json_keeps_every_bit(server, dtype):
    x = np.frombuffer(np.random.default_rng(0).bytes(40_000), dtype.replace("bool", "uint8"))
    x = x > 127 if dtype == "bool" else x[~np.isnan(x)]
    awkward = [-0.0, np.inf, -np.inf, np.uint32(0x15AE43FD).view(np.float32)]
    x = np.concatenate([x, extremes(dtype)[0], np.array(awkward * ("float" in dtype), dtype)])
    reply = infer(server, dtype, body(x.tolist(), x.shape, np_to_triton_dtype(x.dtype)))
    assert np.array(reply.data, dtype).tobytes() == x.tobytes()


def test_nan_and_infinity_come_back_as_strings(server):
    names = ["NaN", "Infinity", "-Infinity", 0.1]
    assert infer(server, "float32", body(names)).data == names
    assert infer(server, "float32", body([float(name) for name in names])).data == names


@pytest.mark.parametrize(
    ("data", "shape", "flat"),
    [(7, [], [7]), ([7], [], [7]), ([], [3, 0, 2], []), ([[], []], [2, 0], [])],
)
def test_scalars_and_empty_tensors(server, data, shape, flat):
    [output] = infer(server, "int8", body(data, shape, "INT8")).json["outputs"]
    assert (output["shape"], output["data"]) == (shape, flat)


@pytest.mark.parametrize(
    ("dtype", "value", "shown"),
    [
        ("uint8", 256, "256"),
        ("uint64", -1, "-1"),
        ("uint64", 2**64, str(2**64)),
        ("int64", -(2**63) - 1, str(-(2**63) - 1)),
        ("int64", 1e17, "1e+17"),
        ("int32", 1.5, "1.5"),
        ("int32", float("nan"), "NaN"),
        ("int32", "1", '"1"'),
        ("bool", 2, "2"),
        ("float16", 70000, "70000"),
        ("float32", 1e39, "1e+39"),
        ("float32", True, "true"),
        ("float32", None, "null"),
        ("float32", "1.5", '"1.5"'),
        ("float32", [1], "a list"),
        ("float32", {}, "an object"),
    ],
)
def test_a_value_that_does_not_fit_is_named(server, dtype, value, shown):
    datatype = np_to_triton_dtype(np.dtype(dtype))
    reply = infer(server, dtype, body([1, value], [2], datatype))
    reply.check(400, f"input 'x': element 1 is {shown}, which does not fit {datatype}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (TEXT[:-1], "not valid JSON"),
        (TEXT + b"{}", "not valid JSON"),
        (TEXT.replace(b"4]}", b"4,]}"), "not valid JSON"),
        (TEXT.replace(b"3, ", b"3 "), "not valid JSON"),
        (TEXT.decode().encode("utf-16"), "UTF-8"),
        pytest.param(DEEP, "not a JSON object", id="deep"),
        pytest.param(TEXT.replace(b"[1, 2, 3, 4]", DEEP), "highest rank, 12", id="deep data"),
        (b'{"id": "a", "id": "b"}', "'id' is given twice"),
        ({}, "input 'x' is missing"),
        ({"inputs": {}}, "inputs is an object but must be a list"),
        ({"inputs": [1]}, "an input is 1 but must be an object"),
        ({"inputs": [{}]}, "input 0: name is missing"),
        (body(id=7), "id is 7 but must be a string"),
        (body(shape=None), "shape is missing"),
        (body(shape=[1, 0.5]), "a size in shape is 0.5"),
        (body(shape=[-1, 4]), "-1"),
        (body(shape=[2**20, 2**20]), "above the limit"),
        (body(shape=[2**28, 4]), "but the data has shape [4]"),
        (body([[1, 2], [3, 4]]), "the shape is [1,4], but the data has shape [2,2]"),
        (body([[1, 2, 3], [4]]), "along axis 1 differ"),
        (body([[1, 2, 3], 4]), "along axis 1 differ"),
        (body(None), "needs either data or"),
        (body(datatype="INT32"), "datatype is 'INT32' but must be FP32"),
        (body(datatype="FP8"), "datatype is 'FP8'"),
        (body(datatype="BYTES"), "element 0 is 1 but must be a string"),
        (body(outputs=[{"name": "z"}]), "no output 'z'; it has 'y'"),
        (body(parameters={"priority": "high"}), "'priority' must be an integer"),
        (body(parameters={"binary_data_output": 1}), "must be true or false"),
    ],
)
def test_a_bad_body_is_refused_and_counted(server, content, message):
    labels = {"model": "add", "code": "INVALID_ARGUMENT"}
    before = server.metric("octavo_requests_total", **labels)
    reply = infer(server, "add", content)
    reply.check(400, message)
    assert reply.json["code"] == "INVALID_ARGUMENT"
    assert server.metric("octavo_requests_total", **labels) == before + 1


def test_binary_and_json_tensors_mix(server):
    a, b = np.float32([5, 6, 7, 8]), np.float32([1, 2, 3, 4])
    outputs = [{"name": "gap"}, {"name": "total", "parameters": {"binary_data": False}}]
    wanted = {"outputs": outputs, "parameters": {"binary_data_output": True}}
    for inputs, tail in [
        ([binary_input("b"), binary_input("a")], b.tobytes() + a.tobytes()),
        ([body()["inputs"][0] | {"name": "b"}, binary_input("a")], a.tobytes()),
    ]:
        reply = infer_binary(server, "pair", {"inputs": inputs, **wanted}, tail)
        gap, total = reply.json["outputs"]
        assert gap["parameters"] == {"binary_data_size": 16}
        assert reply.body[int(reply.headers[JSON_LENGTH]) :] == (a - b).tobytes()
        assert total["data"] == (a + b).tolist()


@pytest.mark.parametrize(
    ("size", "sent", "message"),
    [
        (16, 15, "binary_data_size is 16, but 15 bytes are left"),
        (16, 17, "ends with 1 bytes"),
        (12, 12, "FP32[1,4] needs 16 bytes, but binary_data_size is 12"),
        (-16, 16, "binary_data_size is -16"),
        ("all", 16, "must be a number of bytes"),
    ],
)
def test_binary_sizes_must_agree(server, size, sent, message):
    reply = infer_binary(server, "add", {"inputs": [binary_input(size=size)]}, bytes(sent))
    reply.check(400, message)


@pytest.mark.parametrize(
    ("headers", "status", "message"),
    [
        ({JSON_LENGTH: 2**60}, 400, f"but the body has {len(TEXT)} bytes"),
        ({JSON_LENGTH: -1}, 400, "is '-1' but must be a number"),
        ({"Content-Encoding": "gzip"}, 400, "not valid gzip"),
        ({"Content-Encoding": "zstd"}, 415, "must be gzip or deflate"),
    ],
)
def test_a_bad_header_is_named(server, headers, status, message):
    infer(server, "add", TEXT, headers).check(status, message)


def test_unknown_things(server):
    infer(server, "absent", body()).check(404, "absent")
    infer(server, "%ff%22%0a%2f", body()).check(404, "\ufffd")
    call(server, "/v2/models/add/versions/2/ready").check(404, "no version '2'")
    call(server, "/v1/chat", TEXT).check(404, "no route /v1/chat")
    call(server, "/v2/models/add/infer").check(405, "takes POST")
    call(server, "/v2/repository/models/add/unload", b"").check(403, "--allow-model-control")
    top = [{"name": "y", "parameters": {"shared_memory_region": "r"}}]
    infer(server, "add", body(outputs=top)).check(501, "shared_memory_region")


def test_a_connection_outlives_many_requests_and_an_error(server):
    connection = Connection(server)
    connection.start("/v2/models/add/infer", {}).reply().check(400)
    socket = connection.sock
    for _ in range(150):
        assert connection.start("/v2/models/add/infer", TEXT).reply().data == [2, 3, 4, 5]
    assert connection.sock is socket is not None
