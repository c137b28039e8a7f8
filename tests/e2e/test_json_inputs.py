"""JSON files of tensors, which `octavo run` reads as `octavo infer` and `octavo request` do."""

import base64
import json

import graphs
import numpy as np
import pytest
import rest
import test_tools
from test_tools import fail, succeed

save = test_tools.save
X = np.int64([[1, 2], [3, -(2**63)]])
FLAT, RAW = X.ravel().tolist(), base64.b64encode(X.tobytes()).decode()


def request(**fields):
    return {"inputs": [{"name": "x", "datatype": "INT64", "shape": [2, 2], **fields}]}


@pytest.fixture
def command(save, tmp_path):
    """The arguments that send a file's content through a model that returns it."""

    def arguments(content, dtype="int64"):
        path = tmp_path / "x.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return "run", save(graphs.echo(dtype)), "--input", path, "--json"

    return arguments


@pytest.mark.parametrize(
    "content",
    [
        X.tolist(),
        {"x": X.tolist()},
        request(data=FLAT),
        request(data=X.tolist()),
        {"inputs": [{"name": "x", "data": X.tolist()}]},
        request(shape=["2", "2"], contents={"int64Contents": list(map(str, FLAT))}),
        request() | {"raw_input_contents": [RAW]},
        request() | {"rawInputContents": [RAW]},
        f"\ufeff{json.dumps(X.tolist(), indent=1)}\n".replace("\n", "\r\n").encode(),
    ],
)
def test_each_form_gives_the_same_tensor(command, content):
    [output] = json.loads(succeed(*command(content)))["outputs"]
    assert output == {"name": "y", "datatype": "INT64", "shape": [2, 2], "data": FLAT}


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("bool", [True, False]),
        ("uint64", [2**64 - 1, 0]),
        ("int8", [-128, 127.0]),
        ("float16", [0.5, 65504]),
        ("float32", [0.1, 3, 3.4028235e38, "NaN", "-Infinity"]),
        ("float64", [0.1, 5e-324]),
        ("float32", []),
    ],
)
def test_values_come_back_as_written(command, dtype, values):
    assert json.loads(succeed(*command(values, dtype)))["outputs"][0]["data"] == values


def test_a_file_takes_the_bare_words_that_rest_does(command, serve, tmp_path):
    body = rest.body([float("nan"), float("inf"), -float("inf"), 1], shape=[4])
    graphs.publish(tmp_path / "models", "echo", graphs.echo("float32"))
    server = serve(tmp_path / "models")
    expected = ["NaN", "Infinity", "-Infinity", 1]
    assert rest.infer(server, "echo", body).data == expected
    remote = "infer", "echo", tmp_path / "x.json", "--json", "--address", server.grpc
    for content in (body, body["inputs"][0]["data"]):
        for arguments in (command(content, "float32"), remote):
            assert json.loads(succeed(*arguments))["outputs"][0]["data"] == expected


def test_a_report_serves_as_expected_outputs(command, tmp_path):
    (tmp_path / "y.json").write_text(succeed(*command([1, 2])))
    report = json.loads(succeed(*command([1, 2]), "--expect", tmp_path / "y.json"))
    assert report["outputs"][0]["matches"]
    assert "not as expected" in fail(*command([1, 3]), "--expect", tmp_path / "y.json")


@pytest.mark.parametrize(
    ("content", "dtype", "cause"),
    [
        ([1, 256], "uint8", "input 'x': element 1 is 256, which does not fit uint8"),
        ([1.5], "int64", "1.5, which does not fit"),
        ([-(2**63) - 1], "int64", "does not fit"),
        ([2], "bool", "does not fit bool"),
        ([1e39], "float32", "does not fit float32"),
        ([None], "float32", "null"),
        (["one"], "float32", '"one"'),
        ([1, [2]], "int64", "element 1 is a list"),
        ([[1], [2, 3]], "int64", "along axis 1 differ"),
        ({"z": [1]}, "int64", 'no input "z"; it has x'),
        (request(data=[1, 2, 3]), "int64", "the shape is [2,2], but the data has shape [3]"),
        (request(data=[FLAT]), "int64", "the data has shape [1,4]"),
        (request(data=FLAT), "int32", 'datatype is "INT64" but must be INT32'),
        (request(shape=[-1], data=FLAT), "int64", "-1"),
        (request(shape=4, data=FLAT), "int64", "shape is 4 but must be a list"),
        (request(name=3), "int64", "name is 3 but must be a string"),
        (request(name=None), "int64", "input 0 has no name"),
        (request(), "int64", "needs `data`"),
        (request() | {"raw_input_contents": ["AAAA"]}, "int64", "takes 32 bytes, not 3"),
        (request() | {"raw_input_contents": ["!"]}, "int64", "not base64"),
        (request() | {"raw_input_contents": [RAW, RAW]}, "int64", "an entry for each"),
        (b'{"x": [1], "x": [2]}', "int64", "given twice"),
        (b"", "int64", "is not JSON"),
        (b"[1],[2]", "int64", "is not JSON"),
        (b"[1]][[2]", "int64", "is not JSON"),
        (b"[[1]", "int64", "is not JSON"),
        (b'{"x": [1]', "int64", "is not JSON"),
        (b'{"x', "int64", "is not JSON"),
        (b"[NaN]", "int64", "NaN, which does not fit"),
        (b"[1,\n2,]", "int64", "line 2"),
        ("[1]".encode("utf-16"), "int64", "is not UTF-8"),
        pytest.param(b"[" * 10**5 + b"]" * 10**5, "int64", "rank", id="deep"),
    ],
)
def test_a_fault_is_named(command, content, dtype, cause):
    message = fail(*command(content, dtype))
    assert "x.json: " in message
    assert cause in message
