"""Finding, reloading, configuring and unloading models."""

import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import graphs
import numpy as np
import onnx
import pytest
from calls import connect, fails, floats, request
from graphs import adder, publish
from harness import eventually, http_get, run_octavo
from tritonclient.grpc import service_pb2

QUICK = ("--poll-interval", "20ms")
TRITON_CONFIG = """\
# As exported for a GPU server.
name: "m"
platform: "onnxruntime_onnx"
max_batch_size : 2
default_model_filename: "net.onnx"
input [ { name: "x" data_type: TYPE_FP32 dims: [ 4 ] } ]
output [ { name: "y", data_type: TYPE_FP32, dims: [ -1 ], label_filename: "labels.txt" } ]
instance_group [ { count: 2 kind: KIND_GPU gpus: [ 0, 1 ] } ]
dynamic_batching { preferred_batch_size: [ 2 ] }
model_warmup [ { name: "zeros" inputs [ { key: "x" value: { zero_data: true } } ] } ]
parameters { key: "threads" value: { string_value: "0" } }
version_policy: { specific: { versions: [ 1, 2 ] } }
"""


def added(server, name="m", version=""):
    """What the model adds to its input, which tells its files apart."""
    zeros = np.zeros((1, 4), np.float32)
    return server.infer(name, {"x": zeros}, model_version=version)["y"][0, 0]


def index(server):
    models = server.client.get_model_repository_index().models
    return {(each.name, each.version): (each.state, each.reason) for each in models}


def logged(server, event, model):
    """What follows the model's name in each line whose event starts so."""
    return re.findall(rf" event={event}\w* model={re.escape(model)} (.*)", server.log())


def test_an_empty_repository_is_ready_and_notices_a_model(serve, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "README.md").write_text("ignored")
    server = serve(tmp_path)
    assert server.client.is_server_ready()
    assert index(server) == {}
    publish(tmp_path, "m", adder(1))
    # The default interval is 1 s, and the rest is slack for a busy machine.
    eventually(lambda: server.client.is_model_ready("m"), seconds=5)


def test_the_newest_version_serves_unless_a_request_names_another(serve, tmp_path):
    for version in (2, 10, "011", "latest"):
        publish(tmp_path, "m", adder(version if isinstance(version, int) else -1), version)
    server = serve(tmp_path)
    assert (added(server), added(server, version="2")) == (10, 2)
    assert server.client.get_model_metadata("m").versions == ["2", "10"]


def test_swaps_fail_no_request(serve, tmp_path):
    publish(tmp_path, "m", adder(1))
    server = serve(tmp_path, *QUICK)
    stop = threading.Event()

    def keep_calling():
        seen = []
        while not stop.is_set():
            seen.append(added(server))
        return seen

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(keep_calling) for _ in range(2)]
        try:
            for amount, version in [(2, 2), (3, 2), (4, 3)]:
                publish(tmp_path, "m", adder(amount), version)
                shutil.rmtree(tmp_path / "m" / str(version - 2), ignore_errors=True)
                eventually(lambda amount=amount: added(server) == amount)
        finally:
            stop.set()
    for caller in callers:
        assert caller.result() == sorted(caller.result()) != []
    assert list(index(server)) == [("m", "2"), ("m", "3")]
    eventually(lambda: 'version="1"' not in http_get(f"http://{server.metrics}/metrics")[1])


@pytest.mark.parametrize(("version", "state"), [("1", "READY"), ("2", "UNAVAILABLE")])
def test_a_half_copied_file_leaves_the_old_one_serving(serve, tmp_path, version, state):
    publish(tmp_path, "m", adder(1))
    (tmp_path / "m/config.pbtxt").write_text("version_policy { latest { num_versions: 1 } }")
    server = serve(tmp_path, *QUICK)
    whole = adder(2).SerializeToString()
    path = publish(tmp_path, "m", whole[:60], version)
    eventually(lambda: server.metric("octavo_model_load_failed", model="m", version=version))
    assert added(server) == 1
    assert index(server)["m", version][0] == state
    assert "ONNX" in index(server)["m", version][1]
    assert f"level=error event=model_load_failed model=m version={version}" in server.log()
    time.sleep(0.1)
    assert server.metric("octavo_model_load_failures_total") == 1

    path.write_bytes(whole)
    eventually(lambda: added(server) == 2)
    assert index(server) == {("m", version): ("READY", "")}


def test_removed_models_go_but_a_missing_repository_changes_nothing(serve, tmp_path):
    repository = tmp_path / "models"
    for name in ("m", "gone"):
        publish(repository, name, adder(1))
    server = serve(repository, *QUICK)
    shutil.rmtree(repository / "gone")
    eventually(lambda: not server.client.is_model_ready("gone"))
    repository.rename(tmp_path / "away")
    eventually(lambda: "event=scan_failed" in server.log())
    assert added(server) == 1


def test_strict_makes_a_failure_at_the_start_fatal(tmp_path):
    publish(tmp_path, "broken", b"junk")
    result = run_octavo("serve", "--model-repository", tmp_path, "--strict")
    assert result.returncode == 1
    assert "--strict: model 'broken' version 1 did not load" in result.stderr


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-8", "\r")]
)
def test_a_triton_repository_works_unchanged(serve, tmp_path, encoding, newline):
    for version in (1, 2, 3):
        path = publish(tmp_path, "m", adder(version), version)
        path.rename(path.with_name("net.onnx"))
    (tmp_path / "m/config.pbtxt").write_text(TRITON_CONFIG, encoding, newline=newline)
    (tmp_path / "m/labels.txt").write_text("a\nb\n", encoding, newline=newline)
    server = serve(tmp_path, *QUICK)
    assert added(server) == 2
    assert list(index(server)) == [("m", "1"), ("m", "2")]
    with fails("INVALID_ARGUMENT", "3 rows, above the model's max_batch_size of 2"):
        connect(server).ModelInfer(request("m", np.zeros((3, 4), np.float32)))
    time.sleep(0.1)
    assert logged(server, "config_", "m") == [
        "fields=dynamic_batching.preferred_batch_size,instance_group,model_warmup,parameters"
    ]


HARMLESS_CONFIGS = [
    "",
    "max_batch_size: 0 version_policy { all {} }",
    "version_policy { latest { num_versions: 2 } } dynamic_batching {}",
    "version_policy { specific { versions [1, 7] } }",
    'name: "another" backend: "onnxruntime" runtime: "libtriton_onnxruntime.so"',
    'platform: "onnx_onnxv1" backend: "octavo"',
    'backend: "openvino" default_model_filename: "model.onnx"',
    "model_transaction_policy { decoupled: false } sequence_batching {} batch_input []",
    'model_repository_agents { agents [{ name: "checksum" }] }',
    'input: < name: "x"; dims: -1; dims: 4; allow_ragged_batch: false >',
    "instance_group [{ kind: KIND_NEXT count: '2' }] optimization {} optimization {}",
    "parameters: [{ key: 'a' 'b' value: -1.5f }], response_cache { enable: True };",
]


def test_settings_that_change_no_answer_never_stop_a_model(serve, tmp_path):
    for number, config in enumerate(HARMLESS_CONFIGS):
        publish(tmp_path, f"m{number}", adder(number))
        (tmp_path / f"m{number}/config.pbtxt").write_text(config)
    server = serve(tmp_path, "--strict")
    for number in range(len(HARMLESS_CONFIGS)):
        assert added(server, f"m{number}") == number


def test_a_field_that_triton_lacks_has_a_warning_of_its_own(serve, tmp_path):
    publish(tmp_path, "m", adder(1))
    (tmp_path / "m/config.pbtxt").write_text(
        'max_batchsize: 1 input [{ name: "x" dim: [4] }] instance_group [{ cont: 1 }]\n'
        "extras [{ inner { deep: [1] } }] max_batch_size: 5"
    )
    server = serve(tmp_path, "--strict")
    assert server.client.get_model_config("m").config.max_batch_size == 5
    assert logged(server, "config_fields_ignored", "m") == ["fields=instance_group"]
    assert logged(server, "config_fields_unknown", "m") == [
        "fields=extras,input.dim,instance_group.cont,max_batchsize"
    ]


BAD_SYNTAX = {
    "instance_group [\n{}\n]\nmax_batch_size: 'x'": "line 4: ",
    "\nmax_batch_size = 8": "line 2: expected ':' after 'max_batch_size', but found =",
    "optimization {": "expected '}', but the file ends",
    "input [{} {}]": "expected ',' or ']'",
    "name: }": "expected a value",
    '{"name": "m"}': "line 1: expected the name of a field",
    'name: "m': "line 1: ",
    "a {" * 10_000: "nest past the limit",
}


def test_a_fault_in_the_text_is_placed(serve, tmp_path):
    for number, config in enumerate(BAD_SYNTAX):
        publish(tmp_path, f"m{number}", adder(1))
        (tmp_path / f"m{number}/config.pbtxt").write_text(config)
    states = index(serve(tmp_path))
    for number, cause in enumerate(BAD_SYNTAX.values()):
        assert cause in states[f"m{number}", "1"][1]


def test_the_queue_delay_holds_a_request_for_others(serve, tmp_path):
    publish(tmp_path, "m", adder(1))
    config = "dynamic_batching { max_queue_delay_microseconds: 200000 }"
    (tmp_path / "m/config.pbtxt").write_text(config)
    server = serve(tmp_path)
    assert added(server) == 1
    assert server.metric("octavo_queue_duration_seconds_sum") >= 0.2


def test_a_broken_config_is_reported_and_the_last_good_one_stays(serve, tmp_path):
    publish(tmp_path, "m", adder(1))
    config = tmp_path / "m/config.pbtxt"
    config.write_text("name: 'm'\nmax_batch_size: many")
    server = serve(tmp_path, *QUICK)
    with fails("FAILED_PRECONDITION", "config.pbtxt: line 2"):
        connect(server).ModelInfer(request("m"))
    config.write_text("max_batch_size: 8")
    eventually(lambda: index(server) == {("m", "1"): ("READY", "")})
    config.write_text("max_batch_size: -1")
    eventually(lambda: "must not be negative" in index(server)["m", "1"][1])
    assert added(server) == 1


def test_a_config_map_is_followed_through_an_update(serve, tmp_path):
    mount = tmp_path / "m/1"
    for amount in (1, 2):
        (mount / f"..{amount}").mkdir(parents=True)
        onnx.save(adder(amount), mount / f"..{amount}/model.onnx")
    (mount / "..data").symlink_to("..1")
    (mount / "model.onnx").symlink_to("..data/model.onnx")
    server = serve(tmp_path, *QUICK)
    assert added(server) == 1
    (mount / "..next").symlink_to("..2")
    (mount / "..next").replace(mount / "..data")
    eventually(lambda: added(server) == 2)


@pytest.mark.parametrize("folder", ["m/1", "m/1/model.onnx", "m"])
def test_links_into_a_cache_with_external_data(serve, tmp_path, folder):
    blobs, repository = tmp_path / "blobs", tmp_path / "models"
    blobs.mkdir()
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(adder(5), blobs / "model.onnx", **external)
    (repository / folder).mkdir(parents=True)
    for name, digest in [("model.onnx", "1a2b"), ("weights", "3c4d")]:
        (repository / folder / name).symlink_to((blobs / name).rename(blobs / digest))
    server = serve(repository, *QUICK)
    assert added(server) == 5
    (blobs / "3c4d").write_bytes(np.float32(6).tobytes())
    eventually(lambda: added(server) == 6)


def test_load_and_unload_are_off_by_default(serve, tmp_path):
    publish(tmp_path, "m", adder(1))
    stub = connect(serve(tmp_path))
    with fails("PERMISSION_DENIED", "--allow-model-control"):
        stub.RepositoryModelUnload(service_pb2.RepositoryModelUnloadRequest(model_name="m"))
    with fails("PERMISSION_DENIED", "--allow-model-control"):
        stub.RepositoryModelLoad(service_pb2.RepositoryModelLoadRequest(model_name="m"))


def test_load_reads_only_the_repository(serve, tmp_path):
    repository = tmp_path / "models"
    repository.mkdir()
    server = serve(repository, "--allow-model-control", "--poll-interval", 0)
    publish(tmp_path, "outside", adder(1))
    publish(repository, "m", adder(1))
    publish(repository, "broken", b"junk")
    assert not server.client.is_model_ready("m")
    server.client.load_model("m")
    assert added(server) == 1

    def load(name, **fields):
        message = service_pb2.RepositoryModelLoadRequest(model_name=name, **fields)
        connect(server).RepositoryModelLoad(message)

    for name in ("../outside", str(tmp_path / "outside"), ".", ""):
        with fails("NOT_FOUND"):
            load(name)
    with fails("FAILED_PRECONDITION", "did not load"):
        load("broken")
    with fails("UNIMPLEMENTED", "'config'"):
        load("m", parameters={"config": {"string_param": "{}"}})


@pytest.mark.memory
def test_unloading_returns_the_memory_and_lasts_until_a_load(serve, tmp_path):
    table = np.arange(16_000_000, dtype=np.float32)
    publish(tmp_path, "m", graphs.lookup(table))
    server = serve(tmp_path, "--allow-model-control", *QUICK)
    stub, call = connect(server), request("m", np.int64([12345]))
    assert floats(stub.ModelInfer(call)) == [12345]
    loaded = server.resident_bytes()
    server.client.unload_model("m")
    eventually(lambda: server.resident_bytes() < loaded - 0.9 * table.nbytes, seconds=5)
    time.sleep(0.1)
    assert index(server) == {("m", "1"): ("UNAVAILABLE", "unloaded")}
    with fails("FAILED_PRECONDITION", "unloaded"):
        stub.ModelInfer(call)
    server.client.load_model("m")
    assert floats(stub.ModelInfer(call)) == [12345]
