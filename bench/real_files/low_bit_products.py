"""Times one MatMulNBits against default onnxruntime, on one thread and in paired turns."""

import argparse
import os
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import shelf  # noqa: F401  # isort: split
import tables
from compare import race
from onnx import helper, numpy_helper
from serving import Server


def one_product(size: int, bits: int, block: int, level: int) -> onnx.ModelProto:
    random = np.random.default_rng(0)
    codes = random.integers(256, size=(size, size // block, block * bits // 8), dtype=np.uint8)
    scales = random.uniform(0.01, 0.02, (size, size // block)).astype(np.float32)
    form = {"K": size, "N": size, "bits": bits, "block_size": block, "accuracy_level": level}
    node = helper.make_node("MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft")
    node.attribute.extend(helper.make_attribute(*each) for each in form.items())
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["rows", size]) for n in "xy")
    constants = [numpy_helper.from_array(codes, "w"), numpy_helper.from_array(scales, "s")]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "product", [x], [y], constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048, help="of the square weights")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.05, help="of one turn")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    results = []
    for bits, block, level in product((4, 8), (32, 128), (0, 4)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "product/1/model.onnx")
            path.parent.mkdir(parents=True)
            onnx.save(one_product(arguments.size, bits, block, level), path)
            with Server(Path(folder), "--workers", 1, "--threads-per-worker", 1) as server:
                for rows in 1, 16, 128:
                    x = np.random.default_rng(1).standard_normal((rows, arguments.size), np.float32)
                    times = race(server, path, {"x": x}, arguments.rounds, arguments.seconds)
                    form = {"Bits": bits, "Block": block, "Level": level, "Rows": rows}
                    results.append(form | times)
    print(tables.table(results))


if __name__ == "__main__":
    main()
