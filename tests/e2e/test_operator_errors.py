"""An invalid call names the operator, the field, its value and the rule."""

import grpc
import numpy as np
import octavo
import pytest
from google.protobuf import text_format
from octavo._protos import message_class
from test_range_operators import FUSED, fused_call
from uniform_cases import GENERATORS, Cases

INVALID = grpc.StatusCode.INVALID_ARGUMENT
EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED


def unit(*prefixes):
    fields = {
        "scales": 1,
        "zero_points": 0,
        "quantization_min_val": -128,
        "quantization_max_val": 127,
    }
    return {prefix + name: value for prefix in prefixes for name, value in fields.items()}


def ones(*shape, dtype=np.int8):
    return np.ones(shape, dtype)


def per_axis(prefix, axis, count):
    return {
        f"{prefix}quantization_axis": axis,
        f"{prefix}scales": [1] * count,
        f"{prefix}zero_points": [0] * count,
    }


CONV, SUM = "UniformQuantizedConvolution", "QuantizedConv2DWithBiasSumAndReluAndRequantize"
VALID = {
    "UniformQuantize": {"input": ones(2, 3, dtype="f4"), "Tout": "qint8", **unit("")},
    "UniformQuantizedAdd": {
        "lhs": ones(2, 1, dtype="i4"),
        "rhs": ones(1, dtype="i4"),
        **unit("lhs_", "rhs_", "output_"),
    },
    "UniformQuantizedDotHybrid": {
        "lhs": [[1.0]],
        "rhs": ones(1, 1),
        "Tout": "float32",
        **unit("rhs_"),
    },
    CONV: {
        "lhs": ones(2, 4, 5),
        "rhs": ones(6, 4, 3),
        "Tout": "qint32",
        "padding": "VALID",
        **unit("lhs_", "rhs_", "output_"),
    },
    "QuantizeV2": {"input": [1.0], "min_range": 0, "max_range": 1, "T": "quint8"},
    SUM: {
        "input": ones(1, 3, 3, 4, dtype="u1"),
        "filter": ones(1, 1, 4, 2),
        "bias": [0.0, 0.0],
        "summand": ones(1, 3, 3, 2, dtype="u1"),
        **{
            f"{end}_{name}": value
            for end, value in (("min", 0), ("max", 1))
            for name in ("input", "filter", "summand", "freezed_output")
        },
        "strides": [1, 1, 1, 1],
        "padding": "SAME",
    },
    "ConvInteger": {"x": ones(1, 4, 5, 5), "w": ones(6, 4, 3, 3)},
}


# fmt: off
MISTAKES = [
    ("UniformQuantize", {"scales": np.nan}, "quantization.scales has nan, but must be positive"),
    ("UniformQuantize", {"scales": [1]}, "scales has shape [1], but must be a scalar"),
    ("UniformQuantize", per_axis("", 1, 1), "scales has 1 entries, but must have one for each"),
    ("UniformQuantize", per_axis("", -2, 2), "quantization.axis is -2, but must be -1 or"),
    ("UniformQuantize", {"quantization_max_val": 255}, "max_value 255, but they must be in order"),
    ("UniformQuantize", {"zero_points": 2**31}, "zero_points spans"),
    ("UniformQuantize", {"zero_points": 0.5}, "zero_points has type float64, but must hold int"),
    ("UniformQuantize", {"Tout": "quint8"}, "output_type is uint8, but must be int8 or int32"),
    ("UniformQuantize", {"Tout": None}, "Tout is required"),
    ("UniformQuantize", {"axis": 0}, "takes no keyword axis"),
    ("UniformQuantize", {"input": [[1], [1, 2]]}, "input is not an array"),
    ("UniformQuantizedAdd", per_axis("output_", 1, 3), "output_quantization.scales has 3 entries"),
    ("UniformQuantizedAdd", {"rhs": ones(3, 1, dtype="i4")}, "lhs and rhs: "),
    ("UniformQuantizedDotHybrid", {"lhs": [[np.inf]]}, "lhs has NaN or infinity in batch entry 0"),
    (CONV, {"lhs": ones(2, 4, 5, dtype="u1")}, "lhs is uint8, but must be int8"),
    (CONV, {"lhs": ones(2, 4, 5, dtype="i8")}, "the type of lhs is int64"),
    (CONV, {"rhs": ones(6, 3, 3)}, "rhs has 3 input features, but must have the 4"),
    (CONV, {"window_strides": [0]}, "window_strides is [0], but each entry must be from 1"),
    (CONV, {"explicit_padding": [1, 1]}, "explicit_padding has 2 entries, but must have 0"),
    (CONV, {"padding": "same"}, "padding is 'same', but must be one of VALID, SAME, EXPLICIT"),
    (CONV, {"feature_group_count": 0}, "feature_group_count is 0"),
    (CONV, {"batch_group_count": 3}, "batch_group_count is 3, but must divide the batch of 2"),
    (CONV, {"dimension_numbers": {"input_feature_dimension": 1}}, "has [0,1] for the input"),
    (CONV, {"dimension_numbers": b"\xff"}, "dimension_numbers is not a serialized message"),
    (CONV, per_axis("output_", 1, 6), "so rhs_quantization must have as many"),
    ("QuantizeV2", {"max_range": np.inf}, "range is [0, inf], but must be finite"),
    ("QuantizeV2", {"max_range": [1, 2]}, "range has min [] and max [2]"),
    ("QuantizeV2", {"round_mode": "HALF_TO_EVEN"}, "with mode SCALED"),
    (SUM, {"summand": ones(1, 3, 2, 2, dtype="u1")}, "summand is [1,3,2,2], but must have the"),
    (SUM, {"min_filter": [0] * 3, "max_filter": [1] * 3}, "filter_range has 3 entries"),
    (SUM, {"max_freezed_output": 0}, "output_range is [0, 0], but must reach beyond zero"),
    (SUM, {"strides": [2, 1, 1, 1]}, "strides is [2,1,1,1], but must be [1, height, width, 1]"),
    (SUM, {"padding_list": [1] * 8}, "padding_list is [1,1,1,1,1,1,1,1], but must be [0, 0,"),
    ("ConvInteger", {"shape": {"groups": 4}}, "shape.groups is 4, but must divide"),
    ("ConvInteger", {"shape": {"height": 6}}, "but shape says that they must be [1,4,6,5]"),
    ("ConvInteger", {"shape": {"stride_width": 0}}, "shape.stride_width is 0, but must be from 1"),
    ("ConvInteger", {"shape": {"dilation_width": 3}}, "more than the padded input's 5"),
]
# fmt: on


@pytest.mark.parametrize(("name", "change", "message"), MISTAKES)
def test_an_invalid_call_is_explained(sdk, name, change, message):
    operator = getattr(sdk.raw_ops, name)
    operator(**VALID[name])
    with pytest.raises(octavo.Error) as failure:
        operator(**VALID[name] | change)
    assert failure.value.code == INVALID
    assert str(failure.value).startswith(f"{name}: ")
    assert message in str(failure.value)


def test_a_huge_result_is_refused_before_it_is_allocated(sdk):
    with pytest.raises(octavo.Error, match="the limit is") as failure:
        sdk.raw_ops.UniformQuantizedConvolution(**VALID[CONV], lhs_dilation=[2**28])
    assert failure.value.code == EXHAUSTED


def test_an_empty_constant_cannot_ask_for_huge_tables(sdk):
    program, name = octavo.Program(), "UniformQuantizedDotHybrid"
    empty = {"lhs": ones(2**30, 0, dtype="f4"), "rhs": ones(0, 1)}
    program.output("y", getattr(program.raw_ops, name)(**VALID[name] | empty))
    with pytest.raises(octavo.Error, match="the limit is") as failure:
        sdk.prepare(program)
    assert failure.value.code == EXHAUSTED


@pytest.mark.parametrize("name", [*GENERATORS, *FUSED])
def test_a_damaged_call_gets_an_answer_or_a_refusal(sdk, name):
    refusals = {}
    for seed in range(40):
        cases = Cases(seed)
        keywords = cases.draw(name) if name in GENERATORS else fused_call(name, seed)
        key = cases.rng.choice(sorted(keywords))
        value = keywords[key]
        if hasattr(value, "dtype"):
            shape = [max(n + cases.between(-2, 1), 0) for n in value.shape] + [2] * cases.one_in(4)
            keywords[key] = np.ones(shape, value.dtype)
        else:
            bad = int(cases.rng.choice([-(2**31), -2, 0, 7, 2**31 - 1]))
            keywords[key] = [bad] * len(value) if isinstance(value, list) else bad
        try:
            getattr(sdk.raw_ops, name)(**keywords)
        except octavo.Error as error:
            refusals[seed] = error
    assert len(refusals) >= 10
    assert not {seed: e for seed, e in refusals.items() if e.code not in (INVALID, EXHAUSTED)}


X = 'x { tensor { type: DATA_TYPE_FLOAT32 data: "1234" } }'
DYNAMIC = f"dynamic_quantize_linear {{ {X} }}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "one of operation, program and handle is required"),
        ("operation {}", "kind must be an operator"),
        ("operation { uniform_quantize {} }", "UniformQuantize: input is required"),
        (
            f"operation {{ {DYNAMIC.replace('1234', '123')} }}",
            "x: data has 3 bytes, but float32[] takes",
        ),
        (
            f"operation {{ {DYNAMIC.replace('data:', 'shape: -1 data:')} }}",
            "DynamicQuantizeLinear: x: ",
        ),
        (f"operation {{ {DYNAMIC.replace('DATA_TYPE_FLOAT32', '77')} }}", "x: type is 77"),
        (
            f"operation {{ dynamic_quantize_linear {{ {X} axis: 0 }} }}",
            "axis is set, but this operator",
        ),
        (f'operation {{ {DYNAMIC} outputs: "y" }}', "only an operation in a program"),
        (f'operation {{ {DYNAMIC} }} inputs {{ key: "x" }}', "carries its own tensors"),
        ('program { outputs: "y" }', "the program has no operations"),
        (f'program {{ operations {{ {DYNAMIC} }} outputs: "y" }}', "output 'y' must name"),
        (
            f'program {{ operations {{ {DYNAMIC} outputs: ["y", "y"] }} outputs: "y" }}',
            "must be new",
        ),
        (
            'program { operations { dynamic_quantize_linear { x { name: "y" } } outputs: "y" } '
            'outputs: "y" }',
            "operation 0, DynamicQuantizeLinear: x: 'y' must name an input or an earlier",
        ),
    ],
)
def test_a_request_that_no_sdk_would_make_is_explained(embedded_server, text, message):
    request = text_format.Parse(text, message_class("octavo.v1.RunRequest")())
    assert message in _refusal(embedded_server, request)


def test_a_field_from_a_newer_protocol_is_refused(embedded_server):
    request = text_format.Parse(
        f"operation {{ {DYNAMIC} }}", message_class("octavo.v1.RunRequest")()
    )
    request.operation.dynamic_quantize_linear.MergeFromString(bytes([15 << 3, 1]))
    assert "LinearConversion has field number 15" in _refusal(embedded_server, request)


def _refusal(server, request):
    with grpc.insecure_channel(server.grpc) as channel, pytest.raises(grpc.RpcError) as failure:
        channel.unary_unary("/octavo.v1.OperatorService/Run")(request.SerializeToString())
    assert failure.value.code() == INVALID
    return failure.value.details()
