"""What fused attention and recurrent layers refuse, and how they behave in a server.

test_onnx_operators.py checks their answers.
"""

import graphs
import numpy as np
import pytest
from calls import connect, enqueue, occupy_worker, request
from harness import Server
from onnx_cases import Case, onnxruntime_outputs, write_repository
from onnx_layer_cases import (
    SUM_NOISE,
    Draw,
    Given,
    group_query_inputs,
    one_node,
    quantized_lstm_inputs,
    recurrent_inputs,
)
from tritonclient.utils import InferenceServerException

draw = Draw(0)
X = Given(draw(2, 5, 12))
PROJECTED = [X, draw(12, 36), draw(36)]
LSTM = recurrent_inputs(draw, "LSTM", 1)
GRU = recurrent_inputs(draw, "GRU", 1)


def ints(*values):
    return Given(np.array(values, np.int32))


def attention(*rest, **attributes):
    return one_node("Attention", [*PROJECTED, *rest], num_heads=3, **attributes)


def multi_head(*rest, outputs="y", **attributes):
    return one_node("MultiHeadAttention", [X, *rest], outputs, num_heads=3, **attributes)


def group_query(ends, total, **attributes):
    """One new token after a cache of 4."""
    inputs = [*group_query_inputs(draw, 1, 4, ends)[:6], ints(total)]
    return one_node("GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2, **attributes)


def rotary(*positions):
    return one_node("RotaryEmbedding", [X, Given(np.array(positions)), *draw(2, 9, 2)])


def few_bits(codes=(3, 2, 8), scales=6, **attributes):
    inputs = [X, np.zeros(codes, np.uint8), draw(scales)]
    return one_node("MatMulNBits", inputs, **{"K": 20, "N": 3, "block_size": 16} | attributes)


REFUSED = [
    ("'seqlens_k' has 5", group_query([6], 5)),
    ("'seqlens_k' has 8", group_query([9], 9)),
    ("'seqlens_k' has -2", group_query([-1], 5)),
    ("'total_sequence_length' is 0", group_query([1], 0)),
    ("quantized cache", group_query([5], 5, k_quant_type="PER_TENSOR")),
    ("the cosines and sines", group_query([5], 5, do_rotary=1)),
    ("position 9 is outside the table of 9", rotary(5)),
    ("position -1", rotary(-1)),
    ("the positions are int64[2]", rotary(1, 2)),
    ("[2,5,12] must have 20 elements", few_bits()),
    ("'B' is uint8[3,1,8] but must have 48", few_bits(codes=(3, 1, 8))),
    ("'scales' is float32[5] but must have 6", few_bits(scales=5)),
    ("'bits' of 3", few_bits(bits=3)),
    ("'block_size' is 0", few_bits(block_size=0)),
    ("'N' and 'K'", few_bits(K=2**40)),
    ("shorter than a frame of 9", one_node("STFT", [Given(draw(1, 8)), np.array(2), draw(9)])),
    ("transform is 0", one_node("DFT", [Given(draw(1, 8, 1)), np.array(0)])),
    ("'do_rotary'", attention(do_rotary=1)),
    ("'past_present_share_buffer'", attention(past_present_share_buffer=1)),
    ("'past_sequence_length' is 5", multi_head(X, X, *[None] * 3, *draw(2, 2, 3, 4, 4), ints(5))),
    ("a mask of", attention(Given(draw.ints(0, 2, 2, 1, 5, 5)))),
    ("a mask of", attention(ints(*range(7)))),
    ("'attention_bias'", attention(None, None, draw(1, 3, 5, 4))),
    ("'past'", attention(None, draw(3, 2, 3, 1, 4))),
    ("3 * hidden size", one_node("Attention", [X, draw(12, 35)], num_heads=1)),
    ("'key' or 'value'", multi_head()),
    ("'bias'", multi_head(X, X, draw(24))),
    ("'cache_indirection'", multi_head(X, X, *[None] * 6, ints(1))),
    ("output 3", multi_head(X, X, outputs="ykvq")),
    ("'unidirectional'", multi_head(draw(2, 7, 12), draw(2, 7, 12), unidirectional=1)),
    ("'ScaledTanh'", one_node("FusedGemm", [X, X], activation="ScaledTanh")),
    ("'activation_params'", one_node("FusedConv", [X, X], activation="Clip")),
    ("'Affine'", one_node("LSTM", LSTM, activations=["Affine", "Tanh", "Tanh"])),
    ("'activations'", one_node("LSTM", LSTM, activations=["Tanh"])),
    ("2 directions", one_node("LSTM", LSTM, direction="bidirectional")),
    ("hidden size 6", one_node("LSTM", LSTM, hidden_size=6)),
    ("hidden size 5", one_node("GRU", [*GRU[:2], draw(1, 14, 5)])),
    ("'sequence_lens' has 7", one_node("GRU", [*GRU[:4], ints(1, 7, 1, 1)])),
    ("'sequence_lens' has -1", one_node("GRU", [*GRU[:4], ints(1, -1, 1, 1)])),
    ("'sequence_lens' is", one_node("GRU", [*GRU[:4], ints(1, 1)])),
    ("'initial_h'", one_node("GRU", [*GRU[:5], draw(1, 3, 5)])),
    ("'P'", one_node("LSTM", [*LSTM[:7], draw(1, 14)])),
]


@pytest.fixture(scope="module")
def refusing(tmp_path_factory):
    cases = [Case(f"m{i}", model, given, {}) for i, (_, (model, given)) in enumerate(REFUSED)]
    with Server(write_repository(tmp_path_factory.mktemp("layers"), cases)) as server:
        yield server


@pytest.mark.parametrize("index", range(len(REFUSED)), ids=[reason for reason, _ in REFUSED])
def test_a_refusal_names_its_cause(refusing, index):
    reason, (_, given) = REFUSED[index]
    with pytest.raises(InferenceServerException) as caught:
        refusing.infer(f"m{index}", given)
    assert reason in caught.value.message()


@pytest.mark.parametrize("operator", ["GRU", "LSTM", "DynamicQuantizeLSTM"])
def test_a_recurrent_layer_is_right_at_any_size_and_the_same_in_a_batch(serve, tmp_path, operator):
    draw = Draw(1)
    if operator == "DynamicQuantizeLSTM":
        inputs = quantized_lstm_inputs(draw, 2, np.int8, per_column=True)
        inputs[4:7] = [None] * 3
    else:
        inputs = recurrent_inputs(draw, operator, 2)[:4]
    model, _ = one_node(operator, inputs, hidden_size=5, direction="bidirectional")
    model.graph.input[0].name = model.graph.node[0].input[0] = "x"
    graphs.publish(tmp_path, "slow", graphs.slow())
    graphs.publish(tmp_path, "layer", model)
    server = serve(tmp_path, "--workers", 1)
    stub = connect(server)
    rows = [draw(1 + i % 7, 1 + i % 4, 3) * (1 + i % 3) for i in range(24)]
    requests = [request("layer", x) for x in rows]
    alone = [stub.ModelInfer(each).raw_output_contents[0] for each in requests]
    for x, reply in zip(rows, alone, strict=True):
        expected = onnxruntime_outputs(model, {"x": x})["y"].ravel()
        np.testing.assert_allclose(np.frombuffer(reply, np.float32), expected, atol=SUM_NOISE)

    blocker = occupy_worker(server, stub)
    calls = enqueue(server, stub, requests)
    assert [call.result().raw_output_contents[0] for call in calls] == alone
    blocker.result()
    if operator == "DynamicQuantizeLSTM":
        assert server.metric("octavo_batch_size_count", model="layer") < 2 * len(requests)


@pytest.mark.parametrize("reader", ["Add", "Expand"])
def test_an_input_too_long_for_a_position_table_is_named(serve, tmp_path, reader):
    nodes = [
        graphs.node("Shape", ["ids"], ["shape"]),
        graphs.node("Shape", ["ids"], ["length"], start=1),
        graphs.node("Slice", ["table", "zero", "length"], ["positions"]),
        graphs.node(reader, ["positions", "ids" if reader == "Add" else "shape"], ["y"]),
    ]
    ports = [[graphs.tensor(name, graphs.FLOAT, ["batch", "tokens"])] for name in ("ids", "y")]
    graphs.publish(tmp_path, "encoder", graphs.model(nodes, *ports, table=draw(16), zero=[0]))
    server = serve(tmp_path)
    assert server.infer("encoder", {"ids": draw(2, 16)})["y"].shape == (2, 16)
    with pytest.raises(InferenceServerException) as caught:
        server.infer("encoder", {"ids": draw(2, 20)})
    cause = "input 'ids' has shape [2,20], and the model seems to take at most 16 where it has 20"
    assert cause in caught.value.message()
