"""The random operators draw from the right distributions, and no request affects another."""

import json

import graphs
import numpy as np
import pytest
from graphs import FLOAT, node, tensor
from harness import run_octavo
from onnx import TensorProto, helper
from onnx_layer_cases import Given, one_node

COUNT = 100_000
ZEROS = Given(np.zeros(COUNT, np.float32))
SHARES = np.float32([0.1, 0.2, 0.7])
# The model, its mean and deviation, and a value with the share of draws below it.
DRAWS = {
    "RandomNormal": ([], {"shape": [COUNT], "mean": 2.0, "scale": 3.0}, 2, 3, -1, 0.1587),
    "RandomNormalLike": ([ZEROS], {}, 0, 1, 2, 0.9772),
    "RandomUniform": ([], {"shape": [COUNT], "low": -1.0, "high": 3.0}, 1, 4 / 12**0.5, 0, 0.25),
    "RandomUniformLike": ([ZEROS], {}, 0.5, 1 / 12**0.5, 0.9, 0.9),
    "Bernoulli": ([Given(ZEROS.value + 0.2)], {}, 0.2, 0.4, 0.5, 0.8),
    "Multinomial": ([Given(np.log([SHARES]) + 5)], {"sample_size": COUNT}, 1.6, 0.44**0.5, 1, 0.1),
}


@pytest.mark.parametrize("operator", DRAWS)
def test_the_distribution_and_the_seed(serve, tmp_path, operator):
    inputs, attributes, mean, deviation, value, share = DRAWS[operator]
    for name, seed in {"one": 1.0, "two": 2.0, "free": None}.items():
        model, given = one_node(operator, inputs, seed=seed, **attributes)
        graphs.publish(tmp_path, name, model)
    server = serve(tmp_path)
    one, again, two, free, free_again = (
        server.infer(name, given)["y"].ravel() for name in ("one", "one", "two", "free", "free")
    )
    np.testing.assert_array_equal(one, again)
    assert not np.array_equal(one, two)
    assert not np.array_equal(free, free_again)
    # Each is about five standard errors.
    assert one.mean() == pytest.approx(mean, abs=0.015 * deviation)
    assert one.std() == pytest.approx(deviation, rel=0.015)
    assert (one < value).mean() == pytest.approx(share, abs=0.007)
    assert abs(np.corrcoef(one[1:], one[:-1])[0, 1]) < 0.015


def noisy_loop():
    body = helper.make_graph(
        [node("RandomUniform", [], ["draw"], shape=[2], seed=1.0, name="noise")],
        "body",
        [tensor("i", TensorProto.INT64, []), tensor("go", TensorProto.BOOL, [])],
        [tensor("go", TensorProto.BOOL, []), tensor("draw", FLOAT, [2])],
    )
    ports = [tensor("n", TensorProto.INT64, [])], [tensor("y", FLOAT, None)]
    return graphs.model([node("Loop", ["n", ""], ["y"], body=body)], *ports)


def test_a_seeded_operator_draws_anew_in_each_iteration(serve, tmp_path):
    graphs.publish(tmp_path, "loop", noisy_loop())
    server = serve(tmp_path)
    first, second = (server.infer("loop", {"n": np.array(n)})["y"] for n in (5, 3))
    assert len(np.unique(first)) == 10
    np.testing.assert_array_equal(first[:3], second)


def test_explain_marks_a_model_that_draws(tmp_path):
    noisy = graphs.publish(tmp_path, "loop", noisy_loop())
    plain = graphs.publish(tmp_path, "adder", graphs.adder(1))
    assert "Random    yes" in run_octavo("explain", noisy).stdout
    assert "Random" not in run_octavo("explain", plain).stdout
    report = json.loads(run_octavo("explain", "--json", noisy).stdout)
    assert report["random_nodes"] == ["RandomUniform 'noise'"]
