"""Small models with their right answers, and a verdict on what the server makes of each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from harness import ROOT, Server, Tensors
from tritonclient.utils import InferenceServerException

MICROSOFT = "com.microsoft"


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: Tensors
    expected: Tensors
    # ONNX's own test runner allows as much.
    rtol: float = 1e-3
    atol: float = 1e-7
    # How far an 8-bit result may be off.
    steps: int = 0

    @property
    def operators(self) -> set[str]:
        return {qualified(node.domain, node.op_type) for node in all_nodes(self.model.graph)}


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Those of subgraphs too."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def qualified(domain: str, operator: str) -> str:
    return f"{domain}.{operator}" if domain else operator


def claimed_operators() -> dict[str, str]:
    """Each operator in the registry, with the limits that it states."""
    table = (ROOT / "graph/ops/operators.inc").read_text()
    domains = {"kOnnx": "", "kMicrosoftDomain": MICROSOFT}
    rows = re.findall(r'^OPERATOR\((\w+), (\w+),[^"]*"(.*)"(?:, \w+)?\)$', table, re.MULTILINE)
    return {qualified(domains[domain], operator): limits for domain, operator, limits in rows}


def onnxruntime_outputs(model: onnx.ModelProto, inputs: Tensors) -> Tensors:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in model.graph.output]
    return dict(zip(names, session.run(names, inputs), strict=True))


def write_repository(folder: Path, cases: list[Case]) -> Path:
    for case in cases:
        (folder / case.name / "1").mkdir(parents=True)
        onnx.save(case.model, folder / case.name / "1/model.onnx")
    return folder


def refusal(server: Server, case: Case) -> str | None:
    """None if the answer is right, or else the server's reason for giving none.

    Raises AssertionError for a wrong answer, and for a refusal that names no part of the model.
    """
    try:
        # Gives the reason for a failed load, even if the protocol cannot carry the inputs.
        server.client.get_model_metadata(case.name)
        outputs = server.infer(case.name, case.inputs)
    except InferenceServerException as error:
        reason = str(error.message())
        parts = [node.op_type for node in all_nodes(case.model.graph)] + ["input '", "output '"]
        assert any(part in reason for part in parts), reason
        assert "supported" in reason, reason
        return reason
    assert outputs.keys() == case.expected.keys()
    for name, expected in case.expected.items():
        got = outputs[name]
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), name
        if expected.dtype.name == "bfloat16":
            got, expected = got.astype(np.float32), expected.astype(np.float32)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, case.rtol, case.atol, err_msg=name)
        elif case.steps and expected.itemsize == 1:
            assert np.abs(got.astype(int) - expected).max(initial=0) <= case.steps, name
        else:
            np.testing.assert_array_equal(got, expected, err_msg=name)
    return None
