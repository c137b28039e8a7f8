"""octavo health, models, infer and request."""

import json
import os
import re
import socket

import graphs
import numpy as np
import pytest
import test_security
import test_tools
from calls import ROW, connect
from google.protobuf import json_format
from graphs import FLOAT, node, tensor
from harness import ROOT, Server, eventually, run_octavo
from onnx import TensorProto
from test_tools import fail, succeed
from tritonclient.grpc import service_pb2

pki, save = test_security.pki, test_tools.save
SEVEN = ROOT / "server/embedded/request.json"


def encoder():
    """Like a text model: a mask has to match the token ids, which have to be in the table."""
    inputs = [tensor(name, TensorProto.INT64, ["batch", "tokens"]) for name in ("ids", "mask")]
    nodes = [
        node("Gather", ["table", "ids"], ["found"]),
        node("Cast", ["mask"], ["kept"], to=FLOAT),
        node("Mul", ["found", "kept"], ["y"]),
    ]
    outputs = [tensor(name, FLOAT, ["batch", "tokens"]) for name in ("y", "found")]
    return graphs.model(nodes, inputs, outputs, table=np.float32([10, 20, 30]))


def folder():
    """Takes only a length of 6, which its metadata does not say."""
    x, y = tensor("x", FLOAT, ["n"]), tensor("y", FLOAT, [2, 3])
    return graphs.model([node("Reshape", ["x", "shape"], ["y"])], [x], [y], shape=[2, 3])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = tmp_path_factory.mktemp("models")
    graphs.publish(models, "digits", SEVEN.with_name("digits.onnx").read_bytes())
    graphs.publish(models, "broken", b"not a model")
    for name, model in [("encoder", encoder()), ("folder", folder()), ("add", graphs.adder(1))]:
        graphs.publish(models, name, model)
    graphs.publish(models, "add", graphs.adder(2), version=2)
    graphs.publish(models, "echo", graphs.echo("float32"))
    with Server(models) as server:
        yield server


@pytest.fixture
def at(server):
    return "--address", server.grpc


@pytest.fixture
def write(tmp_path):
    def write(content, name="inputs.json"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return write


@pytest.fixture
def unused_socket():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def port_of(server):
    return server.grpc.rpartition(":")[2]


def test_health_tells_ready_from_live():
    server = Server(None, "--drain-delay", "60s")
    at = "--address", server.grpc
    try:
        assert succeed("health", *at) == f"{server.grpc} is ready\n"
        report = json.loads(succeed("health", *at, "--json"))
        assert report == {"address": server.grpc, "ready": True}
        server.process.terminate()
        eventually(lambda: not server.client.is_server_ready())
        assert "shutting down" in fail("health", *at)
        assert "is live" in succeed("health", *at, "--live")
    finally:
        server.process.kill()
        server.process.wait()


def test_a_server_that_is_absent_or_silent_is_named(unused_socket):
    address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
    result = run_octavo("health", "--address", address, "--json")
    assert (result.returncode, json.loads(result.stdout)["ready"]) == (1, False)
    assert address in result.stderr
    unused_socket.listen()
    for command in (["health"], ["models"], ["infer", "m"], ["request", "m"]):
        message = fail(*command, "--address", address, "--timeout", "50ms")
        assert f"{address} did not answer in time" in message


@pytest.mark.parametrize("protection", ["none", "tls", "mutual"])
def test_health_follows_the_servers_own_variables(serve, pki, unused_socket, protection):
    files = {"TOKEN_FILE": "token"}
    if protection != "none":
        files |= {"TLS_CERT": "server.crt", "TLS_KEY": "server.key"}
    if protection == "mutual":
        files |= {"TLS_CLIENT_CA": "ca.crt"}
    variables = {f"OCTAVO_{name}": str(pki / file) for name, file in files.items()}
    variables["OCTAVO_GRPC_PORT"] = port_of(serve(env=variables))
    # As in a container, which may also have been given a proxy.
    proxy = f"http://127.0.0.1:{unused_socket.getsockname()[1]}"
    extra = {"OCTAVO_HOST": "0.0.0.0", "grpc_proxy": proxy, "no_grpc_proxy": "other.invalid"}
    result = run_octavo("health", **variables, **extra)
    assert (result.returncode, result.stderr) == (0, "")


def test_mutual_tls_and_a_token(serve, pki):
    guards = "--tls-client-ca", pki / "ca.crt", "--token-file", pki / "token"
    at = "--address", serve(None, *test_security.tls_flags(pki), *guards).grpc
    identity = *at, "--tls-cert", pki / "client.crt", "--tls-key", pki / "client.key"
    trusting = *identity, "--tls-ca", pki / "ca.crt"
    assert "digits" in succeed("models", *trusting, "--token-file", pki / "token")
    assert "--token-file" in fail("models", *trusting)
    succeed("health", *trusting)
    succeed("health", *identity, "--tls-no-verify")
    for flags in (at, identity, (*trusting, "--tls-server-name", "other")):
        assert at[1] in fail("health", *flags)
    assert "PEM" in fail("models", *at, "--tls-ca", pki / "token")


def test_models_lists_state_inputs_and_outputs(at):
    listed = json.loads(succeed("models", *at, "--json"))["models"]
    models = {(model["name"], model["version"]): model for model in listed}
    assert {("add", "1"), ("add", "2")} < set(models)
    image = {"name": "image", "datatype": "FP32", "shape": [-1, 1, 8, 8]}
    assert (models["digits", "1"]["state"], models["digits", "1"]["inputs"]) == ("READY", [image])
    broken = models["broken", "1"]
    assert (broken["state"], "ONNX" in broken["reason"]) == ("UNAVAILABLE", True)
    text = re.sub(" +", " ", succeed("models", *at))
    assert "digits 1 READY image float32[-1,1,8,8] logits float32[-1,10]\n" in text
    assert "\n mask int64[-1,-1] found float32[-1,-1]\n" in text
    assert f"broken 1: {broken['reason']}" in text


def test_infer_prints_and_saves_outputs(at, save, tmp_path):
    assert succeed("infer", "add", save(ROW), *at) == "y float32[1,4] 3 4 5 6\n"
    flags = "--model-version", 1, "--output-dir", tmp_path / "out"
    succeed("infer", *at, *flags, "add", f"x={save(ROW)}")
    np.testing.assert_array_equal(np.load(tmp_path / "out/y.npy"), ROW + 1, strict=True)


def test_infer_takes_inputs_from_several_files(at, save, write):
    command = "infer", "encoder", f"ids={save(np.int64([[2, 0]]))}", write({"mask": [[1, 0]]}), *at
    assert succeed(*command) == "y float32[1,2] 30 0\nfound float32[1,2] 30 10\n"
    assert json.loads(succeed(*command, "--output-name", "found", "--json")) == {
        "outputs": [{"name": "found", "datatype": "FP32", "shape": [1, 2], "data": [30, 10]}]
    }


def test_infer_ranks_classes(at, save, write):
    words = "zero one two three four five six seven eight nine".replace(" ", "\r\n")
    labels = write(f"\ufeff{words}\r\n\r\n", "labels.txt")
    command = "infer", "digits", SEVEN, "--top", 3, "--labels", labels, *at
    assert re.fullmatch(r" +0 +7 +\S+ +seven", succeed(*command).splitlines()[2])
    [row] = json.loads(succeed(*command, "--json"))["outputs"][0]["top"]
    assert (len(row), row[0]["class"], row[0]["label"]) == (3, 7, "seven")

    scores = np.float32([[np.nan, 1, 5], [2, -np.inf, 2]])
    for shaped in (scores, scores.reshape(2, 3, 1, 1)):
        report = json.loads(succeed("infer", "echo", save(shaped), "--top", 9, "--json", *at))
        ranks = [[each["class"] for each in row] for row in report["outputs"][0]["top"]]
        assert ranks == [[2, 1, 0], [0, 2, 1]]
    mismatch = fail("infer", "echo", save(scores), "--top", 1, "--labels", labels, *at)
    assert "3 classes, but --labels has 10 lines" in mismatch


def test_infer_names_what_is_wrong(at, save):
    assert "absent" in fail("infer", "absent", save(ROW), *at)
    assert "ONNX" in fail("infer", "broken", save(ROW), *at)
    assert "input 'x' is missing" in fail("infer", "add", *at)
    assert "'FP64' but must be FP32" in fail("infer", "add", save(ROW.astype(float)), *at)
    assert "not a URL" in fail("infer", "add", "--address", f"http://{at[1]}")
    for flags in (["--top", 0], ["--labels", "file"], ["--timeout", "soon"], ["--tls-key", "file"]):
        assert flags[0] in fail("infer", "add", *flags, *at, code=2)


def parse_request(text):
    return json_format.Parse(text, service_pb2.ModelInferRequest())


@pytest.mark.parametrize(
    ("arguments", "shapes"),
    [
        (["digits"], [[1, 1, 8, 8]]),
        (["digits", "--shape", "image=5,1,8,8"], [[5, 1, 8, 8]]),
        (["encoder"], [[1, 16], [1, 16]]),
        (["encoder", "--shape", "mask=2x7"], [[2, 7], [2, 7]]),
        (["folder", "--shape", "6"], [[6]]),
    ],
)
def test_request_makes_up_what_the_model_accepts(server, at, arguments, shapes):
    request = parse_request(succeed("request", *arguments, *at))
    assert [list(each.shape) for each in request.inputs] == shapes
    assert connect(server).ModelInfer(request).model_name == arguments[0]


def test_request_is_seeded(at):
    first, again, other = (succeed("request", "digits", "--seed", seed, *at) for seed in (1, 1, 2))
    assert first == again != other


def test_request_keeps_given_inputs_and_infer_reads_it(at, write, tmp_path):
    file = tmp_path / "request.json"
    flags = "--output", file, "--model-version", 1, *at
    assert succeed("request", "encoder", write({"ids": [[2, 1, 0]]}), *flags) == ""
    assert parse_request(file.read_text()).model_version == "1"
    assert succeed("infer", "encoder", file, *at).startswith("y float32[1,3] 30 20 10\n")


def test_request_writes_nothing_that_the_model_refuses(at, tmp_path):
    assert "see --shape" in fail("request", "folder", "--output", tmp_path / "request.json", *at)
    assert os.listdir(tmp_path) == []
    assert "cannot write" in fail("request", "digits", "--output", tmp_path, *at)


def test_every_command_has_help():
    assert re.fullmatch(r"octavo \d+\.\d+\.\d+\n", succeed("--version"))
    commands = re.findall(r"^  ([a-z]+)  ", succeed("--help"), re.MULTILINE)
    assert {"serve", "explain", "run", "bench", "models", "infer", "request", "health"} <= set(
        commands
    )
    for command in set(commands) - {"serve"}:
        assert "--json" in succeed(command, "--help")
        assert "--nonsense" in fail(command, "model", "--nonsense", code=2)
