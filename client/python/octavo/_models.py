"""The calls of the Open Inference Protocol."""

import importlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from octavo._errors import invalid
from octavo._protos import INFERENCE, Call, Message, message_class
from octavo._tensors import Array, from_bytes, to_array, to_bytes

_DATATYPES = {
    "bool": "BOOL",
    **{
        f"{kind}{bits}": f"{kind.upper()}{bits}"
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
}
_DTYPES = {datatype: dtype for dtype, datatype in _DATATYPES.items()}


def _dtype_name(datatype: str) -> str:
    if datatype == "BF16":
        try:
            # It teaches NumPy the name.
            importlib.import_module("ml_dtypes")
        except ImportError:
            raise invalid("a BF16 tensor needs the package ml_dtypes") from None
    return _DTYPES[datatype]


@dataclass(frozen=True)
class TensorMetadata:
    """An input or output of a model. -1 in `shape` is any size."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class ModelMetadata:
    """A model's loaded versions, and the tensors of the one asked for."""

    name: str
    versions: tuple[str, ...]
    inputs: tuple[TensorMetadata, ...]
    outputs: tuple[TensorMetadata, ...]


@dataclass(frozen=True)
class ServerMetadata:
    """The server's name and release, and the protocol extensions that it has."""

    name: str
    version: str
    extensions: tuple[str, ...]


def _request(method: str, **fields: object) -> Message:
    return message_class(f"inference.{method}Request")(**fields)


def infer(
    model: str, inputs: Mapping[str, ArrayLike], version: int | str, outputs: Iterable[str]
) -> Call[dict[str, Array]]:
    request = _request("ModelInfer", model_name=model, model_version=str(version))
    for name, value in inputs.items():
        array = to_array(value, f"input {name!r}")
        if array.dtype.name not in _DATATYPES:
            raise invalid(f"input {name!r} has type {array.dtype}, which no model takes")
        request.inputs.add(name=name, datatype=_DATATYPES[array.dtype.name], shape=array.shape)
        request.raw_input_contents.append(to_bytes(array))
    for name in [outputs] if isinstance(outputs, str) else outputs:
        request.outputs.add(name=name)

    def read(reply: Message) -> dict[str, Array]:
        return {
            output.name: from_bytes(data, _dtype_name(output.datatype), output.shape)
            for output, data in zip(reply.outputs, reply.raw_output_contents, strict=True)
        }

    return Call(INFERENCE, "ModelInfer", request, read)


def is_ready(model: str | None, version: int | str) -> Call[bool]:
    method = "ServerReady" if model is None else "ModelReady"
    fields = {} if model is None else {"name": model, "version": str(version)}
    return Call(INFERENCE, method, _request(method, **fields), lambda reply: reply.ready)


def server_metadata() -> Call[ServerMetadata]:
    def read(reply: Message) -> ServerMetadata:
        return ServerMetadata(reply.name, reply.version, tuple(reply.extensions))

    return Call(INFERENCE, "ServerMetadata", _request("ServerMetadata"), read)


def model_metadata(model: str, version: int | str) -> Call[ModelMetadata]:
    def tensors(entries: Iterable[Message]) -> tuple[TensorMetadata, ...]:
        return tuple(
            TensorMetadata(entry.name, np.dtype(_dtype_name(entry.datatype)), tuple(entry.shape))
            for entry in entries
        )

    def read(reply: Message) -> ModelMetadata:
        versions = tuple(reply.versions)
        return ModelMetadata(reply.name, versions, tensors(reply.inputs), tensors(reply.outputs))

    request = _request("ModelMetadata", name=model, version=str(version))
    return Call(INFERENCE, "ModelMetadata", request, read)
