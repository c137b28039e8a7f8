"""External data in the places where download caches and KServe put it."""

import hashlib
import os
import subprocess

import numpy as np
import onnx
import pytest
from graphs import adder
from harness import eventually
from test_repository import QUICK, added, index
from test_single_file import EXTERNAL


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


@pytest.mark.parametrize("shared", [["model.onnx", "weights"], ["weights"], ["model.onnx"]])
@pytest.mark.parametrize("served", ["model.onnx", ".."])
def test_a_hugging_face_cache_with_shared_blobs(serve, tmp_path, shared, served):
    onnx.save(adder(5), tmp_path / "model.onnx", **EXTERNAL)
    cache = tmp_path / "hub/models--someone--net"
    for name in ("model.onnx", "weights"):
        digest = hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()
        own = cache / "blobs" / digest
        blob = tmp_path / "hub/blobs" / digest[:2] / digest if name in shared else own
        blob.parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).rename(blob)
        if name in shared:
            link(own, blob)
        link(cache / "snapshots/main/m" / name, own)
    server = serve(None, cache / "snapshots/main/m" / served, "--model-name", "m", "--strict")
    assert added(server) == 5


def test_a_folder_in_another_container(serve, tmp_path):
    """For oci://, KServe links the repository to /proc/PID/root/models."""
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make a mount namespace")
    image, inside = tmp_path / "image", tmp_path / "inside"
    (image / "m/1").mkdir(parents=True)
    inside.mkdir()
    onnx.save(adder(5), image / "m/1/model.onnx", **EXTERNAL)
    script = 'mount --bind "$0" "$1" && echo mounted && read -r line'
    command = ["unshare", "-Urm", "sh", "-c", script, image, inside]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as container:
        assert container.stdout.readline() == b"mounted\n"
        assert list(inside.iterdir()) == []
        (tmp_path / "models").symlink_to(f"/proc/{container.pid}/root{inside}")
        assert added(serve(tmp_path / "models", "--strict")) == 5


def test_data_that_arrives_after_a_failed_load_is_noticed(serve, tmp_path):
    onnx.save(adder(5), tmp_path / "m.onnx", **EXTERNAL)
    (tmp_path / "weights").unlink()
    server = serve(tmp_path, *QUICK)
    assert "external data 'weights': No such file" in index(server)["m", "1"][1]
    (tmp_path / "weights").write_bytes(np.float32(6).tobytes())
    eventually(lambda: server.client.is_model_ready("m"))
    assert added(server) == 6


@pytest.mark.parametrize("path", ["m.onnx", "m/1/model.onnx"])
def test_data_counts_against_the_limit_wherever_it_lies(serve, tmp_path, path):
    data = (tmp_path / path).parent / "a/b/c/weights"
    data.parent.mkdir(parents=True)
    onnx.save(adder(5), tmp_path / path, **EXTERNAL | {"location": "a/b/c/weights"})
    data.write_bytes(bytes(2000))
    server = serve(tmp_path, "--max-model-bytes", "1KB", *QUICK)
    assert index(server)["m", "1"][1].endswith("bytes, above the limit of 1000")
    data.write_bytes(np.float32(6).tobytes())
    eventually(lambda: server.client.is_model_ready("m"))
    assert added(server) == 6
