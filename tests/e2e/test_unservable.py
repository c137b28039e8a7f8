"""Folders that look like models, but hold nothing that can be served."""

import time

import pytest
from calls import connect, fails, request
from graphs import adder, publish
from harness import Server, eventually, run_octavo
from test_repository import QUICK, added, index, logged
from test_tools import succeed

ENSEMBLE = 'platform: "ensemble" ensemble_scheduling { step [{ model_name: "good" }] }'
DECOUPLED = 'backend: "python" model_transaction_policy { decoupled: true }'
# The files, or folders if they end in a slash; any config; the version; the cause and the step.
CASES = {
    "lite": ("1/model.tflite", None, "1", "1/model.tflite is a TensorFlow Lite", "--tflite"),
    "saved": ("3/saved_model.pb 3/variables/", None, "3", "SavedModel", "--saved-model"),
    "triton_saved": ("1/model.savedmodel/saved_model.pb", None, "1", "SavedModel", "tf2onnx"),
    "python": ("1/model.py", None, "1", "Python backend", "to the client"),
    "backend": ("1/model.py", DECOUPLED, "1", "backend 'python'", "to ONNX"),
    "hub": ("config.json model.safetensors", None, "", "model.safetensors is", "optimum-cli"),
    "misnamed": ("1/net.onnx", None, "1", "there is 1/net.onnx", "default_model_filename"),
    "capitals": ("1/Model.ONNX", None, "1", "there is 1/Model.ONNX", "move it"),
    "renamed": ("1/model.onnx", 'default_model_filename: "n"', "1", "no 1/n, but", "move it"),
    "unnumbered": ("v1/model.onnx", None, "", "no 1/model.onnx, but there is v1/", "move it"),
    "several": ("a.onnx b.onnx", None, "", "there are a.onnx, b.onnx", "move one"),
    "empty": ("1/", None, "1", "there is no 1/model.onnx", "put the ONNX file there"),
    "only_config": ("", "max_batch_size: 4", "", "there is no 1/model.onnx", "put the ONNX"),
    "ensemble": ("1/", ENSEMBLE, "1", "ensemble_scheduling is not supported", "in turn"),
    "bare_ensemble": ("", ENSEMBLE, "", "ensemble_scheduling is not supported", "in turn"),
    "policy": (
        "1/model.onnx",
        "version_policy { specific { versions: 5 } }",
        "",
        "names, 5",
        "add",
    ),
}


def lay_out(folder, files, config=None):
    folder.mkdir(parents=True, exist_ok=True)
    for name in files.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            (folder / name).mkdir()
        else:
            (folder / name).write_bytes(adder(1).SerializeToString())
    if config:
        (folder / "config.pbtxt").write_text(config)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("models")
    for name, (files, config, *_) in CASES.items():
        lay_out(repository / name, files, config)
    publish(repository, "good", adder(1))
    with Server(repository, *QUICK) as server:
        # Several scans, of which only the first may log.
        time.sleep(0.2)
        yield server


@pytest.mark.parametrize("name", CASES)
def test_the_cause_and_the_next_step_show_everywhere(server, name):
    _, _, version, cause, step = CASES[name]
    state, reason = index(server)[name, version]
    assert (state, cause in reason, step in reason) == ("UNAVAILABLE", True, True), reason
    [line] = logged(server, "model_load_failed", name)
    assert reason in line
    label = f"{name} {version}".strip()
    assert f"\n{label}: {reason}\n" in succeed("models", "--address", server.grpc)
    assert server.metric("octavo_model_load_failed", model=name) == 1
    with fails("FAILED_PRECONDITION", reason):
        connect(server).ModelInfer(request(name))
    assert added(server, "good") == 1


@pytest.mark.parametrize("name", CASES)
def test_strict_fails(tmp_path, name):
    files, config, _, cause, _ = CASES[name]
    lay_out(tmp_path / name, files, config)
    result = run_octavo("serve", "--model-repository", tmp_path, "--strict")
    last = result.stderr.splitlines()[-1]
    assert (result.returncode, f"--strict: model '{name}'" in last, cause in last) == (
        1,
        True,
        True,
    )


def test_what_is_no_model_stays_unseen(serve, tmp_path):
    lay_out(tmp_path, "m/1/model.onnx m/1/model.pt m/2/weights m/old/model.onnx top.onnx top.pt")
    lay_out(tmp_path, "notes/todo.txt scripts/export.py lost+found/1/ top/weights.bin")
    assert list(index(serve(tmp_path, "--strict"))) == [("m", "1"), ("top", "1")]


def test_a_download_in_another_format_is_explained(serve, tmp_path):
    lay_out(tmp_path, "model.tflite")
    assert "TensorFlow Lite" in index(serve(tmp_path, "--model-name", "m"))["m", "1"][1]


def test_a_link_that_leads_nowhere_is_named(serve, tmp_path):
    lay_out(tmp_path, "m/1/")
    (tmp_path / "m/1/model.onnx").symlink_to("../../blobs/absent")
    assert "1/model.onnx is no file that can be read" in index(serve(tmp_path))["m", "1"][1]


def test_a_bad_version_shows_beside_a_good_one_until_it_is_put_right(serve, tmp_path):
    publish(tmp_path, "m", adder(1))
    misnamed = publish(tmp_path, "m", adder(2), version=2).rename(tmp_path / "m/2/net.onnx")
    lay_out(tmp_path / "late", "", "max_batch_size: 4")
    server = serve(tmp_path, *QUICK)
    assert (added(server), index(server)["m", "2"][0]) == (1, "UNAVAILABLE")
    misnamed.rename(misnamed.with_name("model.onnx"))
    publish(tmp_path, "late", adder(3))
    ready = dict.fromkeys([("late", "1"), ("m", "1"), ("m", "2")], ("READY", ""))
    eventually(lambda: index(server) == ready)
    assert added(server) == 2
