"""Small text models in folders laid out as on the hub, and their right answers.

As a script, writes an embedding model to the folder that is its argument.
"""

import json
import random
import sys
from pathlib import Path

import graphs
import numpy as np
import onnxruntime
from graphs import FLOAT, node, tensor
from onnx import TensorProto
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WIDTH = 64
LIMIT = 24
LABELS = ["negative", "neutral", 'très "positif"']
WORDS = ["the", "a", "cat", "dog", "train", "sat", "ran", "on", "to", "mat", "park", "quickly"]
WORDS += ["red", "blue", "query", "passage", "where", "is"]
LETTERS = "abcdefghijklmnopqrstuvwxyz"
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *":?.", *LETTERS]
VOCABULARY += [f"##{letter}" for letter in LETTERS] + [word for word in WORDS if len(word) > 1]
TEXTS = ["The cat sat on the mat.", "a dog", "Où est le café? 猫 🐈", "red train\nran\tquickly"]
LONG = "the red dog ran to the park " * 20
INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")


def sentences(count):
    source = random.Random(0)
    return [" ".join(source.choices(WORDS, k=source.randint(1, 15))) for _ in range(count)]


def word_pieces():
    ids = {token: index for index, token in enumerate(VOCABULARY)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    # As in many published files. The server must set both aside.
    tokenizer.enable_padding(length=40)
    tokenizer.enable_truncation(8)
    return tokenizer


def encoder(labels=0, seed=0, length="tokens", id_type=TensorProto.INT64):
    """One layer of attention. With `labels`, it gives logits from the first token."""
    source = np.random.default_rng(seed)
    shapes = {"words": (len(VOCABULARY), WIDTH), "types": (2, WIDTH), "places": (64, WIDTH)}
    constants = {name: source.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    for name, columns in {"wq": WIDTH, "wv": WIDTH, "wo": labels}.items():
        if columns:
            constants[name] = source.normal(0, 1 / WIDTH**0.5, (WIDTH, columns)).astype("f4")
    constants |= {
        "one": np.float32(1),
        "far": np.float32(1e4),
        "axis": [1],
        "small": np.float32(0.1),
    }
    nodes = [
        node("Gather", ["words", "input_ids"], ["w"]),
        node("Gather", ["types", "token_type_ids"], ["t"]),
        node("Gather", ["places", "position_ids"], ["p"]),
        node("Sum", ["w", "t", "p"], ["x"]),
        node("Cast", ["attention_mask"], ["mask"], to=FLOAT),
        node("Unsqueeze", ["mask", "axis"], ["keys"]),
        node("Sub", ["keys", "one"], ["absent"]),
        node("Mul", ["absent", "far"], ["penalty"]),
        node("MatMul", ["x", "wq"], ["q"]),
        node("Transpose", ["x"], ["k"], perm=[0, 2, 1]),
        node("MatMul", ["q", "k"], ["products"]),
        node("Mul", ["products", "small"], ["scaled"]),
        node("Add", ["scaled", "penalty"], ["masked"]),
        node("Softmax", ["masked"], ["weights"]),
        node("MatMul", ["weights", "x"], ["mixed"]),
        node("MatMul", ["mixed", "wv"], ["last_hidden_state"]),
    ]
    output = tensor("last_hidden_state", FLOAT, ["batch", length, WIDTH])
    if labels:
        nodes.append(node("Gather", ["last_hidden_state", "first"], ["head"], axis=1))
        nodes.append(node("MatMul", ["head", "wo"], ["logits"]))
        constants["first"], output = np.int64(0), tensor("logits", FLOAT, ["batch", labels])
    inputs = [tensor(name, id_type, ["batch", length]) for name in INPUTS]
    return graphs.model(nodes, inputs, [output], **constants)


def write_files(folder, files):
    """Each is a model, bytes, text, what is to become JSON, or None for no file."""
    for name, content in files.items():
        if hasattr(content, "SerializeToString"):
            content = content.SerializeToString()
        elif isinstance(content, dict | list):
            content = json.dumps(content, indent=2)
        if content is not None:
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(folder)


def embedder(folder, files=()):
    usual = {
        "tokenizer.json": word_pieces().to_str(),
        "config.json": {"model_type": "bert", "max_position_embeddings": 64},
        "sentence_bert_config.json": {"max_seq_length": LIMIT},
        "1_Pooling/config.json": {
            "pooling_mode_cls_token": False,
            "pooling_mode_mean_tokens": True,
        },
        "onnx/model.onnx": encoder(),
    }
    return write_files(folder, usual | dict(files))


def classifier(folder, labels=LABELS, **config):
    """With one label, it is a reranker."""
    files = {
        "tokenizer.json": word_pieces().to_str(),
        "config.json": {"id2label": dict(enumerate(labels)), **config},
        "tokenizer_config.json": {"model_max_length": LIMIT},
        "model.onnx": encoder(len(labels)),
    }
    return write_files(folder, files)


def repository(folder):
    embedder(folder / "embedder")
    classifier(folder / "classifier")
    classifier(folder / "reranker", ["LABEL_0"])
    return folder


def encode(text, pair=None, limit=LIMIT, direction="right"):
    tokenizer = word_pieces()
    tokenizer.no_padding()
    tokenizer.enable_truncation(limit, direction=direction)
    return tokenizer.encode(text, pair)


def outputs(texts, pairs=None, labels=0, seed=0, first_position=0, **cut):
    """Each text's logits or token vectors, by Python's tokenizers and onnxruntime."""
    session = onnxruntime.InferenceSession(encoder(labels, seed).SerializeToString())
    results = []
    for text, pair in zip(texts, pairs or [None] * len(texts), strict=True):
        tokens = encode(text, pair, **cut)
        places = range(first_position, first_position + len(tokens))
        rows = tokens.ids, tokens.attention_mask, tokens.type_ids, places
        feeds = {name: np.int64([row]) for name, row in zip(INPUTS, rows, strict=True)}
        results.append(session.run(None, feeds)[0][0])
    return results


def unit(vectors):
    return np.divide(vectors, np.linalg.norm(vectors, axis=-1, keepdims=True))


def embeddings(texts, **options):
    return unit([each.mean(axis=0) for each in outputs(texts, **options)])


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.asarray(logits)))


def assert_close(actual, expected):
    # Two engines sum 64 float32 products in different orders.
    np.testing.assert_allclose(np.asarray(actual), expected, atol=2e-5, rtol=2e-5)


if __name__ == "__main__":
    embedder(sys.argv[1])
