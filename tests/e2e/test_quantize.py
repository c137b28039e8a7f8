"""--quantize, which runs a float model's products in int8."""

import json

import graphs
import numpy as np
import pytest
from graphs import FLOAT, node, tensor
from harness import run_octavo
from onnx import TensorProto

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def two_layers(first):
    nodes = [
        node("MatMul", ["x", "first"], ["p"]),
        node("Relu", ["p"], ["h"]),
        node("Gemm", ["h", "second", "bias"], ["y"], transB=1),
    ]
    ports = [tensor("x", FLOAT, ["rows", 70])], [tensor("y", FLOAT, ["rows", 33])]
    return graphs.model(nodes, *ports, first=first, second=normal(33, 300), bias=normal(33))


# Channels of very different sizes need scales of their own.
LAYERS = two_layers(normal(70, 300) * np.geomspace(1e-2, 1, 300, dtype=np.float32))


@pytest.fixture
def tool(tmp_path):
    def call(command, model, x, *flags):
        np.save(tmp_path / "x.npy", x)
        path = tmp_path / "model.onnx"
        path.write_bytes(model.SerializeToString())
        result = run_octavo(command, path, "--input", tmp_path / "x.npy", "--json", *flags)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return call


def answer(report):
    [output] = report["outputs"]
    return np.array(output["data"], np.float32).reshape(output["shape"])


def steps(report):
    return [step["op"] for step in report["steps"]]


def test_products_run_in_int8_and_run_reports_the_distance(tool):
    x = normal(9, 70)
    assert steps(tool("explain", LAYERS, x, "--quantize")) == 2 * ["QuantizeRows", "IntegerMatMul"]
    report = tool("run", LAYERS, x, "--quantize")
    got, exact = answer(report).astype(float), answer(tool("run", LAYERS, x)).astype(float)
    error = np.linalg.norm(got - exact) / np.linalg.norm(exact)
    assert 0 < error < 0.03
    assert report["outputs"][0]["from_float"] == pytest.approx(
        {
            "cosine": (got * exact).sum() / np.linalg.norm(got) / np.linalg.norm(exact),
            "relative_error": error,
            "largest_error": np.abs(got - exact).max(),
        }
    )


def test_a_row_has_the_same_bytes_whatever_the_others_hold(tool):
    x = normal(8, 70) * np.float32([[1e-6], [1], [1e6], [0], [1], [1], [1], [1]])
    x[4] = np.abs(x[4])
    x[5, 3], x[6, 9] = np.nan, np.inf
    together = answer(tool("run", LAYERS, x, "--quantize"))
    for row in (0, 1, 2, 3, 4, 7):
        alone = answer(tool("run", LAYERS, x[row : row + 1], "--quantize"))
        assert alone.tobytes() == together[row].tobytes()
        assert np.isfinite(alone).all()
    assert np.isnan(together[5:7]).all()


def test_weights_that_are_not_finite_stay_in_float(tool):
    weights = normal(70, 300)
    weights[5, 5] = np.inf
    assert steps(tool("explain", two_layers(weights), normal(2, 70), "--quantize"))[0] == "MatMul"


def test_a_convolution_takes_a_range_for_each_image(tool):
    ports = [tensor("x", FLOAT, ["n", 16, 6, 5])], [tensor("y", FLOAT, None)]
    convolution = node("Conv", ["x", "w", "b"], ["y"], pads=[1, 1, 1, 1])
    model = graphs.model([convolution], *ports, w=normal(24, 16, 3, 3), b=normal(24))
    x = normal(2, 16, 6, 5) * np.float32([1, 1000]).reshape(2, 1, 1, 1)
    assert "IntegerConv" in steps(tool("explain", model, x, "--quantize"))
    got, exact = answer(tool("run", model, x, "--quantize")), answer(tool("run", model, x))
    assert np.linalg.norm(got[0] - exact[0]) < 0.03 * np.linalg.norm(exact[0])


def test_a_large_table_is_kept_in_8_bits_by_row(tool):
    table = normal(1 << 14, 64) * np.geomspace(1e-3, 1, 1 << 14, dtype=np.float32)[:, None]
    ports = [tensor("x", TensorProto.INT64, ["n", 2])], [tensor("y", FLOAT, None)]
    model = graphs.model([node("Gather", ["table", "x"], ["y"])], *ports, table=table)
    ids = np.array([[0, 77], [-1, 9000]])
    assert tool("explain", model, ids, "--quantize")["memory"]["constant_bytes"] < table.nbytes / 3
    error = np.abs(answer(tool("run", model, ids, "--quantize")) - table[ids])
    assert (error.max(-1) <= np.abs(table[ids]).max(-1) / 253).all()
