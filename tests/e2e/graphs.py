"""Small ONNX models whose right answers are easy to work out."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT = TensorProto.FLOAT
tensor = helper.make_tensor_value_info
node = helper.make_node


def model(nodes, inputs, outputs, **constants):
    weights = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def adder(amount):
    """y = x + amount, for float32 [rows, 4]."""
    x, y = (tensor(name, FLOAT, ["rows", 4]) for name in "xy")
    return model([node("Add", ["x", "amount"], ["y"])], [x], [y], amount=np.float32(amount))


def echo(dtype):
    """y = x, of any shape."""
    x, y = (tensor(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None) for name in "xy")
    return model([node("Identity", ["x"], ["y"])], [x], [y])


def outer_sum():
    """y[i, j] = x[i] + x[j], so a small request can ask for a huge result."""
    nodes = [node("Transpose", ["x"], ["t"]), node("Add", ["x", "t"], ["y"])]
    return model(nodes, [tensor("x", FLOAT, ["n", 1])], [tensor("y", FLOAT, ["n", "n"])])


def slow():
    """For x of n ones, y is n * n, after 2 * n**3 operations. The caller picks the run time."""
    nodes = [
        node("Transpose", ["x"], ["t"]),
        node("Mul", ["x", "t"], ["square"]),
        node("MatMul", ["square", "square"], ["product"]),
        node("ReduceSum", ["product", "axes"], ["sums"]),
        node("ReduceMax", ["sums"], ["y"], keepdims=0),
    ]
    return model(nodes, [tensor("x", FLOAT, ["n", 1])], [tensor("y", FLOAT, [])], axes=[1])


def lookup(table):
    """y = table[x], which fails at run time for an index out of range."""
    x, y = tensor("x", TensorProto.INT64, ["n"]), tensor("y", FLOAT, ["n"])
    return model([node("Gather", ["table", "x"], ["y"], name="lookup")], [x], [y], table=table)


def int8_mlp(width, layers, dynamic=False):
    """Seeded int8 ReLU layers on float32 [rows, width], statically or dynamically quantized."""
    random = np.random.default_rng(0)
    constants = {
        "scale": np.float32(1 / 32),
        "zero": np.uint8(0),
        "weight_scale": np.float32(1 / (52 * width**0.5)),
        "weight_zero": np.int8(0),
    }
    nodes = []
    for i in range(layers):
        x, y = f"h{i}" if i else "x", f"h{i + 1}" if i + 1 < layers else "y"
        constants[f"w{i}"] = random.integers(-127, 128, (width, width), np.int8)
        if dynamic:
            nodes += [
                node("DynamicQuantizeLinear", [x], [f"q{i}", f"s{i}", f"z{i}"]),
                node("MatMulInteger", [f"q{i}", f"w{i}", f"z{i}", "weight_zero"], [f"sum{i}"]),
                node("Cast", [f"sum{i}"], [f"f{i}"], to=FLOAT),
                node("Mul", [f"s{i}", "weight_scale"], [f"both{i}"]),
                node("Mul", [f"f{i}", f"both{i}"], [f"p{i}"]),
            ]
        else:
            nodes += [
                node("QuantizeLinear", [x, "scale", "zero"], [f"q{i}"]),
                node("DequantizeLinear", [f"q{i}", "scale", "zero"], [f"d{i}"]),
                node("DequantizeLinear", [f"w{i}", "weight_scale", "weight_zero"], [f"f{i}"]),
                node("MatMul", [f"d{i}", f"f{i}"], [f"p{i}"]),
            ]
        nodes.append(node("Relu", [f"p{i}"], [y]))
    x, y = (tensor(name, FLOAT, ["rows", width]) for name in "xy")
    return model(nodes, [x], [y], **constants)


def publish(repository, name, content, version=1):
    """Puts a model, or any bytes, into a repository in one step, and returns its path."""
    path = Path(repository, name, str(version), "model.onnx")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".partial")
    is_model = isinstance(content, onnx.ModelProto)
    partial.write_bytes(content.SerializeToString() if is_model else content)
    return partial.replace(path)
