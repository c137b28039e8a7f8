"""How the keywords of `tf.raw_ops` become the fields of an operation."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from octavo._errors import invalid
from octavo._protos import Message
from octavo._tensors import Value, to_float32, to_integers, type_number, write_tensor


@dataclass(frozen=True, kw_only=True)
class ConvShape:
    """The geometry of ConvInteger and QLinearConv, in NCHW order. 1-D has height 1.

    A size left as None is read from `x` or `w` if that is an array, and is otherwise 1.
    """

    batch: int | None = None
    channels: int | None = None
    height: int | None = None
    width: int | None = None
    outputs: int | None = None
    kernel_height: int | None = None
    kernel_width: int | None = None
    stride_height: int = 1
    stride_width: int = 1
    dilation_height: int = 1
    dilation_width: int = 1
    pad_top: int = 0
    pad_bottom: int = 0
    pad_left: int = 0
    pad_right: int = 0
    groups: int = 1


# Takes a message, the name of one of its fields, the caller's value and its keyword.
Writer: TypeAlias = Callable[[Message, str, Any, str], None]


@dataclass(frozen=True)
class Keyword:
    name: str
    # Field names from the operator's message down, joined by dots.
    path: str
    write: Writer
    required: bool = True

    def apply(self, message: Message, value: object) -> None:
        *parents, field = self.path.split(".")
        self.write(reduce(getattr, parents, message), field, value, self.name)


def operand(message: Message, field: str, value: Any, what: str) -> None:
    if isinstance(value, Value):
        getattr(message, field).name = value.name
    else:
        write_tensor(getattr(message, field).tensor, value, what)


def real_operand(message: Message, field: str, value: Any, what: str) -> None:
    operand(message, field, value if isinstance(value, Value) else to_float32(value, what), what)


def _set_scalar(message: Message, field: str, array: Any, what: str) -> None:
    if array.size != 1:
        raise invalid(f"{what} has shape {list(array.shape)}, but must be one number")
    setattr(message, field, array.item())


def real(message: Message, field: str, value: Any, what: str) -> None:
    _set_scalar(message, field, to_float32(value, what), what)


def integer(message: Message, field: str, value: Any, what: str) -> None:
    _set_scalar(message, field, to_integers(value, what), what)


def flag(message: Message, field: str, value: Any, what: str) -> None:
    if not isinstance(value, bool | np.bool_):
        raise invalid(f"{what} is {value!r}, but must be True or False")
    setattr(message, field, bool(value))


def integer_list(message: Message, field: str, value: Any, what: str) -> None:
    array = to_integers(value, what, np.int64)
    if array.ndim != 1:
        raise invalid(f"{what} is {value!r}, but must be a list of integers")
    getattr(message, field).extend(array.tolist())


def per_channel(convert: Callable[[Any, str], Any]) -> Writer:
    """For scales and their like: scalars if per-tensor, and otherwise vectors."""

    def write(message: Message, field: str, value: Any, what: str) -> None:
        quantization: Message = getattr(message, "quantization", message)
        per_axis = quantization.HasField("axis") and quantization.axis != -1
        array = convert(value, what)
        if array.ndim != int(per_axis):
            rule = f"a vector for axis {quantization.axis}" if per_axis else "a scalar for axis -1"
            raise invalid(f"{what} has shape {list(array.shape)}, but must be {rule}")
        getattr(message, field).extend(array.ravel().tolist())

    return write


def data_type(message: Message, field: str, value: Any, what: str) -> None:
    setattr(message, field, type_number(value, what))


def choice(message: Message, field: str, value: Any, what: str) -> None:
    unspecified, *known = message.DESCRIPTOR.fields_by_name[field].enum_type.values
    prefix = unspecified.name.removesuffix("UNSPECIFIED")
    numbers = {entry.name.removeprefix(prefix): entry.number for entry in known}
    name = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if name not in numbers:
        raise invalid(f"{what} is {name!r}, but must be one of {', '.join(numbers)}")
    setattr(message, field, numbers[name])


def _write_integers(message: Message, values: Any, what: str) -> None:
    if not isinstance(values, Mapping):
        raise invalid(f"{what} is {values!r}, but must be a dict")
    for name, value in values.items():
        if name not in message.DESCRIPTOR.fields_by_name:
            raise invalid(f"{what} has no field {name!r}")
        if value is not None:
            write = integer if isinstance(getattr(message, name), int) else integer_list
            write(message, name, value, f"{what}.{name}")


def dimension_numbers(message: Message, field: str, value: Any, what: str) -> None:
    """A dict, TensorFlow's message, or its bytes. An empty one means the default."""
    if hasattr(value, "SerializeToString"):
        value = value.SerializeToString()
    if isinstance(value, str):
        value = value.encode()
    if not isinstance(value, bytes):
        _write_integers(getattr(message, field), value, what)
    elif value:
        try:
            getattr(message, field).ParseFromString(value)
        except DecodeError as error:
            raise invalid(f"{what} is not a serialized message of dimension numbers") from error


def conv_shape(message: Message, field: str, value: Any, what: str) -> None:
    """Comes after x and w, whose sizes stand in for omitted ones."""
    shape = getattr(message, field)
    for tensor, names in (
        (message.x.tensor, ["batch", "channels", "height", "width"]),
        (message.w.tensor, ["outputs", None, "kernel_height", "kernel_width"]),
    ):
        if len(tensor.shape) == 3:
            del names[2]
        if len(tensor.shape) == len(names):
            _write_integers(
                shape, {n: s for n, s in zip(names, tensor.shape, strict=True) if n}, what
            )
    _write_integers(shape, asdict(value) if isinstance(value, ConvShape) else value, what)
