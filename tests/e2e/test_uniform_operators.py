"""TensorFlow's uniform family, bit for bit against its definition."""

import numpy as np
import octavo
import pytest
from numpy.testing import assert_array_equal
from operator_reference import uniform_operator
from uniform_cases import GENERATORS, Cases


@pytest.mark.parametrize("name", GENERATORS)
def test_random_calls_follow_the_definition(sdk, name):
    for seed in range(150):
        keywords = Cases(seed).draw(name)
        got, expected = getattr(sdk.raw_ops, name)(**keywords), uniform_operator(name, keywords)
        if "Hybrid" in name:  # The two final float32 products may come in either order.
            np.testing.assert_allclose(got, expected, 1e-6, err_msg=f"seed {seed}", strict=True)
        else:
            assert_array_equal(got, expected, f"seed {seed}", strict=True)


@pytest.mark.parametrize("name", [name for name in GENERATORS if "Dot" in name or "Conv" in name])
def test_weights_may_be_an_input_of_a_program(sdk, name):
    for seed in range(20):
        keywords = Cases(seed).draw(name)
        inputs = {side: keywords[side] for side in ("lhs", "rhs")}
        program = octavo.Program()
        values = {side: program.input(side, x.dtype, x.shape) for side, x in inputs.items()}
        program.output("y", getattr(program.raw_ops, name)(**keywords | values))
        expected = getattr(sdk.raw_ops, name)(**keywords)
        assert_array_equal(sdk.run(program, inputs)["y"], expected, f"seed {seed}", strict=True)


def test_quantize_saturates_what_int32_cannot_hold(sdk):
    got = sdk.raw_ops.UniformQuantize(
        input=[np.inf, 1e20, -1e20, -np.inf, np.nan, 2.0**31],
        scales=1.0,
        zero_points=-9,
        Tout="qint32",
        quantization_min_val=-(2**31),
        quantization_max_val=2**31 - 1,
    )
    assert got.tolist() == [2**31 - 1] * 2 + [-(2**31)] * 3 + [2**31 - 9]


def _next_step(cases, shape, dtype):
    """An operator that can follow a tensor, the keyword for that tensor, and the other keywords."""

    def quantization(prefix, of=shape, dtype="int32", axis=None):
        axis = cases.axis(of) if axis is None else axis
        return cases.quantization(prefix, of, axis, dtype, spread=1 if cases.one_in(2) else 0)

    if dtype == np.int8 or cases.one_in(4):
        result = cases.either_type()
        keywords = quantization("input_") | quantization("output_", dtype=result, axis=-1)
        return "UniformRequantize", "input", keywords | {"Tout": f"q{result}"}
    if cases.one_in(4):
        keywords = quantization("")
        bound = np.abs(cases.integers(keywords["scales"].shape, "int32") // 2)
        return "UniformQuantizedClipByValue", "operand", keywords | {"min": -bound, "max": bound}
    axis = cases.between(0, len(shape) - 1)
    other = shape if cases.one_in(2) else [shape[axis]] + [1] * (len(shape) - 1 - axis)
    mine, theirs = cases.rng.permutation(["lhs", "rhs"]).tolist()
    keywords = {theirs: cases.integers(other, "int32"), **quantization(f"{theirs}_", other)}
    keywords |= quantization(f"{mine}_") | quantization("output_", axis=-1)
    return "UniformQuantizedAdd", mine, keywords


@pytest.mark.parametrize("product", ["UniformQuantizedDot", "UniformQuantizedConvolution"])
def test_a_fused_chain_keeps_every_rounding_and_clamp(sdk, product):
    for seed in range(150):
        cases, program = Cases(seed), octavo.Program()
        keywords = cases.draw(product)
        inputs = {"x": keywords["lhs"]}
        x = program.input("x", "qint8", [None] * keywords["lhs"].ndim)
        value = getattr(program.raw_ops, product)(**keywords | {"lhs": x})
        expected = {"y": uniform_operator(product, keywords)}
        for step in map(str, range(cases.between(1, 5))):
            if cases.one_in(8):
                program.output(step, value)
                expected[step] = expected["y"]
            name, slot, keywords = _next_step(cases, list(expected["y"].shape), expected["y"].dtype)
            expected["y"] = uniform_operator(name, keywords | {slot: expected["y"]})
            other = {"lhs": "rhs", "rhs": "lhs"}.get(slot)
            if other and cases.one_in(2):
                inputs[step] = keywords[other]
                keywords[other] = program.input(step, "qint32", inputs[step].shape)
            value = getattr(program.raw_ops, name)(**keywords | {slot: value})
        program.output("y", value)
        for name, got in sdk.run(program, inputs).items():
            assert_array_equal(got, expected[name], f"seed {seed}, output {name}", strict=True)
