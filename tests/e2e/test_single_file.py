"""Models with no folder of their own: `octavo serve FILE`, and a file at a repository's top."""

import time

import numpy as np
import onnx
import pytest
from graphs import adder, publish
from harness import eventually, run_octavo
from test_repository import QUICK, added, index

EXTERNAL = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}


def test_a_file_serves_under_its_stem_and_reloads(serve, tmp_path):
    path = tmp_path / "net.int8.onnx"
    onnx.save(adder(1), path)
    onnx.save(adder(9), tmp_path / "other.onnx")
    server = serve(None, path, *QUICK)
    assert index(server) == {("net.int8", "1"): ("READY", "")}
    assert added(server, "net.int8") == 1
    onnx.save(adder(2), path)
    eventually(lambda: added(server, "net.int8") == 2)
    path.unlink()
    eventually(lambda: "event=scan_failed" in server.log())
    assert added(server, "net.int8") == 2


def test_a_relative_path_wins_over_the_variable(serve, tmp_path, monkeypatch):
    onnx.save(adder(3), tmp_path / "model.onnx", **EXTERNAL)
    monkeypatch.chdir(tmp_path)
    server = serve(None, "model.onnx", "--model-name", "m", env={"OCTAVO_MODEL_REPOSITORY": "no"})
    assert added(server) == 3


@pytest.mark.parametrize("served", ["m.onnx", "."])
def test_only_its_own_external_data_counts(serve, tmp_path, served):
    onnx.save(adder(5), tmp_path / "m.onnx", **EXTERNAL)
    (tmp_path / "unrelated").write_bytes(bytes(5000))
    server = serve(None, tmp_path / served, "--max-model-bytes", "1KB", *QUICK)
    assert added(server) == 5
    (tmp_path / "unrelated").write_text("changed")
    time.sleep(0.2)
    assert server.metric("octavo_model_loads_total") == 1
    (tmp_path / "weights").write_bytes(np.float32(6).tobytes())
    eventually(lambda: added(server) == 6)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "No such file"), (b"junk", "not an ONNX model")]
)
def test_a_file_that_cannot_serve_stops_the_start(tmp_path, content, message):
    if content:
        (tmp_path / "m.onnx").write_bytes(content)
    result = run_octavo("serve", tmp_path / "m.onnx")
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(("flags", "name"), [((), "model"), (("--model-name", "mine"), "mine")])
def test_the_layouts_of_kserve(serve, tmp_path, flags, name):
    (tmp_path / "inner").mkdir()
    for amount, path in enumerate(["model.onnx", "inner/model.onnx", "top.onnx", "m.onnx"]):
        onnx.save(adder(amount), tmp_path / path)
    publish(tmp_path, "m", adder(7))
    server = serve(tmp_path, *flags)
    served = {model: added(server, model) for model, _ in index(server)}
    assert served == {name: 0, "inner": 1, "top": 2, "m": 7}
