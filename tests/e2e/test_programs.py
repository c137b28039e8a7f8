"""Prepared programs: handles, the cache, limits, batching and metrics."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import octavo
import pytest
from numpy.testing import assert_array_equal
from test_operator_errors import unit
from test_range_operators import fused_call

RNG = np.random.default_rng(0)
WEIGHTS = RNG.integers(-128, 128, (512, 512), np.int8)
ROW = RNG.integers(-128, 128, (1, 512), np.int8)
DOT = {**unit("lhs_", "rhs_", "output_"), "output_scales": 3000, "Tout": "qint32"}


def dot_program(weights=WEIGHTS, rows=None):
    program = octavo.Program()
    x = program.input("x", "qint8", [rows, 512])
    program.output("y", program.raw_ops.UniformQuantizedDot(lhs=x, rhs=weights, **DOT))
    return program


def misses(server):
    return server.metric("octavo_requests_total", code="NOT_FOUND")


def test_a_handle_depends_on_the_content_alone(sdk, serve):
    changed = WEIGHTS.copy()
    changed[-1, -1] ^= 1
    handle = sdk.prepare(dot_program()).handle
    assert sdk.prepare(dot_program(changed)).handle != handle
    with octavo.Client(serve().grpc) as other:
        assert other.prepare(dot_program()).handle == handle


def test_one_program_serves_any_size_that_it_leaves_open(sdk):
    prepared = sdk.prepare(dot_program())
    for rows in (3, 0, 40, 3):
        x = RNG.integers(-128, 128, (rows, 512), np.int8)
        expected = sdk.raw_ops.UniformQuantizedDot(lhs=x, rhs=WEIGHTS, **DOT)
        assert_array_equal(prepared.run({"x": x})["y"], expected, strict=True)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "input 'x' is required"),
        ({"x": ROW, "z": ROW}, "input 'z' is not an input of the program"),
        ({"x": ROW.view(np.uint8)}, "input 'x' has type uint8"),
        ({"x": ROW[:, 1:]}, r"input 'x' has shape \[1,511\]"),
    ],
)
def test_inputs_must_match_the_program(sdk, inputs, message):
    with pytest.raises(octavo.Error, match=message) as failure:
        sdk.prepare(dot_program()).run(inputs)
    assert failure.value.code == grpc.StatusCode.INVALID_ARGUMENT


def test_preparing_checks_fixed_shapes(sdk):
    with pytest.raises(octavo.Error, match=r"operation 0, UniformQuantizedDot: .* inner sizes"):
        sdk.prepare(dot_program(WEIGHTS[1:], rows=1))


def test_a_value_belongs_to_one_program(sdk):
    stranger = octavo.Program().input("x", "float32", [1])
    with pytest.raises(octavo.Error, match="x must be a value of this program"):
        octavo.Program().raw_ops.DynamicQuantizeLinear(x=stranger)
    with pytest.raises(octavo.Error, match="x belongs to a program"):
        sdk.raw_ops.DynamicQuantizeLinear(x=stranger)


def test_ranges_flow_from_one_operator_to_the_next(sdk):
    name = "QuantizedMatMulWithBiasAndReluAndRequantize"
    keywords = fused_call(name, 0) | {
        "b": WEIGHTS,
        "bias": np.ones(512),
        "input_quant_mode": "SCALED",
    }
    keywords |= {"transpose_a": False}

    def layer(ops, x, top):
        a, low, high = ops.QuantizeV2(
            input=x, min_range=0, max_range=top, T="quint8", mode="SCALED"
        )
        y, low, high = getattr(ops, name)(**keywords | {"a": a, "min_a": low, "max_a": high})
        return ops.Dequantize(input=y, min_range=low, max_range=high, mode="SCALED")

    program = octavo.Program()
    values = program.input("x", "float32", [2, 512]), program.input("top", "float32", [])
    program.output("y", layer(program.raw_ops, *values))
    for top in (0.5, 2.0):
        x = RNG.uniform(0, top, (2, 512))
        got = sdk.prepare(program).run({"x": x, "top": top})["y"]
        assert_array_equal(got, layer(sdk.raw_ops, x, top))
        assert len(np.unique(got)) > 20


def test_the_least_recently_used_program_is_dropped_and_comes_back(serve):
    server = serve(None, "--max-program-bytes", "2500KiB")  # Room for two.
    with octavo.Client(server.grpc) as client:
        first, second = (client.prepare(dot_program(WEIGHTS ^ i)) for i in range(2))
        expected = second.run({"x": ROW})["y"]
        first.run({"x": ROW})
        client.prepare(dot_program(WEIGHTS ^ 2))
        first.run({"x": ROW})
        assert misses(server) == 0
        for _ in range(3):
            assert_array_equal(second.run({"x": ROW})["y"], expected)
        assert misses(server) == 1


def test_every_replica_comes_to_hold_the_program(serve):
    servers = [serve(None, "--workers", 1) for _ in range(3)]
    with octavo.Client("ipv4:" + ",".join(server.grpc for server in servers)) as client:
        prepared = client.prepare(dot_program())
        answers = {prepared.run({"x": ROW})["y"].tobytes() for _ in range(60)}
        before = sum(map(misses, servers))
        answers |= {prepared.run({"x": ROW})["y"].tobytes() for _ in range(30)}
    assert len(answers) == 1
    assert 0 < before == sum(map(misses, servers))
    assert all(server.metric("octavo_requests_total", code="OK") > 10 for server in servers)


def test_limits(serve):
    flags = "--max-program-bytes", "512KiB", "--max-program-operations", 2, "--max-elements", 512
    long = octavo.Program()
    for step in range(3):
        long.output(str(step), long.raw_ops.DynamicQuantizeLinear(x=[1])[0])
    with octavo.Client(serve(None, *flags).grpc) as client:
        for program, message in ((long, "3 operations; the limit is 2"), (dot_program(), "524288")):
            with pytest.raises(octavo.Error, match=message) as failure:
                client.prepare(program)
            assert failure.value.code == grpc.StatusCode.RESOURCE_EXHAUSTED
        # Too large to keep is not too large to run.
        assert client.run(dot_program(), {"x": ROW})["y"].shape == (1, 512)
        with pytest.raises(octavo.Error, match=r"input 'x'.*512"):
            client.run(dot_program(), {"x": np.vstack([ROW, ROW])})


@pytest.mark.parametrize("form", ["prepared", "inline", "hybrid", "fused"])
def test_concurrent_calls_are_merged_with_unchanged_answers(serve, form):
    server = serve(None, "--workers", 1)
    rows = RNG.integers(-128, 128, (32, 24, 512), np.int8)
    ranges = {"min_a": -1, "max_a": 2, "min_b": -1, "max_b": 1, "bias": np.ones(512)}
    with octavo.Client(server.grpc) as client, ThreadPoolExecutor(len(rows)) as threads:
        ops, prepared = client.raw_ops, client.prepare(dot_program())
        call = {
            "prepared": lambda x: prepared.run({"x": x})["y"],
            "inline": lambda x: ops.UniformQuantizedDot(lhs=x, rhs=WEIGHTS, **DOT),
            "hybrid": lambda x: ops.UniformQuantizedDotHybrid(
                lhs=x * float(x[0, 0]), rhs=WEIGHTS, Tout="float32", **unit("rhs_")
            ),
            "fused": lambda x: ops.QuantizedMatMulWithBiasAndRelu(
                a=x.view(np.uint8), b=WEIGHTS, **ranges
            )[0],
        }[form]

        def merged():
            return server.metric("octavo_batch_size_sum") - server.metric("octavo_batch_size_count")

        alone = [call(x) for x in rows]
        assert merged() == 0
        for _ in range(100):
            assert_array_equal(list(threads.map(call, rows)), alone)
            if merged() >= len(rows):
                break
        assert merged() >= len(rows)


def test_each_call_is_observed_once_under_its_operator(serve):
    server = serve()
    with octavo.Client(server.grpc) as client:
        client.prepare(dot_program()).run({"x": ROW})
        client.raw_ops.UniformQuantizedDot(lhs=ROW, rhs=WEIGHTS, **DOT)
        with pytest.raises(octavo.Error):
            client.raw_ops.UniformQuantizedDot(lhs=ROW, rhs=ROW, **DOT)
    label = {"operator": "UniformQuantizedDot"}
    for phase in ("request", "queue", "compute"):
        assert server.metric(f"octavo_{phase}_duration_seconds_count", **label) == 3
    assert server.metric("octavo_requests_total", code="INVALID_ARGUMENT", **label) == 1
    assert server.metric("octavo_requests_total", operator="Prepare") == 1
