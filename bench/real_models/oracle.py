"""onnxruntime sessions: the reference evaluation, and the ways in which people run it."""

from pathlib import Path

import no_telemetry  # noqa: F401
import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper

Tensors = dict[str, NDArray[np.generic]]


def _options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return options


def default(path: Path, threads: int = 1) -> onnxruntime.InferenceSession:
    """Without VNNI, its sums of uint8 times int8 saturate."""
    return onnxruntime.InferenceSession(path, _options(threads))


def precise(path: Path, threads: int = 1) -> onnxruntime.InferenceSession:
    options = _options(threads)
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options)


def reference(path: Path, threads: int = 1) -> onnxruntime.InferenceSession:
    """Runs each node as the file states it, with no sum that saturates.

    Unoptimized, a QDQ model computes in float. MatMulInteger does not, so its int8 weights and
    their zero points move up by 128 to uint8, which means the same and which onnxruntime sums
    exactly.
    """
    model = onnx.load(path)
    products = [node for node in model.graph.node if node.op_type == "MatMulInteger"]
    weights = {name for node in products for name in (node.input[1], node.input[3])}
    for tensor in model.graph.initializer:
        if tensor.name in weights and tensor.data_type == onnx.TensorProto.INT8:
            shifted = numpy_helper.to_array(tensor).astype(np.int16) + 128
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(shifted, np.uint8), tensor.name))
    del model.graph.value_info[:]
    options = _options(threads)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def output_step(path: Path) -> float | None:
    """The scale of the first output, if the model quantizes it."""
    graph = onnx.load(path).graph
    producers = {output: node for node in graph.node for output in node.output}
    last = producers[graph.output[0].name]
    if last.op_type != "DequantizeLinear":
        return None
    constants = {tensor.name: tensor for tensor in graph.initializer}
    scale = last.input[1]
    tensor = constants[scale] if scale in constants else producers[scale].attribute[0].t
    return float(numpy_helper.to_array(tensor).item())
