"""Model files that are unreadable, unfinished, touched or slow to load."""

import hashlib
import os
import shutil
import signal
import time

import graphs
import numpy as np
import onnx
import pytest
from graphs import FLOAT, adder, node, publish, tensor
from harness import eventually
from test_repository import QUICK, added, index
from test_single_file import EXTERNAL

# Root would read a folder whatever its mode.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)


def wait_for_two_scans(server, repository):
    for _ in range(2):
        name = f"marker{len(index(server))}"
        publish(repository, name, adder(0))
        eventually(lambda name=name: server.client.is_model_ready(name))


def loads(server):
    return server.log().count("event=model_loaded model=m ")


@pytest.mark.parametrize(("place", "mode"), [("m/1", 0), ("m", 0o644), ("m", 0), (".", 0o644)])
def test_a_folder_that_cannot_be_examined_unloads_nothing(serve, tmp_path, place, mode):
    publish(tmp_path, "m", adder(1))
    server = serve(tmp_path, *QUICK, wrapper=UNPRIVILEGED)
    (tmp_path / place).chmod(mode)
    try:
        # Twenty-five scans.
        time.sleep(0.5)
        assert added(server) == 1
    finally:
        (tmp_path / place).chmod(0o755)
    wait_for_two_scans(server, tmp_path)
    assert index(server)["m", "1"] == ("READY", "")
    assert loads(server) == 1


def test_a_chmod_reloads_nothing_but_a_disguised_change_does(serve, tmp_path):
    path = publish(tmp_path, "m", adder(1))
    server = serve(tmp_path, *QUICK)
    path.chmod(0o600)
    wait_for_two_scans(server, tmp_path)
    assert loads(server) == 1
    before = path.stat()
    path.write_bytes(adder(2).SerializeToString())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    eventually(lambda: added(server) == 2)


def external_adder(folder, amount):
    """Returns the bytes of the model and of its weights."""
    folder.mkdir(parents=True)
    onnx.save(adder(amount), folder / "model.onnx", **EXTERNAL)
    return (folder / "model.onnx").read_bytes(), (folder / "weights").read_bytes()


@pytest.mark.parametrize("stays_open", [True, False])
def test_preallocated_weights_are_not_served(serve, tmp_path, stays_open):
    model, weights = external_adder(tmp_path / "source", 2)
    repository = tmp_path / "models"
    publish(repository, "m", adder(1))
    server = serve(repository, *QUICK)
    (repository / "m/2").mkdir()
    with (repository / "m/2/weights").open("wb", buffering=0) as file:
        if stays_open:
            file.write(bytes(len(weights)))
        else:
            file.truncate(len(weights))
            file.close()
        publish(repository, "m", model, version=2)
        wait_for_two_scans(server, repository)
        assert added(server) == 1
        (repository / "m/2/weights").write_bytes(weights)
    eventually(lambda: added(server) == 2)
    assert server.metric("octavo_model_load_failures_total") == 0


def test_a_checksum_is_checked(serve, tmp_path):
    for name, content in [("right", None), ("wrong", b"other")]:
        model, weights = external_adder(tmp_path / name / "1", 2)
        model = onnx.load_from_string(model)
        checksum = hashlib.sha1(content or weights).hexdigest()
        model.graph.initializer[0].external_data.add(key="checksum", value=checksum.upper())
        publish(tmp_path, name, model)
    server = serve(tmp_path)
    assert added(server, "right") == 2
    assert f"its SHA-1 is {hashlib.sha1(weights).hexdigest()}" in index(server)["wrong", "1"][1]


def slow_to_load():
    """Folding its constants takes minutes."""
    nodes = [node("ConvInteger", ["pixel", "w"], ["sums"], pads=[1000] * 4)]
    nodes += [node("ReduceMax", ["sums"], ["top"]), node("Cast", ["top"], ["amount"], to=FLOAT)]
    nodes.append(node("Add", ["x", "amount"], ["y"]))
    pixel, w = np.ones((1, 1, 1, 1), np.uint8), np.ones((1, 1, 512, 512), np.int8)
    return graphs.model(
        nodes, [tensor("x", FLOAT, [1])], [tensor("y", FLOAT, None)], pixel=pixel, w=w
    )


def test_a_slow_load_holds_up_neither_other_models_nor_sigterm(serve, tmp_path):
    server = serve(tmp_path, *QUICK)
    publish(tmp_path, "a-slow-one", slow_to_load())
    wait_for_two_scans(server, tmp_path)
    server.process.terminate()
    assert server.process.wait(20) == 0
    assert "a-slow-one" not in server.log()


def test_sighup_scans(serve, tmp_path):
    publish(tmp_path, "m", adder(1))
    server = serve(tmp_path, "--poll-interval", 0)
    publish(tmp_path, "m", adder(2), version=2)
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: added(server) == 2)


@pytest.mark.parametrize("place", ["model.onnx", "net-int8.onnx", "1/model.onnx"])
def test_a_download_of_one_model_takes_the_given_name(serve, tmp_path, place):
    source = publish(tmp_path / "source", "any", adder(3))
    (tmp_path / "models" / place).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, tmp_path / "models" / place)
    server = serve(tmp_path / "models", "--model-name", "m", "--strict")
    assert list(index(server)) == [("m", "1")]
    assert added(server) == 3
