"""TensorFlow's min/max family against its definition in float64."""

import numpy as np
import octavo
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from operator_reference import along, away, fused_operator
from uniform_cases import Cases

FUSED = [name for name in vars(octavo.RawOps) if "WithBias" in name]


def _range(cases, name, shape=()):
    low, high = (np.float32(cases.rng.uniform(0.1, 3, shape)) for _ in range(2))
    return {f"min_{name}": -low * np.float32(not cases.one_in(3)), f"max_{name}": high}


def _mat_mul(cases, outputs):
    rows, depth = cases.between(1, 20), cases.between(1, 900)
    a, b = (
        cases.integers([rows, depth], "int8").view(np.uint8),
        cases.integers([depth, outputs], "int8"),
    )
    transpose_a, transpose_b = cases.one_in(3), cases.one_in(3)
    return {
        "a": a.T if transpose_a else a,
        "b": b.T if transpose_b else b,
        "transpose_a": transpose_a,
        "transpose_b": transpose_b,
        "input_quant_mode": "SCALED" if cases.one_in(2) else "MIN_FIRST",
        **_range(cases, "a"),
        **_range(cases, "b"),
    }


def _conv_2d(cases, outputs, unsigned):
    def pair(high):
        return [cases.between(1, high) for _ in range(2)]

    depth, groups = cases.between(1, 24), 2 if outputs % 2 == 0 and cases.one_in(3) else 1
    x = cases.integers([cases.between(1, 2), *np.add(pair(4), 4), depth * groups], "int8")
    return {
        "input": x.view(np.uint8) if unsigned else x,
        "filter": cases.integers([*pair(3), depth, outputs], "int8"),
        "strides": [1, *pair(2), 1],
        "dilations": [1, *pair(2), 1],
        "padding": "SAME" if cases.one_in(2) else "VALID",
        "padding_list": [0, 0, *pair(2), 0, pair(2)[0], 0, 0] if cases.one_in(3) else [],
        **_range(cases, "input"),
        **_range(cases, "filter", [outputs] if cases.one_in(2) else []),
    }


def fused_call(name, seed):
    cases = Cases(seed)
    outputs = cases.between(1, 40)
    if "MatMul" in name:
        keywords = _mat_mul(cases, outputs)
    else:
        keywords = _conv_2d(cases, outputs, unsigned="Sum" in name or cases.one_in(2))
    keywords["bias"] = np.float32(cases.rng.normal(0, 2, outputs))
    if ("quantize" in name or name == "QuantizedMatMulWithBias") and cases.one_in(2):
        keywords["bias"] = np.int32(keywords["bias"] * 5000)
    if "quantize" in name:
        keywords |= {"min_freezed_output": -9.0, "max_freezed_output": 12.0}
    if "Sum" in name:
        summand = cases.integers(fused_operator(name, keywords)[0].shape, "int8")
        if "Req" not in name:
            return keywords | {"summand": np.float32(summand / 50)}
        keywords["summand"] = summand if "Signed" in name else summand.view(np.uint8)
        keywords |= _range(cases, "summand")
    return keywords


def assert_follows_definition(got, name, keywords, seed):
    exact, dtype = fused_operator(name, keywords)
    assert (got.dtype, got.shape) == (dtype, exact.shape)
    # Half a step of rounding, and float32's error on the largest term of the sum.
    slack = 1e-5 * np.abs(exact).max() if dtype == np.float32 else 0.55
    assert_allclose(got, exact, rtol=1e-6, atol=slack, err_msg=f"seed {seed}")


@pytest.mark.parametrize("name", FUSED)
def test_fused_operators_follow_the_definition(sdk, name):
    for seed in range(25):
        keywords = fused_call(name, seed)
        result = getattr(sdk.raw_ops, name)(**keywords)
        assert_follows_definition(result if "Deq" in name else result[0], name, keywords, seed)
        if "Requantize" in name:
            assert result[1:] == (-9, 12)


@pytest.mark.parametrize("name", FUSED)
def test_every_operand_and_range_may_arrive_with_the_request(sdk, name):
    for seed in range(5):
        keywords, program = fused_call(name, seed), octavo.Program()
        inputs = {key: x for key, x in keywords.items() if hasattr(x, "dtype")}
        values = {key: program.input(key, x.dtype, x.shape) for key, x in inputs.items()}
        result = getattr(program.raw_ops, name)(**keywords | values)
        program.output("y", result if "Deq" in name else result[0])
        assert_follows_definition(sdk.run(program, inputs)["y"], name, keywords, seed)


def test_a_signed_sum_reaches_255(sdk):
    got, _, _ = sdk.raw_ops.QuantizedConv2DWithBiasSignedSumAndReluAndRequantize(
        input=np.uint8([0, 100, 200, 255]).reshape(1, 1, 4, 1),
        filter=np.int8([[[[1]]]]),
        bias=[0.0],
        summand=np.int8([-5, 28, 54, 127]).reshape(1, 1, 4, 1),
        **{f"min_{name}": 0 for name in ("input", "filter", "summand", "freezed_output")},
        max_input=255,
        max_filter=127,
        max_summand=127,
        max_freezed_output=255,
        strides=[1, 1, 1, 1],
        padding="VALID",
    )
    assert got.ravel().tolist() == [0, 128, 254, 255]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32"])
@pytest.mark.parametrize("mode", ["MIN_COMBINED", "MIN_FIRST", "SCALED"])
@pytest.mark.parametrize("axis", [-1, 0, 2])
def test_dequantize_undoes_quantize_to_half_a_step(sdk, dtype, mode, axis):
    cases = Cases(1)
    x = np.float32(cases.rng.uniform(-4, 4, (3, 5, 11)))
    ends = _range(cases, "range", [] if axis < 0 else [x.shape[axis]])
    common = {"mode": mode, "axis": axis}
    q, low, high = sdk.raw_ops.QuantizeV2(input=x, T=f"q{dtype}", **ends, **common)
    back = sdk.raw_ops.Dequantize(input=q, min_range=low, max_range=high, **common)

    assert q.dtype == dtype
    assert np.all(high >= ends["max_range"] * (1 - 1e-6))
    low, high = along(low, axis, 3), along(high, axis, 3)
    step = (high - low) / (2.0 ** np.iinfo(dtype).bits - 1)
    # MIN_FIRST moves the whole grid, and so its ends, by up to half a step.
    assert np.all(np.abs(back - np.clip(x, low, high)) <= step * 0.5 + 1e-6)


def test_quantize_rounds_ties_as_told(sdk):
    x = np.float32([*np.arange(-3.5, 4), np.nextafter(np.float32(0.5), np.float32(0))])
    for round_mode, expected in (("HALF_AWAY_FROM_ZERO", away(x)), ("HALF_TO_EVEN", np.rint(x))):
        got, _, _ = sdk.raw_ops.QuantizeV2(
            input=x, min_range=-128, max_range=127, T="qint8", mode="SCALED", round_mode=round_mode
        )
        assert_array_equal(got, expected)


@pytest.mark.parametrize("name", [FUSED[1], FUSED[-1]])
def test_equal_weights_serve_calls_with_different_input_ranges(sdk, name):
    keywords = fused_call(name, 0)
    for top in (1.0, 2.5, 1.0):
        keywords["max_a" if "MatMul" in name else "max_input"] = top
        assert_follows_definition(getattr(sdk.raw_ops, name)(**keywords)[0], name, keywords, top)
