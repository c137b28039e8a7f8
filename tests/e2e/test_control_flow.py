"""Computed shapes, branches, loops, sequences and functions, against onnxruntime.

Each model gets several requests, so that what one leaves behind meets the next. Values are small
integers, so float32 is exact and the answers are equal.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor

import graphs
import numpy as np
import onnx.parser
import pytest
from harness import Server
from onnx_cases import onnxruntime_outputs

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]'
CONSTANTS = """int64 zero = {0}, int64 one = {1}, int64 many = {9223372036854775807},
    int64[1] first = {0}, int64[1] second = {1}, int64[1] last = {-1}, float nought = {0},
    float two = {2}, bool yes = {1}, float[4,2] w = {1,2,3,4,-1,0,2,1}"""
# `n` is a scalar from 0 to 3 that only the data decides, and `ns` a list of it.
PRELUDE = """corner = GatherND(x, origin)  magnitude = Abs(corner)  n = Cast<to = 7>(magnitude)
    ns = Unsqueeze(n, first)  more = Add(ns, one)  total = ReduceSum<keepdims = 0>(x)
    positive = Greater(total, nought)"""


def model(nodes, outputs="float[] y", constants="", functions=""):
    return onnx.parser.parse_model(f"""{HEADER} g (float[rows,4] x) => ({outputs})
        <{CONSTANTS}, int64[2] origin = {{0,0}} {constants}> {{ {PRELUDE} {nodes} }} {functions}""")


def scan(input_axis, output_axis, backwards, prepends):
    return model(
        f"""start = ReduceMax<keepdims = 0>(x)  twice = Mul(x, two)
        y, z = Scan<num_scan_inputs = 2, scan_input_axes = [{input_axis}, {input_axis}],
                    scan_input_directions = [{backwards}, 0], scan_output_axes = [{output_axis}],
                    scan_output_directions = [{prepends}],
                    body = b (float s, float[?] u, float[?] v) => (float next, float[?] out) {{
          top = ReduceMax<keepdims = 0>(u)  next = Add(s, top)
          mixed = Sub(u, v)  scaled = Mul(mixed, s)  out = Add(scaled, total)
        }}>(start, x, twice)""",
        "float[] y, float[] z",
    )


def suppression(centred, least):
    return model(
        f"""boxes = Unsqueeze(x, first)  columns = Transpose(x)  scores = Unsqueeze(columns, first)
        y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, more, overlap {least})
        """,
        "int64[] y",
        ", float[1] overlap = {0.25}",
    )


MODELS = {
    "range": model("y = Range(zero, n, one)", "int64[] y"),
    "expand": model("shape = Concat<axis = 0>(ns, second, second)  y = Expand(x, shape)"),
    "reshape": model(
        "odd = Mod(ns, pair)  size = Add(odd, one)  shape = Concat<axis = 0>(size, last)"
        " y = Reshape(x, shape)",
        constants=", int64 pair = {2}",
    ),
    "slice": model(
        "rows = Slice(x, ns, end)  y = MatMul(rows, w)", constants=", int64[1] end = {99}"
    ),
    "top_k": model("y, i = TopK(x, more)", "float[] y, int64[] i"),
    "pad": model("pads = Concat<axis = 0>(ns, first, second, more)  y = Pad(x, pads, total)"),
    "resize_sizes": model(
        """sizes = Where(positive, wide, tall)
        y = Resize<nearest_mode = "floor", coordinate_transformation_mode = "asymmetric">(
            x, "", "", sizes)""",
        constants=", int64[2] wide = {1,8}, int64[2] tall = {6,2}",
    ),
    "resize_scales": model(
        """both = Concat<axis = 0>(second, more)  scales = Cast<to = 1>(both)
        y = Resize(x, "", scales)"""
    ),
    "fill_and_tile": model(
        "y = ConstantOfShape(ns)  repeats = Concat<axis = 0>(more, ns)  z = Tile(x, repeats)",
        "float[] y, float[] z",
    ),
    "non_zero": model(
        "large = Greater(x, two)  at = NonZero(large)  points = Transpose(at)"
        " y = GatherND(x, points)  z = NonZero(x)",
        "float[] y, int64[] z",
    ),
    "non_zero_of_a_shape": model(
        "size = Shape<end = 1>(x)  ones = ConstantOfShape<value = float[1] {1}>(size)"
        " at = NonZero(ones)  picked = Gather(x, at)  y = MatMul(picked, w)"
    ),
    "compress": model(
        "column = Gather<axis = 1>(x, one)  keep = Greater(column, nought)"
        " rows = Compress<axis = -2>(x, keep)  y = MatMul(rows, w)  z = Compress(x, keep)",
        "float[] y, float[] z",
    ),
    **{
        f"unique_{i}": model(
            f"""signs = Greater(x, nought)  coarse = Cast<to = 1>(signs)
            y, a, b, c = Unique<{attributes}>({"coarse" if "axis" in attributes else "x"})""",
            "float[] y, int64[] a, int64[] b, int64[] c",
        )
        for i, attributes in enumerate(
            ["sorted = 1", "sorted = 0", "axis = 0", "axis = 0, sorted = 0", "axis = -1"]
        )
    },
    "suppression": suppression(0, ""),
    "suppression_above": suppression(0, ", nought"),
    "suppression_centred": suppression(1, ", nought"),
    "if_on_data": model(
        """minus = Neg(x)
        y = If<then_branch = t () => (float[] a) { a = MatMul(x, w) },
               else_branch = e () => (float[] b) { b = Add(minus, total) }>(positive)"""
    ),
    "if_on_shape": model(
        """rows = Shape<end = 1>(x)  single = Equal(rows, one)
        picked = If<then_branch = t () => (float[] a) { a = Squeeze(x, first) },
                    else_branch = e () => (float[] b) { b = Identity(x) }>(single)
        y = MatMul(picked, w)"""
    ),
    "if_on_shape_around_non_zero": model(
        """rows = Shape<end = 1>(x)  single = Equal(rows, one)
        y = If<then_branch = t () => (int64[] a) { a = NonZero(x) },
               else_branch = e () => (int64[] b) { b = Shape(x) }>(single)""",
        "int64[] y",
    ),
    "if_guards_an_index": model(
        """rows = Size(x)  far = Mul(n, step)  fits = Less(far, rows)  flat = Reshape(x, last)
        y = If<then_branch = t () => (float[] a) { a = Gather(flat, far) },
               else_branch = e () => (float[] b) { b = Constant<value_float = -1.0>() }>(fits)""",
        constants=", int64 step = {7}",
    ),
    "for": model(
        """y, z = Loop<body = b (int64 i, bool go, float[?,4] s)
                             => (bool again, float[?,4] next, float[2] out) {
          again = Identity(go)  next = Concat<axis = 0>(s, x)
          row = Gather(w, i)  out = Mul(row, total)
        }>(n, "", x)""",
        "float[] y, float[] z",
    ),
    "while": model(
        """y = Loop<body = b (int64 i, bool go, float s) => (bool again, float next) {
          next = Sub(s, two)  again = Greater(next, nought)
        }>("", positive, total)"""
    ),
    "for_with_a_break": model(
        """y = Loop<body = b (int64 i, bool go) => (bool again, int64 out) {
          again = Less(i, n)  out = Mul(i, i)
        }>(many, "")""",
        "int64[] y",
    ),
    "three_deep": model(
        """y = Loop<body = b (int64 i, bool go, float[?,4] s) => (bool again, float[?,4] next) {
          again = Identity(go)  step = Cast<to = 1>(i)
          next = Loop<body = c (int64 j, bool on, float[?,4] t) => (bool still, float[?,4] u) {
            still = Identity(on)  same = Equal(i, j)
            u = If<then_branch = p () => (float[?,4] v) { v = Add(t, x) },
                   else_branch = q () => (float[?,4] r) { k = Mul(step, two)  r = Sub(t, k) }>(same)
          }>(n, yes, s)
        }>(n, yes, x)"""
    ),
    **{
        "scan_" + "_".join(map(str, form)): scan(*form)
        for form in itertools.product([0, -1], [0, 1, -1], [0, 1], [0, 1])
    },
    "append_in_a_loop": model(
        """empty = SequenceEmpty()  begun = SequenceInsert(empty, x)
        all = Loop<body = b (int64 i, bool go, seq(float) s) => (bool again, seq(float) next) {
          again = Identity(go)  previous = SequenceAt(s, i)  item = Add(previous, x)
          grown = SequenceInsert(s, item)  next = Identity(grown)
        }>(n, yes, begun)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(all)
        z = ConcatFromSequence<axis = 1>(all)  length = SequenceLength(begun)""",
        "float[] y, float[] z, int64[] length",
    ),
    "sequences_that_fork": model(
        """columns = SplitToSequence<axis = 1, keepdims = 0>(x)
        item = SequenceAt(columns, n)  minus = Neg(item)
        left = SequenceInsert(columns, item)  right = SequenceInsert(columns, minus)
        middle = SequenceInsert(columns, minus, n)  short = SequenceErase(columns)
        regrown = SequenceInsert(short, minus)  holed = SequenceErase(left, n)
        """
        + " ".join(
            f"{result} = ConcatFromSequence<axis = 0>({name})"
            for result, name in zip(
                "abcdef", ["columns", "left", "right", "middle", "regrown", "holed"], strict=True
            )
        ),
        ", ".join(f"float[] {result}" for result in "abcdef"),
    ),
    "unbind_as_pytorch_writes_it": model(
        """columns = SplitToSequence<axis = 1, keepdims = 0>(x, one)  y = SequenceAt(columns, n)
        listed = SplitToSequence<axis = 1, keepdims = 0>(x, ones)  z = SequenceAt(listed, n)""",
        "float[] y, float[] z",
        ", int64[4] ones = {1,1,1,1}",
    ),
    "split_by_data": model(
        """size = Add(n, one)  even = SplitToSequence<axis = -1>(x, size)
        rest = Sub(four, ns)  sizes = Concat<axis = 0>(ns, rest)
        listed = SplitToSequence<axis = 1>(x, sizes)
        parts = If<then_branch = t () => (seq(float) a) { a = Identity(even) },
                   else_branch = e () => (seq(float) b) { b = Identity(listed) }>(positive)
        back = Neg(one)  y = SequenceAt(parts, back)""",
        constants=", int64 four = {4}",
    ),
    "functions": model(
        """a = local.Twice<slope = 2.0>(x)  b = local.Leaky(x)  c = local.Bound(a, "", two)
        d = local.Repeat(b, n)  y = Sum(c, d)""",
        functions=f"""
        {FUNCTION}> Leaky <slope: float = 0.5> (v) => (r) {{
          r = LeakyRelu<alpha: float = @slope>(v) }}
        {FUNCTION}> Twice <slope> (v) => (r) {{
          u = local.Leaky<slope: float = @slope>(v)  r = local.Leaky(u) }}
        {FUNCTION}> Bound (v, low, high) => (r) {{ r = Clip(v, low, high) }}
        {FUNCTION}> Repeat (v, count) => (r) {{
          r = Loop<body = b (int64 i, bool go, float[] s) => (bool again, float[] next) {{
            again = Identity(go)  u = local.Leaky<slope = 4.0>(v)  next = Add(s, u)
          }}>(count, "", v) }}""",
    ),
}


def make_requests():
    random = np.random.default_rng(0)
    requests = []
    for rows, corner in itertools.product([3, 1, 2, 17], [2, 0, -1, 3]):
        x = random.integers(-4, 5, (rows, 4)).astype(np.float32)
        x[0, 0] = corner
        requests.append({"x": x})
    return requests


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, content in MODELS.items():
        graphs.publish(folder, name, content)
    with Server(folder, "--workers", 1) as running:
        yield running


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_onnxruntime(server, name):
    requests = make_requests()
    alone = [server.infer(name, request) for request in requests]
    with ThreadPoolExecutor(len(requests)) as pool:
        together = list(pool.map(lambda request: server.infer(name, request), requests))
    for request, *replies in zip(requests, alone, together, strict=True):
        for output, expected in onnxruntime_outputs(MODELS[name], request).items():
            for reply in replies:
                message = f"{output} of {request}"
                np.testing.assert_array_equal(reply[output], expected, message, strict=True)
