"""A large model's weights are in memory once, in the form that its kernel reads."""

import json

import graphs
import numpy as np
import onnx
import pytest
from harness import run_octavo

WIDTH, LAYERS = 2048, 40


def side_by_side(model, ballast):
    return onnx.compose.merge_models(model, ballast, [], prefix2="ballast_")


@pytest.mark.memory
@pytest.mark.parametrize("dynamic", [False, True])
def test_they_take_little_more_than_the_file(serve, tmp_path, dynamic):
    path = graphs.publish(tmp_path, "large", graphs.int8_mlp(WIDTH, LAYERS, dynamic))
    report = json.loads(run_octavo("explain", path, "--json").stdout)
    if report["vectors"] not in ("AVX2", "AVX3", "AVX3_DL") or "AMX" in report["isa"]:
        pytest.skip("oneDNN multiplies here, and keeps a form of its own")
    empty, server = serve(None, "--workers", 1), serve(tmp_path, "--workers", 1)
    x = np.random.default_rng(0).uniform(0, 8, (20, WIDTH)).astype(np.float32)
    server.infer("large", {"x": x[:1]})
    server.infer("large", {"x": x})
    assert server.resident_bytes() - empty.resident_bytes() < 1.3 * path.stat().st_size


@pytest.mark.parametrize("dynamic", [False, True])
def test_they_give_the_same_bytes_as_in_a_small_model(serve, tmp_path, dynamic):
    model = graphs.int8_mlp(600, 2, dynamic)
    graphs.publish(tmp_path, "small", model)
    ballast = graphs.lookup(np.ones(33 << 20, np.float32))
    graphs.publish(tmp_path, "large", side_by_side(model, ballast))
    server, random = serve(tmp_path), np.random.default_rng(0)
    for rows, largest in [(1, 8), (2, 8), (7, 0.1), (7, 2), (40, 8)]:
        x = random.uniform(0, largest, (rows, 600)).astype(np.float32)
        expected = server.infer("small", {"x": x})["y"]
        assert expected.any()
        got = server.infer("large", {"x": x, "ballast_x": np.zeros(1, np.int64)})["y"]
        assert got.tobytes() == expected.tobytes()
