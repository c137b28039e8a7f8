"""NumPy arrays to and from tensors on the wire."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from octavo._errors import invalid
from octavo._protos import Message

Array: TypeAlias = NDArray[Any]

# By their numbers in octavo.v1.DataType.
_TYPES = {1: "float32", 2: "int8", 3: "uint8", 4: "int16", 5: "uint16", 6: "int32"}
_TYPE_NUMBERS = {name: number for number, name in _TYPES.items()}


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor inside a `Program`: one of its inputs, or the output of one of its operations."""

    name: str
    program: object = field(repr=False)


def to_array(value: object, what: str) -> Array:
    """Takes whatever NumPy does, including TensorFlow's tensors and its quantized types."""
    if isinstance(value, Value):
        raise invalid(f"{what} must be an array or a number, not a value of a program")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise invalid(f"{what} is not an array: {error}") from error
    if array.dtype.names is not None and len(array.dtype.names) == 1:
        array = array[array.dtype.names[0]]
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise invalid(f"{what} has type {array.dtype}, but must hold numbers")
    return array


def to_float32(value: object, what: str) -> Array:
    with np.errstate(over="ignore"):
        return to_array(value, what).astype(np.float32, copy=False)


def to_integers(value: object, what: str, dtype: type[np.integer[Any]] = np.int32) -> Array:
    array = to_array(value, what)
    limits = np.iinfo(dtype)
    if array.size and array.dtype.kind not in "iu":
        raise invalid(f"{what} has type {array.dtype}, but must hold integers")
    if array.size and not limits.min <= int(array.min()) <= int(array.max()) <= limits.max:
        raise invalid(f"{what} spans [{array.min()}, {array.max()}], but must fit {limits.dtype}")
    return array.astype(dtype, copy=False)


def to_bytes(array: Array) -> bytes:
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def from_bytes(data: bytes, dtype: str, shape: Sequence[int]) -> Array:
    """A writable array of its own."""
    return np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).reshape(tuple(shape)).copy()


def type_number(value: Any, what: str) -> int:
    """Takes "qint8", "int8", np.int8 or tf.qint8."""
    name = value if isinstance(value, str) else getattr(value, "name", None)
    name = name or getattr(value, "__name__", repr(value))
    if (number := _TYPE_NUMBERS.get(name.removeprefix("q"))) is None:
        raise invalid(f"{what} is {name}, but must be one of {', '.join(_TYPE_NUMBERS)}")
    return number


def write_tensor(tensor: Message, value: object, what: str) -> None:
    """As in TensorFlow, Python's own integers become int32, and float64 becomes float32."""
    array = to_array(value, what)
    if array.dtype.kind == "f":
        array = to_float32(array, what)
    elif array.dtype.name == "int64" and not hasattr(value, "dtype"):
        array = to_integers(array, what)
    tensor.type = type_number(array.dtype, f"the type of {what}")
    tensor.shape.extend(array.shape)
    tensor.data = to_bytes(array)


def read_tensor(tensor: Message) -> Array:
    return from_bytes(tensor.data, _TYPES[tensor.type], tensor.shape)
