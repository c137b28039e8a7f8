"""tritonclient, perf_analyzer, KServe's client, grpcurl and curl, as they come."""

import asyncio
import csv
import json
import re
import subprocess

import graphs
import numpy as np
import pytest
import stock_clients
import tritonclient.grpc.aio as triton_aio
import tritonclient.http as triton_http
from calls import ROW, fails, open_channel
from harness import PATIENCE_S, Server, triton_inputs
from rest import body
from test_protocol import grpcurl
from tritonclient.utils import InferenceServerException


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("models")
    for name in ("add", "counted", "configured", "controlled"):
        graphs.publish(repository, name, graphs.adder(1))
    (repository / "configured/config.pbtxt").write_text(
        "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 50 }\n"
        'input [{ name: "stale" data_type: TYPE_INT8 dims: [9] optional: true }]'
    )
    graphs.publish(repository, "mlp", graphs.int8_mlp(256, 2, dynamic=True))
    graphs.publish(repository, "slow", graphs.slow())
    graphs.publish(repository, "broken", b"junk")
    with Server(repository, "--allow-model-control") as server:
        yield server


@pytest.fixture
def http(server):
    with triton_http.InferenceServerClient(server.http, concurrency=8) as client:
        yield client


def http_inputs(x, binary=True):
    return [triton_http.InferInput("x", list(x.shape), "FP32").set_data_from_numpy(x, binary)]


def output_of(command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE_S)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("rows", [1, 300])
def test_rest_gives_the_bytes_of_grpc(server, http, rows, binary, compression):
    x = np.random.default_rng(0).standard_normal((rows, 256), np.float32)
    reply = http.infer(
        "mlp",
        http_inputs(x, binary),
        outputs=[triton_http.InferRequestedOutput("y", binary)],
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    assert ("data" in reply.get_output("y")) != binary
    assert reply.as_numpy("y").tobytes() == server.infer("mlp", {"x": x})["y"].tobytes()


def test_concurrent_http_calls_get_their_own_answers(http):
    calls = [http.async_infer("add", http_inputs(ROW * i), priority=2) for i in range(16)]
    for i, each in enumerate(calls):
        np.testing.assert_array_equal(each.get_result().as_numpy("y"), ROW * i + 1)


def test_asyncio_over_grpc(server):
    async def call_many():
        async with triton_aio.InferenceServerClient(server.grpc) as client:
            calls = (client.infer("add", triton_inputs({"x": ROW * i})) for i in range(50))
            return await asyncio.gather(*calls)

    for i, reply in enumerate(asyncio.run(call_many())):
        np.testing.assert_array_equal(reply.as_numpy("y"), ROW * i + 1)


def test_state_and_model_control_over_http(http):
    assert http.is_server_live()
    assert http.is_server_ready()
    assert http.get_server_metadata()["name"] == "octavo"
    assert http.get_model_metadata("add")["outputs"][0]["shape"] == [-1, 4]
    assert not http.is_model_ready("broken")
    http.unload_model("controlled")
    index = {entry["name"]: entry for entry in http.get_model_repository_index()}
    assert (index["add"]["state"], index["controlled"]["reason"]) == ("READY", "unloaded")
    with pytest.raises(InferenceServerException, match="has been unloaded"):
        http.infer("controlled", http_inputs(ROW))
    with pytest.raises(InferenceServerException, match="'config' is not supported"):
        http.load_model("controlled", config="{}")
    http.load_model("controlled")
    assert http.is_model_ready("controlled")


@pytest.mark.parametrize(
    ("method", "arguments", "feature"),
    [
        ("get_system_shared_memory_status", (), "system shared memory"),
        ("register_system_shared_memory", ("region", "/key", 4), "system shared memory"),
        ("unregister_system_shared_memory", (), "system shared memory"),
        ("get_cuda_shared_memory_status", ("region",), "CUDA shared memory"),
        ("unregister_cuda_shared_memory", ("region",), "CUDA shared memory"),
        ("get_trace_settings", (), "tracing"),
        ("update_trace_settings", ("add", {"trace_rate": "1"}), "tracing"),
        ("get_log_settings", (), "log settings"),
        ("update_log_settings", ({"log_info": True},), "log settings"),
    ],
)
def test_a_call_that_is_not_implemented_names_the_feature(server, http, method, arguments, feature):
    for client, code in [(server.client, "StatusCode.UNIMPLEMENTED"), (http, "501")]:
        with pytest.raises(
            InferenceServerException, match=f"{feature} .* not supported; "
        ) as error:
            getattr(client, method)(*arguments)
        assert error.value.status() == code


def test_a_method_of_another_server_is_named(server):
    method = "/tensorflow.serving.PredictionService/Predict"
    with fails("UNIMPLEMENTED", f"there is no method {method}"):
        open_channel(server).unary_unary(method)(b"")


def test_an_expired_timeout_is_named_with_its_unit(server, http):
    message = "parameter 'timeout', of 1 microseconds, passed in the queue"
    with pytest.raises(InferenceServerException, match=message):
        server.infer("configured", {"x": ROW}, timeout=1)
    with pytest.raises(InferenceServerException, match=message):
        http.infer("configured", http_inputs(ROW), timeout=1)


def test_config(server, http):
    config = server.client.get_model_config("configured").config
    assert (config.max_batch_size, config.dynamic_batching.max_queue_delay_microseconds) == (8, 50)
    assert [(each.name, each.dims) for each in config.input] == [("x", [4])]
    assert http.get_model_config("configured")["input"][0]["data_type"] == "TYPE_FP32"
    # Its output is a scalar, so it has no axis for rows.
    config = http.get_model_config("slow")
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (0, [-1, 1])
    with pytest.raises(InferenceServerException, match="did not load"):
        server.client.get_model_config("broken")


def test_statistics(server, http):
    server.infer("counted", {"x": ROW})
    http.infer("counted", http_inputs(ROW.repeat(3, axis=0)))
    with pytest.raises(InferenceServerException):
        http.infer("counted", http_inputs(ROW.T))
    [stats] = server.client.get_inference_statistics("counted").model_stats
    assert (stats.version, stats.inference_count, stats.execution_count) == ("1", 4, 2)
    assert [batch.batch_size for batch in stats.batch_stats] == [1, 3]
    times = stats.inference_stats
    assert (times.success.count, times.queue.count, times.fail.count) == (2, 2, 1)
    assert times.success.ns > times.compute_infer.ns > 0
    by_name = {each["name"]: each for each in http.get_inference_statistics()["model_stats"]}
    assert "broken" not in by_name
    assert by_name["counted"]["inference_stats"]["success"]["ns"] == times.success.ns
    assert by_name["counted"]["inference_stats"]["cache_hit"] == {"count": 0, "ns": 0}


@pytest.mark.parametrize(
    "flags",
    [
        "grpc",
        "grpc --streaming",
        "http",
        "http --input-tensor-format json --output-tensor-format json",
    ],
)
def test_perf_analyzer(server, tmp_path, flags):
    address = getattr(server, flags.split()[0])
    # A fixed count, since a busy machine would never give stable times.
    arguments = f"-m add -u {address} -i {flags} -b 2 --concurrency-range 4 --request-count 200"
    before = server.metric("octavo_requests_total", model="add", code="OK")
    rows_before = server.client.get_inference_statistics("add").model_stats[0].inference_count
    report = output_of([*stock_clients.perf_analyzer(), *arguments.split(), "-f", tmp_path / "csv"])
    assert server.metric("octavo_requests_total", model="add", code="OK") == before + 200
    (stats,) = server.client.get_inference_statistics("add").model_stats
    assert stats.inference_count == rows_before + 400
    # It reads the server's statistics only once its first calls are under way.
    assert 0 < int(re.search(r"Inference count: (\d+)", report)[1]) <= 400
    [row] = csv.DictReader((tmp_path / "csv").read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0


def test_kserve(server):
    report = output_of([*stock_clients.kserve_call(), server.grpc, server.http])
    reply = ["7", [[2, 3, 4, 5.5]]]
    expected = {"live": True, "ready": True, "models": [True, False], "replies": [reply, reply]}
    assert json.loads(report.splitlines()[-1]) == {"rest": expected, "grpc": expected}


@pytest.mark.parametrize("rows", [1, 100_000])
def test_curl(server, tmp_path, rows):
    (tmp_path / "x.json").write_text(json.dumps(body([[1, 2, 3, 4]] * rows, [rows, 4])))
    url = f"http://{server.http}/v2/models/add/infer"
    reply = output_of(["curl", "-fsS", "--noproxy", "*", "-d", f"@{tmp_path}/x.json", url])
    assert json.loads(reply)["outputs"][0]["data"] == [2, 3, 4, 5] * rows


def test_grpcurl_streams(server):
    x = {"name": "x", "datatype": "FP32", "shape": [1, 4], "contents": {"fp32_contents": [1] * 4}}
    data = ("-d", json.dumps({"model_name": "add", "inputs": [x]}) * 2)
    replies = grpcurl(server, "inference.GRPCInferenceService/ModelStreamInfer", data=data)
    assert replies.count("AAAAQAAAAEAAAABAAAAAQA==") == 2
