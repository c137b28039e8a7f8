"""What the comparisons with TensorFlow share. They need a Python with tensorflow-cpu and the SDK.

They do not use the tests' harness, because its tritonclient pins another release of protobuf.
"""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

# The fused operators have only oneDNN kernels, which some CPUs get only on request.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

import tensorflow as tf
from tensorflow.core.util.quantization import uniform_quant_ops_attr_pb2

__all__ = ["serve", "tensorflow_dtype", "tf", "to_numpy", "to_tensorflow"]

BINARY = os.environ.get("OCTAVO", Path(__file__).parents[1] / "build/octavo")
_QUANTIZED = {"int8": tf.qint8, "uint8": tf.quint8, "int32": tf.qint32}


@contextlib.contextmanager
def serve(*flags: str) -> Iterator[dict[str, str]]:
    """Runs the server on free ports. Gives its banner's entries, such as "gRPC" and "CPU"."""
    ports = [f"--{kind}-port=0" for kind in ("grpc", "http", "metrics")]
    command = [str(BINARY), "serve", "--log-level=error", *ports, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            banner = ""
            for line in process.stdout or ():
                if line.startswith("Try it"):
                    break
                banner += line
            yield dict(re.findall(r"^  (\w+) +(.*)", banner, re.MULTILINE))
        finally:
            process.terminate()


def tensorflow_dtype(array: np.ndarray, keyword: str) -> Any:
    plain = keyword.endswith("zero_points")
    return _QUANTIZED.get("" if plain else array.dtype.name, tf.as_dtype(array.dtype))


def to_tensorflow(keywords: dict[str, Any]) -> dict[str, Any]:
    """The SDK's keywords as tf.raw_ops wants them."""
    converted = {}
    for name, value in keywords.items():
        if isinstance(value, np.ndarray):
            value = tf.constant(value, tensorflow_dtype(value, name))
        elif name == "dimension_numbers":
            message = uniform_quant_ops_attr_pb2.UniformQuantizedConvolutionDimensionNumbersAttr
            value = message(**value).SerializeToString()
        elif name == "Tout":
            value = tf.as_dtype(value)
        converted[name] = value
    return converted


def to_numpy(tensor: Any) -> np.ndarray:
    array = np.asarray(tensor)
    return array[array.dtype.names[0]] if array.dtype.names else array
