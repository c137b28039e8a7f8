"""Random graphs against onnxruntime, to catch what layouts and fusions do between operators.

Every value is a small multiple of a power of two, so float32 is exact and the answers are equal.
"""

import os

import numpy as np
import onnx
import pytest
from harness import Server
from onnx import helper, numpy_helper
from onnx_cases import Case, onnxruntime_outputs, refusal, write_repository

GRAPHS = int(os.environ.get("OCTAVO_RANDOM_GRAPHS", "300"))


class RandomGraph:
    """Each step_ method adds nodes after `x`, or gives None if its shape does not suit."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.input = self.small(self.rng.choice([1, 2, 3, 4, 6], 4))
        ports = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.input.shape)]
        graph = helper.make_graph([], "random", ports, [])
        opsets = [helper.make_opsetid("", 21)]
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        self.shapes = {"x": self.input.shape}
        self.format = self.new_format()

        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        values = ["x"]
        while len(values) < 9:
            x = values[-1] if self.rng.random() < 0.8 else self.pick(values)
            y = self.pick(steps)(x, self.shapes[x])
            if y and 0 < np.prod(self.shapes[y]) < 5000 and 0 < len(self.shapes[y]) < 6:
                values.append(self.requantize(y) if self.rng.random() < 0.5 else y)
        for name in sorted({values[-1], self.pick(values[1:])}):
            self.model.graph.output.append(helper.make_empty_tensor_value_info(name))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def small(self, shape):
        return self.rng.integers(-8, 9, shape).astype(np.float32) / 2

    def axis(self, shape):
        return int(self.rng.integers(-len(shape), len(shape)))

    def add(self, operator, *inputs, outputs=1, **attributes):
        graph = self.model.graph
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        results = [f"v{len(graph.node)}_{index}" for index in range(outputs)]
        graph.node.append(helper.make_node(operator, names, results, **attributes))
        for value in onnx.shape_inference.infer_shapes(self.model).graph.value_info:
            self.shapes[value.name] = tuple(d.dim_value for d in value.type.tensor_type.shape.dim)
        return self.pick(results)

    def constant(self, value):
        name = f"c{len(self.model.graph.initializer)}"
        self.model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def new_format(self):
        zero = self.pick([np.uint8(0), np.uint8(128), np.uint8(77), np.int8(0), np.int8(-128)])
        return np.float32(self.pick([0.25, 0.5, 2])), zero

    def requantize(self, x):
        if self.rng.random() < 0.3:
            self.format = self.new_format()
        return self.add(
            "DequantizeLinear", self.add("QuantizeLinear", x, *self.format), *self.format
        )

    def weights(self, *shape):
        integers = self.rng.integers(-3, 4, shape).astype(np.int8)
        return self.add("DequantizeLinear", integers, np.float32(0.5))

    def partner(self, shape):
        """An earlier value of this shape, or a constant that broadcasts to it."""
        same = [
            node.output[0] for node in self.model.graph.node if node.op_type == "DequantizeLinear"
        ]
        same = [name for name in ["x", *same] if self.shapes[name] == shape]
        if same and self.rng.random() < 0.6:
            return self.pick(same)
        return self.small([self.pick([1, size]) for size in shape[self.axis(shape) :]])

    def step_unary(self, x, shape):
        return self.add(self.pick(["Relu", "Abs", "Neg", "Floor", "Sign"]), x)

    def step_clip(self, x, shape):
        return self.add("Clip", x, *np.sort(self.small(2)))

    def step_binary(self, x, shape):
        operands = [x, self.partner(shape)][:: self.pick([1, -1])]
        return self.add(self.pick(["Add", "Add", "Sub", "Max", "Min"]), *operands)

    def step_multiply(self, x, shape):
        return self.requantize(self.add("Mul", x, self.partner(shape)))

    def step_where(self, x, shape):
        return self.add("Where", self.add("Less", x, self.partner(shape)), x, self.partner(shape))

    def step_transpose(self, x, shape):
        return self.add("Transpose", x, perm=self.rng.permutation(len(shape)).tolist())

    def step_reshape(self, x, shape):
        left, sizes = int(np.prod(shape)), []
        for _ in range(self.pick([1, 2, 3, 3])):
            sizes.append(self.pick([size for size in range(1, 13) if left % size == 0]))
            left //= sizes[-1]
        return self.add("Reshape", x, [*sizes, -1])

    def step_concat(self, x, shape):
        other = self.pick([x, self.requantize(self.add("Neg", x)), self.small(shape)])
        return self.add("Concat", x, other, axis=self.axis(shape))

    def step_split(self, x, shape):
        axis = self.axis(shape)
        first = int(self.rng.integers(shape[axis] + 1))
        return self.add("Split", x, [first, shape[axis] - first], axis=axis, outputs=2)

    def step_slice(self, x, shape):
        start, end = self.rng.integers(-5, 6, (2, 1))
        return self.add("Slice", x, start, end, [self.axis(shape)], [self.pick([1, 2, -1, -3])])

    def step_pad(self, x, shape):
        pads = [int(self.rng.integers(min(size, 3))) for size in shape * 2]
        mode = self.pick(["constant", "constant", "edge", "reflect"])
        return self.add("Pad", x, pads, *self.pick([[], [np.float32(1.5)]]), mode=mode)

    def step_gather(self, x, shape):
        axis = self.axis(shape)
        indices = self.rng.integers(-shape[axis], shape[axis], self.pick([(), (3,), (2, 2)]))
        return self.add("Gather", x, indices, axis=axis)

    def step_repeat(self, x, shape):
        if self.rng.random() < 0.5:
            return self.add("Tile", x, self.rng.integers(1, 3, len(shape)))
        return self.add("Expand", x, [3 if size == 1 else 1 for size in shape])

    def step_reduce(self, x, shape):
        axes = sorted({self.axis(shape) % len(shape) for _ in range(2)})
        operator = self.pick(["ReduceSum", "ReduceMax", "ReduceMin"])
        return self.add(operator, self.requantize(x), axes, keepdims=self.pick([0, 1]))

    def step_shuffle(self, x, shape):
        if len(shape) == 4 and shape[1] % 4 == 0:
            return self.add("DepthToSpace", x, blocksize=2, mode=self.pick(["DCR", "CRD"]))
        if len(shape) == 4 and shape[2] % 2 == shape[3] % 2 == 0:
            return self.add("SpaceToDepth", x, blocksize=2)

    def step_convolve(self, x, shape):
        if len(shape) in (3, 4):
            spatial = len(shape) - 2
            size, channels = self.pick([1, 3]), self.pick([3, 4, 8])
            weights = self.weights(channels, shape[1], *[size] * spatial)
            pads = [size // 2] * 2 * spatial
            return self.add("Conv", self.requantize(x), weights, self.small(channels), pads=pads)

    def step_pool(self, x, shape):
        if len(shape) == 4:
            return self.add("MaxPool", x, kernel_shape=[2, 2], pads=[1, 1, 0, 0], strides=[1, 2])

    def step_matmul(self, x, shape):
        return self.add("MatMul", self.requantize(x), self.weights(shape[-1], self.pick([2, 6])))


def random_case(seed):
    graph = RandomGraph(seed)
    inputs = {"x": graph.input}
    expected = onnxruntime_outputs(graph.model, inputs)
    return Case(f"graph_{seed}", graph.model, inputs, expected, rtol=0, atol=0)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    cases = [random_case(seed) for seed in range(GRAPHS)]
    with Server(write_repository(tmp_path_factory.mktemp("graphs"), cases)) as server:
        yield server, cases


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph(served, seed):
    server, cases = served
    assert refusal(server, cases[seed]) is None
