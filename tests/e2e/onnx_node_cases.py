"""ONNX's backend node tests, from the onnx package, and variants of them."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from harness import Tensors
from onnx import helper, numpy_helper
from onnx_cases import Case, claimed_operators, onnxruntime_outputs

OPSETS = range(7, 26)
# Sums of terms near 1 that cancel to almost nothing keep this much rounding error.
FLOAT32_NOISE = 1e-6
# Their stored answers align the corners to a fractional size, unlike the specification, PyTorch and
# onnxruntime, whose answers take their place.
WRONG_IN_ONNX = {
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}
# Before opset 11 the specification gives a negative index a row of off values. onnxruntime counts
# it from the end there too, so it gets an index that is out of range at every opset.
NEGATIVE_ONE_HOT = "test_onehot_negative_indices"
# Their stored answers are one draw of NumPy's generator.
RANDOM = {"Bernoulli", "RandomUniformLike"}


def read_tensors(model: onnx.ModelProto, folder: Path, kind: str) -> Tensors:
    """The protocol has no sequences, so such a port becomes a tensor for each item, and an output
    also gives its length. Leaves out optionals, whose models must be refused anyway."""
    graph = model.graph
    ports = graph.input if kind == "input" else graph.output
    tensors = {}
    constants = {tensor.name for tensor in graph.initializer}
    for index, port in enumerate([port for port in ports if port.name not in constants]):
        path = folder / f"{kind}_{index}.pb"
        if port.type.HasField("tensor_type"):
            tensors[port.name] = numpy_helper.to_array(onnx.load_tensor(path))
        if not port.type.HasField("sequence_type"):
            continue
        sequence = numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
        items = {f"{port.name}_{i}": item for i, item in enumerate(sequence)}
        if kind == "input":
            source = "SequenceConstruct" if items else "SequenceEmpty"
            graph.node.insert(0, helper.make_node(source, list(items), [port.name]))
        else:
            for i, name in enumerate(items):
                graph.initializer.append(numpy_helper.from_array(np.array(i), f"{name}_at"))
                graph.node.append(helper.make_node("SequenceAt", [port.name, f"{name}_at"], [name]))
            graph.node.append(helper.make_node("SequenceLength", [port.name], [f"{port.name}_n"]))
            items[f"{port.name}_n"] = np.array(len(sequence))
        ports.remove(port)
        for name, item in items.items():
            code = helper.np_dtype_to_tensor_dtype(item.dtype)
            ports.append(helper.make_tensor_value_info(name, code, item.shape))
        tensors |= items
    return tensors


def backend_cases() -> Iterator[Case]:
    """Every node test and small model that uses claimed operators only."""
    claimed = claimed_operators().keys()
    root = Path(onnx.__file__).parent / "backend/test/data"
    for folder in sorted([*(root / "node").iterdir(), *(root / "simple").iterdir()]):
        case = Case(folder.name, onnx.load(folder / "model.onnx"), {}, {})
        if case.operators <= claimed and not case.operators & RANDOM:
            data = folder / "test_data_set_0"
            case.inputs = read_tensors(case.model, data, "input")
            case.expected = read_tensors(case.model, data, "output")
            if case.name in WRONG_IN_ONNX:
                case.expected = onnxruntime_outputs(case.model, case.inputs)
            # The stored answers were summed in float32, and have its noise in place of zeros.
            if case.name.startswith("test_dft_inverse"):
                case.atol = FLOAT32_NOISE
            yield case


def in_float32(case: Case) -> Iterator[Case]:
    """The same case with float32 for float64, if it is all float64, as Einsum's cases are."""
    tensors = [*case.inputs.values(), *case.expected.values()]
    if len(case.model.graph.node) != 1 or {x.dtype.name for x in tensors} != {"float64"}:
        return
    model = copy.deepcopy(case.model)
    for port in [*model.graph.input, *model.graph.output]:
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    inputs, expected = (
        {name: x.astype(np.float32) for name, x in side.items()}
        for side in (case.inputs, case.expected)
    )
    yield Case(f"{case.name}_in_float32", model, inputs, expected, atol=FLOAT32_NOISE)


def older_versions(operator: str, opset: int) -> list[int]:
    """One opset in the supported range for each earlier definition of the operator."""
    defined = [version for version in OPSETS if onnx.defs.has(operator, version)]
    first = {onnx.defs.get_schema(operator, v).since_version: v for v in reversed(defined)}
    current = onnx.defs.get_schema(operator, opset).since_version
    return sorted(version for since, version in first.items() if since < current)


def at_older_opsets(case: Case) -> Iterator[Case]:
    """The same node under each earlier definition that allows it, with onnxruntime's answer."""
    if len(case.model.graph.node) != 1:
        return
    operator = case.model.graph.node[0].op_type
    for opset in older_versions(operator, case.model.opset_import[0].version):
        model = copy.deepcopy(case.model)
        model.opset_import[0].version = opset
        model.ir_version = 10
        inputs = dict(case.inputs)
        if case.name == NEGATIVE_ONE_HOT and opset < 11:
            inputs["indices"] = np.where(inputs["indices"] < 0, 1000, inputs["indices"])
        try:
            onnx.checker.check_model(model, full_check=True)
            expected = onnxruntime_outputs(model, inputs)
        except Exception:  # Neither library has a common base for its errors.
            continue
        yield replace(
            case, name=f"{case.name}_at_{opset}", model=model, expected=expected, atol=FLOAT32_NOISE
        )
