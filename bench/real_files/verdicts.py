"""What it takes for Octavo's answer to a real file to count as right."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import shelf  # isort: split

import no_telemetry  # noqa: F401
import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from oracle import Tensors
from serving import Server

# Each gives Octavo's error, and the most that is allowed.
Rule = Callable[[Path, shelf.Made, Tensors], tuple[float, float]]


# The inputs that hold weights and their zero points, in operators that sum in integers.
WEIGHT_INPUTS = {
    "DynamicQuantizeLSTM": (1, 2, 9, 11),
    "DynamicQuantizeMatMul": (1, 3),
    "MatMulInteger": (1, 3),
    "MatMulIntegerToFloat": (1, 5),
    "QAttention": (1, 7),
    "QGemm": (3, 5),
    "QLinearConv": (3, 5),
}


def exact(path: Path) -> onnxruntime.InferenceSession:
    """Runs each node as the file states it. Without VNNI, onnxruntime's sums saturate with int8
    weights, so these and their zero points move up by 128 to uint8, which means the same."""
    model = onnx.load(path)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    shifted = {}
    for node in model.graph.node:
        for index in WEIGHT_INPUTS.get(node.op_type, ()):
            tensor = constants.get(node.input[index]) if index < len(node.input) else None
            if tensor is not None and tensor.data_type == onnx.TensorProto.INT8:
                node.input[index] += "/unsigned"
                shifted[node.input[index]] = numpy_helper.to_array(tensor).astype(np.int16) + 128
    for name, values in shifted.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values, np.uint8), name))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def answers(session: Any, request: Any) -> Tensors:
    """A twin may have other names for the same inputs."""
    names = [port.name for port in session.get_inputs()]
    feed = (
        request if set(names) == set(request) else dict(zip(names, request.values(), strict=True))
    )
    outputs = [port.name for port in session.get_outputs()]
    return dict(zip(outputs, session.run(outputs, dict(feed)), strict=True))


def error(got: Any, right: Any) -> float:
    """The root mean square of the difference, as a share of that of the right answer."""
    if got.shape != right.shape:
        return np.inf
    right = right.astype(np.float64)
    return float(np.linalg.norm(got - right) / np.linalg.norm(right))


def close_to_onnxruntime(limit: float) -> Rule:
    def judge(path: Path, made: shelf.Made, ours: Tensors) -> tuple[float, float]:
        right = answers(exact(path), made.request)
        if any(ours[name].dtype != x.dtype for name, x in right.items()):
            return np.inf, limit
        return float(np.max([error(ours[name], x) for name, x in right.items()])), limit

    return judge


def as_near_the_float_model(path: Path, made: shelf.Made, ours: Tensors) -> tuple[float, float]:
    """Quantization amplifies one different rounding, so two right engines need not agree."""
    assert made.twin is not None
    name, theirs = next(iter(answers(exact(path), made.request).items()))
    right = next(iter(answers(exact(made.twin), made.request).values()))
    return error(ours[name], right), 1.25 * error(theirs, right)


def piece_by_piece(path: Path, made: shelf.Made, ours: Tensors) -> tuple[float, float]:
    """For a dynamically quantized model with no float twin, in which one different rounding changes
    everything after it. A copy is cut before each quantization, and each piece starts from
    onnxruntime's value. The error is that of the worst piece."""
    model = onnx.load(path)
    graph = model.graph
    readers = [node for node in graph.node if node.op_type.startswith("DynamicQuantize")]
    # Where a spectrum is real, the sign of its rounding error decides between phases of pi and -pi.
    spectra = {node.output[0] for node in graph.node if node.op_type == "STFT"}
    readers += [node for node in graph.node if node.input and node.input[0] in spectra]
    cuts = sorted({node.input[0] for node in readers})
    declare = partial(
        onnx.helper.make_tensor_value_info, elem_type=onnx.TensorProto.FLOAT, shape=None
    )
    graph.output.extend(map(declare, cuts))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "pieces/1/model.onnx")
        copy.parent.mkdir(parents=True)
        onnx.save(model, copy)
        right = answers(exact(copy), made.request)
        for node in readers:
            node.input[0] += "/given"
        given = {f"{name}/given": right[name] for name in cuts}
        graph.input.extend(map(declare, given))
        onnx.save(model, copy)
        with Server(Path(folder)) as server:
            pieces = server.infer("pieces", {**made.request, **given})
    errors = [error(pieces[name], x) for name, x in right.items()]
    is_finite = all(np.isfinite(x).all() for x in ours.values())
    return float(np.max(errors)) if is_finite else np.inf, 1e-3


RULES: dict[str, Rule] = {
    # Sums of some thousand terms in another order, through some tens of layers.
    "float32": close_to_onnxruntime(1e-4),
    # onnxruntime rounds to float16's 11 bits between some nodes.
    "float16": close_to_onnxruntime(5e-3),
    "quantized": as_near_the_float_model,
    "pieces": piece_by_piece,
}
