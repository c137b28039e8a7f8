"""Seeded float operators against onnxruntime: real layer sizes, two threads, and the attributes
whose meaning a reference kernel of ours could get wrong in the same way as the real one."""

import os

import graphs
import numpy as np
import onnxruntime
import pytest
from graphs import FLOAT, node, tensor
from onnx_cases import onnxruntime_outputs

CASES = int(os.environ.get("OCTAVO_TEST_CASES", "30"))


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def ints(self, low, high, count):
        return self.random.integers(low, high + 1, count).tolist()

    def floats(self, *shape):
        return self.random.standard_normal(shape, np.float32)


def window(draw, rank):
    attributes = {"kernel_shape": draw.ints(2, 3, rank), "strides": draw.ints(1, 2, rank)}
    if auto_pad := draw.pick(None, None, "SAME_UPPER", "SAME_LOWER", "VALID"):
        return attributes | {"auto_pad": auto_pad}
    return attributes | {"pads": draw.ints(0, 1, 2 * rank), "dilations": draw.ints(1, 2, rank)}


def image(draw, channels, rank):
    return draw.floats(draw.pick(1, 2), channels, *draw.ints(5, (300, 40, 9)[rank - 1], rank))


def convolution(draw):
    operator, rank = draw.pick("Conv", "ConvTranspose"), draw.pick(1, 2, 2, 3)
    groups, depth, filters = draw.pick((1, 3, 32), (1, 64, 21), (2, 16, 8), (24, 1, 1))
    attributes = window(draw, rank) | {"group": groups}
    shape = (groups * filters, depth) if operator == "Conv" else (groups * depth, filters)
    weights = draw.floats(*shape, *attributes["kernel_shape"]) / 8
    return (
        operator,
        attributes,
        image(draw, groups * depth, rank),
        weights,
        draw.floats(groups * filters),
    )


def pool(draw):
    operator, rank = draw.pick("MaxPool", "AveragePool"), draw.pick(1, 2, 2, 3)
    attributes = window(draw, rank)
    if "pads" in attributes or attributes["auto_pad"] == "VALID":
        attributes["ceil_mode"] = draw.pick(0, 1)
    if operator == "AveragePool":
        attributes["count_include_pad"] = draw.pick(0, 1)
    return operator, attributes, image(draw, draw.pick(3, 40), rank)


def resize(draw):
    mode = draw.pick("nearest", "linear", "cubic")
    coordinates = draw.pick("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        attributes["nearest_mode"] = draw.pick(
            "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"
        )
    elif mode == "cubic":
        attributes["exclude_outside"] = draw.pick(0, 1)
    x = image(draw, draw.pick(3, 16), 2)
    if draw.pick(True, False):
        return "Resize", attributes, x, None, None, np.int64([*x.shape[:2], *draw.ints(2, 80, 2)])
    scales = [draw.pick(0.5, 0.6, 1.5, 2, 3) for _ in range(2)]
    return "Resize", attributes, x, None, np.float32([1, 1, *scales])


def grid_sample(draw):
    rank = draw.pick(2, 2, 3)
    attributes = {
        "mode": draw.pick("nearest", "linear", *["cubic"] * (rank == 2)),
        "padding_mode": draw.pick("zeros", "border", "reflection"),
        "align_corners": draw.pick(0, 1),
    }
    x = image(draw, draw.pick(1, 5), rank)
    return "GridSample", attributes, x, draw.floats(len(x), *draw.ints(1, 9, rank), rank) * 1.5


def roi_align(draw):
    attributes = {
        "coordinate_transformation_mode": draw.pick("half_pixel", "output_half_pixel"),
        "output_height": draw.pick(1, 7),
        "output_width": draw.pick(2, 5),
        "sampling_ratio": draw.pick(0, 0, 1, 3),
        "spatial_scale": draw.pick(1.0, 0.25),
    }
    x = image(draw, draw.pick(1, 19), 2)
    corners = draw.floats(6, 2) * 15 + 10
    regions = np.hstack([corners, corners + np.abs(draw.floats(6, 2)) * 15])
    return "RoiAlign", attributes, x, regions, np.int64(draw.ints(0, len(x) - 1, 6))


def normalization(draw):
    x = image(draw, 24, 2)
    channel, column = np.abs(draw.floats(24)) + 0.1, draw.floats(x.shape[-1])
    return draw.pick(
        (draw.pick("Softmax", "LogSoftmax"), {"axis": draw.pick(0, 1, 2, -1)}, x),
        ("LayerNormalization", {}, x, column, column),
        ("InstanceNormalization", {}, x, channel, -channel),
        ("BatchNormalization", {}, x, channel, -channel, channel / 2, channel),
        ("LRN", {"size": 5, "alpha": 0.1}, x),
        ("GlobalAveragePool", {}, x),
        ("Transpose", {"perm": draw.random.permutation(4).tolist()}, x),
    )


def single_node(operator, attributes, operands):
    names = ["" if value is None else f"c{i}" for i, value in enumerate(operands)]
    constants = {name: value for name, value in zip(names, operands, strict=True) if name}
    nodes = [node(operator, ["x", *names], ["y"], **attributes)]
    model = graphs.model(nodes, [tensor("x", FLOAT, None)], [tensor("y", FLOAT, None)], **constants)
    model.opset_import[0].version, model.ir_version = 20, 9
    return model


@pytest.mark.parametrize(
    "make_case", [convolution, pool, resize, grid_sample, roi_align, normalization]
)
def test_agrees_with_onnxruntime(make_case, serve, tmp_path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    cases = []
    for seed in range(CASES):
        operator, attributes, x, *operands = make_case(Draw(seed))
        path = graphs.publish(tmp_path, str(seed), single_node(operator, attributes, operands))
        [expected] = onnxruntime.InferenceSession(path, options).run(None, {"x": x})
        cases.append((x, expected, f"seed {seed}: {operator} {attributes} on {x.shape}"))

    server = serve(tmp_path, "--threads-per-worker", 2, env={"OMP_WAIT_POLICY": "passive"})
    for seed, (x, expected, label) in enumerate(cases):
        # Both sides sum in float32, in different orders.
        np.testing.assert_allclose(
            server.infer(str(seed), {"x": x})["y"], expected, atol=1e-4, err_msg=label, strict=True
        )


def test_same_padding_is_the_explicit_padding_that_it_stands_for(serve, tmp_path):
    """Strides above the kernel, and dilations. There onnxruntime's own SAME is no oracle: it shifts
    Conv and AveragePool by different amounts, refuses MaxPool, and ignores a pool's dilation."""
    cases = []
    for seed in range(CASES):
        draw = Draw(seed)
        operator = draw.pick("Conv", "MaxPool", "AveragePool")
        auto_pad = draw.pick("SAME_UPPER", "SAME_LOWER")
        kernel, stride, dilation = draw.pick(1, 2, 3), draw.pick(1, 2, 5), draw.pick(1, 2)
        x = draw.floats(1, 3, draw.pick(9, 10, 11))
        operands = [draw.floats(2, 3, kernel)] if operator == "Conv" else []
        size = x.shape[-1]
        total = max((-(-size // stride) - 1) * stride + (kernel - 1) * dilation + 1 - size, 0)
        pads = [total // 2, total - total // 2][:: 1 if auto_pad == "SAME_UPPER" else -1]
        attributes = {"kernel_shape": [kernel], "strides": [stride], "dilations": [dilation]}
        explicit = single_node(operator, attributes | {"pads": pads}, operands)
        same = single_node(operator, attributes | {"auto_pad": auto_pad}, operands)
        graphs.publish(tmp_path, str(seed), same)
        cases.append((x, onnxruntime_outputs(explicit, {"x": x})["y"]))

    server = serve(tmp_path)
    for seed, (x, expected) in enumerate(cases):
        got = server.infer(str(seed), {"x": x})["y"]
        np.testing.assert_allclose(got, expected, atol=1e-5, err_msg=f"seed {seed}", strict=True)
