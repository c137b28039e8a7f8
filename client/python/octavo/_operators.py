"""The table of operators: the keywords that each takes, and the fields that they fill."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from octavo import _keywords as write
from octavo._errors import Error, invalid
from octavo._keywords import ConvShape, Keyword
from octavo._protos import Message
from octavo._tensors import to_float32, to_integers

One = TypeVar("One")
Three = TypeVar("Three")


class Operator:
    """One row of the table."""

    outputs = 1

    def __init__(self, field: str, summary: str, *keywords: Iterable[Keyword]) -> None:
        self.field = field
        self.summary = summary
        self.keywords = {keyword.name: keyword for group in keywords for keyword in group}

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def encode(self, operation: Message, arguments: Mapping[str, Any]) -> None:
        """Fills an `octavo.v1.Operation`. An argument that is None counts as omitted."""
        message = getattr(operation, self.field)
        message.SetInParent()
        # TensorFlow's `name` labels a node of its graph, and affects no result.
        if unknown := arguments.keys() - self.keywords.keys() - {"name"}:
            raise invalid(f"{self.name}: takes no keyword {', '.join(sorted(unknown))}")
        if "shape" in self.keywords and arguments.get("shape") is None:
            arguments = {**arguments, "shape": ConvShape()}
        try:
            for name, keyword in self.keywords.items():
                if (value := arguments.get(name)) is not None:
                    keyword.apply(message, value)
                elif keyword.required:
                    raise invalid(f"{name} is required")
        except Error as error:
            raise invalid(f"{self.name}: {error}") from None

    def bind(self, ops: "RawOps[Any, Any] | None") -> Any:
        """A function for this operator, which `help` can describe."""
        if ops is None:
            return self

        def call(**arguments: Any) -> Any:
            return ops._dispatch(self, arguments)

        empty, kind = inspect.Parameter.empty, inspect.Parameter.KEYWORD_ONLY
        vars(call)["__signature__"] = inspect.Signature([
            inspect.Parameter(name, kind, default=empty if keyword.required else None)
            for name, keyword in self.keywords.items()
        ])  # fmt: skip
        call.__name__, call.__doc__ = self.name, self.summary
        vars(ops)[self.name] = call
        return call


class _Single(Operator):
    def __get__(self, ops: "RawOps[One, Three]", owner: type) -> Callable[..., One]:
        return self.bind(ops)


class _Triple(Operator):
    outputs = 3

    def __get__(self, ops: "RawOps[One, Three]", owner: type) -> Callable[..., Three]:
        return self.bind(ops)


def _same(writer: write.Writer, *names: str, required: bool = True) -> list[Keyword]:
    """Keywords whose fields have their names."""
    return [Keyword(name, name, writer, required) for name in names]


def _operands(*names: str) -> list[Keyword]:
    return _same(write.operand, *names)


def _optional(writer: write.Writer, *names: str) -> list[Keyword]:
    return _same(writer, *names, required=False)


def _type(name: str, required: bool = True) -> list[Keyword]:
    return [Keyword(name, "output_type", write.data_type, required)]


def _uniform(*prefixes: str) -> list[Keyword]:
    """The axis comes first, because it decides what shape the scales must have."""
    return [
        Keyword(prefix + name, f"{prefix}quantization.{field}", writer, required=field != "axis")
        for prefix in prefixes
        for name, field, writer in (
            ("quantization_axis", "axis", write.integer),
            ("scales", "scales", write.per_channel(to_float32)),
            ("zero_points", "zero_points", write.per_channel(to_integers)),
            ("quantization_min_val", "min_value", write.integer),
            ("quantization_max_val", "max_value", write.integer),
        )
    ]


def _ends(pattern: str, field: str, writer: write.Writer = write.real_operand) -> list[Keyword]:
    return [Keyword(pattern.format(end), f"{field}.{end}", writer) for end in ("min", "max")]


_PRODUCT = [*_operands("lhs", "rhs"), *_uniform("lhs_", "rhs_", "output_"), *_type("Tout")]
_HYBRID = [*_same(write.real_operand, "lhs"), *_operands("rhs"), *_uniform("rhs_"), *_type("Tout")]
_CONVOLUTION = [
    *_same(write.choice, "padding"),
    *_optional(write.integer_list, "window_strides", "explicit_padding"),
    *_optional(write.integer_list, "lhs_dilation", "rhs_dilation"),
    *_optional(write.integer, "batch_group_count", "feature_group_count"),
    *_optional(write.dimension_numbers, "dimension_numbers"),
]
_RANGE = [
    *_ends("{}_range", "range"),
    *_optional(write.choice, "mode"),
    *_optional(write.flag, "narrow_range"),
    *_optional(write.integer, "axis"),
]
_MAT_MUL = [
    *_operands("a", "b", "bias"),
    *_ends("{}_a", "a_range"),
    *_ends("{}_b", "b_range"),
    *_type("Toutput", required=False),
    *_optional(write.flag, "transpose_a", "transpose_b"),
    *_optional(write.choice, "input_quant_mode"),
]
_CONV_2D = [
    *_operands("input", "filter", "bias"),
    *_ends("{}_input", "input_range"),
    *_ends("{}_filter", "filter_range"),
    *_type("out_type", required=False),
    *_same(write.integer_list, "strides"),
    *_same(write.choice, "padding"),
    *_optional(write.integer_list, "dilations", "padding_list"),
]
_FROZEN = _ends("{}_freezed_output", "output_range", write.real)
_SUMMAND = [*_operands("summand"), *_ends("{}_summand", "summand_range")]
_SHAPE = _optional(write.conv_shape, "shape")


def _linear(prefix: str) -> list[Keyword]:
    return [
        Keyword(f"{prefix}_scale", "scale", write.real_operand),
        Keyword(f"{prefix}_zero_point", "zero_point", write.operand, required=False),
        *_optional(write.integer, "axis"),
    ]


class RawOps(Generic[One, Three]):
    """The operators, as functions with the keywords of `tf.raw_ops`, or of ONNX for the last seven.

    On a client they take arrays and an optional `timeout`, and give an array or a tuple of three.
    On a `Program` they take arrays, which become its constants, and `Value`s, and give `Value`s.
    """

    def __init__(self, dispatch: Callable[[Operator, dict[str, Any]], Any]) -> None:
        self._dispatch = dispatch

    # fmt: off
    UniformQuantize = _Single(
        "uniform_quantize", "Quantizes float32 to qint8 or qint32.",
        _same(write.real_operand, "input"), _uniform(""), _type("Tout"),
    )
    UniformDequantize = _Single(
        "uniform_dequantize", "Gives the float32 values that qint8 or qint32 stand for.",
        _operands("input"), _uniform(""), _type("Tout"),
    )
    UniformRequantize = _Single(
        "uniform_requantize", "Moves qint8 or qint32 to another scale and zero point.",
        _operands("input"), _uniform("input_", "output_"), _type("Tout"),
    )
    UniformQuantizedAdd = _Single(
        "uniform_quantized_add", "Adds two qint32 tensors, with broadcasting.",
        _operands("lhs", "rhs"), _uniform("lhs_", "rhs_", "output_"),
    )
    UniformQuantizedClipByValue = _Single(
        "uniform_quantized_clip_by_value", "Bounds a qint32 tensor.",
        _operands("operand"), _uniform(""), _same(write.per_channel(to_integers), "min", "max"),
    )
    UniformQuantizedDot = _Single(
        "uniform_quantized_dot", "Multiplies two qint8 matrices, to qint32.", _PRODUCT,
    )
    UniformQuantizedDotHybrid = _Single(
        "uniform_quantized_dot_hybrid", "Multiplies float32 by qint8, to float32.", _HYBRID,
    )
    UniformQuantizedConvolution = _Single(
        "uniform_quantized_convolution", "Convolves qint8 with qint8, to qint32.",
        _PRODUCT, _CONVOLUTION,
    )
    UniformQuantizedConvolutionHybrid = _Single(
        "uniform_quantized_convolution_hybrid", "Convolves float32 with qint8, to float32.",
        _HYBRID, _CONVOLUTION,
    )

    QuantizeV2 = _Triple(
        "quantize_v2", "Quantizes over a range. Gives the integers and the range that they span.",
        _same(write.real_operand, "input"), _RANGE, _type("T"),
        _optional(write.choice, "round_mode"), _optional(write.real, "ensure_minimum_range"),
    )
    Dequantize = _Single(
        "dequantize", "Gives the float32 values that integers over a range stand for.",
        _operands("input"), _RANGE, _type("dtype", required=False),
    )

    QuantizedMatMulWithBias = _Triple(
        "quantized_mat_mul_with_bias", "a @ b + bias as qint32, and its range.", _MAT_MUL,
    )
    QuantizedMatMulWithBiasAndRelu = _Triple(
        "quantized_mat_mul_with_bias_and_relu", "relu(a @ b + bias) as qint32, and its range.",
        _MAT_MUL,
    )
    QuantizedMatMulWithBiasAndRequantize = _Triple(
        "quantized_mat_mul_with_bias_and_requantize", "a @ b + bias as quint8, and its range.",
        _MAT_MUL, _FROZEN,
    )
    QuantizedMatMulWithBiasAndReluAndRequantize = _Triple(
        "quantized_mat_mul_with_bias_and_relu_and_requantize",
        "relu(a @ b + bias) as quint8, and its range.", _MAT_MUL, _FROZEN,
    )
    QuantizedMatMulWithBiasAndDequantize = _Single(
        "quantized_mat_mul_with_bias_and_dequantize", "a @ b + bias as float32.", _MAT_MUL, _FROZEN,
    )

    QuantizedConv2DWithBias = _Triple(
        "quantized_conv2d_with_bias", "conv + bias as qint32, and its range.", _CONV_2D,
    )
    QuantizedConv2DWithBiasAndRelu = _Triple(
        "quantized_conv2d_with_bias_and_relu", "relu(conv + bias) as qint32, and its range.",
        _CONV_2D,
    )
    QuantizedConv2DWithBiasAndRequantize = _Triple(
        "quantized_conv2d_with_bias_and_requantize", "conv + bias as qint8, and its range.",
        _CONV_2D, _FROZEN,
    )
    QuantizedConv2DWithBiasAndReluAndRequantize = _Triple(
        "quantized_conv2d_with_bias_and_relu_and_requantize",
        "relu(conv + bias) as quint8, and its range.", _CONV_2D, _FROZEN,
    )
    QuantizedConv2DWithBiasSumAndRelu = _Triple(
        "quantized_conv2d_with_bias_sum_and_relu",
        "relu(conv + bias + float32 summand) as qint32, and its range.",
        _CONV_2D, _same(write.real_operand, "summand"),
    )
    QuantizedConv2DWithBiasSumAndReluAndRequantize = _Triple(
        "quantized_conv2d_with_bias_sum_and_relu_and_requantize",
        "relu(conv + bias + quint8 summand) as quint8, and its range.", _CONV_2D, _FROZEN, _SUMMAND,
    )
    QuantizedConv2DWithBiasSignedSumAndReluAndRequantize = _Triple(
        "quantized_conv2d_with_bias_signed_sum_and_relu_and_requantize",
        "relu(conv + bias + qint8 summand) as quint8, and its range.", _CONV_2D, _FROZEN, _SUMMAND,
    )

    ConvInteger = _Single(
        "conv_integer", "Convolves 8-bit tensors, to exact int32. `shape` is a ConvShape.",
        _operands("x", "w"), _optional(write.operand, "x_zero_point", "w_zero_point"), _SHAPE,
    )
    QLinearConv = _Single(
        "q_linear_conv", "Convolves 8-bit tensors, to 8 bits. `shape` is a ConvShape.",
        _operands("x", "w", "x_zero_point", "w_zero_point", "y_zero_point"),
        _same(write.real_operand, "x_scale", "w_scale", "y_scale"),
        _optional(write.operand, "bias"), _SHAPE,
    )
    MatMulInteger = _Single(
        "mat_mul_integer", "Multiplies 8-bit tensors as NumPy's matmul does, to exact int32.",
        _operands("a", "b"), _optional(write.operand, "a_zero_point", "b_zero_point"),
    )
    QLinearMatMul = _Single(
        "q_linear_mat_mul", "Multiplies 8-bit tensors as NumPy's matmul does, to 8 bits.",
        _operands("a", "b", "a_zero_point", "b_zero_point", "y_zero_point"),
        _same(write.real_operand, "a_scale", "b_scale", "y_scale"),
    )
    QuantizeLinear = _Single(
        "quantize_linear", "Quantizes float32 to the type of y_zero_point, or to uint8.",
        _same(write.real_operand, "x"), _linear("y"),
    )
    DequantizeLinear = _Single(
        "dequantize_linear", "(x - x_zero_point) * x_scale as float32.",
        _operands("x"), _linear("x"),
    )
    DynamicQuantizeLinear = _Triple(
        "dynamic_quantize_linear", "Gives x as uint8 over its own range, the scale and zero point.",
        _same(write.real_operand, "x"),
    )
    # fmt: on
